/* The hash of checksums and fingerprints, and the random numbers of an index's build. All are part
 * of saved formats. */
#ifndef LK_BASE_HASH_H
#define LK_BASE_HASH_H

#include "base/little_endian.h"

/* Each step can be undone, so different words never mix to the same. */
static inline uint64_t lk_mix(uint64_t x)
{
    x = (x ^ x >> 32) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9U;
    return x ^ x >> 32;
}

static inline uint64_t lk_next_random(uint64_t *state)
{
    *state += 0x9e3779b97f4a7c15U;
    return lk_mix(*state);
}

/* `size` is a multiple of 64. Eight words are mixed side by side, to keep up with memory. */
static inline uint64_t lk_hash(const uint8_t *bytes, size_t size, uint64_t seed)
{
    uint64_t lanes[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    for (size_t at = 0; at < size; at += 64)
        for (size_t i = 0; i < 8; i++)
            lanes[i] = lk_mix(lanes[i] ^ lk_get64(bytes + at + 8 * i));
    for (size_t i = 0; i < 8; i++)
        seed = lk_mix(seed + lanes[i]);
    return seed;
}

/* The same for any size, padded with zeros. No saved format uses it. */
static inline uint64_t lk_hash_any_size(const void *bytes, size_t size, uint64_t seed)
{
    uint8_t tail[64] = {0};
    const size_t whole = size - size % sizeof tail;
    memcpy(tail, (const uint8_t *)bytes + whole, size - whole);
    seed = lk_hash(bytes, whole, seed);
    return whole < size ? lk_hash(tail, sizeof tail, seed) : seed;
}

#endif
