/* The library's float32 exp, and the integer weights made from it.
 *
 * e = exp((z - best) / T) is computed as 2^n * p(f), where n + f = (z - best) * log2(e) / T and
 * |f| <= 1/2. Every backend takes the steps of lk_scaled_exp in its order, so the bits agree. */
#ifndef LK_BASE_EXP_H
#define LK_BASE_EXP_H

#include "base/floats.h"

/* p(f) = 1 + C1 f + ... + C5 f^5, from tools/fit_exp.py. `./dev sweep` measures the error. */
#define LK_EXP2_C1 0x1.62e42ap-1f
#define LK_EXP2_C2 0x1.ebf9c2p-3f
#define LK_EXP2_C3 0x1.c6b6d8p-5f
#define LK_EXP2_C4 0x1.3ce8aep-7f
#define LK_EXP2_C5 0x1.5bda52p-10f

/* Adding this rounds to an integer, and leaves the integer in the low bits. */
#define LK_ROUNDER 0x1.8p23f

#define LK_LN2 0x1.62e42fefa39efp-1
#define LK_LOG2E 0x1.71547652b82fep0

/* Turns a logit into a power of two: max(z * gain + shift, clamp) * factor. */
typedef struct {
    float gain;   /* 1, unless 1 / T is too great for one float */
    float shift;  /* -best * gain */
    float clamp;  /* keeps -inf and deep tails out of the exponent's way */
    float factor; /* log2(e) / T / gain */
} lk_scale;

/* The power of two at which e is clamped. */
#define LK_DEPTH_WEIGHTS 64.0f  /* weight 0, yet far from slow subnormals */
#define LK_DEPTH_FLOATS 126.25f /* just below FLT_MIN */

/* For a finite `best` and any temperature above 0. */
static inline lk_scale lk_scale_of(float best, double temperature, float depth)
{
    /* A factor of 2^100 already sends every other logit to the clamp, unless `best` is so
     * near 0 that its neighbours are closer than 2^-84. Then the gain spreads them first. */
    double factor = LK_LOG2E / temperature;
    float gain = factor > 0x1p100 && fabsf(best) < 0x1p-60f ? 0x1p100f : 1.0f;
    factor /= gain;
    float rounded = factor > 0x1p100 ? 0x1p100f : (float)factor;
    return (lk_scale){gain, -best * gain, -depth / rounded, rounded};
}

static inline float lk_scaled_gap(const lk_scale *scale, float logit)
{
    float gap = scale->gain == 1 ? logit + scale->shift : lk_fma(logit, scale->gain, scale->shift);
    return lk_max(gap, scale->clamp);
}

/* At most 1, and exactly 1 for the best logit. */
static inline float lk_scaled_exp(const lk_scale *scale, float logit)
{
    float gap = lk_scaled_gap(scale, logit);
    float rounded = lk_fma(gap, scale->factor, LK_ROUNDER);
    float f = lk_fma(gap, scale->factor, LK_ROUNDER - rounded);
    float p = lk_fma(LK_EXP2_C5, f, LK_EXP2_C4);
    p = lk_fma(p, f, LK_EXP2_C3);
    p = lk_fma(p, f, LK_EXP2_C2);
    p = lk_fma(p, f, LK_EXP2_C1);
    p = lk_fma(p, f, 1.0f);
    return lk_from_bits(lk_bits(p) + (lk_bits(rounded) << 23));
}

/* A weight is e * 2^40, rounded to the nearest integer. Sums of weights are exact, so their
 * order is free, and 2^22 of them fit 64 bits. */
#define LK_WEIGHT_ONE 0x1p40

static inline uint64_t lk_weight(float e)
{
    double rounded = (double)e * LK_WEIGHT_ONE + 0x1p52;
    uint64_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return bits & (((uint64_t)1 << 52) - 1);
}

/* Rounds down, into 0..2^62. NaN, which only a row that has changed can give, becomes 0. */
static inline uint64_t lk_to_weight(double x)
{
    return x > 0 ? (uint64_t)(int64_t)(x < 0x1p62 ? x : 0x1p62) : 0;
}

static inline uint64_t lk_weight_of(const lk_scale *scale, float logit)
{
    return lk_weight(lk_scaled_exp(scale, logit));
}

/* Two cheap approximations of e, for bounds. The straight one reads a fixed-point exponent as a
 * float's bits, which interpolates linearly between powers of two (6% error). The bent one corrects
 * that by a cubic in the mantissa (0.15%). Each lies between lk_rough_least and lk_rough_most times
 * e, provided lk_rough_holds: one FMA both subtracts the best logit and scales, so that logit must
 * be modest. */
typedef enum { LK_STRAIGHT, LK_BENT } lk_roughness;

#define LK_ROUGH_SHIFT 9

/* C0 + C1 m + C2 m^2 - m^3 is the minimax fit, on 1..2, to a multiple of 2^m / m. */
#define LK_BEND_C0 16.6808f
#define LK_BEND_C1 (-12.939f)
#define LK_BEND_C2 6.6463f

static inline double lk_rough_least(lk_roughness roughness)
{
    return roughness == LK_BENT ? 9.387 : 0.9998;
}

static inline double lk_rough_most(lk_roughness roughness)
{
    return roughness == LK_BENT ? 9.4015 : 1.0617;
}

/* The width of that band, relative to e. */
static inline double lk_rough_error(lk_roughness roughness)
{
    return lk_rough_most(roughness) / lk_rough_least(roughness) - 1;
}

static inline bool lk_rough_holds(const lk_scale *scale)
{
    return scale->gain == 1 && fabsf(scale->shift * scale->factor) <= 1024;
}

static inline float lk_rough_clamp(const lk_scale *scale)
{
    return scale->clamp - scale->shift;
}

static inline float lk_rough_bias(const lk_scale *scale)
{
    return lk_fma(scale->shift, scale->factor, 512 + 127);
}

static inline float lk_add_rough_exp(float sum, const lk_scale *scale, lk_roughness roughness,
                                     float logit)
{
    float power = lk_fma(lk_max(logit, lk_rough_clamp(scale)), scale->factor, lk_rough_bias(scale));
    uint32_t line = lk_bits(power) << LK_ROUGH_SHIFT;
    if (roughness == LK_STRAIGHT)
        return sum + lk_from_bits(line);
    float m = lk_from_bits(line | lk_bits(1));
    float bend = lk_fma(lk_fma(LK_BEND_C2 - m, m, LK_BEND_C1), m, LK_BEND_C0);
    return lk_fma(bend, lk_from_bits(line), sum);
}

#endif
