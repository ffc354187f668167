/* AVX2's operations on bytes. src/simd/head.h documents them. */
#ifndef LK_AVX2_BYTES_H
#define LK_AVX2_BYTES_H

#include "avx2/vec.h"

/* clang-format off */
static inline vi32 vi32_sub(vi32 a, vi32 b) { return _mm256_sub_epi32(a, b); }
static inline vf32 vf32_from_signed(vi32 v) { return _mm256_cvtepi32_ps(v); }
static inline vf32 vf32_load_i8(const void *p) { return vf32_from_signed(_mm256_cvtepi8_epi32(_mm_loadl_epi64(p))); }
#define vi32_shift_right(v, bits) _mm256_srli_epi32(v, bits)
#define vi16_shift_right(v, bits) _mm256_srli_epi16(v, bits)
/* clang-format on */

static inline vi32 vu8_look_up(const void *table, vi32 v)
{
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table)), v);
}

static inline vi32 vu8_bits(const void *word, size_t part)
{
    vi32 shifts = part == 0 ? _mm256_setr_epi64x(0, 1, 2, 3) : _mm256_setr_epi64x(4, 5, 6, 7);
    vi32 words = _mm256_broadcastq_epi64(_mm_loadl_epi64(word));
    return vi32_and(_mm256_srlv_epi64(words, shifts), vi32_splat(0x01010101));
}

static inline vi32 vi16_add_picked(vi32 sums, vi32 bits, vi32 bytes)
{
    return _mm256_add_epi16(sums, _mm256_maddubs_epi16(bits, bytes));
}

static inline vi32 vi32_add_pairs(vi32 sums, vi32 v)
{
    return vi32_add(sums, _mm256_madd_epi16(v, _mm256_set1_epi16(1)));
}

static inline void vi32_totals(const vi32 v[4], int32_t out[4])
{
    vi32 first = vi32_add(_mm256_unpacklo_epi32(v[0], v[1]), _mm256_unpackhi_epi32(v[0], v[1]));
    vi32 second = vi32_add(_mm256_unpacklo_epi32(v[2], v[3]), _mm256_unpackhi_epi32(v[2], v[3]));
    vi32 all = vi32_add(_mm256_unpacklo_epi64(first, second), _mm256_unpackhi_epi64(first, second));
    _mm_storeu_si128((void *)out,
                     _mm_add_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1)));
}

#endif
