/* Four lanes of AArch64 NEON. src/simd/vector.h documents each operation. */
#ifndef LK_NEON_VEC_H
#define LK_NEON_VEC_H

#include "base/compiler.h"
#include "simd/packed_bytes.h"

#include <arm_neon.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>

#define WIDTH ((size_t)4)
#define PACKS_NATIVELY false
#define MAX_HIDES_NAN false
#define ABREAST ((size_t)4)

typedef float32x4_t vf32;
typedef float64x2_t vf64;
typedef uint32x4_t vi32;
typedef uint32x4_t vmask;

/* Braces cannot make a vector everywhere: MSVC's are unions. */
#define vi32_of(a, b, c, d) vld1q_u32(((const uint32_t[]){a, b, c, d}))

/* clang-format off */
static inline vf32 vf32_splat(float x) { return vdupq_n_f32(x); }
static inline vf32 vf32_load(const float *p) { return vld1q_f32(p); }
static inline void vf32_store(float *p, vf32 v) { vst1q_f32(p, v); }
static inline vf32 vf32_add(vf32 a, vf32 b) { return vaddq_f32(a, b); }
static inline vf32 vf32_sub(vf32 a, vf32 b) { return vsubq_f32(a, b); }
static inline vf32 vf32_mul(vf32 a, vf32 b) { return vmulq_f32(a, b); }
static inline vf32 vf32_div(vf32 a, vf32 b) { return vdivq_f32(a, b); }
static inline vf32 vf32_fma(vf32 a, vf32 b, vf32 c) { return vfmaq_f32(c, a, b); }
static inline vf32 vf32_max(vf32 a, vf32 b) { return vmaxq_f32(a, b); }
static inline vf32 vf32_min(vf32 a, vf32 b) { return vminq_f32(a, b); }
static inline vmask vf32_gt(vf32 a, vf32 b) { return vcgtq_f32(a, b); }
static inline vmask vf32_ge(vf32 a, vf32 b) { return vcgeq_f32(a, b); }
static inline vf32 vf32_select(vmask m, vf32 a, vf32 b) { return vbslq_f32(m, a, b); }
static inline vi32 vf32_bits(vf32 v) { return vreinterpretq_u32_f32(v); }
static inline vf32 vf32_from_bits(vi32 v) { return vreinterpretq_f32_u32(v); }
static inline vf32 vf32_keep(vmask m, vf32 v) { return vf32_from_bits(vandq_u32(m, vf32_bits(v))); }
static inline vf32 vf32_from_unsigned(vi32 v) { return vcvtq_f32_u32(v); }
static inline float vf32_max_of_lanes(vf32 v) { return vmaxvq_f32(v); }
static inline vf32 vf32_load_f16(const void *p) { return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(p))); }
static inline vf32 vf32_load_bf16(const void *p) { return vf32_from_bits(vshll_n_u16(vreinterpret_u16_u8(vld1_u8(p)), 16)); }

static inline vi32 vi32_splat(uint32_t x) { return vdupq_n_u32(x); }
static inline vi32 vi32_iota(void) { return vi32_of(0, 1, 2, 3); }
static inline vi32 vi32_load(const void *p) { return vreinterpretq_u32_u8(vld1q_u8(p)); }
static inline void vi32_store(void *p, vi32 v) { vst1q_u8(p, vreinterpretq_u8_u32(v)); }
static inline vi32 vi32_add(vi32 a, vi32 b) { return vaddq_u32(a, b); }
static inline vi32 vi32_and(vi32 a, vi32 b) { return vandq_u32(a, b); }
static inline vi32 vi32_or(vi32 a, vi32 b) { return vorrq_u32(a, b); }
static inline vmask vi32_gt(vi32 a, vi32 b) { return vcgtq_s32(vreinterpretq_s32_u32(a), vreinterpretq_s32_u32(b)); }
static inline vmask vi32_eq(vi32 a, vi32 b) { return vceqq_u32(a, b); }
static inline vi32 vi32_tally(vi32 n, vmask m) { return vsubq_u32(n, m); }
static inline int64_t vi32_sum_of_lanes(vi32 v) { return vaddlvq_s32(vreinterpretq_s32_u32(v)); }
#define vi32_shift_left(v, bits) vshlq_n_u32(v, bits)

