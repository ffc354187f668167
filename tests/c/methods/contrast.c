/* Contrastive decoding, guidance and DoLa, against their formulas in float64. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/methods/inputs.h"

#define UNTOUCHED 12345.0f
#define LOG_FLOOR log((double)FLT_MIN)

typedef enum { ON_LOGPROBS, ON_LOGITS, GUIDANCE, FORMS } form;

typedef struct {
    form form;
    double alpha;
    double setting; /* the amateur's temperature, beta or the scale */
} method;

static lk_status call(method m, const lk_row *row, const lk_row *other, float *out)
{
    if (m.form == GUIDANCE)
        return lk_guidance(row, other, workspace(0), m.setting, out);
    return (m.form == ON_LOGITS ? lk_contrast_logits : lk_contrast)(row, other, workspace(0),
                                                                    m.alpha, m.setting, out);
}

static method choose_method(rng *r, form f)
{
    const double alphas[] = {0, 1e-4, 0.1, 0.1, 0.5, 1};
    const double settings[FORMS][6] = {
        {1, 1, 0.5, 3, 1e-40, 1e6}, {0.5, 0.5, 0, 1, 7, 1e6}, {1.5, 3, 1, 0, -2, 1e6}};
    double alpha = f == GUIDANCE ? 0 : RNG_PICK(r, alphas);
    return (method){f, alpha, RNG_PICK(r, settings[f])};
}

/* The two terms whose sum is a token's score. */
static void terms_of(method m, const oracle_row *p, const oracle_row *q, size_t id, double terms[2])
{
    double log_p = fmax(p->logprobs[id], -FLT_MAX), log_q = fmax(q->logprobs[id], LOG_FLOOR);
    if (m.form == ON_LOGITS) {
        terms[0] = (1 + m.setting) * p->logits[id];
        terms[1] = -m.setting * fmax(q->logits[id], q->best + q->log_sum + LOG_FLOOR);
    } else {
        terms[0] = m.form == GUIDANCE ? m.setting * log_p : log_p;
        terms[1] = m.form == GUIDANCE ? (1 - m.setting) * log_q : -log_q;
    }
}

static void expect_row(method m, const oracle_row *p, const oracle_row *q, const float *out,
                       size_t n)
{
    for (size_t id = 0; id < n; id++) {
        double margin = m.alpha > 0 ? p->logits[id] - p->best - log(m.alpha) : 1;
        bool either = margin < 0 && margin > -2e-6;
        if (p->logits[id] == -INFINITY || (either ? out[id] == -INFINITY : margin < 0)) {
            EXPECT(out[id] == -INFINITY, "token %zu should be out, but has %g", id, out[id]);
            continue;
        }
        double terms[2];
        terms_of(m, p, q, id, terms);
        EXPECT(isfinite(out[id]), "token %zu has %g", id, out[id]);
        double size = fabs(terms[0]) + fabs(terms[1]);
        if (size < FLT_MAX) /* or else it has saturated */
            EXPECT_NEAR(out[id], terms[0] + terms[1],
                        4e-7 * size + 1e-6 * (m.form == ON_LOGPROBS ? 1 : 1 + fabs(m.setting)));
    }
}

static float *untouched(size_t n)
{
    float *out = allocate(n, sizeof *out);
    for (size_t id = 0; id < n; id++)
        out[id] = UNTOUCHED;
    return out;
}

static void expect_untouched(const float *out, size_t n)
{
    for (size_t id = 0; id < n; id++)
        EXPECT(out[id] == UNTOUCHED, "a call that failed wrote token %zu", id);
}

static void hold_against_oracle(form f)
{
    size_t rounds = scaled(500), compared = 0;
    for (size_t round = 0; round < rounds; round++) {
        rng r = seeded_round(round);
        size_t n = choose_vocab(&r);
        method m = choose_method(&r, f);
        test_row row = row_random(&r, n);
        test_row other = row_random(&r, n);
        oracle_row p = oracle_read(&row, 1), q = oracle_read(&other, f ? 1 : m.setting);
        float *out = untouched(n);
        lk_status status = call(m, &row.row, &other.row, out);
        EXPECT_STATUS(status, q.status ? q.status : p.status);
        if (status == LK_OK)
            expect_row(m, &p, &q, out, n);
        else
            expect_untouched(out, n);
        compared += status == LK_OK;

        test_row *shared = rng_one_in(&r, 2) ? &row : &other;
        if (status == LK_OK && shared->row.dtype == LK_F32) {
            OK(call(m, &row.row, &other.row, shared->storage));
            assert_memory_equal(shared->storage, out, n * sizeof *out);
        }
        free(out);
        oracle_row_free(&p);
        oracle_row_free(&q);
        row_free(&row);
        row_free(&other);
    }
    EXPECT(compared >= rounds / 3, "only %zu of %zu rounds had a result", compared, rounds);
}

TEST(contrast_of_logprobs_agrees_with_the_oracle)
{
    hold_against_oracle(ON_LOGPROBS);
}

