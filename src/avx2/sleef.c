#include "base/compiler.h"

#if defined(LK_BUILD_AVX2) && defined(LK_BUILD_SLEEF)
#include <immintrin.h>
LK_TARGET_BEGIN(LK_TARGET_AVX2)

#include "avx2/vec.h"

#define vf32_sleef_exp Sleef_cinz_expf8_u10avx
#define vf32_sleef_log Sleef_cinz_logf8_u10avx
#define vf32_sleef_quick_log Sleef_cinz_logf8_u35avx

#include "simd/sleef.h"

const lk_sleef_kernels lk_avx2_sleef = {.exp = exps, .log = logs, .quick_log = quick_logs};

LK_TARGET_END
#endif
