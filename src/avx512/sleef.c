#include "base/compiler.h"

#if defined(LK_BUILD_AVX512) && defined(LK_BUILD_SLEEF)
#include <immintrin.h>
LK_TARGET_BEGIN(LK_TARGET_AVX512)

#include "avx512/vec.h"

#define vf32_sleef_exp Sleef_cinz_expf16_u10avx512fnofma
#define vf32_sleef_log Sleef_cinz_logf16_u10avx512fnofma
#define vf32_sleef_quick_log Sleef_cinz_logf16_u35avx512fnofma

#include "simd/sleef.h"

const lk_sleef_kernels lk_avx512_sleef = {.exp = exps, .log = logs, .quick_log = quick_logs};

LK_TARGET_END
#endif
