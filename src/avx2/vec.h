/* Eight lanes of AVX2, with FMA and F16C. src/simd/vector.h documents each operation. */
#ifndef LK_AVX2_VEC_H
#define LK_AVX2_VEC_H

#include "base/compiler.h"

#include "avx2/nan_watch.h"

#include <immintrin.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define WIDTH ((size_t)8)
#define PACKS_NATIVELY false
#define MAX_HIDES_NAN false
#define ABREAST ((size_t)4)

typedef __m256 vf32;
typedef __m256d vf64;
typedef __m256i vi32;
typedef __m256 vmask;

/* clang-format off */
static inline vf32 vf32_splat(float x) { return _mm256_set1_ps(x); }
static inline vf32 vf32_load(const float *p) { return _mm256_loadu_ps(p); }
static inline void vf32_store(float *p, vf32 v) { _mm256_storeu_ps(p, v); }
static inline vf32 vf32_add(vf32 a, vf32 b) { return _mm256_add_ps(a, b); }
static inline vf32 vf32_sub(vf32 a, vf32 b) { return _mm256_sub_ps(a, b); }
static inline vf32 vf32_mul(vf32 a, vf32 b) { return _mm256_mul_ps(a, b); }
static inline vf32 vf32_div(vf32 a, vf32 b) { return _mm256_div_ps(a, b); }
static inline vf32 vf32_fma(vf32 a, vf32 b, vf32 c) { return _mm256_fmadd_ps(a, b, c); }
static inline vf32 vf32_max(vf32 a, vf32 b) { return _mm256_max_ps(a, b); }
static inline vf32 vf32_min(vf32 a, vf32 b) { return _mm256_min_ps(a, b); }
static inline vmask vf32_gt(vf32 a, vf32 b) { return _mm256_cmp_ps(a, b, _CMP_GT_OQ); }
static inline vmask vf32_ge(vf32 a, vf32 b) { return _mm256_cmp_ps(a, b, _CMP_GE_OQ); }
static inline vmask vf32_either_nan(vf32 a, vf32 b) { return _mm256_cmp_ps(a, b, _CMP_UNORD_Q); }
static inline vf32 vf32_select(vmask m, vf32 a, vf32 b) { return _mm256_blendv_ps(b, a, m); }
static inline vf32 vf32_keep(vmask m, vf32 v) { return _mm256_and_ps(m, v); }
static inline vi32 vf32_bits(vf32 v) { return _mm256_castps_si256(v); }
static inline vf32 vf32_from_bits(vi32 v) { return _mm256_castsi256_ps(v); }

static inline vi32 vi32_splat(uint32_t x) { return _mm256_set1_epi32((int)x); }
static inline vi32 vi32_iota(void) { return _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7); }
static inline vi32 vi32_load(const void *p) { return _mm256_loadu_si256(p); }
static inline void vi32_store(void *p, vi32 v) { _mm256_storeu_si256(p, v); }
static inline vi32 vi32_add(vi32 a, vi32 b) { return _mm256_add_epi32(a, b); }
static inline vi32 vi32_and(vi32 a, vi32 b) { return _mm256_and_si256(a, b); }
static inline vi32 vi32_or(vi32 a, vi32 b) { return _mm256_or_si256(a, b); }
static inline vmask vi32_gt(vi32 a, vi32 b) { return vf32_from_bits(_mm256_cmpgt_epi32(a, b)); }
static inline vmask vi32_eq(vi32 a, vi32 b) { return vf32_from_bits(_mm256_cmpeq_epi32(a, b)); }
static inline vi32 vi32_tally(vi32 n, vmask m) { return _mm256_sub_epi32(n, vf32_bits(m)); }
#define vi32_shift_left(v, bits) _mm256_slli_epi32(v, bits)

static inline vmask vmask_none(void) { return _mm256_setzero_ps(); }
static inline vmask vmask_and(vmask a, vmask b) { return _mm256_and_ps(a, b); }
static inline vmask vmask_or(vmask a, vmask b) { return _mm256_or_ps(a, b); }
static inline bool vmask_any(vmask m) { return _mm256_movemask_ps(m) != 0; }

