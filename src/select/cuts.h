/* The cuts. Each narrows a run, and leaves at least one survivor. */
#ifndef LK_SELECT_CUTS_H
#define LK_SELECT_CUTS_H

#include "select/sums.h"

/* Every threshold on a probability is multiplied by this, so that 50% and 30% reach 0.8. */
#define LK_LENIENCY (1 - 0x1p-20)

/* The k-th survivor in rank, for k >= 1; or the run's end if there are fewer. */
lk_rank lk_run_nth(lk_run *run, size_t k);

/* List the first k survivors in ws->candidates: in id order, and in rank order. */
lk_list lk_run_top(lk_run *run, size_t k);
lk_list lk_run_ranked(lk_run *run, size_t k);

/* Ignores the run's reach. */
void lk_cut_top_k(lk_run *run, size_t k);

/* These heed the run's reach. */
void lk_cut_top_p(lk_run *run, double p);
void lk_cut_joint_top_p(lk_run *run, double p, const lk_run *whole); /* p < 1 */
void lk_cut_min_p(lk_run *run, double p);
void lk_cut_probability(lk_run *run, double log_threshold);
void lk_cut_sigma(lk_run *run, double deviations);

/* These may drop the best tokens, so a reach from the top means nothing to them. */
void lk_cut_typical(lk_run *run, double p, size_t min_keep); /* p < 1 */
void lk_cut_xtc(lk_run *run, double threshold, size_t min_keep);

#endif
