/* The kernels that rewrite each token on its own. */
#ifndef LK_SIMD_MAP_H
#define LK_SIMD_MAP_H

#include "simd/vector.h"

static inline vmask is_finite(vf32 v)
{
    return vf32_gt(vf32_minus_abs(v), ALL_OUT);
}

/* Both results are computed and the sign picks one, because the signs of penalised logits are
 * unpredictable. It is a true division, to match other samplers bit for bit. */
static inline vf32 repeated(vf32 logit, vf32 penalty)
{
    vmask positive = vf32_gt(logit, vf32_splat(0));
    return vf32_saturate(vf32_select(positive, vf32_div(logit, penalty), vf32_mul(logit, penalty)));
}

static inline vf32 counted(vf32 logit, vi32 times, vf32 frequency, vf32 presence)
{
    vf32 penalty = vf32_saturate(vf32_mul(vf32_from_unsigned(times), frequency));
    return vf32_saturate(vf32_sub(logit, vf32_saturate(vf32_add(penalty, presence))));
}

static void penalize(const float *logits, const uint32_t *repeats, const uint32_t *counts, size_t n,
                     const lk_penalties *penalties, float *out)
{
    const vf32 repetition = vf32_splat(penalties->repetition);
    const vf32 frequency = vf32_splat(penalties->frequency);
    const vf32 presence = vf32_splat(penalties->presence);
    const vi32 never = vi32_splat(0);
    FOR_EACH_VECTOR(i, logit, logits, n, {
        vi32 times = vi32_load(counts + i);
        vf32 z =
            vf32_select(vi32_eq(vi32_load(repeats + i), never), logit, repeated(logit, repetition));
        z = vf32_select(vi32_eq(times, never), z, counted(z, times, frequency, presence));
        vf32_store(out + i, vf32_select(is_finite(logit), z, logit));
    });
}

/* The ends are written once more, so that no other store straddles two cache lines. */
static void fill(float value, size_t n, float *out)
{
    if (n < WIDTH) {
        lk_scalar_kernels.fill(value, n, out);
        return;
    }
    const vf32 values = vf32_splat(value);
    vf32_store(out, values);
    size_t i = (0 - (uintptr_t)out / sizeof *out) % WIDTH;
    UNROLLED_4
    for (; i + WIDTH <= n; i += WIDTH)
        vf32_store(out + i, values);
    vf32_store(out + n - WIDTH, values);
}

static void add_bias(const float *logits, const float *bias, size_t n, float *out)
{
    size_t i = 0;
    for (; i + WIDTH <= n; i += WIDTH) {
        vf32 z = vf32_load(logits + i), b = vf32_load(bias + i);
        vmask spoils = vmask_and(vf32_either_nan(b, b), vf32_gt(z, vf32_splat(0)));
        vmask takes_bias = vmask_or(vmask_or(is_finite(z), vf32_ge(ALL_OUT, b)), spoils);
        vf32_store(out + i,
                   vf32_select(vmask_and(is_finite(z), is_finite(b)), vf32_saturate(vf32_add(z, b)),
                               vf32_select(takes_bias, b, z)));
    }
    for (; i < n; i++)
        out[i] = lk_biased(logits[i], bias[i]);
}

/* A finite logit has a finite result, and -inf stays. */
static inline vf32 floored(vf32 logit, vf32 result)
{
    const vf32 lowest = vf32_splat(-FLT_MAX);
    return vf32_max(result, vf32_min(logit, lowest));
}

static void closeness(const float *logits, size_t n, float best, float offset, float *keys)
{
    const vf32 bests = vf32_splat(best), offsets = vf32_splat(offset);
    FOR_EACH_VECTOR(i, z, logits, n, {
        vf32_store(keys + i, floored(z, vf32_minus_abs(vf32_sub(vf32_sub(z, bests), offsets))));
    });
}

/* From 2^-17 up, every float is a multiple of 2^-40 already. */
static void quantize(const float *e, size_t n, float *out)
{
    const vf32 exact = vf32_splat(0x1p-17f);
    FOR_EACH_VECTOR(i, v, e, n, {
        vf32_store(out + i, vf32_select(vf32_ge(v, exact), v, vf32_sub(vf32_add(v, exact), exact)));
    });
}

/* Zeroing comes first, since multiplying a subnormal is slow. */
static void normalize(const float *e, size_t n, float least, float factor, float *out)
{
    const vf32 leasts = vf32_splat(least), factors = vf32_splat(factor);
    FOR_EACH_VECTOR(i, v, e, n,
                    { vf32_store(out + i, vf32_mul(vf32_keep(vf32_ge(v, leasts), v), factors)); });
}

static void logprobs(const float *logits, size_t n, float best, double inverse_temperature,
                     double log_total, float *out)
{
    const vf64 bests = vf64_splat(best), factors = vf64_splat(inverse_temperature);
    const vf64 logs = vf64_splat(log_total);
    FOR_EACH_VECTOR(i, z, logits, n, {
        vf64 low = vf64_sub(vf64_mul(vf64_sub(vf64_low(z), bests), factors), logs);
        vf64 high = vf64_sub(vf64_mul(vf64_sub(vf64_high(z), bests), factors), logs);
        vf32_store(out + i, floored(z, vf32_from_f64(low, high)));
    });
}

#endif
