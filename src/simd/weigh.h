/* The kernels that turn logits into weights and add them up. */
#ifndef LK_SIMD_WEIGH_H
#define LK_SIMD_WEIGH_H

#include "simd/vector.h"

typedef struct {
    vf32 gain, shift, clamp, factor;
} vscale;

static inline vscale vscale_splat(const lk_scale *scale)
{
    return (vscale){vf32_splat(scale->gain), vf32_splat(scale->shift), vf32_splat(scale->clamp),
                    vf32_splat(scale->factor)};
}

static inline vf32 scaled_gap(const vscale *scale, vf32 logit)
{
    return vf32_max(vf32_fma(logit, scale->gain, scale->shift), scale->clamp);
}

/* lk_scaled_exp at a gain of 1, step for step. Several vectors are interleaved, because one exp is
 * a chain of some forty cycles and the CPU does not look far enough ahead to overlap them. */
SPECIALIZED void scaled_exps(const vscale *scale, vf32 *v, size_t vectors)
{
#define EACH(statement) UNROLLED for (size_t i = 0; i < vectors; i++) statement
    EACH(v[i] = vf32_max(vf32_add(v[i], scale->shift), scale->clamp));
#if defined(EMULATES_FMA)
    exps_in_double(scale->factor, v, vectors);
#else
    const vf32 rounder = vf32_splat(LK_ROUNDER);
    vf32 rounded[ABREAST], f[ABREAST];
    EACH(rounded[i] = vf32_fma(v[i], scale->factor, rounder));
    EACH(f[i] = vf32_fma(v[i], scale->factor, vf32_sub(rounder, rounded[i])));
    EACH(v[i] = vf32_fma(vf32_splat(LK_EXP2_C5), f[i], vf32_splat(LK_EXP2_C4)));
    EACH(v[i] = vf32_fma(v[i], f[i], vf32_splat(LK_EXP2_C3)));
    EACH(v[i] = vf32_fma(v[i], f[i], vf32_splat(LK_EXP2_C2)));
    EACH(v[i] = vf32_fma(v[i], f[i], vf32_splat(LK_EXP2_C1)));
    EACH(v[i] = vf32_fma(v[i], f[i], vf32_splat(1)));
    EACH(v[i] =
             vf32_from_bits(vi32_add(vf32_bits(v[i]), vi32_shift_left(vf32_bits(rounded[i]), 23))));
#endif
#undef EACH
}

static inline vf32 scaled_exp(const vscale *scale, vf32 logit)
{
    scaled_exps(scale, &logit, 1);
    return logit;
}

/* Sums 40-bit weights in 32-bit lanes, with no conversion. Adding 2 rounds e to a multiple of
 * 2^-22, which the float's low bits then count. What that rounding lost, added to LOW_BASE,
 * rounds to a multiple of 2^-40 in the same way. The high lanes start at -HEADROOM, so that
 * the 512 vectors of a chunk at the least width cannot overflow them. */
#define HEADROOM (1U << 30)
#define HIGH_BASE 2.0f
#define LOW_BASE 0x1.8p-17f

typedef struct {
    vi32 high, low;
} vweights;

/* Starts below zero by the bits of the bases that the vectors of n values will bring. */
static inline vweights weights_for(size_t n)
{
    uint32_t vectors = (uint32_t)lk_div_up(n, WIDTH);
    return (vweights){vi32_splat(0 - HEADROOM - vectors * lk_bits(HIGH_BASE)),
                      vi32_splat(0 - vectors * lk_bits(LOW_BASE))};
}

static inline void add_weights(vweights *sum, vf32 e)
{
    vf32 high = vf32_add(e, vf32_splat(HIGH_BASE));
    vf32 low = vf32_add(e, vf32_sub(vf32_splat(HIGH_BASE + LOW_BASE), high));
    sum->high = vi32_add(sum->high, vf32_bits(high));
    sum->low = vi32_add(sum->low, vf32_bits(low));
}

static inline uint64_t total_of(vweights sum)
{
    uint64_t high = (uint64_t)vi32_sum_of_lanes(sum.high) + (uint64_t)WIDTH * HEADROOM;
    return (high << 18) + (uint64_t)vi32_sum_of_lanes(sum.low);
}

#define TURN (ABREAST * WIDTH) /* tokens in one turn of the loop */

SPECIALIZED void exps_of_turn(const vscale *scale, const float *logits, float *e)
{
    vf32 v[ABREAST];
    UNROLLED
    for (size_t i = 0; i < ABREAST; i++)
        v[i] = vf32_load(logits + i * WIDTH);
    scaled_exps(scale, v, ABREAST);
    UNROLLED
    for (size_t i = 0; i < ABREAST; i++)
        vf32_store(e + i * WIDTH, v[i]);
}

