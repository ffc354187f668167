/* NEON's operations on bytes. src/simd/head.h documents them. */
#ifndef LK_NEON_BYTES_H
#define LK_NEON_BYTES_H

#include "neon/vec.h"

#include <string.h>

/* clang-format off */
static inline vi32 vi32_sub(vi32 a, vi32 b) { return vsubq_u32(a, b); }
static inline vf32 vf32_from_signed(vi32 v) { return vcvtq_f32_s32(vreinterpretq_s32_u32(v)); }
#define vi32_shift_right(v, bits) vshrq_n_u32(v, bits)
#define vi16_shift_right(v, bits) vreinterpretq_u32_u16(vshrq_n_u16(vreinterpretq_u16_u32(v), bits))
/* clang-format on */

/* One look-up puts each byte at the top of a lane, and the conversion shifts it down. */
static inline vf32 vf32_load_i8(const void *p)
{
    uint32_t four;
    memcpy(&four, p, sizeof four);
    const vi32 tops = vi32_of(0x00ffffff, 0x01ffffff, 0x02ffffff, 0x03ffffff);
    int8x16_t bytes =
        vqtbl1q_s8(vreinterpretq_s8_u32(vi32_splat(four)), vreinterpretq_u8_u32(tops));
    return vcvtq_n_f32_s32(vreinterpretq_s32_s8(bytes), 24);
}

static inline vi32 vu8_look_up(const void *table, vi32 v)
{
    return vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(table), vreinterpretq_u8_u32(v)));
}

static inline vi32 vu8_bits(const void *word, size_t part)
{
    const uint8x8_t bytes = vld1_u8(word);
    const int64x2_t shifts =
        vcombine_s64(vdup_n_s64(-2 * (int64_t)part), vdup_n_s64(-2 * (int64_t)part - 1));
    uint64x2_t words = vshlq_u64(vreinterpretq_u64_u8(vcombine_u8(bytes, bytes)), shifts);
    return vi32_and(vreinterpretq_u32_u64(words), vi32_splat(0x01010101));
}

static inline vi32 vi16_add_picked(vi32 sums, vi32 bits, vi32 bytes)
{
    int8x16_t picked = vmulq_s8(vreinterpretq_s8_u32(bits), vreinterpretq_s8_u32(bytes));
    return vreinterpretq_u32_s16(vpadalq_s8(vreinterpretq_s16_u32(sums), picked));
}

static inline vi32 vi32_add_pairs(vi32 sums, vi32 v)
{
    return vreinterpretq_u32_s32(
        vpadalq_s16(vreinterpretq_s32_u32(sums), vreinterpretq_s16_u32(v)));
}

static inline void vi32_totals(const vi32 v[4], int32_t out[4])
{
    vi32_store(out, vpaddq_u32(vpaddq_u32(v[0], v[1]), vpaddq_u32(v[2], v[3])));
}

#endif