TEST(contrast_of_logits_agrees_with_the_oracle)
{
    hold_against_oracle(ON_LOGITS);
}

TEST(guidance_agrees_with_the_oracle)
{
    hold_against_oracle(GUIDANCE);
}

TEST(a_token_that_only_the_other_row_bans_has_a_finite_score)
{
    lk_row row = ROW(0, 0, -INFINITY), other = ROW(3, -INFINITY, 3);
    const double half = log(0.5), floor = LOG_FLOOR;
    const double scores[FORMS] = {half - floor, -(3 - half + floor), half};
    for (int f = 0; f < FORMS; f++) {
        float out[3];
        OK(call((method){(form)f, 0.1, 1}, &row, &other, out));
        EXPECT_NEAR(out[1], scores[f], 1e-5);
        EXPECT_NEAR(out[2], -INFINITY, 0);
    }
}

TEST(the_floor_on_logits_is_measured_from_the_normaliser_not_from_the_best)
{
    lk_row row = ROW(0, 0, 0, 0), other = ROW(0, 0, 0, -87);
    float out[4];
    OK(lk_contrast_logits(&row, &other, workspace(0), 0.1, 1, out));
    EXPECT_NEAR(out[3], -(log(3) + LOG_FLOOR), 1e-5);
}

TEST(a_decimal_boundary_is_plausible)
{
    lk_row row = ROW(logf(0.5f), logf(0.05f), logf(0.049f)), other = ROW(0, 0, 0);
    float out[3];
    OK(lk_contrast_logits(&row, &other, workspace(0), 0.1, 0.5, out));
    EXPECT_NEAR(out[1], 1.5 * log(0.05), 1e-6);
    EXPECT_NEAR(out[2], -INFINITY, 0);
}

TEST(plausibility_is_among_the_tokens_that_the_grammar_allows)
{
    lk_row row = ROW(20, 1, 0), other = ROW(0, 5, 0);
    row.allowed = (const uint32_t[]){6};
    row.allowed_words = 1;
    float out[3];
    int32_t token;
    OK(lk_contrast(&row, &other, workspace(0), 0.1, 1, out));
    OK(lk_argmax(&(lk_row){.logits = out, .count = 3}, &token));
    assert_int_equal(token, 2);
}

TEST(bad_arguments_are_refused_and_write_nothing)
{
    lk_row row = ROW(1, 2, 3), shorter = ROW(1, 2);
    const double bad[FORMS][3] = {{0, NAN, 2e6}, {-1, NAN, 2e6}, {-2e6, NAN, INFINITY}};
    float *out = untouched(3);
    for (int f = 0; f < FORMS; f++) {
        method m = {(form)f, 0.1, 1};
        REFUSED(call(m, &row, &shorter, out));
        REFUSED(call(m, &shorter, &row, out));
        REFUSED(call(m, NULL, &row, out));
        REFUSED(call(m, &row, NULL, out));
        REFUSED(call(m, &row, &row, NULL));
        REFUSED(call(m, &(lk_row){.count = 3}, &row, out));
        EXPECT_STATUS(call(m, &(lk_row){0}, &(lk_row){0}, NULL), LK_ERR_EMPTY);
        for (size_t i = 0; i < 3; i++) {
            REFUSED(call((method){m.form, 0.1, bad[f][i]}, &row, &row, out));
            if (f != GUIDANCE)
                REFUSED(call((method){m.form, bad[ON_LOGITS][i], 1}, &row, &row, out));
        }
    }
    lk_workspace *small;
    OK(lk_workspace_create(2, &small));
    REFUSED(lk_guidance(&row, &row, small, 1, out));
    REFUSED(lk_guidance(&row, &row, NULL, 1, out));
    lk_workspace_destroy(small);
    expect_untouched(out, 3);
    free(out);
}

static double oracle_divergence(const oracle_row *p, const oracle_row *q, size_t n)
{
    double sum = 0;
    for (size_t id = 0; id < n; id++) {
        double a = exp(p->logprobs[id]), b = exp(q->logprobs[id]);
        sum += a > 0 ? a * log(2 * a / (a + b)) : 0;
        sum += b > 0 ? b * log(2 * b / (a + b)) : 0;
    }
    return sum / 2;
}

enum { LAYERS = 5 };

