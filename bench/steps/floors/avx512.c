#include <immintrin.h>

typedef __m512 vec;
#define LANES 16
#define PASSES avx512_passes

#define splat _mm512_set1_ps
#define load _mm512_loadu_ps
#define greater _mm512_max_ps
#define fused _mm512_fmadd_ps

static inline vec fraction_of(vec power)
{
    return _mm512_reduce_ps(power, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

static inline vec scale(vec series, vec power)
{
    return _mm512_scalef_ps(series, power);
}

#include "passes.h"
