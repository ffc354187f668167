/* Weighted selection: going from the greatest key down, at which key does the running sum of the
 * weights reach a goal? Nothing is sorted. */
#ifndef LK_SELECT_QUICKSELECT_H
#define LK_SELECT_QUICKSELECT_H

#include "select/sums.h"

typedef struct {
    float key;        /* -inf if the goal is never reached */
    uint64_t missing; /* the goal, less the weight of all greater keys */
} lk_crossing;

static inline bool lk_reached(lk_crossing crossing)
{
    return crossing.key != -INFINITY;
}

typedef struct {
    const float *keys;
    const float *e; /* or NULL, for a weight of 1 each */
    size_t n;
    uint64_t total; /* of the weights; or 0, to have it added up if it is needed */
    float guess;    /* a key that is likely to lie a little past the crossing, or -inf */
} lk_weighed_keys;

/* For a goal of at least 1. It works in two arrays with room for n, which may be the inputs;
 * `spare_e` is needed only with an `e`. */
lk_crossing lk_quickselect(const lk_kernels *kernels, const lk_weighed_keys *given, uint64_t goal,
                           float *spare_keys, float *spare_e);

/* The same, with its spare arrays from the scratch. */
lk_crossing lk_cross(const lk_kernels *kernels, const float *keys, const float *e, size_t n,
                     uint64_t goal, lk_scratch scratch);

#endif
