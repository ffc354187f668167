/* Narrowing a run, which becomes a list once its survivors are few. */
#include "select/run.h"

/* Brings the list up to date with the run's ends, or makes one if the survivors are few. */
static void relist(lk_run *run, lk_list *holder, lk_scratch scratch)
{
    if (lk_run_is_list(run) || holder) {
        lk_run_adopt(run, lk_run_is_list(run) ? &run->list : holder, scratch);
        return;
    }
    lk_list blocks = lk_run_blocks(run, run->last.logit, &scratch);
    if (blocks.n * LK_BLOCK <= lk_list_limit(run->vocab)) {
        lk_list found = lk_take_list(&scratch, lk_least(run->vocab, lk_list_limit(run->vocab)));
        lk_run_gather_in(run, &blocks, run->last.logit, SIZE_MAX, &found, scratch);
        lk_run_adopt(run, &found, scratch);
    }
}

void lk_run_list_if_short(lk_run *run, lk_scratch scratch)
{
    if (!lk_run_is_list(run) && run->view->count <= LK_SHORT_ROW)
        relist(run, NULL, scratch);
}

static float find_best(const lk_run *run, lk_scratch scratch)
{
    float *buffer = lk_take_chunk(&scratch, run), best = -FLT_MAX;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, best, buffer);
        best = lk_max(run->kernels->maximum(span.values, span.n), best);
    }
    return best;
}

void lk_run_narrow(lk_run *run, lk_rank first, lk_rank last, lk_list *holder, lk_scratch scratch)
{
    bool drops_top = first.logit <= run->best && lk_rank_before(run->first, first);
    bool drops_bottom = lk_rank_before(last, run->last);
    if (!drops_top && !drops_bottom)
        return;
    run->first = drops_top ? first : run->first;
    run->last = drops_bottom ? last : run->last;
    run->counted = run->weighed = false;
    relist(run, holder, scratch);
    if (drops_top)
        lk_run_rescale(run, find_best(run, scratch), run->temperature);
}

void lk_run_end_at(lk_run *run, lk_rank last, lk_list *holder, lk_scratch scratch)
{
    if (lk_rank_before(last, run->reach))
        lk_run_narrow(run, run->first, run->reach, NULL, scratch);
    else
        lk_run_narrow(run, run->first, last, holder, scratch);
}