static inline vmask vmask_none(void) { return vdupq_n_u32(0); }
static inline vmask vmask_and(vmask a, vmask b) { return vandq_u32(a, b); }
static inline vmask vmask_or(vmask a, vmask b) { return vorrq_u32(a, b); }
static inline bool vmask_any(vmask m) { return vmaxvq_u32(m) != 0; }

static inline vf64 vf64_splat(double x) { return vdupq_n_f64(x); }
static inline void vf64_store(double *p, vf64 v) { vst1q_f64(p, v); }
static inline vf64 vf64_add(vf64 a, vf64 b) { return vaddq_f64(a, b); }
static inline vf64 vf64_sub(vf64 a, vf64 b) { return vsubq_f64(a, b); }
static inline vf64 vf64_mul(vf64 a, vf64 b) { return vmulq_f64(a, b); }
static inline vf64 vf64_low(vf32 v) { return vcvt_f64_f32(vget_low_f32(v)); }
static inline vf64 vf64_high(vf32 v) { return vcvt_high_f64_f32(v); }
static inline vf32 vf32_from_f64(vf64 low, vf64 high) { return vcvt_high_f32_f64(vcvt_f32_f64(low), high); }

/* NEON's maximum passes a NaN on, so the result itself tells. */
typedef int nan_watch;
static inline nan_watch nan_watch_start(void) { return 0; }
static inline bool nan_watch_end(nan_watch watch) { return watch != 0; }
/* clang-format on */

static inline vmask vf32_either_nan(vf32 a, vf32 b)
{
    vf32 maximum = vmaxq_f32(a, b);
    return vmvnq_u32(vceqq_f32(maximum, maximum));
}

static inline vf32 vf32_show(vf32 v, uint32_t word, unsigned first_bit)
{
    vi32 bits = vi32_of(1U << first_bit, 2U << first_bit, 4U << first_bit, 8U << first_bit);
    return vf32_select(vtstq_u32(vi32_splat(word), bits), v, vf32_splat(-INFINITY));
}

static inline vf32 vf32_max_of_each(const vf32 v[WIDTH])
{
    return vpmaxq_f32(vpmaxq_f32(v[0], v[1]), vpmaxq_f32(v[2], v[3]));
}

static inline uint8x16_t bits_by_byte(const vmask m[4])
{
    uint16x8_t low = vuzp1q_u16(vreinterpretq_u16_u32(m[0]), vreinterpretq_u16_u32(m[1]));
    uint16x8_t high = vuzp1q_u16(vreinterpretq_u16_u32(m[2]), vreinterpretq_u16_u32(m[3]));
    uint8x16_t bytes = vuzp1q_u8(vreinterpretq_u8_u16(low), vreinterpretq_u8_u16(high));
    return vandq_u8(bytes, vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201U)));
}

static inline uint32_t vmask_word(const vmask m[8])
{
    uint8x16_t sums = vpaddq_u8(bits_by_byte(m), bits_by_byte(m + 4));
    sums = vpaddq_u8(sums, sums);
    return vgetq_lane_u32(vreinterpretq_u32_u8(vpaddq_u8(sums, sums)), 0);
}

/* The mask's bits in the low four, and their number above them: one reduction gives both. */
static inline unsigned summary_of(vmask m)
{
    return vaddvq_u32(vandq_u32(m, vi32_of(0x11, 0x12, 0x14, 0x18)));
}

static inline size_t vmask_count(vmask m)
{
    return summary_of(m) >> 4;
}

static inline vi32 vi32_pack(vmask m, vi32 v)
{
    uint8x16_t bytes = vld1q_u8(packed_bytes[summary_of(m) & 15]);
    return vreinterpretq_u32_u8(vqtbl1q_u8(vreinterpretq_u8_u32(v), bytes));
}

static inline vi32 vmask_lanes(vmask m)
{
    return vi32_pack(m, vi32_iota());
}

#endif
