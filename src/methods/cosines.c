/* A tile of one side's vectors is decoded and stays in L1, while the other side streams past it in
 * its own type. Sums are float within a chunk and double across chunks. */
#include "methods/cosines.h"

#include "cpu/backend.h"

#define BATCH ((size_t)64) /* vectors that stream past a tile before its next chunk is decoded */

/* A measure is 1 / length, 0 for zeros, or this where float products could overflow or vanish. */
#define EXTREME (-1.0f)
#define SAFE_SQUARES 0x1p64

bool lk_vectors_valid(const lk_vectors *vectors)
{
    if (!vectors || vectors->count > LK_MAX_HISTORY || (unsigned)vectors->dtype > LK_BF16 ||
        vectors->dimension < 1 || vectors->dimension > LK_MAX_DIMENSION ||
        (vectors->stride && vectors->stride < vectors->dimension))
        return false;
    size_t stride = lk_greatest(vectors->stride, vectors->dimension);
    return vectors->count == 0 ||
           (vectors->values &&
            stride <= PTRDIFF_MAX / lk_dtype_size(vectors->dtype) / vectors->count);
}

static const void *element(const lk_subset *set, size_t i, size_t start)
{
    const lk_vectors *vectors = set->vectors;
    size_t index = set->ids ? (size_t)set->ids[i] : i;
    size_t stride = lk_greatest(vectors->stride, vectors->dimension);
    return lk_advance(vectors->values, vectors->dtype, index * stride + start);
}

/* No product of two floats is out of a double's range. */
static double wide_dot(const lk_subset *a, size_t i, const lk_subset *b, size_t j)
{
    const void *x = element(a, i, 0), *y = element(b, j, 0);
    double sum = 0;
    for (size_t k = 0; k < a->vectors->dimension; k++)
        sum += (double)lk_logit_at(x, a->vectors->dtype, k) * lk_logit_at(y, b->vectors->dtype, k);
    return sum;
}

/* NaN if an element is not finite. */
static float measure_of(const lk_subset *set, size_t i)
{
    const lk_vectors *vectors = set->vectors;
    _Alignas(64) float decoded[LK_TILE_LENGTH];
    double squares = 0;
    for (size_t start = 0; start < vectors->dimension; start += LK_TILE_LENGTH) {
        size_t n = lk_least(LK_TILE_LENGTH, vectors->dimension - start);
        const void *values = element(set, i, start);
        if (vectors->dtype != LK_F32) {
            lk_active_kernels()->decode(values, vectors->dtype, NULL, n, decoded);
            values = decoded;
        }
        float sum;
        lk_active_methods()->dots(values, LK_F32, n, values, 1, &sum);
        squares += sum;
    }
    if (squares >= 1 / SAFE_SQUARES && squares <= SAFE_SQUARES)
        return (float)(1 / sqrt(squares));
    squares = wide_dot(set, i, set, i);
    return squares == 0 ? 0 : isfinite(squares) ? EXTREME : NAN;
}

lk_status lk_measure(const lk_subset *these, float *measures)
{
    for (size_t i = 0; i < these->n; i++) {
        measures[i] = measure_of(these, i);
        if (isnan(measures[i]))
            return LK_ERR_NAN;
    }
    return LK_OK;
}

/* Up to LK_TILE of a subset's vectors. */
typedef struct {
    const lk_subset *set;
    size_t first, n;
    float measures[LK_TILE];
} tile;

/* Adds the dot products of n of `these`, from `first` on, with each vector of a tile. */
static void add_dots(const lk_subset *these, size_t first, size_t n, const tile *t,
                     double dots[][LK_TILE])
{
    const lk_method_kernels *methods = lk_active_methods();
    const size_t dimension = these->vectors->dimension, count = t->n == 1 ? 1 : LK_TILE;
    _Alignas(64) float decoded[LK_TILE * LK_TILE_LENGTH];
    for (size_t start = 0; start < dimension; start += LK_TILE_LENGTH) {
        size_t some = lk_least(LK_TILE_LENGTH, dimension - start);
        for (size_t j = 0; j < count; j++)
            lk_active_kernels()->decode(element(t->set, t->first + lk_least(j, t->n - 1), start),
                                        t->set->vectors->dtype, NULL, some,
                                        decoded + j * LK_TILE_LENGTH);
        for (size_t i = 0; i < n; i++) {
            float sums[LK_TILE];
            methods->dots(element(these, first + i, start), these->vectors->dtype, some, decoded,
                          count, sums);
            for (size_t j = 0; j < t->n; j++)
                dots[i][j] += sums[j];
        }
    }
}

static float cosine_of(const lk_subset *these, size_t i, float measure, const tile *t, size_t j,
                       double dot)
{
    if (measure == 0 || t->measures[j] == 0)
        return 0;
    double cosine = dot * measure * t->measures[j];
    if (measure == EXTREME || t->measures[j] == EXTREME) {
        size_t other = t->first + j;
        cosine = wide_dot(these, i, t->set, other) /
                 sqrt(wide_dot(these, i, these, i) * wide_dot(t->set, other, t->set, other));
    }
    return cosine > 1 ? 1 : cosine < -1 ? -1 : (float)cosine;
}

static void raise_by_tile(const lk_subset *these, const float *measures, const tile *t,
                          float *greatest)
{
    for (size_t first = 0; first < these->n; first += BATCH) {
        size_t n = lk_least(BATCH, these->n - first);
        double dots[BATCH][LK_TILE] = {{0}};
        add_dots(these, first, n, t, dots);
        for (size_t i = first; i < first + n; i++)
            for (size_t j = 0; j < t->n; j++)
                greatest[i] =
                    lk_max(cosine_of(these, i, measures[i], t, j, dots[i - first][j]), greatest[i]);
    }
}

lk_status lk_raise_cosines(const lk_subset *these, const float *measures, const lk_subset *those,
                           float *greatest)
{
    for (size_t first = 0; first < those->n; first += LK_TILE) {
        tile t = {.set = those, .first = first, .n = lk_least(LK_TILE, those->n - first)};
        for (size_t j = 0; j < t.n; j++) {
            t.measures[j] = measure_of(those, first + j);
            if (isnan(t.measures[j]))
                return LK_ERR_NAN;
        }
        raise_by_tile(these, measures, &t, greatest);
    }
    return LK_OK;
}
