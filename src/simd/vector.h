/* What every vector kernel builds on. Include a backend's vec.h first.
 *
 * A vec.h defines WIDTH lanes of vf32, vi32 and vmask, half as many of vf64, and one small
 * function for each operation. Loads and stores are unaligned. Most names say it all; the rest:
 *
 *   ABREAST                  how many vectors' exps are interleaved
 *   EMULATES_FMA             defined if vf32_fma is slow, along with an exps_in_double
 *   vf32_max, vf32_min       anything if either is NaN, but then vf32_max gives NaN or makes
 *                            the nan_watch_end after it true. Where MAX_HIDES_NAN, it gives its
 *                            first operand instead
 *   vf32_keep(m, v)          v where m, and +0 elsewhere
 *   vf32_show(v, word, bit)  v where the word's bits, from `bit` on, are 1, and -inf elsewhere
 *   vf32_max_of_each(v)      lane i is the greatest lane of v[i]
 *   vi32_gt                  signed
 *   vi32_tally(n, m)         n + 1 where m
 *   vi32_sum_of_lanes        signed, and without overflow
 *   vi32_pack(m, v)          the lanes of v where m, moved to the front; then junk. It is one
 *                            instruction where PACKS_NATIVELY
 *   vmask_lanes(m)           vi32_pack of the lanes' numbers
 *   vmask_word(m)            the 32 lanes of some masks, as bits */
#ifndef LK_SIMD_VECTOR_H
#define LK_SIMD_VECTOR_H

#include "base/kernels.h"

#define WORD_BITS ((size_t)32)        /* tokens in a word of a bitmap */
#define ALL_OUT vf32_splat(-INFINITY) /* -inf marks a token that is banned or cut */

static inline vi32 vi32_count_from(size_t first)
{
    return vi32_add(vi32_iota(), vi32_splat((uint32_t)first));
}

SPECIALIZED vf32 load_logits(const void *logits, lk_dtype dtype, size_t i)
{
    const void *at = lk_advance(logits, dtype, i);
    return dtype == LK_F32   ? vf32_from_bits(vi32_load(at)) /* which needs no alignment */
           : dtype == LK_F16 ? vf32_load_f16(at)
                             : vf32_load_bf16(at);
}

/* The vector at index i of an array of n, with -inf in place of its slack. */
static inline vf32 vf32_load_padded(const float *values, size_t i, size_t n)
{
    vmask inside = vi32_gt(vi32_splat((uint32_t)n), vi32_count_from(i));
    return vf32_select(inside, vf32_load(values + i), ALL_OUT);
}

/* Runs the statements for each vector `v` of an array, at index `i`. The last is padded. */
/* NOLINTBEGIN(bugprone-macro-parentheses): i and v are names to declare */
#define FOR_EACH_VECTOR(i, v, values, n, ...)        \
    do {                                             \
        size_t i = 0;                                \
        UNROLLED_4                                   \
        for (; i < (n) - (n) % WIDTH; i += WIDTH) {  \
            vf32 v = vf32_load((values) + i);        \
            __VA_ARGS__                              \
        }                                            \
        if (i < (n)) {                               \
            vf32 v = vf32_load_padded(values, i, n); \
            __VA_ARGS__                              \
        }                                            \
    } while (0)

/* For float sums: the vectors that make up LK_LANES lanes are numbered by `part`. */
#if defined(EMULATES_FMA) /* whose code is too long to repeat */
#define FOR_EACH_PART(part) for (size_t part = 0; part < LK_LANES / WIDTH; part++)
#else
#define FOR_EACH_PART(part) UNROLLED for (size_t part = 0; part < LK_LANES / WIDTH; part++)
#endif

/* FOR_EACH_VECTOR over an array padded to whole sets of lanes. */
#define FOR_EACH_LANE_VECTOR(part, v, values, n, ...)                     \
    do {                                                                  \
        size_t set = 0;                                                   \
        for (; set + LK_LANES <= (n); set += LK_LANES) {                  \
            FOR_EACH_PART (part) {                                        \
                vf32 v = vf32_load((values) + set + part * WIDTH);        \
                __VA_ARGS__                                               \
            }                                                             \
        }                                                                 \
        if (set < (n)) {                                                  \
            FOR_EACH_PART (part) {                                        \
                vf32 v = vf32_load_padded(values, set + part * WIDTH, n); \
                __VA_ARGS__                                               \
            }                                                             \
        }                                                                 \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline vf32 vf32_saturate(vf32 v)
{
    return vf32_max(vf32_min(v, vf32_splat(FLT_MAX)), vf32_splat(-FLT_MAX));
}

static inline vf32 vf32_minus_abs(vf32 v)
{
    return vf32_from_bits(vi32_or(vf32_bits(v), vi32_splat(0x80000000U)));
}

#endif
