/* The public kernels that select tokens. */
#include "kernels/open.h"
#include "select/cuts.h"

lk_status lk_argmax(const lk_row *row, int32_t *token)
{
    lk_view view;
    lk_rank peak;
    lk_status status = lk_open_row(&view, row, token != NULL);
    if (status == LK_OK)
        status = lk_view_peak(&view, &peak);
    if (status == LK_OK)
        *token = peak.id;
    return status;
}

lk_status lk_top_k(const lk_row *row, lk_workspace *ws, size_t k, bool sorted, int32_t *ids,
                   float *logits, size_t *count)
{
    lk_view view;
    lk_run run;
    lk_status status = lk_open_run(&run, &view, row, ws, count && (ids || k == 0));
    if (status != LK_OK)
        return status;
    lk_scratch scratch = ws->scratch;
    lk_list best = sorted ? lk_run_ranked(&run, k, &scratch) : lk_run_top(&run, k, &scratch);
    if (ids && best.n)
        memcpy(ids, best.ids, best.n * sizeof *ids);
    for (size_t i = 0; logits && i < best.n; i++)
        logits[i] = view.forced ? INFINITY : best.logits[i];
    *count = best.n;
    return LK_OK;
}

static lk_status cut_row(void (*cut)(lk_run *, double, lk_scratch), const lk_row *row,
                         lk_workspace *ws, double p, double temperature, int32_t *ids,
                         size_t capacity, size_t *count)
{
    lk_view view;
    lk_run run;
    bool valid =
        p >= 0 && p <= 1 && lk_temperature_valid(temperature) && count && (ids || capacity == 0);
    lk_status status = lk_open_run(&run, &view, row, ws, valid);
    if (status != LK_OK)
        return status;
    lk_scratch scratch = ws->scratch;
    lk_run_rescale(&run, run.best, temperature);
    cut(&run, p, scratch);
    lk_list kept = lk_run_listed(&run, &scratch);
    if (capacity)
        memcpy(ids, kept.ids, lk_least(capacity, kept.n) * sizeof *ids);
    *count = kept.n;
    return LK_OK;
}

lk_status lk_top_p(const lk_row *row, lk_workspace *ws, double p, double temperature, int32_t *ids,
                   size_t capacity, size_t *count)
{
    return cut_row(lk_cut_top_p, row, ws, p, temperature, ids, capacity, count);
}

lk_status lk_min_p(const lk_row *row, lk_workspace *ws, double p, double temperature, int32_t *ids,
                   size_t capacity, size_t *count)
{
    return cut_row(lk_cut_min_p, row, ws, p, temperature, ids, capacity, count);
}