static void compare_dola(rng *r, size_t n, size_t count)
{
    test_row final = rng_one_in(r, 2) ? row_random(r, n) : row_ordinary(r, n), early[LAYERS];
    oracle_row p = oracle_read(&final, 1), q[LAYERS];
    lk_row layers[LAYERS];
    lk_status want = LK_OK;
    for (size_t i = 0; i < count; i++) {
        early[i] = rng_one_in(r, 4)   ? row_from(final.values, n, LK_BF16)
                   : rng_one_in(r, 3) ? row_random(r, n)
                                      : row_ordinary(r, n);
        layers[i] = early[i].row;
        q[i] = oracle_read(&early[i], 1);
        want = want ? want : q[i].status;
    }
    want = want ? want : p.status;
    float *out = untouched(n);
    double divergences[LAYERS] = {UNTOUCHED};
    size_t chosen = LAYERS;
    EXPECT_STATUS(lk_dola(&final.row, layers, count, workspace(0), 0.1, out, &chosen, divergences),
                  want);
    if (want == LK_OK) {
        expect_row((method){ON_LOGPROBS, 0.1, 1}, &p, &q[chosen], out, n);
    } else {
        expect_untouched(out, n);
        assert_true(chosen == LAYERS && divergences[0] == UNTOUCHED);
    }
    for (size_t i = 0; i < count; i++) {
        if (want == LK_OK) {
            EXPECT_NEAR(divergences[i], oracle_divergence(&p, &q[i], n), 1e-5);
            assert_true(i < chosen ? divergences[i] < divergences[chosen]
                                   : divergences[i] <= divergences[chosen]);
        }
        oracle_row_free(&q[i]);
        row_free(&early[i]);
    }
    free(out);
    oracle_row_free(&p);
    row_free(&final);
}

TEST(dola_agrees_with_the_oracle)
{
    for (size_t round = 0; round < scaled(250); round++) {
        rng r = seeded_round(round);
        size_t n = round % 100 == 50 ? 50257 : choose_vocab(&r);
        compare_dola(&r, n, rng_between(&r, 1, LAYERS));
    }
}

TEST(dola_takes_the_first_of_the_furthest_layers)
{
    lk_row final = ROW(0, 0, -INFINITY), apart = ROW(-INFINITY, -INFINITY, 0);
    const lk_row layers[] = {final, apart, ROW(0, 0, 0), apart};
    float out[3];
    double divergences[4];
    size_t chosen;
    OK(lk_dola(&final, layers, 4, workspace(0), 0.1, out, &chosen, divergences));
    assert_int_equal(chosen, 1);
    EXPECT_NEAR(divergences[0], 0, 1e-7);
    EXPECT_NEAR(divergences[1], log(2), 1e-7);
    EXPECT_NEAR(out[0], log(0.5 / FLT_MIN), 1e-5);
    OK(lk_dola(&final, layers + 2, 1, workspace(0), 0.1, out, NULL, NULL));
    EXPECT_NEAR(out[0], log(1.5), 1e-6);
}

TEST(dola_refuses_bad_arguments)
{
    lk_row final = ROW(1, 2, 3);
    const lk_row layers[] = {final, ROW(1, 2)};
    float out[3];
    REFUSED(lk_dola(&final, layers, 2, workspace(0), 0.1, out, NULL, NULL));
    REFUSED(lk_dola(&final, layers, 0, workspace(0), 0.1, out, NULL, NULL));
    REFUSED(lk_dola(&final, NULL, 1, workspace(0), 0.1, out, NULL, NULL));
    REFUSED(lk_dola(NULL, layers, 1, workspace(0), 0.1, out, NULL, NULL));
    REFUSED(lk_dola(&final, layers, 1, NULL, 0.1, out, NULL, NULL));
    REFUSED(lk_dola(&final, layers, 1, workspace(0), NAN, out, NULL, NULL));
    REFUSED(lk_dola(&final, layers, 1, workspace(0), 0.1, NULL, NULL, NULL));
}

TEST(dola_says_that_it_needs_sleef)
{
    lk_row row = ROW(1, 2, 3);
    float out[3];
    EXPECT_STATUS(lk_dola(&row, &row, 1, workspace(0), 0.1, out, NULL, NULL), LK_ERR_UNSUPPORTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(contrast_of_logprobs_agrees_with_the_oracle),
        cmocka_unit_test(contrast_of_logits_agrees_with_the_oracle),
        cmocka_unit_test(guidance_agrees_with_the_oracle),
        cmocka_unit_test(a_token_that_only_the_other_row_bans_has_a_finite_score),
        cmocka_unit_test(the_floor_on_logits_is_measured_from_the_normaliser_not_from_the_best),
        cmocka_unit_test(a_decimal_boundary_is_plausible),
        cmocka_unit_test(plausibility_is_among_the_tokens_that_the_grammar_allows),
        cmocka_unit_test(bad_arguments_are_refused_and_write_nothing),
    };
    const struct CMUnitTest dola[] = {
        cmocka_unit_test(dola_agrees_with_the_oracle),
        cmocka_unit_test(dola_takes_the_first_of_the_furthest_layers),
        cmocka_unit_test(dola_refuses_bad_arguments),
    };
    const struct CMUnitTest without = cmocka_unit_test(dola_says_that_it_needs_sleef);
    return run_on_every_backend("contrast", tests, COUNT(tests)) |
           (WITH_SLEEF ? run_on_every_backend("DoLa", dola, COUNT(dola))
                       : run_once("DoLa", &without, 1));
}