static uint64_t weigh(const float *logits, size_t n, const lk_scale *scale, float *e)
{
    vscale scales = vscale_splat(scale);
    if (scale->gain != 1) {
        FOR_EACH_VECTOR(i, z, logits, n,
                        vf32_store(e + i, vf32_fma(z, scales.gain, scales.shift)););
        logits = e;
        scales.shift = vf32_splat(0);
    }
    /* The sum runs a turn behind the exps. Its additions then wait for nothing, and fill the
     * gaps in their chains. */
    vweights sum = weights_for(n);
    size_t done = n >= TURN ? TURN : 0, summed = 0;
    if (done)
        exps_of_turn(&scales, logits, e);
    for (; done + TURN <= n; done += TURN, summed += TURN) {
        exps_of_turn(&scales, logits + done, e + done);
        UNROLLED
        for (size_t i = 0; i < TURN; i += WIDTH)
            add_weights(&sum, vf32_load(e + summed + i));
    }
    for (; done < n; done += WIDTH)
        vf32_store(e + done, scaled_exp(&scales, vf32_load_padded(logits, done, n)));
    for (; summed < n; summed += WIDTH)
        add_weights(&sum, vf32_load(e + summed));
    return total_of(sum);
}

static uint64_t mass(const float *keys, const float *e, size_t n, float low)
{
    const vf32 lows = vf32_splat(low);
    vweights sum = weights_for(n);
    FOR_EACH_VECTOR(i, key, keys, n,
                    add_weights(&sum, vf32_keep(vf32_ge(key, lows), vf32_load(e + i))););
    return total_of(sum);
}

static uint64_t surprise(const float *logits, const float *e, size_t n, const lk_scale *scale)
{
    const vscale scales = vscale_splat(scale);
    const vf32 minus_factor = vf32_splat(-scale->factor);
    vweights sum = weights_for(n);
    FOR_EACH_VECTOR(i, z, logits, n, {
        vf32 bits = vf32_mul(scaled_gap(&scales, z), minus_factor);
        /* The slack of e holds junk. */
        add_weights(&sum, vf32_mul(bits, vf32_keep(vf32_gt(z, ALL_OUT), vf32_load(e + i))));
    });
    return total_of(sum);
}

/* The cubic of lk_add_rough_exp. */
static inline vf32 bend_of(vf32 line)
{
    vf32 m = vf32_from_bits(vi32_or(vf32_bits(line), vi32_splat(lk_bits(1))));
    vf32 bend = vf32_fma(vf32_sub(vf32_splat(LK_BEND_C2), m), m, vf32_splat(LK_BEND_C1));
    return vf32_fma(bend, m, vf32_splat(LK_BEND_C0));
}

SPECIALIZED float rough_as(const float *logits, size_t n, const lk_scale *scale,
                           lk_roughness roughness)
{
    const vf32 clamp = vf32_splat(lk_rough_clamp(scale)), bias = vf32_splat(lk_rough_bias(scale));
    const vf32 factor = vf32_splat(scale->factor);
    vf32 sums[LK_LANES / WIDTH];
    FOR_EACH_PART (part)
        sums[part] = vf32_splat(0);
    FOR_EACH_LANE_VECTOR(part, z, logits, n, {
        vf32 power = vf32_fma(vf32_max(z, clamp), factor, bias);
        vf32 line = vf32_from_bits(vi32_shift_left(vf32_bits(power), LK_ROUGH_SHIFT));
        sums[part] = roughness == LK_BENT ? vf32_fma(bend_of(line), line, sums[part])
                                          : vf32_add(sums[part], line);
    });
    float lanes[LK_LANES];
    FOR_EACH_PART (part)
        vf32_store(lanes + part * WIDTH, sums[part]);
    LK_SUM_LANES(lanes);
    return lanes[0];
}

static float rough(const float *logits, size_t n, const lk_scale *scale, lk_roughness roughness)
{
    return roughness == LK_BENT ? rough_as(logits, n, scale, LK_BENT)
                                : rough_as(logits, n, scale, LK_STRAIGHT);
}

static inline void add_powers(vf64 sums[2], vf64 gap)
{
    sums[0] = vf64_add(sums[0], gap);
    sums[1] = vf64_add(sums[1], vf64_mul(gap, gap));
}

static void spread(const float *logits, size_t n, float centre, double sums[2])
{
    const vf64 centres = vf64_splat(centre);
    vf64 halves[2 * (LK_LANES / WIDTH)][2] = {0};
    FOR_EACH_LANE_VECTOR(part, z, logits, n, {
        z = vf32_select(vf32_gt(z, ALL_OUT), z, vf32_splat(centre));
        add_powers(halves[2 * part], vf64_sub(vf64_low(z), centres));
        add_powers(halves[2 * part + 1], vf64_sub(vf64_high(z), centres));
    });
    for (int power = 0; power < 2; power++) {
        double lanes[LK_LANES];
        for (size_t i = 0; i < 2 * (LK_LANES / WIDTH); i++)
            vf64_store(lanes + i * (WIDTH / 2), halves[i][power]);
        LK_SUM_LANES(lanes);
        sums[power] = lanes[0];
    }
}

#endif
