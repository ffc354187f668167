/* SLEEF's "cinz" functions give the same bits on every instruction set, and need no FMA. */
#include "base/kernels.h"

#if defined(LK_BUILD_SLEEF)
#if defined(LK_BUILD_X86) /* in the single file, <sleef.h> would clash with simd/sleef.h's lines \
                           */
float Sleef_cinz_expf1_u10purec(float), Sleef_cinz_logf1_u10purec(float),
    Sleef_cinz_logf1_u35purec(float);
#else
#include <sleef.h>
#endif

/* CPUs disagree on the sign and payload of a NaN. */
static float plain_nan(float x)
{
    return isnan(x) ? NAN : x;
}

static void exps(const float *values, size_t n, float *out)
{
    for (size_t i = 0; i < n; i++)
        out[i] = plain_nan(Sleef_cinz_expf1_u10purec(values[i]));
}

static void logs(const float *values, size_t n, float *out)
{
    for (size_t i = 0; i < n; i++)
        out[i] = plain_nan(Sleef_cinz_logf1_u10purec(values[i]));
}

static void quick_logs(const float *values, size_t n, float *out)
{
    for (size_t i = 0; i < n; i++)
        out[i] = plain_nan(Sleef_cinz_logf1_u35purec(values[i]));
}

const lk_sleef_kernels lk_scalar_sleef = {.exp = exps, .log = logs, .quick_log = quick_logs};
#endif
