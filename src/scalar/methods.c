/* The reference for the methods' kernels. */
#include "base/method_kernels.h"

static void contrast(const float *logits, const float *others, size_t n, const lk_term terms[2],
                     float *out)
{
    for (size_t i = 0; i < n; i++)
        out[i] = lk_contrasted(terms, logits[i], others[i]);
}

static void mix(const float *x, const float *y, size_t n, float a, float b, float *out)
{
    for (size_t i = 0; i < n; i++)
        out[i] = lk_max(lk_fma(x[i], a, y[i] * b), 0);
}

static void dots(const void *vector, lk_dtype dtype, size_t n, const float *tile, size_t count,
                 float *out)
{
    for (size_t t = 0; t < count; t++) {
        float lanes[LK_LANES] = {0};
        for (size_t i = 0; i < n; i++)
            lanes[i % LK_LANES] = lk_fma(lk_logit_at(vector, dtype, i),
                                         tile[t * LK_TILE_LENGTH + i], lanes[i % LK_LANES]);
        LK_SUM_LANES(lanes);
        out[t] = lanes[0] + 0.0f; /* -0 becomes +0 */
    }
}

static void row_dots(const void *const rows[LK_TILE], lk_dtype dtype, size_t n, const float *vector,
                     float out[LK_TILE])
{
    for (size_t t = 0; t < LK_TILE; t++)
        dots(rows[t], dtype, n, vector, 1, out + t);
}

const lk_method_kernels lk_scalar_methods = LK_METHOD_TABLE;
