/* Top-k, top-p and typical sampling as one problem. A "walk" goes down the survivors in order of a
 * key and keeps a running sum; the "crossing" is where that sum reaches its goal. Top-k counts
 * tokens in order of logit, top-p adds their weights in that order, and typical sampling adds them
 * in order of closeness to the mean logit. */
#ifndef LK_SELECT_CROSSING_H
#define LK_SELECT_CROSSING_H

#include "select/quickselect.h"

/* What to walk down, what to add up, and how far. */
typedef struct {
    bool weighed;      /* adds weights; otherwise counts tokens */
    bool by_closeness; /* the key is closeness to best + offset; otherwise the logit */
    float offset;
    uint64_t goal; /* or 0 to take it from the share */
    double share;  /* of the run's total weight; a weighed walk always has one */
} lk_walk;

/* A range of keys, both ends included. */
typedef struct {
    float low, high;
} lk_bracket;

/* The least weight that makes up a share of a total; at least 1. */
uint64_t lk_goal_of(double share, uint64_t total);

/* A walk's keys for some logits: those themselves, or written to `buffer`. */
const float *lk_walk_keys(const lk_run *run, const lk_walk *walk, const float *logits, size_t n,
                          float *buffer);

/* The logits, up to the run's best, whose closeness reaches `key` as that of `inside` does. */
lk_bracket lk_logits_as_close(const lk_run *run, float offset, float key, float inside);

/* The crossing within a list of survivors. `goal` replaces the walk's own, and 0 means the walk's
 * share of the list's weight. */
lk_crossing lk_cross_list(const lk_run *run, const lk_walk *walk, const lk_list *list,
                          uint64_t goal, lk_scratch scratch);

/* The token at a crossing that was reached, from a list that holds its ties. For a walk by
 * closeness it is the first of them. */
lk_rank lk_crossing_token(const lk_run *run, const lk_walk *walk, const lk_list *list,
                          lk_crossing crossing, lk_scratch scratch);

#endif
