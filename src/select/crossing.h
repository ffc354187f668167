/* The one selection problem: walking down a key, where does a running sum reach its goal?
 *
 * Top-k counts tokens by logit, top-p weighs them by logit, and typical weighs them by closeness
 * to the mean. Nothing is sorted. */
#ifndef LK_SELECT_CROSSING_H
#define LK_SELECT_CROSSING_H

#include "select/sums.h"

typedef struct {
    float key;        /* -inf if the goal is never reached */
    uint64_t missing; /* of the goal, after all greater keys; the ties at `key` make it up */
} lk_crossing;

static inline bool lk_reached(lk_crossing crossing)
{
    return crossing.key != -INFINITY;
}

/* Over arrays, for a goal of at least 1. A NULL `e` counts. Works in ws->keys and ws->e, which may
 * also be the inputs. */
lk_crossing lk_cross(const lk_run *run, const float *keys, const float *e, size_t n, uint64_t goal);

/* What to walk down, what to add up, and how far. */
typedef struct {
    bool weighed;      /* by the run's weights, or else 1 a token */
    bool by_closeness; /* to best + offset, or else by logit */
    float offset;
    uint64_t goal; /* or 0 to take it from the share */
    double share;  /* of the run's total weight; a weighed walk always has one */
} lk_walk;

/* The least weight that makes up a share of a total; at least 1. */
uint64_t lk_goal_of(double share, uint64_t total);

/* A walk's keys for some logits: those themselves, or written to `scratch`. */
const float *lk_walk_keys(const lk_run *run, const lk_walk *walk, const float *logits, size_t n,
                          float *scratch);

/* Over a list of some survivors. `goal` is what they must add. */
lk_crossing lk_cross_list(const lk_run *run, const lk_walk *walk, const lk_list *list,
                          uint64_t goal);

typedef struct {
    lk_crossing crossing;
    lk_list near; /* holds the ties at the crossing, as far as the goal needs them */
    /* Either `near` holds all survivors before the crossing too, or the row was swept and
     * ws->chunk_mass has the sum of the rest. */
    bool complete;
} lk_search;

/* Over a whole run. A sweep of the row forgets the run's total. */
lk_search lk_search_run(lk_run *run, const lk_walk *walk);

/* The token at which a walk by logit reaches its goal. */
lk_rank lk_crossing_rank(const lk_run *run, const lk_walk *walk, const lk_search *search);

/* A logit whose key is the crossing's. */
float lk_crossing_logit(const lk_run *run, const lk_walk *walk, const lk_search *search);

/* After the run was narrowed to exactly a weighed search's crossing, its sweep has weighed nearly
 * all survivors already. This adds the rest, and so spares the draw a pass. */
void lk_reuse_sweep(lk_run *run, const lk_search *search);

#endif
