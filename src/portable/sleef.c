#include "base/compiler.h"

#if defined(LK_BUILD_PORTABLE) && defined(LK_BUILD_SLEEF)
#include "portable/intrinsics.h"
LK_PORTABLE_BEGIN

#include "portable/vec.h"

#if defined(LK_BUILD_X86)
#define vf32_sleef_exp Sleef_cinz_expf4_u10sse4
#define vf32_sleef_log Sleef_cinz_logf4_u10sse4
#define vf32_sleef_quick_log Sleef_cinz_logf4_u35sse4
#else
#define BY_LANE(f, v) ((vf32){f((v)[0]), f((v)[1]), f((v)[2]), f((v)[3])})
#define vf32_sleef_exp(v) BY_LANE(Sleef_cinz_expf1_u10purec, v)
#define vf32_sleef_log(v) BY_LANE(Sleef_cinz_logf1_u10purec, v)
#define vf32_sleef_quick_log(v) BY_LANE(Sleef_cinz_logf1_u35purec, v)
#endif

#include "simd/sleef.h"

const lk_sleef_kernels lk_portable_sleef = {.exp = exps, .log = logs, .quick_log = quick_logs};

LK_PORTABLE_END
#endif
