#include <immintrin.h>

typedef __m256 vec;
#define LANES 8
#define PASSES avx2_passes

#define splat _mm256_set1_ps
#define load _mm256_loadu_ps
#define greater _mm256_max_ps
#define fused _mm256_fmadd_ps

static inline vec fraction_of(vec power)
{
    return power - _mm256_round_ps(power, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

static inline vec scale(vec series, vec power)
{
    __m256i exponent = _mm256_slli_epi32(_mm256_cvtps_epi32(power), 23);
    return _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(series), exponent));
}

#include "passes.h"
