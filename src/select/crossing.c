#include "select/crossing.h"

uint64_t lk_goal_of(double share, uint64_t total)
{
    const double exact = share * (double)total;
    const uint64_t below = lk_to_weight(exact);
    return below + (below == 0 || (double)below < exact);
}

const float *lk_walk_keys(const lk_run *run, const lk_walk *walk, const float *logits, size_t n,
                          float *buffer)
{
    if (!walk->by_closeness)
        return logits;
    run->kernels->closeness(logits, n, run->best, walk->offset, buffer);
    return buffer;
}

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

lk_bracket lk_logits_as_close(const lk_run *run, float offset, float key, float inside)
{
    return (lk_bracket){edge_of(run, offset, key, inside, -FLT_MAX),
                        edge_of(run, offset, key, inside, run->best)};
}

lk_crossing lk_cross_list(const lk_run *run, const lk_walk *walk, const lk_list *list,
                          uint64_t goal, lk_scratch scratch)
{
    const size_t n = list->n;
    float *keys = lk_take(&scratch, n), *e = walk->weighed ? lk_take(&scratch, n) : NULL;
    uint64_t total = e ? lk_weigh(run->kernels, list->logits, n, &run->scale, e) : n;
    goal = goal ? goal : lk_goal_of(walk->share, total);
    if (goal > total)
        return (lk_crossing){-INFINITY, goal - total};
    lk_weighed_keys given = {lk_walk_keys(run, walk, list->logits, n, keys), e, n, total,
                             -INFINITY};
    /* Tokens so light that all n of them would not make up the excess over the goal lie past the
     * crossing. In a steep list that is most of them, so this first pivot beats any median. */
    if (e && !walk->by_closeness && n >= LK_BLOCK * 3 / 4)
        given.guess = lk_logit_of_weight(&run->scale, (total - goal) / n);
    return lk_quickselect(run->kernels, &given, goal, keys, e);
}

lk_rank lk_crossing_token(const lk_run *run, const lk_walk *walk, const lk_list *list,
                          lk_crossing crossing, lk_scratch scratch)
{
    lk_list ties = lk_take_list(&scratch, list->n); /* with their places in the list for ids */
    const float *keys = lk_walk_keys(run, walk, list->logits, list->n, ties.logits);
    lk_list_append(run->kernels, &ties, keys, &(lk_items){.values = keys, .n = list->n},
                   crossing.key, crossing.key);
    uint64_t index = 0;
    if (!walk->by_closeness) {
        uint64_t each = walk->weighed ? lk_weight_of(&run->scale, crossing.key) : 1;
        index = each ? (crossing.missing - 1) / each : 0;
    }
    if (index >= ties.n) /* only if the row has changed */
        return run->last;
    int32_t place = ties.ids[index];
    return (lk_rank){list->logits[place], list->ids[place]};
}
