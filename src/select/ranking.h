/* The first survivors in rank. */
#ifndef LK_SELECT_RANKING_H
#define LK_SELECT_RANKING_H

#include "select/sums.h"

/* True only if the run has no more than k survivors. It does not count them to find out. */
static inline bool lk_run_holds_at_most(const lk_run *run, size_t k)
{
    return k >= (run->counted ? run->count : run->view->count);
}

/* The k-th survivor, for k >= 1; or the run's end if there are fewer. */
lk_rank lk_run_nth(lk_run *run, size_t k, lk_scratch scratch);

/* The first k survivors, in a list of the caller's own: in id order, and in rank order. */
lk_list lk_run_top(lk_run *run, size_t k, lk_scratch *scratch);
lk_list lk_run_ranked(lk_run *run, size_t k, lk_scratch *scratch);

/* Narrows the run to its first k, ignoring min_keep. */
void lk_cut_top_k(lk_run *run, size_t k, lk_scratch scratch);

#endif
