/* Every public kernel, in every type, against the scalar backend. */
#include "c/kernels/trial.h"

static lk_workspace *ws;

/* A separate array, or at times a float32 row's own. */
static float *output_for(trial *t, const lk_row *row)
{
    if (row->dtype == LK_F32 && rng_one_in(&t->r, 3))
        return (float *)row->logits;
    return trial_array(t, t->n, sizeof(float));
}

/* Two backends that refused the arguments would agree, and show nothing. */
static bool succeeded(lk_status status)
{
    EXPECT(status != LK_ERR_ARGUMENT && status != LK_ERR_MEMORY, "%s", lk_status_string(status));
    RESULT(status);
    return status == LK_OK;
}

static void token_by_token(trial *t, lk_status (*kernel)(const lk_row *, float *))
{
    lk_row row = trial_row(t);
    float *out = output_for(t, &row);
    if (succeeded(kernel(&row, out)))
        RESULTS(out, t->n);
}

static void normalised(trial *t, lk_status (*kernel)(const lk_row *, double, float *))
{
    lk_row row = trial_row(t);
    float *out = output_for(t, &row);
    if (succeeded(kernel(&row, trial_temperature(t), out)))
        RESULTS(out, t->n);
}

typedef lk_status cut_kernel(const lk_row *, lk_workspace *, double, double, int32_t *, size_t,
                             size_t *);

static void cut(trial *t, cut_kernel *kernel)
{
    static const double usual[] = {0, 1e-8, 0.05, 0.5, 0.9, 0.999, 1};
    lk_row row = trial_row(t);
    double p = rng_one_in(&t->r, 2) ? RNG_PICK(&t->r, usual) : rng_unit(&t->r);
    size_t capacity = rng_one_in(&t->r, 4) ? rng_below(&t->r, t->n + 1) : t->n;
    int32_t *ids = trial_array(t, capacity, sizeof *ids);
    size_t count;
    if (succeeded(kernel(&row, ws, p, trial_temperature(t), ids, capacity, &count))) {
        RESULT(count);
        RESULTS(ids, lk_least(count, capacity));
    }
}

static void exps(trial *t)
{
    token_by_token(t, lk_exp);
}

static void logs(trial *t)
{
    token_by_token(t, lk_log);
}

static void apply_bitmask(trial *t)
{
    token_by_token(t, lk_apply_bitmask);
}

static void penalize_dense(trial *t)
{
    lk_row row = trial_row(t);
    float *out = output_for(t, &row);
    const uint32_t *counts = trial_counts(t, trial_array(t, t->n, sizeof *counts), t->n);
    lk_penalties penalties = trial_penalties(t);
    if (succeeded(lk_penalize_dense(&row, counts, &penalties, out)))
        RESULTS(out, t->n);
}

static void penalize(trial *t)
{
    lk_row row = trial_row(t);
    float *out = output_for(t, &row);
    size_t listed = rng_below(&t->r, t->n + 1);
    int32_t *ids = trial_array(t, listed, sizeof *ids);
    for (size_t i = 0; i < listed; i++)
        ids[i] = (int32_t)rng_below(&t->r, t->n);
    const uint32_t *counts = trial_counts(t, trial_array(t, listed, sizeof *counts), listed);
    lk_penalties penalties = trial_penalties(t);
    if (succeeded(lk_penalize(&row, ids, counts, listed, &penalties, out)))
        RESULTS(out, t->n);
}

static void argmax(trial *t)
{
    lk_row row = trial_row(t);
    int32_t token;
    if (succeeded(lk_argmax(&row, &token)))
        RESULT(token);
}

static void softmax(trial *t)
{
    normalised(t, lk_softmax);
}

static void log_softmax(trial *t)
{
    normalised(t, lk_log_softmax);
}

static void logsumexp(trial *t)
{
    lk_row row = trial_row(t);
    double sum;
    if (succeeded(lk_logsumexp(&row, trial_temperature(t), &sum)))
        RESULT(sum);
}

static void top_k(trial *t)
{
    lk_row row = trial_row(t);
    size_t k = rng_between(&t->r, 1, rng_one_in(&t->r, 2) ? 50 : t->n + 2);
    int32_t *ids = trial_array(t, lk_least(k, t->n), sizeof *ids);
    float *logits = trial_array(t, lk_least(k, t->n), sizeof *logits);
    size_t count;
    if (succeeded(lk_top_k(&row, ws, k, rng_one_in(&t->r, 2), ids, logits, &count))) {
        RESULT(count);
        RESULTS(ids, count);
        RESULTS(logits, count);
    }
}

static void top_p(trial *t)
{
    cut(t, lk_top_p);
}

static void min_p(trial *t)
{
    cut(t, lk_min_p);
}

HOLD(lk_exp_matches_scalar, .body = exps, .typed = true)
HOLD(lk_log_matches_scalar, .body = logs, .typed = true)
HOLD(lk_apply_bitmask_matches_scalar, .body = apply_bitmask, .typed = true)
HOLD(lk_penalize_dense_matches_scalar, .body = penalize_dense, .typed = true)
HOLD(lk_penalize_matches_scalar, .body = penalize, .typed = true)
HOLD(lk_argmax_matches_scalar, .body = argmax, .typed = true)
HOLD(lk_softmax_matches_scalar, .body = softmax, .typed = true)
HOLD(lk_log_softmax_matches_scalar, .body = log_softmax, .typed = true)
HOLD(lk_logsumexp_matches_scalar, .body = logsumexp, .typed = true)
HOLD(lk_top_k_matches_scalar, .body = top_k, .typed = true)
HOLD(lk_top_p_matches_scalar, .body = top_p, .typed = true)
HOLD(lk_min_p_matches_scalar, .body = min_p, .typed = true)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lk_exp_matches_scalar),
        cmocka_unit_test(lk_log_matches_scalar),
        cmocka_unit_test(lk_apply_bitmask_matches_scalar),
        cmocka_unit_test(lk_penalize_dense_matches_scalar),
        cmocka_unit_test(lk_penalize_matches_scalar),
        cmocka_unit_test(lk_argmax_matches_scalar),
        cmocka_unit_test(lk_softmax_matches_scalar),
        cmocka_unit_test(lk_log_softmax_matches_scalar),
        cmocka_unit_test(lk_logsumexp_matches_scalar),
        cmocka_unit_test(lk_top_k_matches_scalar),
        cmocka_unit_test(lk_top_p_matches_scalar),
        cmocka_unit_test(lk_min_p_matches_scalar),
    };
    OK(lk_workspace_create(LONGEST_TRIAL, &ws));
    int status = run_on_every_backend("public kernels", tests, COUNT(tests));
    lk_workspace_destroy(ws);
    return status;
}
