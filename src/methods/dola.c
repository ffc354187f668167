/* DoLa. It is an object of its own because it needs SLEEF.
 *
 * The divergence is H(M) - (H(P) + H(Q)) / 2 with M = (P + Q) / 2. The rows' own entropies come
 * from their logits, so a token costs one log. */
#include "kernels/open.h"
#include "methods/rows.h"
#include "select/sums.h"

/* The final layer, as every comparison needs it. */
typedef struct {
    const lk_sleef_kernels *sleef;
    float *e; /* by id, never 0 */
    uint64_t total;
    double entropy;
} reference;

static lk_span chunk_at(const lk_run *run, size_t start)
{
    return (lk_span){.first = (int32_t)start, .n = lk_least(LK_CHUNK, run->view->vocab - start)};
}

static void weigh_chunk(const lk_run *run, const lk_span *span, float *e)
{
    const float *logits = lk_read_beside(run->view, span, e);
    run->kernels->weigh(logits, span->n, &run->scale, e);
}

/* It takes from the workspace's scratch, so that later scans leave the result alone. */
static lk_status read_final(reference *p, const lk_row *row, lk_workspace *ws)
{
    lk_view view;
    lk_run run;
    lk_status status = lk_open_run(&run, &view, row, ws, true);
    if (status != LK_OK)
        return status;
    p->entropy = lk_run_entropy(&run, ws->scratch);
    p->total = run.total;
    p->e = lk_take(&ws->scratch, view.vocab);
    for (size_t start = 0; start < view.vocab; start += LK_CHUNK) {
        lk_span span = chunk_at(&run, start);
        weigh_chunk(&run, &span, p->e + start);
    }
    return LK_OK;
}

static float half_share(uint64_t total)
{
    return (float)(LK_WEIGHT_ONE / 2 / (double)total);
}

static double mixture_entropy(const reference *p, const lk_run *q, lk_scratch scratch)
{
    const lk_method_kernels *methods = lk_active_methods();
    float *mixture = lk_take(&scratch, LK_CHUNK), *logs = lk_take(&scratch, LK_CHUNK);
    double entropy = 0;
    for (size_t start = 0; start < q->view->vocab; start += LK_CHUNK) {
        lk_span span = chunk_at(q, start);
        weigh_chunk(q, &span, mixture);
        methods->mix(p->e + start, mixture, span.n, half_share(p->total), half_share(q->total),
                     mixture);
        p->sleef->quick_log(mixture, span.n, logs);
        float sum;
        methods->dots(mixture, LK_F32, span.n, logs, 1, &sum);
        entropy -= sum;
    }
    return entropy;
}

static double divergence_of(const reference *p, const lk_row *layer, lk_workspace *ws)
{
    lk_view view;
    lk_run q;
    if (lk_open_run(&q, &view, layer, ws, true) != LK_OK) /* only if the row has changed */
        return 0;
    double own = (p->entropy + lk_run_entropy(&q, ws->scratch)) / 2;
    double divergence = mixture_entropy(p, &q, ws->scratch) - own;
    return divergence > 0 ? fmin(divergence, LK_LN2) : 0;
}

/* Finds any error before a divergence is written. */
static lk_status check_layers(const lk_row *final_layer, const lk_row *layers, size_t n,
                              double alpha, const float *out)
{
    lk_status status = LK_OK;
    for (size_t i = 0; i < n && status == LK_OK; i++)
        status = lk_contrast_valid(final_layer, &layers[i], alpha, out)
                     ? lk_argmax(&layers[i], &(int32_t){0})
                     : LK_ERR_ARGUMENT;
    return status;
}

lk_status lk_dola(const lk_row *final_layer, const lk_row *early_layers, size_t n, lk_workspace *ws,
                  double alpha, float *out, size_t *chosen, double *divergences)
{
    reference p = {.sleef = lk_active_sleef()};
    if (!p.sleef)
        return LK_ERR_UNSUPPORTED;
    lk_status status = early_layers && n > 0 && ws
                           ? check_layers(final_layer, early_layers, n, alpha, out)
                           : LK_ERR_ARGUMENT;
    if (status != LK_OK)
        return status;
    lk_workspace inner = *ws;
    status = read_final(&p, final_layer, &inner);
    if (status != LK_OK)
        return status;

    size_t furthest = 0;
    double greatest = 0;
    for (size_t i = 0; i < n && (n > 1 || divergences); i++) {
        double divergence = divergence_of(&p, &early_layers[i], &inner);
        if (divergences)
            divergences[i] = divergence;
        if (divergence > greatest) {
            greatest = divergence;
            furthest = i;
        }
    }
    if (chosen)
        *chosen = furthest;
    return lk_contrast(final_layer, &early_layers[furthest], ws, alpha, 1, out);
}
