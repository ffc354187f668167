/* Typical sampling: the tokens nearest the mean logit, which are a range of logits around it. */
#include "select/cuts.h"

#include "select/search.h"

/* The logit furthest from `inside`, on the way to `limit`, whose closeness still reaches `key`. */
static float edge_of(const lk_run *run, float offset, float key, float inside, float limit)
{
    if (lk_closeness(limit, run->best, offset) >= key)
        return limit;
    for (;;) {
        float middle = lk_halfway(inside, limit);
        if (lk_ordinal(middle) == lk_ordinal(inside) || lk_ordinal(middle) == lk_ordinal(limit))
            return inside;
        *(lk_closeness(middle, run->best, offset) >= key ? &inside : &limit) = middle;
    }
}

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
    lk_scratch rest = scratch;
    lk_search search = lk_search_run(run, &walk, &rest);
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

    float inside = lk_crossing_token(run, &walk, &search.nearby, search.crossing, rest).logit;
    float best = run->best, high = edge_of(run, offset, key, inside, best);
    lk_rank last = lk_rank_through(edge_of(run, offset, key, inside, -FLT_MAX));
    lk_run_narrow(run, high < best ? (lk_rank){high, 0} : run->first, last,
                  widened ? NULL : lk_holder_of(&search), rest);
    if (!widened && run->best == best)
        lk_reuse_sweep(run, &search, rest);
}
