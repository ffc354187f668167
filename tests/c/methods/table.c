/* The methods' kernels, and the calls that write a row, against the scalar backend: bit for bit,
 * between guard pages. */
#include "c/kernels/trial.h"
#include "c/methods/inputs.h"
#include "cpu/backend.h"

/* Finite, or -inf. */
static float *logits_from(trial *t, size_t offset)
{
    float *logits = trial_padded(t, t->n);
    for (size_t i = 0; i < t->n; i++) {
        float logit = t->source->values[(i + offset) % t->n];
        logits[i] = isfinite(logit) ? logit : -INFINITY;
    }
    return logits;
}

static float *small_values(trial *t, float *values, size_t n)
{
    for (size_t i = 0; i < n; i++)
        values[i] = (float)((int)rng_below(&t->r, 2001) - 1000) / 999;
    return values;
}

static void contrast(trial *t)
{
    const float weights[] = {1, -1, 0, 1.5f, -0.5f, 1e6f};
    lk_term terms[2];
    for (size_t i = 0; i < 2; i++) {
        terms[i] = (lk_term){.gain = 1, .offset = -2.5f, .clamp = i ? -87.3f : -FLT_MAX};
        terms[i].shift = -trial_threshold(t);
        terms[i].slope = rng_one_in(&t->r, 2) ? 1 : 1.7f;
        terms[i].weight = RNG_PICK(&t->r, weights);
    }
    float *logits = logits_from(t, 0), *others = logits_from(t, 7);
    /* As after a scan, no logit is above the one that is taken off. */
    for (size_t i = 0; i < t->n; i++) {
        logits[i] = logits[i] > -terms[0].shift ? -terms[0].shift : logits[i];
        others[i] = others[i] > -terms[1].shift ? -terms[1].shift : others[i];
    }
    float *out = rng_one_in(&t->r, 3) ? others : trial_padded(t, t->n);
    lk_active_methods()->contrast(logits, others, t->n, terms, out);
    RESULTS(out, t->n);
}

static void mix(trial *t)
{
    float *x = small_values(t, trial_padded(t, t->n), t->n);
    float *y = small_values(t, trial_padded(t, t->n), t->n);
    float *out = rng_one_in(&t->r, 3) ? x : trial_padded(t, t->n);
    lk_active_methods()->mix(x, y, t->n, 0.3f, rng_one_in(&t->r, 2) ? -0.3f : 1.7f, out);
    RESULTS(out, t->n);
}

static void dots(trial *t)
{
    lk_row row = trial_row(t);
    size_t count = t->n > LK_TILE_LENGTH || rng_one_in(&t->r, 2) ? 1 : LK_TILE;
    float *tile = trial_array(t, (count - 1) * LK_TILE_LENGTH + t->n, sizeof *tile), out[LK_TILE];
    for (size_t i = 0; i < count; i++)
        small_values(t, tile + i * LK_TILE_LENGTH, t->n);
    lk_active_methods()->dots(row.logits, row.dtype, t->n, tile, count, out);
    for (size_t i = 0; i < count; i++)
        out[i] = isnan(out[i]) ? NAN : out[i];
    RESULTS(out, count);
}

static void row_dots(trial *t)
{
    /* Each row starts one element after the last. */
    const lk_row row = trial_row(t);
    if (t->n < LK_TILE)
        return;
    const size_t n = t->n - (LK_TILE - 1);
    const void *rows[LK_TILE];
    for (size_t i = 0; i < LK_TILE; i++)
        rows[i] = lk_advance(row.logits, row.dtype, i);
    float *vector = small_values(t, trial_array(t, n, sizeof *vector), n), out[LK_TILE];
    lk_active_methods()->row_dots(rows, row.dtype, n, vector, out);
    for (size_t i = 0; i < LK_TILE; i++)
        out[i] = isnan(out[i]) ? NAN : out[i];
    RESULTS(out, LK_TILE);
}

/* The source, and the source without its bitmask from one token on. */
static void two_rows(trial *t)
{
    const double alphas[] = {0, 0.01, 0.1};
    lk_row row = trial_row(t);
    row.count -= t->n > 0;
    lk_row rows[2] = {row,
                      {lk_advance(row.logits, row.dtype, t->n > 0), row.count, row.dtype, 0, 0}};
    size_t first = rng_below(&t->r, 2), method = rng_below(&t->r, 3 + WITH_SLEEF);
    const lk_row *p = &rows[first], *q = &rows[!first];
    double alpha = RNG_PICK(&t->r, alphas), divergence = 0;
    float *out = trial_array(t, row.count, sizeof *out);
    lk_workspace *ws = workspace(0);
    lk_status status = method == 0   ? lk_contrast(p, q, ws, alpha, trial_temperature(t), out)
                       : method == 1 ? lk_contrast_logits(p, q, ws, alpha, 0.5, out)
                       : method == 2 ? lk_guidance(p, q, ws, 1.5, out)
                                     : lk_dola(p, q, 1, ws, alpha, out, NULL, &divergence);
    RESULT(status);
    RESULT(divergence);
    if (status == LK_OK)
        RESULTS(out, row.count);
}

/* The source serves as the row, and as embeddings that fill their array to its last byte. */
static void diversify(trial *t)
{
    lk_row row = trial_row(t);
    size_t dimension = 1 + rng_below(&t->r, t->n / 4 + 1);
    row.count = t->n / dimension;
    const void *values = lk_advance(row.logits, row.dtype, t->n % dimension);
    lk_diversity diversity = {
        sizeof diversity, {values, row.count, dimension, 0, row.dtype}, 2, 9, 5};
    const int32_t last = (int32_t)row.count - 1, output[] = {0, last / 2, last / 3, last};
    float *out = trial_array(t, row.count, sizeof *out);
    lk_status status = lk_diversify(&row, workspace(0), &diversity, output, COUNT(output), out);
    RESULT(status);
    if (status == LK_OK)
        RESULTS(out, row.count);
}

HOLD(contrast_matches_scalar, .body = contrast)
HOLD(mix_matches_scalar, .body = mix)
HOLD(dots_matches_scalar, .body = dots, .typed = true, .longest = LK_CHUNK)
HOLD(row_dots_matches_scalar, .body = row_dots, .typed = true, .longest = LK_CHUNK)
HOLD(contrasted_rows_match_scalar, .body = two_rows, .typed = true)
HOLD(diversified_rows_match_scalar, .body = diversify, .typed = true)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(contrast_matches_scalar),
        cmocka_unit_test(mix_matches_scalar),
        cmocka_unit_test(dots_matches_scalar),
        cmocka_unit_test(row_dots_matches_scalar),
        cmocka_unit_test(contrasted_rows_match_scalar),
        cmocka_unit_test(diversified_rows_match_scalar),
    };
    return run_on_every_backend("method table", tests, COUNT(tests));
}
