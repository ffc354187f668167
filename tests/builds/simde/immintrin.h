/* Stands in for <immintrin.h>, so that src/avx512 compiles unchanged for a CPU with only
 * AVX2. For tests alone: see the meson option `simde`.
 *
 * SIMDe supplies most intrinsics. Those that its release 0.7.4 lacks are here, each as
 * Intel defines it, and where possible as the same instruction on two halves. */
#ifndef TESTS_BUILDS_SIMDE_IMMINTRIN_H
#define TESTS_BUILDS_SIMDE_IMMINTRIN_H

#pragma GCC system_header /* #include_next is an extension */
#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

typedef union {
    __m512 ps;
    __m512d pd;
    __m512i si;
    __m256 ps_half[2];
    __m256d pd_half[2];
    __m256i si_half[2];
    __m128 ps_quarter[4];
    __m128i si_quarter[4];
    float f32[16];
    uint32_t u32[16];
    uint64_t u64[8];
} zmm;

static inline __m512i shim_cvtepi32_epi64(__m256i a)
{
    zmm in = {.si_half = {a}};
    return (zmm){.si_half = {_mm256_cvtepi32_epi64(in.si_quarter[0]),
                             _mm256_cvtepi32_epi64(in.si_quarter[1])}}
        .si;
}

static inline __m512i shim_cvtepi8_epi32(__m128i a)
{
    return (zmm){.si_half = {_mm256_cvtepi8_epi32(a), _mm256_cvtepi8_epi32(_mm_srli_si128(a, 8))}}
        .si;
}

static inline __m512i shim_cvtepu16_epi32(__m256i a)
{
    zmm in = {.si_half = {a}};
    return (zmm){.si_half = {_mm256_cvtepu16_epi32(in.si_quarter[0]),
                             _mm256_cvtepu16_epi32(in.si_quarter[1])}}
        .si;
}

static inline __m512 shim_cvtph_ps(__m256i a)
{
    zmm in = {.si_half = {a}};
    return (zmm){.ps_half = {_mm256_cvtph_ps(in.si_quarter[0]), _mm256_cvtph_ps(in.si_quarter[1])}}
        .ps;
}

static inline __m512d shim_cvtps_pd(__m256 a)
{
    zmm in = {.ps_half = {a}};
    return (zmm){.pd_half = {_mm256_cvtps_pd(in.ps_quarter[0]), _mm256_cvtps_pd(in.ps_quarter[1])}}
        .pd;
}

static inline __m256 shim_cvtpd_ps(__m512d a)
{
    zmm in = {.pd = a};
    return _mm256_set_m128(_mm256_cvtpd_ps(in.pd_half[1]), _mm256_cvtpd_ps(in.pd_half[0]));
}

static inline __m512 shim_cvtepi32_ps(__m512i a)
{
    zmm in = {.si = a};
    return (zmm){.ps_half = {_mm256_cvtepi32_ps(in.si_half[0]), _mm256_cvtepi32_ps(in.si_half[1])}}
        .ps;
}

static inline __m512 shim_cvtepu32_ps(__m512i a)
{
    zmm in = {.si = a}, out;
    for (int i = 0; i < 16; i++)
        out.f32[i] = (float)in.u32[i];
    return out.ps;
}

static inline __m256 shim_extractf32x8_ps(__m512 a, int half)
{
    return (zmm){.ps = a}.ps_half[half & 1];
}

/* Two quarters of a and then two of b, each chosen by two bits. */
static inline __m512 shim_shuffle_f32x4(__m512 a, __m512 b, int choice)
{
    zmm out;
    for (int i = 0; i < 4; i++)
        out.ps_quarter[i] = (zmm){.ps = i < 2 ? a : b}.ps_quarter[choice >> 2 * i & 3];
    return out.ps;
}

static inline long long shim_reduce_add_epi64(__m512i a)
{
    zmm in = {.si = a};
    uint64_t sum = 0;
    for (int i = 0; i < 8; i++)
        sum += in.u64[i];
    return (long long)sum;
}

/* No instruction: compilers halve the vector, each in an order of its own. So NaN,
 * or zeros of both signs, have no defined result, here or there. */
static inline float shim_reduce_max_ps(__m512 a)
{
    zmm in = {.ps = a};
    for (int half = 8; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            in.f32[i] = in.f32[i] > in.f32[i + half] ? in.f32[i] : in.f32[i + half];
    return in.f32[0];
}

#undef _mm512_cvtepi32_epi64
#define _mm512_cvtepi32_epi64 shim_cvtepi32_epi64
#undef _mm512_cvtepi32_ps
#define _mm512_cvtepi32_ps shim_cvtepi32_ps
#undef _mm512_cvtepi8_epi32
#define _mm512_cvtepi8_epi32 shim_cvtepi8_epi32
#undef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32 shim_cvtepu16_epi32
#undef _mm512_cvtepu32_ps
#define _mm512_cvtepu32_ps shim_cvtepu32_ps
#undef _mm512_cvtpd_ps
#define _mm512_cvtpd_ps shim_cvtpd_ps
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps shim_cvtph_ps
#undef _mm512_cvtps_pd
#define _mm512_cvtps_pd shim_cvtps_pd
#undef _mm512_extractf32x8_ps
#define _mm512_extractf32x8_ps shim_extractf32x8_ps
#undef _mm512_madd_epi16 /* its alias there takes the wrong arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#undef _mm512_reduce_add_epi64
#define _mm512_reduce_add_epi64 shim_reduce_add_epi64
#undef _mm512_reduce_max_ps
#define _mm512_reduce_max_ps shim_reduce_max_ps
#undef _mm512_shuffle_f32x4
#define _mm512_shuffle_f32x4 shim_shuffle_f32x4
#undef _kand_mask16
#define _kand_mask16(a, b) ((__mmask16)((a) & (b)))
#undef _kor_mask16
#define _kor_mask16(a, b) ((__mmask16)((a) | (b)))

#endif
