/* Chooses an index's code. The screen reads every token's code, so a shorter one is quicker, until
 * it leaves so many tokens to tighten that they cost more. Where that is differs from model to
 * model. Any choice gives true bounds. */
#ifndef LK_HEAD_CHOOSE_H
#define LK_HEAD_CHOOSE_H

#include <logitkit/head.h>

#include "head/format.h"

/* Gives the header the code that would make steps quickest on some of the states, and its shape.
 * The index's means, directions and scales must be in place. It reads the weights once. */
lk_status lk_choose_code(lk_index_header *header, const lk_head_weights *weights,
                         const float *states, size_t state_count,
                         const lk_head_build_options *options, const uint8_t *bytes);

#endif
