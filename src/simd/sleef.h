/* SLEEF's kernels, over a backend's vf32_sleef_exp, vf32_sleef_log and vf32_sleef_quick_log. */
#ifndef LK_SIMD_SLEEF_H
#define LK_SIMD_SLEEF_H

#include "simd/vector.h"

#if defined(LK_BUILD_X86) && !defined(LK_BUILD_SIMDE)
/* <sleef.h> declares a width only if the flags of the whole file allow it. */
vf32 vf32_sleef_exp(vf32), vf32_sleef_log(vf32), vf32_sleef_quick_log(vf32);
#else
#include <sleef.h>
#endif

static inline vf32 plain_nan(vf32 v)
{
    return vf32_select(vf32_either_nan(v, v), vf32_splat(NAN), v);
}

static void exps(const float *values, size_t n, float *out)
{
    FOR_EACH_VECTOR(i, v, values, n, vf32_store(out + i, plain_nan(vf32_sleef_exp(v))););
}

static void logs(const float *values, size_t n, float *out)
{
    FOR_EACH_VECTOR(i, v, values, n, vf32_store(out + i, plain_nan(vf32_sleef_log(v))););
}

static void quick_logs(const float *values, size_t n, float *out)
{
    FOR_EACH_VECTOR(i, v, values, n, vf32_store(out + i, plain_nan(vf32_sleef_quick_log(v))););
}

#endif
