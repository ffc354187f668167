/* Crossings in arrays and lists: quickselect on sums, with vector passes. */
#include "select/crossing.h"

#define FEW ((size_t)6)    /* keys that are compared all at once */
#define MANY ((size_t)400) /* keys that are worth a careful pivot */

static float median_of_three(const float *keys, size_t n)
{
    float a = keys[n / 8], b = keys[n / 2], c = keys[n - 1 - n / 8];
    float lesser = a < b ? a : b, greater = lk_max(a, b);
    return lk_max(lesser, greater < c ? greater : c);
}

/* What is left of a search. The crossing is among these keys, or else at `enough`. */
typedef struct {
    const float *keys, *e;
    size_t n;
    uint64_t goal;
    uint64_t total;  /* of the keys, roughly; needed only while there are MANY */
    float low, high; /* the keys' range */
    float enough;    /* the greatest pivot at which the goal was reached */
} unsettled;

static uint64_t weight_at(const unsettled *left, size_t i)
{
    return left->e ? lk_weight(left->e[i]) : 1;
}

/* Keeps the side of the pivot that holds the crossing. */
static void split_at(const lk_run *run, unsettled *left, float pivot)
{
    uint64_t through = lk_mass(run->kernels, left->keys, left->e, left->n, pivot);
    if (through < left->goal) {
        left->goal -= through;
        left->total -= through;
        left->high = lk_below(pivot);
    } else {
        left->enough = pivot;
        left->total = through;
        left->low = lk_above(pivot);
    }
    float *keys = run->ws->keys, *e = left->e ? run->ws->e : NULL;
    lk_items items = {.values = left->keys, .tags = left->e, .n = left->n};
    left->n = run->kernels->collect(left->keys, &items, left->low, left->high, keys, e);
    left->keys = keys;
    left->e = e;
}

/* Each key against each other: for a handful, cheaper than more rounds, and with no branch. */
static lk_crossing cross_few(const unsettled *left)
{
    uint64_t weights[FEW], goal = left->goal;
    for (size_t i = 0; i < left->n; i++)
        weights[i] = weight_at(left, i);
    float key = left->enough;
    for (size_t i = 0; i < left->n; i++) {
        uint64_t through = 0;
        for (size_t j = 0; j < left->n; j++)
            through += weights[j] & (0 - (uint64_t)(left->keys[j] >= left->keys[i]));
        key = lk_max(key, through >= goal ? left->keys[i] : -INFINITY);
    }
    for (size_t j = 0; j < left->n; j++)
        goal -= weights[j] & (0 - (uint64_t)(left->keys[j] > key));
    return (lk_crossing){key + 0.0f, goal};
}

/* Places the crossing among a few of the keys, counting from the light end, and returns a key a
 * little nearer the middle. The side that is kept is then likely to be the smaller. */
static float aimed_pivot(const unsettled *left)
{
    enum { PICKS = 16 };
    const size_t stride = left->n / PICKS;
    size_t ascending[PICKS];
    for (size_t i = 0; i < PICKS; i++) {
        size_t pick = i * stride + stride / 2, place = i;
        for (; place > 0 && left->keys[ascending[place - 1]] > left->keys[pick]; place--)
            ascending[place] = ascending[place - 1];
        ascending[place] = pick;
    }
    uint64_t excess = left->total > left->goal ? (left->total - left->goal) / stride : 0;
    size_t past = 0; /* picks that lie past the crossing */
    for (uint64_t sum = 0; past < PICKS; past++)
        if ((sum += weight_at(left, ascending[past])) > excess)
            break;
    return left->keys[ascending[past < PICKS / 2 ? past + 2 : past - 2]];
}

static lk_crossing finish(const lk_run *run, unsettled *left)
{
    /* Once bad pivots have used this up, halving the range of floats ends it in 33 more rounds. */
    size_t budget = 8 * left->n;
    while (left->n > FEW) {
        float pivot = budget < left->n  ? lk_halfway(left->low, left->high)
                      : left->n >= MANY ? aimed_pivot(left)
                                        : median_of_three(left->keys, left->n);
        budget -= lk_least(budget, left->n);
        split_at(run, left, lk_max(pivot, left->low));
    }
    return cross_few(left);
}

static unsettled all_of(const float *keys, const float *e, size_t n, uint64_t goal, uint64_t total)
{
    return (unsettled){keys, e, n, goal, total, -FLT_MAX, FLT_MAX, -INFINITY};
}

lk_crossing lk_cross(const lk_run *run, const float *keys, const float *e, size_t n, uint64_t goal)
{
    uint64_t total = n >= MANY ? lk_mass(run->kernels, keys, e, n, -FLT_MAX) : 0;
    unsettled left = all_of(keys, e, n, goal, total);
    return finish(run, &left);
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
    const float *keys = lk_walk_keys(run, walk, list->logits, list->n, run->ws->keys);
    unsettled left = all_of(keys, e, list->n, goal, total);
    /* Tokens so light that all n of them would not make up the excess lie past the crossing.
     * In a steep list that is most of them, and no median would get there as soon. */
    uint64_t light = (total - goal) / lk_greatest(list->n, 1);
    if (e && !walk->by_closeness && list->n > 8 * FEW && light) {
        float octaves = (float)(63 - __builtin_clzll(light) - 40);
        float pivot =
            lk_saturate((octaves / run->scale.factor - run->scale.shift) / run->scale.gain);
        if (pivot > median_of_three(keys, list->n))
            split_at(run, &left, pivot);
    }
    return finish(run, &left);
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
