/* The methods' kernels, for a backend to fill LK_METHOD_TABLE with. */
#ifndef LK_SIMD_METHODS_H
#define LK_SIMD_METHODS_H

#include "base/method_kernels.h"
#include "simd/vector.h"

typedef struct {
    vf32 gain, shift, slope, offset, clamp, weight;
} vterm;

static inline vterm vterm_splat(const lk_term *term)
{
    return (vterm){vf32_splat(term->gain),   vf32_splat(term->shift), vf32_splat(term->slope),
                   vf32_splat(term->offset), vf32_splat(term->clamp), vf32_splat(term->weight)};
}

/* Adds a weighted lk_term_of to a sum. */
static inline vf32 add_term(const vterm *term, vf32 logit, vf32 sum)
{
    vf32 gap = vf32_fma(logit, term->gain, term->shift);
    vf32 value = vf32_max(vf32_fma(gap, term->slope, term->offset), term->clamp);
    return vf32_saturate(vf32_fma(value, term->weight, sum));
}

static void contrast(const float *logits, const float *others, size_t n, const lk_term terms[2],
                     float *out)
{
    const vterm first = vterm_splat(&terms[0]), second = vterm_splat(&terms[1]);
    for (size_t i = 0; i < n; i += WIDTH) {
        vf32 z = vf32_load(logits + i);
        vf32 sum = add_term(&first, z, add_term(&second, vf32_load(others + i), vf32_splat(0)));
        vf32_store(out + i, vf32_select(vf32_gt(z, ALL_OUT), sum, ALL_OUT));
    }
}

static void mix(const float *x, const float *y, size_t n, float a, float b, float *out)
{
    const vf32 as = vf32_splat(a), bs = vf32_splat(b);
    for (size_t i = 0; i < n; i += WIDTH) {
        vf32 sum = vf32_fma(vf32_load(x + i), as, vf32_mul(vf32_load(y + i), bs));
        vf32_store(out + i, vf32_keep(vf32_gt(sum, vf32_splat(0)), sum));
    }
}

#define PARTS (LK_LANES / WIDTH)

/* LK_SUM_LANES, whose first halvings are of whole vectors. */
static inline float sum_of_parts(vf32 parts[PARTS])
{
    UNROLLED
    for (size_t half = PARTS / 2; half > 0; half /= 2) {
        UNROLLED
        for (size_t part = 0; part < half; part++)
            parts[part] = vf32_add(parts[part], parts[part + half]);
    }
    float lanes[WIDTH];
    vf32_store(lanes, parts[0]);
    UNROLLED
    for (size_t half = WIDTH / 2; half > 0; half /= 2) {
        UNROLLED
        for (size_t lane = 0; lane < half; lane++)
            lanes[lane] += lanes[lane + half];
    }
    return lanes[0] + 0.0f; /* -0 becomes +0 */
}

/* The two sides of some dot products. One side is often the same in all, and is then loaded once.
 */
typedef struct {
    const void *typed[LK_TILE];
    const float *floats[LK_TILE];
} operands;

/* One set of lanes, from element i on. */
SPECIALIZED void add_products(const operands *p, lk_dtype dtype, size_t i, size_t count,
                              vf32 sums[LK_TILE][PARTS])
{
    FOR_EACH_PART (part) {
        const size_t at = i + part * WIDTH;
        UNROLLED
        for (size_t t = 0; t < count; t++)
            sums[t][part] = vf32_fma(load_logits(p->typed[t], dtype, at),
                                     vf32_load(p->floats[t] + at), sums[t][part]);
    }
}

SPECIALIZED void dots_as(const operands *p, lk_dtype dtype, size_t n, size_t count, float *out)
{
    /* A ragged end is padded first, so that no call comes between the sums and their registers. */
    const size_t whole = n - n % LK_LANES;
    float padded[2][LK_TILE][LK_LANES];
    operands tails;
    UNROLLED
    for (size_t t = 0; t < count; t++) {
        tails.typed[t] = padded[0][t];
        tails.floats[t] = padded[1][t];
    }
    if (whole < n) {
        memset(padded, 0, sizeof padded);
        UNROLLED
        for (size_t t = 0; t < count; t++) {
            memcpy(padded[0][t], lk_advance(p->typed[t], dtype, whole),
                   (n - whole) * lk_dtype_size(dtype));
            memcpy(padded[1][t], p->floats[t] + whole, (n - whole) * sizeof(float));
        }
    }
    vf32 sums[LK_TILE][PARTS];
    UNROLLED
    for (size_t i = 0; i < count * PARTS; i++)
        sums[i / PARTS][i % PARTS] = vf32_splat(0);
    for (size_t i = 0; i < whole; i += LK_LANES)
        add_products(p, dtype, i, count, sums);
    if (whole < n)
        add_products(&tails, dtype, 0, count, sums);
    UNROLLED
    for (size_t t = 0; t < count; t++)
        out[t] = sum_of_parts(sums[t]);
}

SPECIALIZED void dots_of(const operands *p, lk_dtype dtype, size_t n, size_t count, float *out)
{
    if (dtype == LK_F32)
        dots_as(p, LK_F32, n, count, out);
    else if (dtype == LK_F16)
        dots_as(p, LK_F16, n, count, out);
    else
        dots_as(p, LK_BF16, n, count, out);
}

_Static_assert(LK_TILE == 3, "the operands below are written out");

static void dots(const void *vector, lk_dtype dtype, size_t n, const float *tile, size_t count,
                 float *out)
{
    if (count == 1)
        dots_of(&(operands){{vector}, {tile}}, dtype, n, 1, out);
    else
        dots_of(&(operands){{vector, vector, vector},
                            {tile, tile + LK_TILE_LENGTH, tile + 2 * LK_TILE_LENGTH}},
                dtype, n, LK_TILE, out);
}

static void row_dots(const void *const rows[LK_TILE], lk_dtype dtype, size_t n, const float *vector,
                     float out[LK_TILE])
{
    dots_of(&(operands){{rows[0], rows[1], rows[2]}, {vector, vector, vector}}, dtype, n, LK_TILE,
            out);
}

#endif
