/* Sixteen lanes of AVX-512 F, BW, DQ and VL. src/simd/vector.h documents each operation. */
#ifndef LK_AVX512_VEC_H
#define LK_AVX512_VEC_H

#include "base/compiler.h"

#include "avx2/nan_watch.h"

#include <immintrin.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define WIDTH ((size_t)16)
#define PACKS_NATIVELY true
#define MAX_HIDES_NAN false
#define ABREAST ((size_t)4)

typedef __m512 vf32;
typedef __m512d vf64;
typedef __m512i vi32;
typedef __mmask16 vmask;

/* clang-format off */
static inline vf32 vf32_splat(float x) { return _mm512_set1_ps(x); }
static inline vf32 vf32_load(const float *p) { return _mm512_loadu_ps(p); }
static inline void vf32_store(float *p, vf32 v) { _mm512_storeu_ps(p, v); }
static inline vf32 vf32_add(vf32 a, vf32 b) { return _mm512_add_ps(a, b); }
static inline vf32 vf32_sub(vf32 a, vf32 b) { return _mm512_sub_ps(a, b); }
static inline vf32 vf32_mul(vf32 a, vf32 b) { return _mm512_mul_ps(a, b); }
static inline vf32 vf32_div(vf32 a, vf32 b) { return _mm512_div_ps(a, b); }
static inline vf32 vf32_fma(vf32 a, vf32 b, vf32 c) { return _mm512_fmadd_ps(a, b, c); }
static inline vf32 vf32_max(vf32 a, vf32 b) { return _mm512_max_ps(a, b); }
static inline vf32 vf32_min(vf32 a, vf32 b) { return _mm512_min_ps(a, b); }
static inline vmask vf32_gt(vf32 a, vf32 b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
static inline vmask vf32_ge(vf32 a, vf32 b) { return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ); }
static inline vmask vf32_either_nan(vf32 a, vf32 b) { return _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q); }
static inline vf32 vf32_select(vmask m, vf32 a, vf32 b) { return _mm512_mask_blend_ps(m, b, a); }
static inline vf32 vf32_keep(vmask m, vf32 v) { return _mm512_maskz_mov_ps(m, v); }
static inline vi32 vf32_bits(vf32 v) { return _mm512_castps_si512(v); }
static inline vf32 vf32_from_bits(vi32 v) { return _mm512_castsi512_ps(v); }
static inline vf32 vf32_from_unsigned(vi32 v) { return _mm512_cvtepu32_ps(v); }
static inline float vf32_max_of_lanes(vf32 v) { return _mm512_reduce_max_ps(v); }

static inline vi32 vi32_splat(uint32_t x) { return _mm512_set1_epi32((int)x); }
static inline vi32 vi32_load(const void *p) { return _mm512_loadu_si512(p); }
static inline void vi32_store(void *p, vi32 v) { _mm512_storeu_si512(p, v); }
static inline vi32 vi32_add(vi32 a, vi32 b) { return _mm512_add_epi32(a, b); }
static inline vi32 vi32_and(vi32 a, vi32 b) { return _mm512_and_si512(a, b); }
static inline vi32 vi32_or(vi32 a, vi32 b) { return _mm512_or_si512(a, b); }
static inline vmask vi32_gt(vi32 a, vi32 b) { return _mm512_cmpgt_epi32_mask(a, b); }
static inline vmask vi32_eq(vi32 a, vi32 b) { return _mm512_cmpeq_epi32_mask(a, b); }
static inline vi32 vi32_tally(vi32 n, vmask m) { return _mm512_mask_add_epi32(n, m, n, vi32_splat(1)); }
#define vi32_shift_left(v, bits) _mm512_slli_epi32(v, bits)

static inline vmask vmask_none(void) { return 0; }
static inline vmask vmask_and(vmask a, vmask b) { return _kand_mask16(a, b); }
static inline vmask vmask_or(vmask a, vmask b) { return _kor_mask16(a, b); }
static inline bool vmask_any(vmask m) { return m != 0; }
static inline size_t vmask_count(vmask m) { return (size_t)_mm_popcnt_u64(m); }

static inline vf64 vf64_splat(double x) { return _mm512_set1_pd(x); }
static inline void vf64_store(double *p, vf64 v) { _mm512_storeu_pd(p, v); }
static inline vf64 vf64_add(vf64 a, vf64 b) { return _mm512_add_pd(a, b); }
static inline vf64 vf64_sub(vf64 a, vf64 b) { return _mm512_sub_pd(a, b); }
static inline vf64 vf64_mul(vf64 a, vf64 b) { return _mm512_mul_pd(a, b); }
static inline vf64 vf64_low(vf32 v) { return _mm512_cvtps_pd(_mm512_castps512_ps256(v)); }
static inline vf64 vf64_high(vf32 v) { return _mm512_cvtps_pd(_mm512_extractf32x8_ps(v, 1)); }
/* clang-format on */

static inline vi32 vi32_iota(void)
{
    return _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
}

static inline vf32 vf32_from_f64(vf64 low, vf64 high)
{
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high),
                              1);
}

static inline vf32 vf32_load_f16(const void *p)
{
    vf32 v = _mm512_cvtph_ps(_mm256_loadu_si256(p));
#if !defined(LK_BUILD_SIMDE)
    LK_OPAQUE(v); /* or clang compares the halves instead, one by one */
#endif
    return v;
}

static inline vf32 vf32_load_bf16(const void *p)
{
    return vf32_from_bits(_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(p)), 16));
}

static inline vf32 vf32_show(vf32 v, uint32_t word, unsigned first_bit)
{
    return vf32_select((vmask)(word >> first_bit), v, vf32_splat(-INFINITY));
}

static inline vf32 max_of_pairs(vf32 a, vf32 b)
{
    return vf32_max(_mm512_shuffle_ps(a, b, 0x88), _mm512_shuffle_ps(a, b, 0xdd));
}

static inline vf32 max_of_quarters(vf32 a, vf32 b)
{
    return vf32_max(_mm512_shuffle_f32x4(a, b, 0x88), _mm512_shuffle_f32x4(a, b, 0xdd));
}

static inline vf32 max_of_fours(const vf32 v[4])
{
    return max_of_pairs(max_of_pairs(v[0], v[1]), max_of_pairs(v[2], v[3]));
}

static inline vf32 vf32_max_of_each(const vf32 v[WIDTH])
{
    return max_of_quarters(max_of_quarters(max_of_fours(v), max_of_fours(v + 4)),
                           max_of_quarters(max_of_fours(v + 8), max_of_fours(v + 12)));
}

static inline int64_t vi32_sum_of_lanes(vi32 v)
{
    __m512i low = _mm512_cvtepi32_epi64(_mm512_castsi512_si256(v));
    __m512i high = _mm512_cvtepi32_epi64(_mm512_extracti64x4_epi64(v, 1));
    return _mm512_reduce_add_epi64(_mm512_add_epi64(low, high));
}

static inline uint32_t vmask_word(const vmask m[2])
{
    return (uint32_t)m[1] << 16 | m[0];
}

/* In a register, merging into v: Zen 4 is very slow to compress to memory, and its zeroing form
 * waits for whatever the destination held. */
static inline vi32 vi32_pack(vmask m, vi32 v)
{
    return _mm512_mask_compress_epi32(v, m, v);
}

static inline vi32 vmask_lanes(vmask m)
{
    return vi32_pack(m, vi32_iota());
}

#endif
