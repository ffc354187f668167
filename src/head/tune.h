/* Fits an index's means, directions and scales to samples of the states and the weights. Any
 * finite choice of them gives true bounds; a good one gives tight bounds. */
#ifndef LK_HEAD_TUNE_H
#define LK_HEAD_TUNE_H

#include <logitkit/head.h>

#include "head/format.h"

#define LK_TUNING_SHARE 0.2 /* of a build's progress */

/* Writes them into the index's bytes. */
lk_status lk_tune(const lk_index_header *header, const lk_head_weights *weights,
                  const float *states, size_t state_count, const lk_head_build_options *options,
                  uint8_t *bytes);

/* The i-th of `count` places that are spread evenly over `total`. */
static inline size_t lk_evenly_spaced(size_t i, size_t count, size_t total)
{
    return i * (total / count) + i * (total % count) / count;
}

static inline bool lk_may_go_on(const lk_head_build_options *options, double done)
{
    return !options->progress || options->progress(options->context, done);
}

#endif