static inline vf64 vf64_splat(double x) { return _mm256_set1_pd(x); }
static inline void vf64_store(double *p, vf64 v) { _mm256_storeu_pd(p, v); }
static inline vf64 vf64_add(vf64 a, vf64 b) { return _mm256_add_pd(a, b); }
static inline vf64 vf64_sub(vf64 a, vf64 b) { return _mm256_sub_pd(a, b); }
static inline vf64 vf64_mul(vf64 a, vf64 b) { return _mm256_mul_pd(a, b); }
static inline vf64 vf64_low(vf32 v) { return _mm256_cvtps_pd(_mm256_castps256_ps128(v)); }
static inline vf64 vf64_high(vf32 v) { return _mm256_cvtps_pd(_mm256_extractf128_ps(v, 1)); }
/* clang-format on */

static inline vf32 vf32_from_f64(vf64 low, vf64 high)
{
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
}

static inline vf32 vf32_load_f16(const void *p)
{
    vf32 v = _mm256_cvtph_ps(_mm_loadu_si128(p));
    LK_OPAQUE(v); /* or clang compares the halves instead, one by one: 20 times slower */
    return v;
}

static inline vf32 vf32_load_bf16(const void *p)
{
    /* A broadcast is free with the load, which leaves one shuffle within lanes. */
    const vi32 high_halves = _mm256_setr_epi32(0x01008080, 0x03028080, 0x05048080, 0x07068080,
                                               0x09088080, 0x0b0a8080, 0x0d0c8080, 0x0f0e8080);
    return vf32_from_bits(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(p)), high_halves));
}

/* AVX2 converts only signed lanes. Both halves are exact, so the sum rounds once. */
static inline vf32 vf32_from_unsigned(vi32 v)
{
    vf32 high = _mm256_cvtepi32_ps(_mm256_srli_epi32(v, 16));
    return vf32_fma(high, vf32_splat(65536), _mm256_cvtepi32_ps(vi32_and(v, vi32_splat(0xffff))));
}

/* A blend reads only the sign, so one shift puts each lane's bit where it is needed. */
static inline vf32 vf32_show(vf32 v, uint32_t word, unsigned first_bit)
{
    vi32 shifts = _mm256_sub_epi32(vi32_splat(31 - first_bit), vi32_iota());
    vf32 signs = vf32_from_bits(_mm256_sllv_epi32(vi32_splat(word), shifts));
    return _mm256_blendv_ps(vf32_splat(-INFINITY), v, signs);
}

static inline vf32 max_of_pairs(vf32 a, vf32 b)
{
    return vf32_max(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xdd));
}

static inline vf32 vf32_max_of_each(const vf32 v[WIDTH])
{
    vf32 low = max_of_pairs(max_of_pairs(v[0], v[1]), max_of_pairs(v[2], v[3]));
    vf32 high = max_of_pairs(max_of_pairs(v[4], v[5]), max_of_pairs(v[6], v[7]));
    return vf32_max(_mm256_blend_ps(low, high, 0xf0), _mm256_permute2f128_ps(low, high, 0x21));
}

static inline float vf32_max_of_lanes(vf32 v)
{
    v = vf32_max(v, _mm256_permute2f128_ps(v, v, 1));
    v = max_of_pairs(v, v);
    return _mm256_cvtss_f32(max_of_pairs(v, v));
}

static inline int64_t vi32_sum_of_lanes(vi32 v)
{
    __m256i four = _mm256_add_epi64(_mm256_cvtepi32_epi64(_mm256_castsi256_si128(v)),
                                    _mm256_cvtepi32_epi64(_mm256_extracti128_si256(v, 1)));
    __m128i two = _mm_add_epi64(_mm256_castsi256_si128(four), _mm256_extracti128_si256(four, 1));
    return _mm_cvtsi128_si64(two) + _mm_extract_epi64(two, 1);
}

static inline uint32_t vmask_word(const vmask m[4])
{
    vi32 bytes = _mm256_packs_epi16(_mm256_packs_epi32(vf32_bits(m[0]), vf32_bits(m[1])),
                                    _mm256_packs_epi32(vf32_bits(m[2]), vf32_bits(m[3])));
    vi32 in_order = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    return (uint32_t)_mm256_movemask_epi8(in_order);
}

/* For each mask, its set lanes as bytes. */
extern const uint64_t lk_avx2_packed_lanes[256];

static inline vi32 vmask_lanes(vmask m)
{
    const void *lanes = &lk_avx2_packed_lanes[(unsigned)_mm256_movemask_ps(m)];
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64(lanes));
}

static inline vi32 vi32_pack(vmask m, vi32 v)
{
    return _mm256_permutevar8x32_epi32(v, vmask_lanes(m));
}

static inline size_t vmask_count(vmask m)
{
    return (size_t)_mm_popcnt_u32((unsigned)_mm256_movemask_ps(m));
}

#endif
