#include "head/transform.h"

#include "base/sizes.h"

enum {
    NEGATIVE = 0x8000,
    FINITE = 0x7f80
}; /* of the high 16 bits: the sign, and a sign's floats */

static bool is_factor(float x)
{
    return x == 0 || (x >= FLT_MIN && x <= FLT_MAX);
}

bool lk_transform_valid(const lk_head_query_options *options)
{
    return is_factor(options->scale) && is_factor(options->soft_cap) &&
           (unsigned)options->rounding <= LK_BF16;
}

bool lk_transform_needed(const lk_head_query_options *options)
{
    return (options->scale != 0 && options->scale != 1) || options->soft_cap != 0 ||
           options->rounding != LK_F32 || options->transform;
}

/* To the nearest float whose last `dropped` bits are 0, and at a tie to the even one. */
static inline float round_off(float x, unsigned dropped)
{
    const uint32_t bits = lk_bits(x), low = (1U << dropped) - 1;
    return isnan(x) ? x : lk_from_bits((bits + low / 2 + (bits >> dropped & 1)) & ~low);
}

static inline float round_to_f16(float x)
{
    /* Subnormal halves are multiples of 2^-24, as floats are from 0.5 to 1. */
    const float size = fabsf(x), subnormal = (size + 0.5f) - 0.5f;
    const float rounded = size < 0x1p-14f ? subnormal : round_off(size, 13);
    return copysignf(rounded > 65504 ? INFINITY : rounded, x);
}

static void round_all(lk_dtype rounding, float *values, size_t n)
{
    for (size_t i = 0; rounding == LK_BF16 && i < n; i++)
        values[i] = round_off(values[i], 16);
    for (size_t i = 0; rounding == LK_F16 && i < n; i++)
        values[i] = round_to_f16(values[i]);
}

static void multiply_all(float factor, lk_dtype rounding, float *values, size_t n)
{
    for (size_t i = 0; i < n; i++)
        values[i] *= factor;
    round_all(rounding, values, n);
}

/* libm's tanh differs between systems, and need not be monotonic. This one computes m = e^2|x| - 1
 * by rounded operations that are each monotonic. It is good to 2^-28 before the cast to float. */
static inline float steady_tanh(float x)
{
    const double z = (double)(fabsf(x) > 10 ? 10 : fabsf(x)) / 32;
    double m = z * (1 + z * (1.0 / 2 + z * (1.0 / 6 + z * (1.0 / 24 + z * (1.0 / 120)))));
    for (int doubling = 0; doubling < 6; doubling++)
        m *= m + 2;
    return copysignf((float)(1 / (1 + 2 / (m + 1e-300))), x);
}

static bool transform_chunk(const lk_head_query_options *options, float *values, size_t n)
{
    const lk_dtype rounding = options->rounding;
    const float cap = options->soft_cap;
    round_all(rounding, values, n);
    if (options->scale != 0)
        multiply_all(options->scale, rounding, values, n);
    if (cap != 0) {
        for (size_t i = 0; i < n; i++)
            values[i] /= cap;
        round_all(rounding, values, n);
        for (size_t i = 0; i < n; i++)
            values[i] = steady_tanh(values[i]);
        round_all(rounding, values, n);
        multiply_all(cap, rounding, values, n);
    }
    return !options->transform || options->transform(options->context, values, n);
}

bool lk_transform(const lk_head_query_options *options, float *values, size_t n)
{
    for (size_t first = 0; first < n; first += LK_CHUNK)
        if (!transform_chunk(options, values + first, lk_least(n - first, LK_CHUNK)))
            return false;
    return true;
}

lk_status lk_transform_tabulate(const lk_head_query_options *options, float *table)
{
    float *const negative = table + NEGATIVE;
    for (uint32_t i = 0; i < FINITE; i++) {
        table[i] = lk_from_bits(i << 16 | 0xffff);
        negative[i] = -lk_from_bits(i << 16);
    }
    if (!lk_transform(options, table, FINITE) || !lk_transform(options, negative, FINITE))
        return LK_ERR_CALLBACK;
    bool rises = negative[0] <= table[0];
    for (size_t i = 1; i < FINITE; i++)
        rises &= table[i - 1] <= table[i] && negative[i] <= negative[i - 1];
    for (size_t i = FINITE; i < NEGATIVE; i++) /* +inf, and NaN from a forged index */
        table[i] = negative[i] = INFINITY;
    negative[FINITE] = negative[FINITE - 1]; /* -inf */
    return rises ? LK_OK : LK_ERR_ARGUMENT;
}
