/* Floats as bits: conversions, order and neighbours. */
#ifndef LK_BASE_FLOATS_H
#define LK_BASE_FLOATS_H

#include "base/compiler.h"

#include <float.h>
#include <logitkit/logitkit.h>
#include <math.h>
#include <string.h>

static inline uint32_t lk_bits(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float lk_from_bits(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* As the hardware converts: exact, and a signalling NaN becomes quiet. */
static inline float lk_from_f16(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t magnitude = half & 0x7fffU;
    if (magnitude < 0x400)
        return lk_from_bits(sign | lk_bits((float)magnitude * 0x1p-24f));
    if (magnitude < 0x7c00)
        return lk_from_bits(sign | ((magnitude << 13) + ((127U - 15) << 23)));
    return lk_from_bits(sign | 0x7f800000U | magnitude << 13 | (magnitude > 0x7c00 ? 1U << 22 : 0));
}

static inline size_t lk_dtype_size(lk_dtype dtype)
{
    return dtype == LK_F32 ? sizeof(float) : sizeof(uint16_t);
}

static inline const void *lk_advance(const void *logits, lk_dtype dtype, size_t tokens)
{
    return (const char *)logits + tokens * lk_dtype_size(dtype);
}

/* At any alignment: weights that are mapped from a file may have none. */
static inline float lk_logit_at(const void *logits, lk_dtype dtype, size_t id)
{
    if (dtype == LK_F32) {
        float logit;
        memcpy(&logit, lk_advance(logits, dtype, id), sizeof logit);
        return logit;
    }
    uint16_t half;
    memcpy(&half, lk_advance(logits, dtype, id), sizeof half);
    return dtype == LK_F16 ? lk_from_f16(half) : lk_from_bits((uint32_t)half << 16);
}

/* Numbers the floats in order, with one number for both zeros. */
static inline int32_t lk_ordinal(float x)
{
    int32_t magnitude = (int32_t)(lk_bits(x) & INT32_MAX);
    return lk_bits(x) >> 31 ? -magnitude : magnitude;
}

static inline float lk_from_ordinal(int32_t ordinal)
{
    return lk_from_bits(ordinal < 0 ? 0x80000000U | (uint32_t)-ordinal : (uint32_t)ordinal);
}

/* The next float up from a finite x, so that "> x" can be asked as ">=". A host that
 * treats subnormals as zero sees nothing between 0 and FLT_MIN. */
static inline float lk_above(float x)
{
    float next = lk_from_ordinal(lk_ordinal(x) + 1);
    return next > x ? next : FLT_MIN;
}

static inline float lk_below(float x)
{
    return -lk_above(-x);
}

/* Halves the number of floats from `low` to `high`. */
static inline float lk_halfway(float low, float high)
{
    return lk_from_ordinal((int32_t)(((int64_t)lk_ordinal(low) + lk_ordinal(high)) / 2));
}

static inline float lk_max(float a, float b)
{
    return a > b ? a : b;
}

/* fmaf, which without an instruction for it is a slow call, and in some C libraries a wrong one.
 * The product is exact in double, so rounding twice can go wrong only from a point halfway between
 * floats, or among the subnormals. There an inexact sum moves to its odd neighbour, off any tie. */
static inline float lk_fma(float a, float b, float c)
{
#if defined(FP_FAST_FMAF)
    return fmaf(a, b, c);
#else
    double product = (double)a * b, sum = product + c;
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    if ((bits & 0x1fffffff) == 0x10000000 || fabs(sum) < FLT_MIN) {
        double added = sum - product, lost = (product - (sum - added)) + (c - added);
        if (lost != 0)
            bits = (bits - ((lost < 0) != (sum < 0))) | 1;
        memcpy(&sum, &bits, sizeof sum);
    }
    return (float)sum;
#endif
}

static inline float lk_saturate(float x)
{
    return x > FLT_MAX ? FLT_MAX : x < -FLT_MAX ? -FLT_MAX : x;
}

/* Rounds to a finite float. */
static inline float lk_to_float(double x)
{
    return x > FLT_MAX ? FLT_MAX : x < -FLT_MAX ? -FLT_MAX : (float)x;
}

#endif
