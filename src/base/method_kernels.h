/* The kernels of the methods with several rows and of the head's scorer, under the rules of
 * kernels.h. They have their own table, so that a program that only samples links none of them. */
#ifndef LK_BASE_METHOD_KERNELS_H
#define LK_BASE_METHOD_KERNELS_H

#include "base/kernels.h"

#define LK_TILE ((size_t)3) /* vectors that meet another at once: their sums fill the registers */
#define LK_TILE_LENGTH ((size_t)1024) /* elements of each, so that a tile stays in L1 */

/* Turns a logit into max((z * gain + shift) * slope + offset, floor), and then weights it. */
typedef struct {
    float gain, shift, slope, offset, clamp;
    float weight;
} lk_term;

typedef struct {
    /* Writes each lk_contrasted. */
    void (*contrast)(const float *logits, const float *others, size_t n, const lk_term terms[2],
                     float *out);

    /* Writes max(a * x + b * y, 0), for finite values. */
    void (*mix)(const float *x, const float *y, size_t n, float a, float b, float *out);

    /* The dot products of exactly n of a caller's elements with `count` arrays, which start
     * LK_TILE_LENGTH apart. `count` is 1 or LK_TILE. */
    void (*dots)(const void *vector, lk_dtype dtype, size_t n, const float *tile, size_t count,
                 float *out);

    /* The same the other way round: of LK_TILE of a caller's rows, with one array. */
    void (*row_dots)(const void *const rows[LK_TILE], lk_dtype dtype, size_t n, const float *vector,
                     float out[LK_TILE]);
} lk_method_kernels;

#define LK_METHOD_TABLE                                                       \
    {                                                                         \
        .contrast = contrast, .mix = mix, .dots = dots, .row_dots = row_dots, \
    }

extern const lk_method_kernels lk_scalar_methods, lk_portable_methods, lk_avx2_methods,
    lk_avx512_methods, lk_neon_methods;

static inline float lk_term_of(const lk_term *term, float logit)
{
    float gap = lk_fma(logit, term->gain, term->shift);
    return lk_max(lk_fma(gap, term->slope, term->offset), term->clamp);
}

/* The weighted sum of two tokens' terms: -inf if the first is, and otherwise finite. */
static inline float lk_contrasted(const lk_term terms[2], float logit, float other)
{
    if (logit == -INFINITY)
        return logit;
    float second = lk_saturate(lk_fma(lk_term_of(&terms[1], other), terms[1].weight, 0));
    return lk_saturate(lk_fma(lk_term_of(&terms[0], logit), terms[0].weight, second));
}

#endif
