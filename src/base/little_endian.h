/* Numbers in saved bytes, which are little-endian on every platform and need no alignment.
 * Compilers turn each of these into one load or store. */
#ifndef LK_BASE_LITTLE_ENDIAN_H
#define LK_BASE_LITTLE_ENDIAN_H

#include "base/floats.h"

static inline uint32_t lk_get16(const uint8_t *at)
{
    return at[0] | (uint32_t)at[1] << 8;
}

static inline uint32_t lk_get32(const uint8_t *at)
{
    return lk_get16(at) | lk_get16(at + 2) << 16;
}

static inline uint64_t lk_get64(const uint8_t *at)
{
    return lk_get32(at) | (uint64_t)lk_get32(at + 4) << 32;
}

static inline float lk_get_f32(const uint8_t *at)
{
    return lk_from_bits(lk_get32(at));
}

static inline float lk_get_bf16(const uint8_t *at)
{
    return lk_from_bits(lk_get16(at) << 16);
}

static inline void lk_put16(uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)value;
    at[1] = (uint8_t)(value >> 8);
}

static inline void lk_put32(uint8_t *at, uint32_t value)
{
    lk_put16(at, value);
    lk_put16(at + 2, value >> 16);
}

static inline void lk_put64(uint8_t *at, uint64_t value)
{
    lk_put32(at, (uint32_t)value);
    lk_put32(at + 4, (uint32_t)(value >> 32));
}

static inline void lk_put_f32(uint8_t *at, float value)
{
    lk_put32(at, lk_bits(value));
}

#endif
