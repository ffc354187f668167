/* A sampler's random numbers. docs/reference/guarantees.md gives the counter, on which every seed's
 * tokens rest. */
#include "sampler/philox.h"
#include "sampler/sampler.h"

#define PURPOSE_BITS 8

lk_status lk_sampler_seed(lk_sampler *s, uint64_t seed, uint32_t stream)
{
    if (!s)
        return LK_ERR_ARGUMENT;
    s->state.seed = seed;
    s->state.seed_is_random = false;
    s->state.stream = stream;
    s->state.draws = 0;
    s->state.backtracks = 0;
    s->state.watermark.used_until = 0;
    s->state.watermark.diverges = stream != 0;
    return LK_OK;
}

lk_status lk_sampler_get_seed(const lk_sampler *s, uint64_t *seed, uint32_t *stream)
{
    if (!s || !seed || !stream)
        return LK_ERR_ARGUMENT;
    *seed = s->state.seed;
    *stream = s->state.stream;
    return LK_OK;
}

double lk_uniform(const lk_sampler *s, lk_purpose purpose)
{
    /* XTC's coin ignores the draws, so that every call at a position sees the same survivors. */
    uint32_t draws = purpose == LK_FOR_XTC ? 0 : s->state.draws;
    uint64_t position = s->history.full_length, backtracks = s->state.backtracks;
    uint32_t words[4] = {s->state.stream, (uint32_t)position, draws,
                         (uint32_t)backtracks << PURPOSE_BITS | purpose};
    /* What no longer fits the counter moves the key, so that no number ever comes round again. */
    uint64_t overflow = position >> 32 | backtracks >> (32 - PURPOSE_BITS) << 32;
    lk_philox(words, s->state.seed + overflow * 0x9e3779b97f4a7c15U);
    return (double)(((uint64_t)words[0] << 32 | words[1]) >> 11) * 0x1p-53;
}
