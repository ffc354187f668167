/* What the writer and the reader of a saved sampler share. */
#ifndef LK_SAMPLER_SAVED_H
#define LK_SAMPLER_SAVED_H

#include "base/seal.h"
#include "sampler/sampler.h"

#define LK_SAMPLER_FORMAT \
    ((const lk_format){{0x89, 'l', 'k', '-', 's', 'a', 'm', 'p', '\r', '\n', 0x1a, '\n'}, 1})

/* In place of n, for a list that is set and yet empty. */
#define LK_SAVED_EMPTY UINT32_MAX

/* The watermark's settings without its key, which is a secret; 0 while it is off. */
static inline uint64_t lk_watermark_bits(const lk_sampler *s)
{
    const lk_watermark_state *watermark = &s->state.watermark;
    return watermark->choose
               ? (uint64_t)watermark->width << 2 | (uint64_t)watermark->whole_history << 1 | 1
               : 0;
}

/* Saved beside those bits. A restore compares the others, but adopts this one. */
#define LK_SAVED_DIVERGES ((uint64_t)1 << 32)

/* Flags beside bit 0, which says that there is a dense bias. A restore adopts them too. */
#define LK_SAVED_RANDOM_SEED 2U

/* Two more fields follow the last draw: the last scored token, and the parameters that the last
 * request named. They are left out if both are empty, as in all files of release 0.2.0. */
#define LK_SAVED_APPENDIX 4U

/* A hash of what identifies a caller's stage: its name, position and top_k. */
static inline uint64_t lk_fingerprint_of(const lk_custom *stage)
{
    uint64_t mixed =
        lk_mix((uint64_t)(stage->after + 1) << 32 | lk_least(stage->top_k, LK_MAX_VOCAB));
    for (const char *letter = stage->name; *letter; letter++)
        mixed = lk_mix(mixed + (unsigned char)*letter);
    return mixed;
}

#endif
