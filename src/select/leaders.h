/* What a row's maxima tell of its best tokens. All of it is exact. */
#ifndef LK_SELECT_LEADERS_H
#define LK_SELECT_LEADERS_H

#include "select/run.h"

/* A logit that k tokens of the row reach, and not many more; or -FLT_MAX. */
float lk_floor_by_maxima(const lk_run *run, size_t k, lk_scratch scratch);

/* The best hundred or so tokens, which hold much of the weight and which probes would miss. */
typedef struct {
    lk_list list;   /* every survivor above `floor` */
    lk_list blocks; /* the maxima above it */
    float floor;
    uint64_t mass;
} lk_leaders;

/* `list` has room for the row. The blocks live in the scratch. */
lk_leaders lk_find_leaders(const lk_run *run, lk_list list, lk_scratch *scratch);

#endif
