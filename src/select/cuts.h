/* The cuts. Each narrows a run, and leaves at least one survivor. Top-k is in ranking.h. */
#ifndef LK_SELECT_CUTS_H
#define LK_SELECT_CUTS_H

#include "select/ranking.h"

/* Every threshold on a probability is multiplied by this, so that 50% and 30% reach 0.8. */
#define LK_LENIENCY (1 - 0x1p-20)

#define LK_TOP_H_TOKENS ((size_t)100) /* top-h looks at no more */

/* These keep at least min_keep tokens, through the run's `reach`. */
void lk_cut_top_p(lk_run *run, double p, lk_scratch scratch);
void lk_cut_joint_top_p(lk_run *run, double p, const lk_run *whole, lk_scratch scratch); /* p < 1 */
void lk_cut_min_p(lk_run *run, double p, lk_scratch scratch);
void lk_cut_probability(lk_run *run, double log_threshold, lk_scratch scratch);
void lk_cut_top_h(lk_run *run, double share, lk_scratch scratch);
void lk_cut_sigma(lk_run *run, double deviations, lk_scratch scratch);

/* These may drop the best tokens, so they need min_keep as a count. */
void lk_cut_typical(lk_run *run, double p, size_t min_keep, lk_scratch scratch); /* p < 1 */
void lk_cut_xtc(lk_run *run, double threshold, size_t min_keep, const uint32_t *exempt,
                lk_scratch scratch); /* a bitmap, or NULL */

/* Where top-p, or a cut at a probability, would end the run if probabilities were shares of `total`
 * and min_keep were 1. They narrow nothing. */
typedef lk_rank lk_end_finder(lk_run *run, double value, uint64_t total, lk_scratch scratch);
lk_end_finder lk_end_of_top_p, lk_end_of_probability;

#endif
