/* The portable backend's operations on bytes. src/simd/head.h documents them. */
#ifndef LK_PORTABLE_BYTES_H
#define LK_PORTABLE_BYTES_H

#include "portable/vec.h"

/* clang-format off */
static inline vi32 vi32_sub(vi32 a, vi32 b) { return a - b; }
static inline vf32 vf32_from_signed(vi32 v) { return __builtin_convertvector((vmask)v, vf32); }
static inline vi32 vu8_look_up(const void *table, vi32 v) { return vu8_shuffle(vi32_load(table), v); }
#define vi32_shift_right(v, bits) ((v) >> (bits))
#define vi16_shift_right(v, bits) ((vi32)((vu16)(v) >> (bits)))
/* clang-format on */

static inline vf32 vf32_load_i8(const void *p)
{
    uint32_t four;
    memcpy(&four, p, sizeof four);
    const vi32 spread = vu8_shuffle((vi32){four}, vi32_iota() * 0x01010101);
    return vf32_from_signed((vi32)((vmask)spread >> 24));
}

static inline vi32 vu8_bits(const void *word, size_t part)
{
    uint64_t bytes;
    memcpy(&bytes, word, sizeof bytes);
    const vi64 masks = (vi64){0x0101010101010101, 0x0202020202020202} << 2 * part;
    return (vi32)(-((vu8)((vi64){bytes, bytes} & masks) != 0));
}

static inline vi32 vi16_add_picked(vi32 sums, vi32 bits, vi32 bytes)
{
    const vu16 picked = (vu16)(-(vu8)bits & (vu8)bytes);
    return (vi32)((vi16)sums + ((vi16)(picked << 8) >> 8) + ((vi16)picked >> 8));
}

static inline vi32 vi32_add_pairs(vi32 sums, vi32 v)
{
    return sums + (vi32)(((vmask)(v << 16) >> 16) + ((vmask)v >> 16));
}

static inline void vi32_totals(const vi32 v[4], int32_t out[4])
{
    for (size_t i = 0; i < 4; i++)
        out[i] = (int32_t)vi32_sum_of_lanes(v[i]);
}

#endif
