/* Fits an index's means, directions and scales to samples of the hidden states and the weights. */
#include "head/build.h"

#include "base/hash.h"
#include "cpu/backend.h"
#include "head/weights.h"

#include <stdlib.h>

#define MOST_STATES ((size_t)2048)
#define MOST_ROWS ((size_t)4096)
#define BATCH ((size_t)32) /* vectors that stay in cache while every direction meets them */
#define ITERATIONS 6       /* more find no better directions on real heads */

/* Some states, or some rows of weights. */
typedef struct {
    size_t count;
    float *vectors; /* less their mean */
    double *mean, *variances;
    double ridge;       /* added to the covariance's diagonal, for what the sample has missed */
    double *directions; /* those that this kind of vector mostly lies along */
} sample;

typedef struct {
    lk_index_shape shape;
    sample states, rows;
    float *transposed;
    double *spare;
} tuner;

static void carve_tuner(tuner *t, lk_arena *arena)
{
    const size_t n = t->shape.coordinates, directions = t->shape.directions;
    sample *const samples[] = {&t->states, &t->rows};
    for (size_t i = 0; i < 2; i++) {
        samples[i]->vectors = lk_carve(arena, samples[i]->count * n, sizeof(float));
        samples[i]->mean = lk_carve(arena, n, sizeof(double));
        samples[i]->variances = lk_carve(arena, n, sizeof(double));
        samples[i]->directions = lk_carve(arena, directions * n, sizeof(double));
    }
    t->transposed = lk_carve(arena, n * directions, sizeof(float));
    t->spare = lk_carve(arena, n, sizeof(double));
}

static void centre(sample *s, size_t n)
{
    for (size_t i = 0; i < s->count; i++)
        for (size_t j = 0; j < n; j++)
            s->mean[j] += s->vectors[i * n + j];
    for (size_t j = 0; j < n; j++)
        s->mean[j] /= (double)lk_greatest(s->count, 1);
    for (size_t i = 0; i < s->count; i++)
        for (size_t j = 0; j < n; j++) {
            const double centred = s->vectors[i * n + j] - s->mean[j];
            s->vectors[i * n + j] = (float)centred;
            s->variances[j] += centred * centred;
        }
    for (size_t j = 0; j < n; j++)
        s->variances[j] /= (double)lk_greatest(s->count, 1);
}

static int compare_doubles(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double sum_of(const double *values, size_t n)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += values[i];
    return sum;
}

static void choose_ridges(tuner *t, size_t width)
{
    /* The weights' sample is large. Their ridge only keeps the directions well conditioned. */
    t->rows.ridge = 1e-3 * sum_of(t->rows.variances, width) / (double)width + 1e-50;

    /* A few coordinates of real hidden states vary thousands of times more than the others, so
     * their ridge goes by the median. It gives weight to the leading directions of the weights
     * themselves, the more so the fewer states there are. */
    memcpy(t->spare, t->states.variances, width * sizeof *t->spare);
    qsort(t->spare, width, sizeof *t->spare, compare_doubles);
    t->states.ridge = t->spare[width / 2] * (0.2 + 32.0 / (double)(t->states.count + 1)) + 1e-50;
}

static void transpose(tuner *t, const double *directions)
{
    const size_t n = t->shape.coordinates, count = t->shape.directions;
    for (size_t k = 0; k < count; k++)
        for (size_t j = 0; j < n; j++)
            t->transposed[j * count + k] = (float)directions[k * n + j];
}

/* A vector's products with the transposed directions. It stays in `spare`. */
static void measure(tuner *t, const float *vector, double *products)
{
    for (size_t j = 0; j < t->shape.coordinates; j++)
        t->spare[j] = vector[j];
    memset(products, 0, t->shape.directions * sizeof *products);
    lk_active_head()->add_rows(t->transposed, t->shape.coordinates, t->shape.directions, t->spare,
                               products);
}

/* Makes a sample's directions its covariance times `given`, which are first cut to unit float
 * vectors. The covariance is never formed, as it would cost the width squared. */
static void apply_covariance(tuner *t, sample *s, double *given)
{
    const size_t n = t->shape.coordinates, directions = t->shape.directions;
    for (size_t k = 0; k < directions; k++) {
        double *direction = given + k * n;
        const double length = sqrt(lk_dot(direction, direction, n));
        for (size_t j = 0; j < n; j++) {
            direction[j] = length > 0 ? (float)(direction[j] / length) : 0;
            s->directions[k * n + j] = s->ridge * direction[j];
        }
    }
    transpose(t, given);
    for (size_t first = 0; first < s->count; first += BATCH) {
        const size_t count = lk_least(s->count - first, BATCH);
        const float *batch = s->vectors + first * n;
        double products[BATCH][LK_MAX_DIRECTIONS], factors[BATCH];
        for (size_t i = 0; i < count; i++)
            measure(t, batch + i * n, products[i]);
        for (size_t k = 0; k < directions; k++) {
            for (size_t i = 0; i < count; i++)
                factors[i] = products[i][k] / (double)s->count;
            lk_active_head()->add_rows(batch, count, n, factors, s->directions + k * n);
        }
    }
}

/* Gram-Schmidt on both sets at once, until direction k of one has the product 1 with direction k of
 * the other, and 0 with all others. A direction that brings nothing new becomes zero. */
