/* The ways to search a long row, among which search.c chooses, and what they share. */
#ifndef LK_SELECT_STRATEGIES_H
#define LK_SELECT_STRATEGIES_H

#include "select/bounds.h"
#include "select/leaders.h"
#include "select/search.h"

/* ---- estimate.c: guesses, which only steer a search. A wrong one costs time alone. ---- */

/* A sample of the logits of survivors from all over the row, up to a ceiling. */
typedef struct {
    float *logits;
    size_t n;
} lk_probes;

lk_probes lk_read_probes(const lk_run *run, float ceiling, lk_scratch *scratch);

/* A range of keys that is likely to hold the crossing: the estimate, plus and minus `deviations`
 * of its standard error. A counting walk needs no leaders. */
lk_bracket lk_guess_bracket(const lk_run *run, const lk_walk *walk, const lk_leaders *leaders,
                            const lk_probes *probes, double deviations, lk_scratch scratch);

/* ---- nucleus.c ---- */

/* Top-p's crossing, or none if it seems to lie past the leaders. It needs lk_can_bound. */
lk_crossing lk_search_nucleus(lk_run *run, const lk_walk *walk, const lk_leaders *leaders,
                              lk_scratch scratch);

/* ---- sweep.c ---- */

/* A search with the arrays that a sweep fills. */
static inline lk_search lk_take_search(const lk_run *run, lk_scratch *scratch)
{
    lk_search search = {.crossing.key = -INFINITY, .complete = true};
    search.mass_before = lk_take_sums(scratch, lk_run_chunks(run));
    search.nearby_end = lk_take(scratch, lk_run_chunks(run));
    search.nearby = lk_take_list(scratch, run->view->count);
    return search;
}

typedef struct {
    uint64_t above, total;
} lk_swept;

/* One pass, which sums what is above a bracket and lists what is in it as the search's `nearby`. */
lk_swept lk_sweep_row(const lk_run *run, const lk_walk *walk, lk_bracket bracket, bool wants_total,
                      lk_search *search, lk_scratch scratch);

/* Any crossing, in at most three passes. The search comes with its arrays, and `nearby` may be the
 * leaders' own list. */
void lk_search_by_sweeps(const lk_run *run, const lk_walk *walk, const lk_leaders *leaders,
                         lk_search *search, lk_scratch scratch);

#endif
