/* AVX-512's operations on bytes. src/simd/head.h documents them. */
#ifndef LK_AVX512_BYTES_H
#define LK_AVX512_BYTES_H

#include "avx512/vec.h"

/* clang-format off */
static inline vi32 vi32_sub(vi32 a, vi32 b) { return _mm512_sub_epi32(a, b); }
static inline vf32 vf32_from_signed(vi32 v) { return _mm512_cvtepi32_ps(v); }
static inline vf32 vf32_load_i8(const void *p) { return vf32_from_signed(_mm512_cvtepi8_epi32(_mm_loadu_si128(p))); }
#define vi32_shift_right(v, bits) _mm512_srli_epi32(v, bits)
#define vi16_shift_right(v, bits) _mm512_srli_epi16(v, bits)
/* clang-format on */

static inline vi32 vu8_look_up(const void *table, vi32 v)
{
    return _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table)), v);
}

static inline vi32 vu8_bits(const void *word, size_t part)
{
    (void)part; /* there is only one */
    vi32 words = _mm512_broadcastq_epi64(_mm_loadl_epi64(word));
    return vi32_and(_mm512_srlv_epi64(words, _mm512_set_epi64(7, 6, 5, 4, 3, 2, 1, 0)),
                    vi32_splat(0x01010101));
}

static inline vi32 vi16_add_picked(vi32 sums, vi32 bits, vi32 bytes)
{
    return _mm512_add_epi16(sums, _mm512_maddubs_epi16(bits, bytes));
}

static inline vi32 vi32_add_pairs(vi32 sums, vi32 v)
{
    return vi32_add(sums, _mm512_madd_epi16(v, _mm512_set1_epi16(1)));
}

static inline void vi32_totals(const vi32 v[4], int32_t out[4])
{
    vi32 first = vi32_add(_mm512_unpacklo_epi32(v[0], v[1]), _mm512_unpackhi_epi32(v[0], v[1]));
    vi32 second = vi32_add(_mm512_unpacklo_epi32(v[2], v[3]), _mm512_unpackhi_epi32(v[2], v[3]));
    vi32 all = vi32_add(_mm512_unpacklo_epi64(first, second), _mm512_unpackhi_epi64(first, second));
    __m256i half = _mm256_add_epi32(_mm512_castsi512_si256(all), _mm512_extracti64x4_epi64(all, 1));
    _mm_storeu_si128((void *)out, _mm_add_epi32(_mm256_castsi256_si128(half),
                                                _mm256_extracti128_si256(half, 1)));
}

#endif
