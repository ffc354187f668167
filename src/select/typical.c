/* Typical sampling: the tokens nearest the mean logit, which are a range of logits around it. */
#include "select/cuts.h"

#include "select/search.h"

/* The closeness that `count` tokens reach, or -inf. */
static float closeness_of_nth(lk_run *run, float offset, size_t count, lk_scratch scratch)
{
    lk_walk walk = {.by_closeness = true, .offset = offset, .goal = count};
    return lk_search_run(run, &walk, &scratch).crossing.key;
}

void lk_cut_typical(lk_run *run, double p, size_t min_keep, lk_scratch scratch)
{
    if (lk_run_holds_at_most(run, min_keep))
        return;
    float offset = (float)(-run->temperature * lk_run_mean_gap(run, scratch));
    float wide_enough = min_keep > 1 ? closeness_of_nth(run, offset, min_keep, scratch) : FLT_MAX;
    lk_walk walk = {
        .weighed = true, .by_closeness = true, .offset = offset, .share = p * LK_LENIENCY};
    lk_scratch inner = scratch;
    lk_search search = lk_search_run(run, &walk, &inner);
    if (wide_enough == -INFINITY || !lk_reached(search.crossing))
        return;
    bool widened = wide_enough < search.crossing.key;
    float key = widened ? wide_enough : search.crossing.key;
    /* Further out than the best token, rank decides: float32 distances would merge far logits. */
    if (widened && key < lk_closeness(run->best, run->best, offset)) {
        lk_rank last = lk_rank_through(lk_run_nth(run, min_keep, scratch).logit);
        lk_run_narrow(run, run->first, last, NULL, scratch);
        return;
    }

    float inside = lk_crossing_token(run, &walk, &search.nearby, search.crossing, inner).logit;
    const float best = run->best;
    const lk_bracket kept = lk_logits_as_close(run, offset, key, inside);
    lk_run_narrow(run, kept.high < best ? (lk_rank){kept.high, 0} : run->first,
                  lk_rank_through(kept.low), widened ? NULL : lk_holder_of(&search), inner);
    if (!widened && run->best == best)
        lk_reuse_sweep(run, &search, inner);
}
