/* Quickselect on sums, with vector passes. */
#include "select/quickselect.h"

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
    float *spare_keys, *spare_e;
} unsettled;

static uint64_t weight_at(const unsettled *left, size_t i)
{
    return left->e ? lk_weight(left->e[i]) : 1;
}

/* Keeps the side of the pivot that holds the crossing. */
static void split_at(const lk_kernels *kernels, unsettled *left, float pivot)
{
    uint64_t through = lk_mass(kernels, left->keys, left->e, left->n, pivot);
    if (through < left->goal) {
        left->goal -= through;
        left->total -= through;
        left->high = lk_below(pivot);
    } else {
        left->enough = pivot;
        left->total = through;
        left->low = lk_above(pivot);
    }
    float *keys = left->spare_keys, *e = left->e ? left->spare_e : NULL;
    lk_items items = {.values = left->keys, .tags = left->e, .n = left->n};
    left->n = kernels->collect(left->keys, &items, left->low, left->high, keys, e);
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

/* Estimates the crossing from 16 of the keys, summing from the light end, where a sample is most
 * reliable. The pivot is a little nearer the median, so the smaller side is likely to be kept. */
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

static lk_crossing finish(const lk_kernels *kernels, unsettled *left)
{
    /* Once bad pivots have used this up, halving the range of floats ends it in 33 more rounds. */
    size_t budget = 8 * left->n;
    while (left->n > FEW) {
        float pivot = budget < left->n  ? lk_halfway(left->low, left->high)
                      : left->n >= MANY ? aimed_pivot(left)
                                        : median_of_three(left->keys, left->n);
        budget -= lk_least(budget, left->n);
        split_at(kernels, left, lk_max(pivot, left->low));
    }
    return cross_few(left);
}

lk_crossing lk_quickselect(const lk_kernels *kernels, const lk_weighed_keys *given, uint64_t goal,
                           float *spare_keys, float *spare_e)
{
    unsettled left = {given->keys, given->e, given->n,  goal,       given->total,
                      -FLT_MAX,    FLT_MAX,  -INFINITY, spare_keys, spare_e};
    if (left.total == 0 && left.n >= MANY)
        left.total = lk_mass(kernels, left.keys, left.e, left.n, -FLT_MAX);
    if (left.n > 8 * FEW && given->guess > median_of_three(left.keys, left.n))
        split_at(kernels, &left, given->guess);
    return finish(kernels, &left);
}

lk_crossing lk_cross(const lk_kernels *kernels, const float *keys, const float *e, size_t n,
                     uint64_t goal, lk_scratch scratch)
{
    float *spare_keys = lk_take(&scratch, n), *spare_e = e ? lk_take(&scratch, n) : NULL;
    return lk_quickselect(kernels, &(lk_weighed_keys){keys, e, n, 0, -INFINITY}, goal, spare_keys,
                          spare_e);
}
