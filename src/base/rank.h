/* A place in the ranking: higher logit first, then lower id. */
#ifndef LK_BASE_RANK_H
#define LK_BASE_RANK_H

#include "base/floats.h"

typedef struct {
    float logit;
    int32_t id;
} lk_rank;

#define LK_RANK_TOP ((lk_rank){INFINITY, 0})

/* The place of the last token that could have this logit. */
static inline lk_rank lk_rank_through(float logit)
{
    return (lk_rank){logit, INT32_MAX};
}

#define LK_RANK_BOTTOM lk_rank_through(-FLT_MAX)

static inline bool lk_rank_before(lk_rank a, lk_rank b)
{
    return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
}

static inline bool lk_rank_same(lk_rank a, lk_rank b)
{
    return a.logit == b.logit && a.id == b.id;
}

static inline lk_rank lk_rank_earlier(lk_rank a, lk_rank b)
{
    return lk_rank_before(a, b) ? a : b;
}

static inline lk_rank lk_rank_later(lk_rank a, lk_rank b)
{
    return lk_rank_before(a, b) ? b : a;
}

/* Both ends count. NaN is within nothing. */
static inline bool lk_rank_within(lk_rank place, lk_rank first, lk_rank last)
{
    return !isnan(place.logit) && !lk_rank_before(place, first) && !lk_rank_before(last, place);
}

#endif
