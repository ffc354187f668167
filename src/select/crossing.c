/* Crossings in arrays and lists: quickselect on sums, with vector passes. */
#include "select/crossing.h"

static float median_of_three(const float *keys, size_t n)
{
    float a = keys[n / 8], b = keys[n / 2], c = keys[n - 1 - n / 8];
    float lesser = a < b ? a : b, greater = lk_max(a, b);
    return lk_max(lesser, greater < c ? greater : c);
}

lk_crossing lk_cross(const lk_run *run, const float *keys, const float *e, size_t n, uint64_t goal)
{
    const lk_kernels *kernels = run->kernels;
    float enough = -INFINITY; /* the greatest pivot at which the goal was reached */
    float low = -FLT_MAX, high = FLT_MAX;
    /* Once bad pivots have used this up, halving the range of floats ends it in 33 more rounds. */
    size_t budget = 8 * n;
    while (n > 0) {
        float pivot = budget >= n ? lk_max(median_of_three(keys, n), low) : lk_halfway(low, high);
        budget -= lk_least(budget, n);

        uint64_t through = lk_mass(kernels, keys, e, n, pivot);
        if (through < goal) {
            goal -= through;
            high = lk_below(pivot);
        } else {
            enough = pivot + 0.0f;
            low = lk_above(pivot);
        }
        lk_items left = {.values = keys, .tags = e ? e : keys, .n = n};
        n = kernels->collect(keys, &left, low, high, run->ws->keys, run->ws->e);
        keys = run->ws->keys;
        e = e ? run->ws->e : NULL;
    }
    return (lk_crossing){enough, goal};
}

uint64_t lk_goal_of(double share, uint64_t total)
{
    double goal = ceil(share * (double)total);
    return goal < 1 ? 1 : (uint64_t)goal;
}

const float *lk_walk_keys(const lk_run *run, const lk_walk *walk, const float *logits, size_t n,
                          float *scratch)
{
    if (!walk->by_closeness)
        return logits;
    run->kernels->closeness(logits, n, run->best, walk->offset, scratch);
    return scratch;
}

lk_crossing lk_cross_list(const lk_run *run, const lk_walk *walk, const lk_list *list,
                          uint64_t goal)
{
    float *e = walk->weighed ? run->ws->e : NULL;
    uint64_t total = e ? lk_weigh(run->kernels, list->logits, list->n, &run->scale, e) : list->n;
    goal = goal ? goal : lk_goal_of(walk->share, total);
    if (goal > total)
        return (lk_crossing){-INFINITY, goal - total};
    return lk_cross(run, lk_walk_keys(run, walk, list->logits, list->n, run->ws->keys), e, list->n,
                    goal);
}

/* The index-th tie at the crossing, in id order. */
static lk_rank tie_at(const lk_run *run, const lk_walk *walk, const lk_search *search, size_t index)
{
    lk_workspace *ws = run->ws;
    const lk_list *near = &search->near;
    const float *keys = lk_walk_keys(run, walk, near->logits, near->n, ws->keys);
    const float key = search->crossing.key;
    int32_t *places = (void *)ws->e;
    run->kernels->collect(keys, &(lk_items){.values = keys, .n = near->n}, key, key, ws->keys,
                          places);
    int32_t place = places[index];
    return (lk_rank){near->logits[place], near->ids[place]};
}

lk_rank lk_crossing_rank(const lk_run *run, const lk_walk *walk, const lk_search *search)
{
    uint64_t each = walk->weighed ? lk_weight_of(&run->scale, search->crossing.key) : 1;
    return tie_at(run, walk, search, (size_t)((search->crossing.missing - 1) / each));
}

float lk_crossing_logit(const lk_run *run, const lk_walk *walk, const lk_search *search)
{
    return tie_at(run, walk, search, 0).logit;
}
