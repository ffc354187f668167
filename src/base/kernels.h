/* What a backend provides. src/scalar is the definition; the others match it bit for bit.
 *
 * `decode`, `scan` and `mark` take a row in its own type, and touch only the tokens that they are
 * asked for. All other kernels take float32 arrays, which they may read, and write with junk, up to
 * the next multiple of LK_SLACK: so a caller's own array only in such multiples. An output may be
 * the very array of an input. -inf marks a token that is out. */
#ifndef LK_BASE_KERNELS_H
#define LK_BASE_KERNELS_H

#include "base/exp.h"
#include "base/rank.h"
#include "base/sizes.h"

/* Float sums go by index into this many lanes, which no vector width changes. */
#define LK_LANES 32

/* A scan reads this many parts of a row side by side. A core fetches faster from several streams
 * than from one, from its second cache as well as from memory. */
#define LK_STREAMS ((size_t)4)

/* Values, each with a 32-bit tag: a token's id, or the bits of its e. Without an array of tags,
 * item i has the tag first + i. */
typedef struct {
    const float *values;
    const void *tags;
    int32_t first;
    size_t n;
} lk_items;

typedef struct {
    /* Writes n logits as float32, and -inf where the optional bitmap `shown` has a 0. */
    void (*decode)(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n, float *out);

    /* Writes the maximum of each block of what `decode` would give, never as -0, and returns the
     * greatest. If a NaN is shown it returns NaN, and the maxima are junk. */
    float (*scan)(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n,
                  float *maxima);

    /* For each of n whole blocks, writes a bit for each logit that reaches low. */
    void (*mark)(const void *logits, lk_dtype dtype, const int32_t *blocks, size_t n, float low,
                 uint64_t *marks);

    /* out[g] is the greatest values[i] with i % groups == g, for values with no NaN.
     * A maximum of zero may have either sign.
     * `groups` is a multiple of LK_SLACK, and at most n. */
    void (*fold)(const float *values, size_t n, size_t groups, float *out);

    /* The greatest value, never -0; -inf for none, and NaN if any is. */
    float (*maximum)(const float *values, size_t n);

    /* Writes a value n times, and no more. */
    void (*fill)(float value, size_t n, float *out);

    /* Writes each lk_biased. Like a row, `bias` is read no further than n. */
    void (*add_bias)(const float *logits, const float *bias, size_t n, float *out);

    /* Repetition where `repeats` is not 0, then frequency and presence where `counts` is not. */
    void (*penalize)(const float *logits, const uint32_t *repeats, const uint32_t *counts, size_t n,
                     const lk_penalties *penalties, float *out);

    /* Writes the items' logits, and -inf for those that rank outside first..last. */
    void (*trim)(const lk_items *items, lk_rank first, lk_rank last, float *out);

    /* Packs, in order, the items whose keys lie in low..high; low > -inf. Returns their number.
     * `tags` may be NULL, to pack the values alone. */
    size_t (*collect)(const float *keys, const lk_items *items, float low, float high,
                      float *values, void *tags);

    /* The number of keys that reach low, for low > -inf. */
    size_t (*count)(const float *keys, size_t n, float low);

    /* The index of the first key that reaches low, or n; for low > -inf. */
    size_t (*find)(const float *keys, size_t n, float low);

    /* The sum of the weights of the e whose keys reach low, for low > -inf and n <= LK_CHUNK. */
    uint64_t (*mass)(const float *keys, const float *e, size_t n, float low);

    /* Writes each lk_scaled_exp and returns the sum of their weights, for n <= LK_CHUNK. Only
     * logits up to the scale's best have a meaningful e. */
    uint64_t (*weigh)(const float *logits, size_t n, const lk_scale *scale, float *e);

    /* The sum of the weights of e * -log2(e), for n <= LK_CHUNK: the entropy's numerator. */
    uint64_t (*surprise)(const float *logits, const float *e, size_t n, const lk_scale *scale);

    /* The sum by lk_add_rough_exp, as if the logits were padded with -inf to a multiple of
     * LK_LANES. None may be above the scale's best. */
    float (*rough)(const float *logits, size_t n, const lk_scale *scale, lk_roughness roughness);

    /* sums[0] and sums[1] get the sums of z - centre and of its square, over finite logits. */
    void (*spread)(const float *logits, size_t n, float centre, double sums[2]);

    /* Writes each lk_closeness. */
    void (*closeness)(const float *logits, size_t n, float best, float offset, float *keys);

    /* Rounds each e to its weight / 2^40. */
    void (*quantize)(const float *e, size_t n, float *out);

    /* Writes e * factor, and 0 where e is below `least`. */
    void (*normalize)(const float *e, size_t n, float least, float factor, float *out);

    /* Writes each lk_logprob. */
    void (*logprobs)(const float *logits, size_t n, float best, double inverse_temperature,
                     double log_total, float *out);

    /* If so, the bent exp is slower than the exact one, and steps leave it out. */
    bool emulates_fma;
} lk_kernels;

