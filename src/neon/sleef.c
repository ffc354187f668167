#include "base/compiler.h"

#if defined(LK_BUILD_NEON) && defined(LK_BUILD_SLEEF)
#include "neon/vec.h"

#define vf32_sleef_exp Sleef_cinz_expf4_u10advsimdnofma
#define vf32_sleef_log Sleef_cinz_logf4_u10advsimdnofma
#define vf32_sleef_quick_log Sleef_cinz_logf4_u35advsimdnofma

#include "simd/sleef.h"

const lk_sleef_kernels lk_neon_sleef = {.exp = exps, .log = logs, .quick_log = quick_logs};
#endif
