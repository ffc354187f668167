/* The *transform*: what a model does after the LM head's matrix multiplication. That is a scale, a
 * soft cap, rounding and the engine's own function. None of them ever decreases, so a bound on the
 * product becomes a bound on the logit. */
#ifndef LK_HEAD_TRANSFORM_H
#define LK_HEAD_TRANSFORM_H

#include <logitkit/head.h>

#include "base/floats.h"

bool lk_transform_valid(const lk_head_query_options *options);

/* False if the product is the logit. */
bool lk_transform_needed(const lk_head_query_options *options);

/* Turns products into logits, in place. False if the engine's function failed. */
bool lk_transform(const lk_head_query_options *options, float *values, size_t n);

/* To transform V bounds would cost more than to find them. So they are looked up by their high 16
 * bits, in a table of the function at the greatest float that has those bits. */
#define LK_BOUND_TABLE_SIZE ((size_t)1 << 16)

/* LK_ERR_ARGUMENT if the engine's function is seen to decrease. */
lk_status lk_transform_tabulate(const lk_head_query_options *options, float *table);

static inline float lk_transform_bound(const float *table, float bound)
{
    return table[lk_bits(bound) >> 16];
}

#endif
