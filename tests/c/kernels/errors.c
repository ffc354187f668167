#include "c/kernels/errors.h"

#include "cpu/backend.h"
#include "support/runner.h"

#define MINUS_ZERO 0x80000000U
#define MINUS_64 0xc2800000U
#define MINUS_126 0xc2fc0000U
#define LN_FLT_MIN 0xc2aeac4fU

/* The power of two at or below |x|. By bits, since a sweep asks billions of times. */
static double binade(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits &= (uint64_t)0x7ff << 52;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* In units of the spacing of floats at the true value. Overflow counts as 2^128. */
static double ulps(float got, double wanted)
{
    if (isnan(got) || isnan(wanted))
        return isnan(got) && isnan(wanted) ? 0 : INFINITY;
    if (isinf(got) || fabs(wanted) >= 0x1p128) {
        if (got == (float)wanted)
            return 0;
        got = lk_saturate(got); /* which is one step short of infinity */
        return 1 + fabs(wanted - got) / 0x1p104;
    }
    return fabs(got - wanted) * 0x1p23 / (fabs(wanted) < FLT_MIN ? FLT_MIN : binade(wanted));
}

static void against(lk_status (*kernel)(const lk_row *, float *), double (*exact)(double),
                    const float *inputs, size_t n, double *errors)
{
    float got[LK_CHUNK];
    OK(kernel(&(lk_row){.logits = inputs, .count = n}, got));
    for (size_t i = 0; i < n; i++)
        errors[i] = ulps(got[i], exact(inputs[i]));
}

static void sleef_exp(const float *inputs, size_t n, double *errors)
{
    against(lk_exp, exp, inputs, n, errors);
}

static void sleef_log(const float *inputs, size_t n, double *errors)
{
    against(lk_log, log, inputs, n, errors);
}

/* Relative, in units of 2^-23. Weights rely on e <= 1, and on exactly 1 at 0. */
static void weighed(double temperature, double (*exact)(double), const float *inputs, size_t n,
                    double *errors)
{
    float e[LK_CHUNK];
    lk_scale scale = lk_scale_of(0, temperature, LK_DEPTH_FLOATS);
    lk_active_kernels()->weigh(inputs, n, &scale, e);
    for (size_t i = 0; i < n; i++) {
        bool sound = inputs[i] == 0 ? e[i] == 1 : e[i] <= 1;
        errors[i] = sound ? fabs(e[i] / exact(inputs[i]) - 1) * 0x1p23 : INFINITY;
    }
}

/* This temperature makes the scale exact, which leaves the polynomial's own error. */
static void own_exp2(const float *inputs, size_t n, double *errors)
{
    weighed(LK_LOG2E, exp2, inputs, n, errors);
}

static void own_exp(const float *inputs, size_t n, double *errors)
{
    weighed(1, exp, inputs, n, errors);
}

/* 0 in the middle of the band that cuts rely on, and 1 at its edges. */
static double band_error(lk_roughness roughness, const lk_scale *scale, float logit)
{
    const double most = lk_rough_most(roughness), middle = (lk_rough_least(roughness) + most) / 2;
    double rough = lk_add_rough_exp(0, scale, roughness, logit);
    return fabs(rough / lk_scaled_exp(scale, logit) - middle) / (most - middle);
}

/* Each power is also taken below a best logit near the limit, whose bias rounds the most. */
static void rough(lk_roughness roughness, const float *inputs, size_t n, double *errors)
{
    const lk_scale exact = lk_scale_of(0, LK_LOG2E, LK_DEPTH_WEIGHTS);
    for (size_t i = 0; i < n; i++) {
        float best = -(float)(300 + i % 400);
        lk_scale far = lk_scale_of(best, 1, LK_DEPTH_WEIGHTS);
        double near_error = band_error(roughness, &exact, inputs[i]);
        double far_error = band_error(roughness, &far, best + inputs[i] * (float)LK_LN2);
        errors[i] = isnan(near_error + far_error) ? NAN : fmax(near_error, far_error);
    }
}

static void straight_exp2(const float *inputs, size_t n, double *errors)
{
    rough(LK_STRAIGHT, inputs, n, errors);
}

static void bent_exp2(const float *inputs, size_t n, double *errors)
{
    rough(LK_BENT, inputs, n, errors);
}

const measured_function measured_functions[MEASURED_FUNCTIONS] = {
    [OWN_EXP2] = {"weights' 2^x", "x 2^-23, relative", 2, MINUS_ZERO, MINUS_126, own_exp2},
    [OWN_EXP] = {"weights' e^x", "x 2^-23, relative", 12, MINUS_ZERO, LN_FLT_MIN, own_exp},
    [STRAIGHT_EXP2] = {"straight 2^x", "of its band", 1, MINUS_ZERO, MINUS_64, straight_exp2},
    [BENT_EXP2] = {"bent 2^x", "of its band", 1, MINUS_ZERO, MINUS_64, bent_exp2},
    [SLEEF_EXP] = {"lk_exp", "ULP", 1, 0, UINT32_MAX, sleef_exp},
    [SLEEF_LOG] = {"lk_log", "ULP", 1, 0, UINT32_MAX, sleef_log},
};

worst_case worst_error(const measured_function *function, uint32_t skip, uint32_t stride)
{
    worst_case worst = {0};
    float inputs[LK_CHUNK] = {0};
    double errors[LK_CHUNK];
    for (uint64_t bits = (uint64_t)function->first + skip; bits <= function->last;) {
        size_t n = 0;
        for (; n < LK_CHUNK && bits <= function->last; bits += stride)
            inputs[n++] = lk_from_bits((uint32_t)bits);
        function->measure(inputs, n, errors);
        for (size_t i = 0; i < n; i++)
            if (errors[i] > worst.error || isnan(errors[i]))
                worst = (worst_case){isnan(errors[i]) ? INFINITY : errors[i], inputs[i]};
    }
    return worst;
}
