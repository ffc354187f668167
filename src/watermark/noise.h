/* The keyed noise: a number in (0, 1) for each context and token. Every constant is part of the
 * format that vLLM calls philox4x32-10-v1, and text that is already marked rests on them. */
#ifndef LK_WATERMARK_NOISE_H
#define LK_WATERMARK_NOISE_H

#include "base/sized.h"
#include "base/sizes.h"
#include "sampler/philox.h"

#include <logitkit/watermark.h>
#include <string.h>

#define LK_NOISE_GROUP 4 /* tokens whose noise comes from one run of Philox */

/* All that a key and a context decide. */
typedef struct {
    uint32_t counter[3];
    uint64_t key;
} lk_noise;

static inline lk_status lk_watermark_check(const lk_watermark *watermark)
{
    return LK_SIZED_CHECK(watermark, watermark->context_width <= LK_MAX_WATERMARK_CONTEXT);
}

static inline size_t lk_context_width(const lk_watermark *watermark)
{
    return watermark->context_width ? watermark->context_width : 4;
}

/* The context is the n tokens that end before `end`, after as many -1 as fill its width. */
static inline lk_noise lk_noise_of(uint64_t key, size_t width, const int32_t *end, size_t n)
{
    uint32_t words[4] = {0x574d4358U, (uint32_t)width, 0, 0};
    for (size_t start = 0; start < width; start += 4) {
        for (size_t i = 0; i < 4; i++) {
            const size_t back = width - lk_least(width, start + i); /* 0 past the context's end */
            if (back == 0)
                words[i] ^= UINT32_MAX - (uint32_t)i;
            else
                words[i] ^= back > n ? UINT32_MAX : (uint32_t)end[-(ptrdiff_t)back];
        }
        lk_philox(words, key ^ start);
    }
    return (lk_noise){{words[0], words[1], words[2]}, key ^ words[3] ^ (uint64_t)0x574d544bU << 32};
}

/* The bits of tokens LK_NOISE_GROUP * group and on. */
static inline void lk_noise_bits(const lk_noise *noise, uint32_t group, uint32_t bits[4])
{
    bits[0] = group;
    memcpy(bits + 1, noise->counter, sizeof noise->counter);
    lk_philox(bits, noise->key);
}

/* From 2^-24 to 1 - 2^-24, and rounded to float32. */
static inline double lk_noise_uniform(uint32_t bits)
{
    return (float)((double)((bits >> 8) + 1) / (0x1p24 + 1));
}

#endif
