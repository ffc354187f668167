/* The bits of a fused multiply-add, on a CPU that may have none. Include machine.h first. */
#ifndef LK_PORTABLE_FMA_H
#define LK_PORTABLE_FMA_H

#include "base/exp.h"

#define FMA_BY_LANE(a, b, c)                                                \
    ((vf32){lk_fma((a)[0], (b)[0], (c)[0]), lk_fma((a)[1], (b)[1], (c)[1]), \
            lk_fma((a)[2], (b)[2], (c)[2]), lk_fma((a)[3], (b)[3], (c)[3])})

#if defined(FP_FAST_FMAF)

static inline vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    return FMA_BY_LANE(a, b, c);
}

#else

#define EMULATES_FMA

/* The bits of a double's fraction that a float lacks, and half a float's last place. */
#define BEYOND_FLOAT 0x1fffffff
#define HALF_A_PLACE 0x10000000

/* The low 32 bits of four doubles. */
static inline vi32 low_words(vf64 first, vf64 second)
{
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    return (vi32)SHUFFLE((vf32)first, (vf32)second, 1, 3, 5, 7);
#else
    return (vi32)SHUFFLE((vf32)first, (vf32)second, 0, 2, 4, 6);
#endif
}

__attribute__((noinline, cold, unused)) static vf32 rare_fma(vf32 a, vf32 b, vf32 c)
{
    return FMA_BY_LANE(a, b, c);
}

/* As lk_fma: in double, unless a sum is halfway between two floats, or among the subnormals. */
static inline vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    const vf64 low = vf64_low(a) * vf64_low(b) + vf64_low(c);
    const vf64 high = vf64_high(a) * vf64_high(b) + vf64_high(c);
    const vf32 sum = vf32_from_f64(low, high);
    const vmask halfway = (low_words(low, high) & BEYOND_FLOAT) == HALF_A_PLACE;
    const vmask tiny = ((vi32)sum << 1) - 1 < lk_bits(FLT_MIN) << 1; /* but not zero */
    return vmask_any(halfway | tiny) ? rare_fma(a, b, c) : sum;
}

static inline vf64 cut_to_float(vf64 x)
{
    return (vf64)((vi64)x & ~(uint64_t)BEYOND_FLOAT);
}

/* lk_scaled_exp from the gap on, without leaving doubles, in which a product of floats is exact.
 * A step of the polynomial rounds to a float by adding half its last place and cutting. That half
 * is part of the coefficient, except in C2's step, whose result lies on both sides of 1/4. One
 * tie must round down, so C1's half is a hair less. The steps depend only on f, and
 * tests/c/kernels/table.c can try every f: do so after any change here or to the coefficients. */
SPECIALIZED void exps_in_double(vf32 factor, vf32 *v, size_t vectors)
{
    const vf64 wide_factor = vf64_low(factor);
    const double rounder = 0x1.8p52;
    vf64 f[2 * ABREAST], p[2 * ABREAST];
    vi32 exponent[ABREAST];
#define EACH_WHOLE(statement) UNROLLED for (size_t i = 0; i < vectors; i++) statement
#define EACH_HALF(statement) UNROLLED for (size_t i = 0; i < 2 * vectors; i++) statement
    EACH_HALF(f[i] = (i % 2 ? vf64_high(v[i / 2]) : vf64_low(v[i / 2])) * wide_factor);
    EACH_HALF(p[i] = f[i] + rounder);
    EACH_WHOLE(exponent[i] = low_words(p[2 * i], p[2 * i + 1]) << 23);
    EACH_HALF(f[i] -= p[i] - rounder);
    EACH_HALF(f[i] = vf64_low(vf32_from_f64(f[i], f[i])));
    EACH_HALF(p[i] = cut_to_float(f[i] * LK_EXP2_C5 + (LK_EXP2_C4 + 0x1p-31)));
    EACH_HALF(p[i] = cut_to_float(f[i] * p[i] + (LK_EXP2_C3 + 0x1p-29)));
    EACH_HALF(p[i] = cut_to_float((vf64)((vi64)(f[i] * p[i] + LK_EXP2_C2) + HALF_A_PLACE)));
    EACH_HALF(p[i] = cut_to_float(f[i] * p[i] + (LK_EXP2_C1 + 0x1p-25 - 0x1p-53)));
    EACH_HALF(p[i] = f[i] * p[i] + 1);
    EACH_WHOLE(v[i] = (vf32)((vi32)vf32_from_f64(p[2 * i], p[2 * i + 1]) + exponent[i]));
#undef EACH_WHOLE
#undef EACH_HALF
}

#endif

#endif
