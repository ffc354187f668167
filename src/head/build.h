/* The three phases of building an index, which build.c runs in this order. */
#ifndef LK_HEAD_BUILD_H
#define LK_HEAD_BUILD_H

#include "head/index.h"

/* ---- tune.c ---- */

#define LK_TUNING_SHARE 0.2 /* of a build's progress */

/* Fits the index's means, directions and scales to samples of the hidden states and the weights,
 * and writes them into its bytes. Any finite choice gives true bounds; a good one gives tight
 * ones. */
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

/* ---- choose.c ---- */

/* Gives the header the code that would make steps fastest on some of the states. A shorter code
 * speeds up the screen, but leaves more tokens to tighten; any code gives true bounds. The index
 * must be tuned. It reads the weights once. */
lk_status lk_choose_code(lk_index_header *header, const lk_head_weights *weights,
                         const float *states, size_t state_count,
                         const lk_head_build_options *options, const uint8_t *bytes);

/* ---- encode.c ---- */

/* One thread's scratch arrays, and the extremes and fingerprint of the tokens that it has
 * encoded. */
typedef struct {
    const lk_code *code;
    float *row;
    double *remainder, *coarse, *fine;
    lk_extremes extremes;
    uint64_t fingerprint;
} lk_encoder;

/* Encodes the encoder's row as token `slot` of a zeroed panel, and into its zeroed record. */
void lk_encode(lk_encoder *encoder, const lk_frame *frame, float bias, uint8_t *panel, size_t slot,
               uint8_t *record);

#endif
