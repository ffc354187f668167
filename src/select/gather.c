/* Listing the survivors that reach a floor. The maxima say which blocks are worth opening. */
#include "select/run.h"

lk_list lk_run_blocks(const lk_run *run, float floor, lk_scratch *scratch)
{
    lk_items maxima = {.values = run->view->maxima, .n = lk_view_blocks(run->view)};
    lk_list blocks = lk_take_list(scratch, maxima.n);
    lk_list_append(run->kernels, &blocks, maxima.values, &maxima, floor, INFINITY);
    return blocks;
}

static void gather_chunks(const lk_run *run, float floor, size_t enough, lk_list *list,
                          lk_scratch scratch)
{
    float *buffer = lk_take_chunk(&scratch, run);
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        float low = lk_floor_for_more(list, floor, enough);
        lk_span span = lk_run_read(run, chunk, low, buffer);
        lk_list_append(run->kernels, list, span.values, &span, low, INFINITY);
    }
}

void lk_run_gather_in(const lk_run *run, const lk_list *blocks, float floor, size_t enough,
                      lk_list *list, lk_scratch scratch)
{
    list->n = 0;
    /* Where most blocks are wanted, whole chunks cost less. */
    if (blocks->n * LK_BLOCK * 2 > run->view->count) {
        gather_chunks(run, floor, enough, list, scratch);
        return;
    }
    /* The view also gives tokens outside the run, which must not count towards `enough`. */
    const bool trims = !lk_run_has_top(run) || lk_rank_before(run->last, lk_rank_through(floor));
    for (size_t i = 0; i < blocks->n; i += LK_COLLECT_BLOCKS)
        lk_view_collect(run->view, blocks->ids + i, lk_least(LK_COLLECT_BLOCKS, blocks->n - i),
                        trims ? floor : lk_floor_for_more(list, floor, enough), list);
    if (trims)
        lk_list_between(run->kernels, list, run->first, run->last, list, scratch);
}

void lk_run_gather(const lk_run *run, float floor, size_t enough, lk_list *list, lk_scratch scratch)
{
    floor = lk_max(floor, run->last.logit);
    if (lk_run_is_list(run)) {
        list->n = 0;
        gather_chunks(run, floor, enough, list, scratch);
    } else {
        lk_list blocks = lk_run_blocks(run, floor, &scratch);
        lk_run_gather_in(run, &blocks, floor, enough, list, scratch);
    }
}
