/* Finding a row's best tokens from its block maxima, without reading the other blocks. */
#ifndef LK_SELECT_LEADERS_H
#define LK_SELECT_LEADERS_H

#include "select/run.h"

/* A logit that k tokens of the row reach, and not many more; or -FLT_MAX. */
float lk_floor_by_maxima(const lk_run *run, size_t k, lk_scratch scratch);

/* The best few hundred tokens, which hold much of the weight and which a sample would miss. */
typedef struct {
    lk_list list; /* every survivor above `floor` */
    float floor;
    uint64_t mass;
    uint64_t likely_tail; /* a guess at the weight of all other survivors, where lk_can_bound */
} lk_leaders;

/* For a walk to `share` of the total weight. `list` has room for the row. */
lk_leaders lk_find_leaders(const lk_run *run, double share, lk_list list, lk_scratch scratch);

#endif
