/* The residual is 0 outside P's survivors, so only those are walked, as a list if they are one. */
#include "methods/residual.h"

#include "cpu/backend.h"
#include "methods/rows.h"

typedef struct {
    const lk_run *q;
    float ratio; /* turns Q's weights into P's */
} difference;

static void subtract_run(const void *context, const lk_span *span, float *e, lk_scratch scratch)
{
    const difference *d = context;
    float *others = lk_take(&scratch, span->n);
    lk_read_run_beside(d->q, span, others);
    d->q->kernels->weigh(others, span->n, &d->q->scale, others);
    lk_active_methods()->mix(e, others, span->n, 1, -d->ratio, e);
}

static void subtract_token(const void *context, const lk_span *span, float *e, lk_scratch scratch)
{
    const int32_t token = *(const int32_t *)context;
    (void)scratch;
    size_t place =
        span->tags ? lk_find_id(span->tags, span->n, token) : (size_t)token - (size_t)span->first;
    if (place < span->n)
        e[place] = 0;
}

int32_t lk_draw_residual(lk_run *p, lk_run *q, int32_t drafted, double u, lk_scratch scratch)
{
    int32_t token;
    if (q) {
        double ratio = (double)lk_run_total(p, scratch) / (double)lk_run_total(q, scratch);
        token = lk_run_draw_reweighed(p, subtract_run, &(difference){q, (float)ratio}, u, scratch);
    } else {
        token = lk_run_draw_reweighed(p, subtract_token, &drafted, u, scratch);
    }
    return token < 0 ? lk_run_draw(p, u, scratch) : token;
}
