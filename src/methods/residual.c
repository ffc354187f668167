/* The residual is 0 outside P's survivors, so only those are walked, as a list if they are one. */
#include "methods/residual.h"

#include "cpu/backend.h"
#include "methods/rows.h"
#include "select/sums.h"

typedef struct {
    const lk_run *p, *q;
    int32_t drafted;
    float ratio; /* turns Q's weights into P's */
} residual;

static void subtract_row(const residual *r, const lk_span *span, float *e)
{
    const lk_run *q = r->q;
    float *others = q->ws->chunk.e;
    lk_span beside = *span;
    beside.values = lk_read_beside(q->view, span, others);
    q->kernels->trim(&beside, q->first, q->last, others);
    q->kernels->weigh(others, span->n, &q->scale, others);
    lk_active_methods()->mix(e, others, span->n, 1, -r->ratio, e);
}

static void subtract_token(int32_t token, const lk_span *span, float *e)
{
    if (span->n == 0 || token < lk_span_id(span, 0) || token > lk_span_id(span, span->n - 1))
        return;
    for (size_t i = 0; i < span->n; i++)
        if (lk_span_id(span, i) == token)
            e[i] = 0;
}

/* Leaves a chunk's residual, on the scale of P's e, in ws->chunk.e. */
static lk_span read_residual(const residual *r, size_t chunk)
{
    const lk_run *p = r->p;
    float *e = p->ws->chunk.e;
    lk_span span = lk_run_read(p, chunk, lk_run_weightless(p));
    p->kernels->weigh(span.values, span.n, &p->scale, e);
    if (r->q)
        subtract_row(r, &span, e);
    else
        subtract_token(r->drafted, &span, e);
    return span;
}

int32_t lk_draw_residual(lk_run *p, lk_run *q, int32_t drafted, double u)
{
    residual r = {p, q, drafted, 0};
    if (q)
        r.ratio = (float)((double)lk_run_total(p) / (double)lk_run_total(q));
    const float *e = p->ws->chunk.e;
    uint64_t *chunk_mass = p->ws->chunk_mass, total = 0;
    p->total = 0; /* its chunks' masses are about to go */
    for (size_t chunk = 0; chunk < lk_run_chunks(p); chunk++) {
        size_t n = read_residual(&r, chunk).n;
        chunk_mass[chunk] = p->kernels->mass(e, e, n, 0);
        total += chunk_mass[chunk];
    }
    if (total == 0)
        return lk_run_draw(p, u);

    uint64_t ahead = lk_share_of(u, total);
    size_t chunk = 0, i = 0;
    while (chunk_mass[chunk] <= ahead)
        ahead -= chunk_mass[chunk++];
    lk_span span = read_residual(&r, chunk);
    while (lk_weight(e[i]) <= ahead)
        ahead -= lk_weight(e[i++]);
    return lk_span_id(&span, i);
}