static void pair_off(tuner *t)
{
    const size_t n = t->shape.coordinates;
    double *const states = t->states.directions, *const rows = t->rows.directions;
    for (size_t k = 0; k < t->shape.directions; k++) {
        double *state = states + k * n, *row = rows + k * n;
        const double before = lk_dot(state, row, n);
        for (size_t earlier = 0; earlier < k; earlier++) {
            const double overlap = lk_dot(state, rows + earlier * n, n);
            for (size_t j = 0; j < n; j++) {
                state[j] -= overlap * states[earlier * n + j];
                row[j] -= overlap * rows[earlier * n + j];
            }
        }
        const double after = lk_dot(state, row, n);
        const double factor = before > 0 && after > 1e-18 * before ? 1 / sqrt(after) : 0;
        for (size_t j = 0; j < n; j++) {
            state[j] *= factor;
            row[j] *= factor;
        }
    }
}

/* Subspace iteration on the product of the two covariances. Its leading eigenvectors carry the
 * most of the logits' variance. */
static bool find_directions(tuner *t, size_t width, const lk_head_build_options *options)
{
    uint64_t random = 0; /* not the index's seed: the rotation must be independent of all this */
    for (size_t k = 0; k < t->shape.directions; k++)
        for (size_t j = 0; j < width; j++)
            t->rows.directions[k * t->shape.coordinates + j] =
                (double)(lk_next_random(&random) >> 40) - 0x1p23;
    for (int i = 0; i < ITERATIONS; i++) {
        if (!lk_may_go_on(options, LK_TUNING_SHARE * i / ITERATIONS))
            return false;
        apply_covariance(t, &t->states, t->rows.directions);
        apply_covariance(t, &t->rows, t->states.directions);
        pair_off(t);
    }
    return true;
}

/* Replaces a sample's variances by those of its remainders, relative to their mean. Adding 0.01
 * keeps the scales moderate where a coordinate happens not to vary. */
static void measure_remainder(tuner *t, sample *s, const sample *other, size_t width)
{
    const size_t n = t->shape.coordinates;
    transpose(t, other->directions);
    for (size_t j = 0; j < n; j++)
        s->variances[j] = 0.25 * s->ridge * (double)lk_greatest(s->count, 1);
    for (size_t i = 0; i < s->count; i++) {
        double leading[LK_MAX_DIRECTIONS];
        measure(t, s->vectors + i * n, leading);
        for (size_t k = 0; k < t->shape.directions; k++)
            for (size_t j = 0; j < n; j++)
                t->spare[j] -= leading[k] * s->directions[k * n + j];
        for (size_t j = 0; j < n; j++)
            s->variances[j] += t->spare[j] * t->spare[j];
    }
    const double mean = sum_of(s->variances, width) / (double)width;
    for (size_t j = 0; j < n; j++)
        s->variances[j] = s->variances[j] / mean + 0.01;
}

static void save(const double *values, size_t n, uint8_t *bytes)
{
    for (size_t i = 0; i < n; i++)
        lk_put_f32(bytes + 4 * i, lk_to_float(values[i]));
}

static lk_status fit(tuner *t, const lk_index_header *header, const lk_head_build_options *options,
                     uint8_t *bytes)
{
    const size_t n = t->shape.coordinates;
    centre(&t->states, n);
    centre(&t->rows, n);
    choose_ridges(t, header->width);
    if (!find_directions(t, header->width, options))
        return LK_ERR_CALLBACK;

    /* These scales minimise the product of the two remainders' norms. */
    measure_remainder(t, &t->states, &t->rows, header->width);
    measure_remainder(t, &t->rows, &t->states, header->width);
    for (size_t j = 0; j < n; j++)
        t->spare[j] = sqrt(sqrt(t->states.variances[j] / t->rows.variances[j]));

    const lk_index_layout at = header->layout;
    save(t->states.mean, n, bytes + at.mean_state);
    save(t->rows.mean, n, bytes + at.mean_row);
    save(t->spare, n, bytes + at.scales);
    save(t->states.directions, t->shape.directions * n, bytes + at.state_directions);
    save(t->rows.directions, t->shape.directions * n, bytes + at.row_directions);
    return LK_OK;
}

lk_status lk_tune(const lk_index_header *header, const lk_head_weights *weights,
                  const float *states, size_t state_count, const lk_head_build_options *options,
                  uint8_t *bytes)
{
    tuner t = {.shape = header->shape,
               .states.count = lk_least(state_count, MOST_STATES),
               .rows.count = lk_least(header->vocab, MOST_ROWS)};
    lk_arena arena = {0};
    while (lk_arena_next_pass(&arena))
        carve_tuner(&t, &arena);
    if (!arena.memory)
        return LK_ERR_MEMORY;

    const size_t n = t.shape.coordinates, width = header->width;
    for (size_t i = 0; i < t.states.count; i++)
        memcpy(t.states.vectors + i * n,
               states + lk_evenly_spaced(i, t.states.count, state_count) * width,
               width * sizeof *states);
    lk_status status = LK_OK;
    for (size_t i = 0; i < t.rows.count && status == LK_OK; i++)
        status = lk_weights_read(weights, lk_evenly_spaced(i, t.rows.count, header->vocab),
                                 t.rows.vectors + i * n);
    if (status == LK_OK)
        status = fit(&t, header, options, bytes);
    free(arena.memory);
    return status;
}
