#include "c/methods/inputs.h"

#include <math.h>
#include <stdlib.h>

lk_workspace *workspace(size_t which)
{
    static lk_workspace *made[2];
    if (!made[which])
        OK(lk_workspace_create(LONGEST_ROW, &made[which]));
    return made[which];
}

size_t choose_vocab(rng *r)
{
    if (rng_one_in(r, 4))
        return rng_between(r, 2049, 12000);
    return rng_one_in(r, 3) ? rng_between(r, 1, 8) : rng_between(r, 1, 300);
}

test_row row_ordinary(rng *r, size_t count)
{
    const row_shape shapes[] = {SHAPE_NARROW, SHAPE_BROAD, SHAPE_FLAT, SHAPE_FEW_VALUES};
    row_shape shape = RNG_PICK(r, shapes);
    return row_shaped(r, shape, count, (lk_dtype)rng_below(r, 3));
}

size_t choose_dimension(rng *r)
{
    const size_t edges[] = {1, 32, 1024, 1025, 2100};
    return rng_one_in(r, 8) ? RNG_PICK(r, edges) : rng_between(r, 1, 100);
}

static void fill_vector(rng *r, float *vector, const float *earlier, size_t dimension, bool wide)
{
    const float scales[] = {1, 1, 1, 0x1p-3f, 0x1p6f, 0, 0x1p-100f, 0x1p100f};
    float scale = scales[rng_below(r, wide ? 8 : 6)];
    float sign = rng_one_in(r, 2) ? 1 : -1;
    bool copied = earlier && rng_one_in(r, 6);
    for (size_t k = 0; k < dimension; k++) {
        float element = (float)((int)rng_below(r, 2001) - 800) / 1000 * scale;
        vector[k] = copied ? sign * earlier[k] : element;
    }
}

test_vectors vectors_random(rng *r, size_t count, size_t dimension)
{
    lk_dtype dtype = (lk_dtype)rng_below(r, 3);
    size_t stride = dimension + (rng_one_in(r, 2) ? 0 : rng_between(r, 1, 5));
    size_t length = count ? (count - 1) * stride + dimension : 1;
    float *values = allocate(length, sizeof *values);
    for (size_t i = 0; i < length; i++)
        values[i] = NAN;
    for (size_t i = 0; i < count; i++) {
        const float *earlier = i ? values + rng_below(r, i) * stride : NULL;
        fill_vector(r, values + i * stride, earlier, dimension, dtype != LK_F16);
    }
    test_row elements = row_from(values, length, dtype);
    free(values);
    return (test_vectors){
        {elements.storage, count, dimension, stride == dimension ? 0 : stride, dtype}, elements};
}

static const float *vector_at(const test_vectors *t, size_t i)
{
    return t->elements.values + i * (t->vectors.stride ? t->vectors.stride : t->vectors.dimension);
}

double oracle_cosine(const test_vectors *a, size_t i, const test_vectors *b, size_t j)
{
    const float *x = vector_at(a, i), *y = vector_at(b, j);
    double xy = 0, xx = 0, yy = 0;
    for (size_t k = 0; k < a->vectors.dimension; k++) {
        xy += (double)x[k] * y[k];
        xx += (double)x[k] * x[k];
        yy += (double)y[k] * y[k];
    }
    return xx > 0 && yy > 0 ? xy / sqrt(xx) / sqrt(yy) : 0;
}

oracle_row oracle_read(const test_row *t, double temperature)
{
    size_t n = t->row.count;
    oracle_row row = {LK_OK, allocate(n, sizeof(double)), allocate(n, sizeof(double)), -INFINITY,
                      0};
    for (size_t id = 0; id < n; id++) {
        row.logits[id] = row_allows(&t->row, id) ? t->values[id] : -INFINITY;
        row.best = fmax(row.best, row.logits[id]);
        if (isnan(row.logits[id]))
            row.status = LK_ERR_NAN;
    }
    if (row.status == LK_OK && row.best == -INFINITY)
        row.status = LK_ERR_EMPTY;
    if (row.best == INFINITY) {
        row.best = 0;
        for (size_t id = 0; id < n; id++)
            row.logits[id] = row.logits[id] == INFINITY ? 0 : -INFINITY;
    }
    double sum = 0;
    for (size_t id = 0; id < n; id++)
        sum += exp((row.logits[id] - row.best) / temperature);
    row.log_sum = log(sum);
    for (size_t id = 0; id < n; id++)
        row.logprobs[id] = (row.logits[id] - row.best) / temperature - row.log_sum;
    return row;
}

void oracle_row_free(oracle_row *row)
{
    free(row->logits);
    free(row->logprobs);
}