/* A backend's table, from its functions of the same names and its FMA_IS_EMULATED. */
#define LK_KERNEL_TABLE                                                                   \
    {                                                                                     \
        .decode = decode, .scan = scan, .mark = mark, .fold = fold, .penalize = penalize, \
        .trim = trim, .collect = collect, .count = count, .find = find, .mass = mass,     \
        .weigh = weigh, .surprise = surprise, .rough = rough, .spread = spread,           \
        .closeness = closeness, .quantize = quantize, .normalize = normalize,             \
        .logprobs = logprobs, .maximum = maximum, .fill = fill, .add_bias = add_bias,     \
        .emulates_fma = FMA_IS_EMULATED,                                                  \
    }

/* The kernels that call SLEEF have a table of their own, so that a program that only samples
 * links without it. Every NaN comes out as NAN. */
typedef struct {
    void (*exp)(const float *values, size_t n, float *out);
    void (*log)(const float *values, size_t n, float *out);

    /* Within 3.5 ULP, not 1, in half the time: for a sum, whose own rounding is greater. */
    void (*quick_log)(const float *values, size_t n, float *out);
} lk_sleef_kernels;

extern const lk_kernels lk_scalar_kernels, lk_portable_kernels, lk_avx2_kernels, lk_avx512_kernels,
    lk_neon_kernels;
extern const lk_sleef_kernels lk_scalar_sleef, lk_portable_sleef, lk_avx2_sleef, lk_avx512_sleef,
    lk_neon_sleef;

/* -inf bans and +inf forces. A logit that is not finite stays for the scan to judge, unless the
 * bias bans it; a finite one stays finite under a finite bias. */
static inline float lk_biased(float logit, float bias)
{
    if (isfinite(logit) && isfinite(bias))
        return lk_saturate(logit + bias);
    return isfinite(logit) || bias == -INFINITY || (isnan(bias) && logit > 0) ? bias : logit;
}

/* The repetition penalty, for a finite logit. */
static inline float lk_repeated(float logit, float penalty)
{
    return lk_saturate(logit > 0 ? logit / penalty : logit * penalty);
}

/* Minus the distance from best + offset: typical sampling's order. Finite for a finite logit. */
static inline float lk_closeness(float logit, float best, float offset)
{
    return logit == -INFINITY ? logit : lk_max(-fabsf((logit - best) - offset), -FLT_MAX);
}

static inline float lk_logprob(float logit, float best, double inverse_temperature,
                               double log_total)
{
    if (logit == -INFINITY)
        return logit;
    return lk_to_float(((double)logit - best) * inverse_temperature - log_total);
}

/* The one order in which lanes are added up: by halves, in five steps. */
#define LK_SUM_LANES(lanes)                                          \
    do {                                                             \
        UNROLLED                                                     \
        for (int step = 1; step <= 5; step++)                        \
            for (int lane = 0; lane < LK_LANES >> step; lane++)      \
                (lanes)[lane] += (lanes)[lane + (LK_LANES >> step)]; \
    } while (0)

#endif
