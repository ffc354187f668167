/* A step on a source stops as soon as the bounds decide it, and never sooner. The source here has
 * bounds as tight as they can be, and the tests aim at the boundaries between two results. So a
 * bound on the rest that is any too small gives a wrong result. */
#include <logitkit/head.h>
#include <logitkit/watermark.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/lazy_row.h"
#include "cpu/backend.h"
#include "select/draw.h"
#include "select/workspace.h"
#include "step/rest.h"
#include "support/runner.h"

enum { VOCAB = 8200, LIKELY = 12 };

typedef struct {
    lk_lazy_row lazy, *handle;
    float logits[VOCAB], bounds[VOCAB];
    bool scored[VOCAB], screened, computed;
} exact_row;

static const float *bounds_of(lk_lazy_row *lazy, size_t deciding)
{
    (void)deciding;
    ((exact_row *)lazy)->screened = true;
    return ((exact_row *)lazy)->bounds;
}

static bool score(lk_lazy_row *lazy, const int32_t *ids, size_t n, float *logits)
{
    exact_row *e = (exact_row *)lazy;
    for (size_t i = 0; i < n; i++) {
        logits[i] = e->logits[ids[i]];
        e->scored[ids[i]] = true;
    }
    return true;
}

static lk_status whole(lk_lazy_row *lazy, const float **logits)
{
    ((exact_row *)lazy)->computed = true;
    *logits = ((exact_row *)lazy)->logits;
    return LK_OK;
}

/* A few likely tokens side by side from `first` on, over a tail that begins `depth` below them. */
static exact_row *source_create(rng *r, size_t first, float depth, float slack)
{
    exact_row *e = allocate(1, sizeof *e);
    e->lazy = (lk_lazy_row){.count = VOCAB, .bounds = bounds_of, .score = score, .whole = whole};
    for (size_t id = 0; id < VOCAB; id++) {
        const float u = (float)rng_unit(r);
        e->logits[id] = id - first < LIKELY ? -4 * u : -depth - 3 * sqrtf(sqrtf(u));
        e->bounds[id] = e->logits[id] + slack;
    }
    return e;
}

/* The tail lies all before the likely tokens, all after them, or on both sides. */
static exact_row *any_source(rng *r)
{
    const size_t firsts[] = {0, VOCAB - LIKELY, 3000};
    return source_create(r, RNG_PICK(r, firsts), 2 + (float)rng_below(r, 7),
                         rng_one_in(r, 3) ? 0.5f : 0);
}

static lk_row row_of(exact_row *e)
{
    memset(e->scored, 0, sizeof e->scored);
    e->screened = e->computed = false;
    return lk_lazy_row_publish(&e->lazy, &e->handle);
}

static size_t scored(const exact_row *e)
{
    size_t n = 0;
    for (size_t id = 0; id < VOCAB; id++)
        n += e->scored[id];
    return e->computed ? VOCAB : n;
}

typedef struct {
    double temperature, top_k, top_p, min_p, epsilon;
    bool temperature_last;
} settings;

static lk_sampler *sampler_of(settings given)
{
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 5, &s));
    if (given.temperature_last)
        OK(lk_sampler_preset(s, "llama.cpp"));
    OK(lk_sampler_set(s, LK_TEMPERATURE, given.temperature));
    OK(lk_sampler_set(s, LK_TOP_K, given.top_k));
    OK(lk_sampler_set(s, LK_TOP_P, given.top_p > 0 ? given.top_p : 1));
    OK(lk_sampler_set(s, LK_MIN_P, given.min_p));
    OK(lk_sampler_set(s, LK_EPSILON_CUTOFF, given.epsilon));
    return s;
}

static const settings served[] = {
    {.temperature = 0.7},
    {.temperature = 0.4},
    {0.6, .top_p = 0.9},
    {0.6, .top_p = 0.9, .temperature_last = true},
    {0.7, .top_p = 0.99, .epsilon = 0.01},
    {1, .top_p = 0.9, .min_p = 0.05},
    {1, .top_k = 100},
    {1, .top_k = 100, .top_p = 0.9},
    {0.7, .top_k = 4000},
    {0.8, 40, 0.95, 0.05, .temperature_last = true},
};

static int32_t token_at(lk_sampler *s, lk_row row, double u)
{
    int32_t token;
    OK(lk_sample_at(s, &row, NULL, u, &token));
    return token;
}

static lk_row dense_of(const exact_row *e)
{
    return (lk_row){.logits = e->logits, .count = VOCAB};
}

/* The greatest u that draws the same token as this one. */
static double end_of_token(lk_sampler *s, lk_row row, double u)
{
    const int32_t token = token_at(s, row, u);
    double beyond = 1;
    for (int i = 0; i < 53; i++) {
        const double middle = (u + beyond) / 2;
        *(middle < 1 && token_at(s, row, middle) == token ? &u : &beyond) = middle;
    }
    return u;
}

TEST(draws_on_each_side_of_a_boundary_give_the_whole_rows_token)
{
    size_t draws = 0, early = 0;
    for (size_t round = 0; round < 100 + scaled(100); round++) {
        rng r = seeded_round(round);
        exact_row *e = any_source(&r);
        lk_sampler *s = sampler_of(served[round % COUNT(served)]);
        const double boundary = end_of_token(s, dense_of(e), rng_unit(&r));
        for (int step = -40; step <= 40; step++) {
            const double u = boundary + (step ? copysign(pow(0.6, abs(step)), step) : 0);
            if (u < 0 || u >= 1)
                continue;
            assert_int_equal(token_at(s, row_of(e), u), token_at(s, dense_of(e), u));
            draws++;
            early += !e->computed;
        }
        lk_sampler_destroy(s);
        free(e);
    }
    EXPECT(early > draws / 3, "only %zu of %zu draws stopped early", early, draws);
}

static size_t survivors_of(lk_sampler *s, lk_row row)
{
    size_t count;
    OK(lk_survivors(s, &row, NULL, NULL, NULL, 0, &count));
    return count;
}

/* The greatest value of a parameter that keeps as many tokens as its present one. */
static double end_of_count(lk_sampler *s, lk_param param, lk_row row)
{
    const size_t count = survivors_of(s, row);
    double value, beyond = 0.999;
    OK(lk_sampler_get(s, param, &value));
    for (int i = 0; i < 40; i++) {
        const double middle = (value + beyond) / 2;
        OK(lk_sampler_set(s, param, middle));
        *(survivors_of(s, row) == count ? &value : &beyond) = middle;
    }
    return value;
}

TEST(cuts_on_each_side_of_a_boundary_keep_the_whole_rows_survivors)
{
    const settings cases[] = {{0.5, .top_p = 0.7},
                              {1, .top_p = 0.5, .min_p = 0.01},
                              {1, 100, .top_p = 0.6},
                              {0.5, .epsilon = 0.05},
                              {0.5, .top_p = 0.97, .epsilon = 0.1}};
    size_t steps = 0, early = 0;
    for (size_t round = 0; round < 100 + scaled(60); round++) {
        rng r = seeded_round(round);
        exact_row *e = any_source(&r);
        const settings given = cases[round % COUNT(cases)];
        const lk_param param = given.epsilon > 0 ? LK_EPSILON_CUTOFF : LK_TOP_P;
        lk_sampler *s = sampler_of(given);
        const double boundary = end_of_count(s, param, dense_of(e));
        for (int step = -30; step <= 30; step++, steps++) {
            const double factor = 1 + (step ? copysign(0.2 * pow(0.6, abs(step)), step) : 0);
            OK(lk_sampler_set(s, param, fmin(boundary * factor, 0.999)));
            assert_int_equal(survivors_of(s, row_of(e)), survivors_of(s, dense_of(e)));
            early += !e->computed;
            const double u = rng_unit(&r);
            assert_int_equal(token_at(s, row_of(e), u), token_at(s, dense_of(e), u));
        }
        lk_sampler_destroy(s);
        free(e);
    }
    EXPECT(early > steps / 3, "only %zu of %zu steps stopped early", early, steps);
}

/* ---- The rounding of weights. It is too small for a step to aim at, so these call rest.h. ---- */

static uint64_t weight_at(float logit)
{
    const lk_scale scale = lk_scale_of(0, 1, LK_DEPTH_WEIGHTS);
    return lk_weight_of(&scale, logit);
}

/* A logit that weighs more than the next float above it. */
static float heavier_than_next(void)
{
    float logit = -0.3f;
    while (logit < -0.001f && weight_at(logit) <= weight_at(lk_above(logit)))
        logit = lk_above(logit);
    assert_true(logit < -0.001f);
    return logit;
}

static lk_run run_of(lk_list list, lk_workspace *ws)
{
    return lk_run_of_list(lk_active_kernels(), VOCAB, list, 0, false, ws->run);
}

/* Token 0 is held, at 0. Eight of the rest follow it at `logit`, so that it is drawn only below u.
 */
static void expect_draw_left_open(float logit, float bound, bool by_bounds)
{
    enum { REST = 8 };
    lk_workspace *ws;
    OK(lk_workspace_create(VOCAB, &ws));
    float bounds[LK_SLACK] = {0}, held[LK_SLACK] = {0};
    int32_t ids[LK_SLACK] = {0};
    for (size_t id = 1; id <= REST; id++)
        bounds[id] = bound;
    lk_view view;
    OK(lk_view_open(&view, lk_active_kernels(), &(lk_row){.logits = bounds, .count = REST + 1},
                    REST + 1));
    OK(lk_view_scan(&view, false, ws->view.maxima));
    lk_rest rest = lk_rest_below(bound, REST);
    rest.bounds = by_bounds ? &view : NULL;
    lk_run run = run_of((lk_list){held, ids, 1}, ws);

    const uint64_t total = weight_at(0) + REST * weight_at(logit);
    const double u = (double)weight_at(0) / (double)total + 0x1p-50;
    assert_true(lk_share_of(u, total) >= weight_at(0));
    assert_false(lk_rest_confirms_draw(&rest, &run, u, ws->scratch));
    assert_true(lk_rest_confirms_draw(&rest, &run, u - 0x1p-14, ws->scratch));
    lk_workspace_destroy(ws);
}

TEST(a_token_may_weigh_more_than_its_bound)
{
    const float logit = heavier_than_next();
    expect_draw_left_open(logit, lk_above(logit), true);
}

TEST(a_weight_may_be_more_than_its_true_exp)
{
    float logit = -4;
    while ((double)weight_at(logit) < exp((double)logit) * LK_WEIGHT_ONE + 100)
        logit = lk_above(logit);
    expect_draw_left_open(logit, logit, false);
    logit = (float)log(0.6 / LK_WEIGHT_ONE); /* it rounds up to 1 */
    expect_draw_left_open(logit, logit, false);
}

/* Top-k 3 swaps the third held token for one of the rest, which is higher and yet lighter. Top-p
 * then ends with the first token, where the held tokens' total would end it with the second. */
TEST(a_token_that_displaces_another_may_weigh_less)
{
    const float third = heavier_than_next(), bound = lk_above(third), second = -0.0005f;
    float held[LK_SLACK] = {0, second, third};
    int32_t ids[LK_SLACK] = {0, 1, 2};
    lk_workspace *ws;
    OK(lk_workspace_create(VOCAB, &ws));
    const double true_total = (double)(weight_at(0) + weight_at(second) + weight_at(bound));
    const double p = ((double)weight_at(0) - 2) / true_total / LK_LENIENCY;
    for (int is_near = 0; is_near < 2; is_near++) {
        lk_run run = run_of((lk_list){held, ids, 3}, ws);
        lk_rest rest = lk_rest_below(bound, 100);
        lk_rest_cut_top_k(&rest, &run, 3, ws->scratch);
        assert_true(lk_rest_cut_by_total(&rest, &run, NULL, lk_end_of_top_p,
                                         is_near ? p : p + 0x1p-14, ws->scratch));
        assert_int_equal(lk_rest_is_after(&rest, (lk_rank){second, 1}), !is_near);
    }
    lk_workspace_destroy(ws);
}

/* ---- What a step costs ---- */

static size_t cost_of_draw(exact_row *e, lk_sampler *s, double u)
{
    assert_int_equal(token_at(s, row_of(e), u), token_at(s, dense_of(e), u));
    return scored(e);
}

TEST(a_step_scores_only_what_can_survive)
{
    rng r = seeded_round(0);
    exact_row *e = source_create(&r, 3000, 12, 1);
    for (size_t i = 0; i < COUNT(served); i++) {
        lk_sampler *s = sampler_of(served[i]);
        size_t total = 0;
        for (int draw = 0; draw < 10; draw++)
            total += cost_of_draw(e, s, rng_unit(&r));
        assert_true(lk_head_pays(s, 1));
        assert_in_range(total / 10, 1, served[i].top_k == 100 ? 320 : 60);
        lk_sampler_destroy(s);
    }
    free(e);
}

/* With such loose bounds, thousands reach the 40th token, which top-k alone must find. */
TEST(min_p_spares_a_top_k_its_last_tokens)
{
    rng r = seeded_round(0);
    exact_row *e = source_create(&r, 0, 9, 4);
    lk_sampler *s = sampler_of((settings){1, 40, 0.999, .min_p = 0.05});
    assert_int_equal(survivors_of(s, row_of(e)), survivors_of(s, dense_of(e)));
    assert_in_range(scored(e), 1, 60);
    lk_sampler_destroy(s);
    s = sampler_of((settings){1, .top_k = 40});
    assert_int_equal(survivors_of(s, row_of(e)), 40);
    assert_in_range(scored(e), 2000, VOCAB);
    lk_sampler_destroy(s);
    free(e);
}

TEST(a_step_that_cannot_gain_is_not_screened)
{
    const struct {
        lk_param param;
        double value;
    } cases[] = {{LK_TEMPERATURE, 1}, {LK_TOP_P, 0.9},  {LK_MIN_P, 1e-6},        {LK_TOP_K, 1000},
                 {LK_TYPICAL_P, 0.9}, {LK_MIROSTAT, 2}, {LK_DYNATEMP_RANGE, 0.5}};
    rng r = seeded_round(0);
    exact_row *e = any_source(&r);
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_sampler *s = sampler_of((settings){.temperature = 1});
        OK(lk_sampler_set(s, cases[i].param, cases[i].value));
        assert_int_equal(cost_of_draw(e, s, 0.5), VOCAB);
        assert_false(e->screened || lk_head_pays(s, 1));
        lk_sampler_destroy(s);
    }
    free(e);
}

TEST(a_batch_pays_only_with_cuts_by_rank_and_few_states)
{
    lk_sampler *by_rank = sampler_of((settings){1, .top_k = 40});
    lk_sampler *by_weight = sampler_of((settings){0.6, .top_p = 0.9});
    assert_true(lk_head_pays(by_rank, 16) && lk_head_pays(by_weight, 1));
    assert_false(lk_head_pays(by_rank, 17) || lk_head_pays(by_weight, 2));
    assert_false(lk_head_pays(by_rank, 0) || lk_head_pays(NULL, 1));
    lk_sampler_destroy(by_rank);
    lk_sampler_destroy(by_weight);
}

/* The key picks among all survivors, so it is not enough that the seed's draw is decided. */
TEST(a_watermark_sees_every_survivor)
{
    rng r = seeded_round(0);
    exact_row *e = source_create(&r, 3000, 12, 0);
    lk_sampler *s = sampler_of((settings){.temperature = 0.7});
    assert_in_range(cost_of_draw(e, s, 0.5), 1, 60);
    OK(lk_sampler_set_watermark(s, &(lk_watermark){.size = sizeof(lk_watermark), .key = 1}));
    const lk_row row = row_of(e);
    OK(lk_sample(s, &row, NULL, &(int32_t){0}));
    assert_true(e->computed && !lk_head_pays(s, 1));
    lk_sampler_destroy(s);
    free(e);
}

TEST(a_few_allowed_tokens_are_all_that_is_scored_whatever_the_stages)
{
    const struct {
        lk_param param;
        double value;
        size_t allowed;
    } cases[] = {{LK_TEMPERATURE, 1, 1},    {LK_TEMPERATURE, 1, 3000}, {LK_TOP_P, 0.9, 100},
                 {LK_TOP_N_SIGMA, 1, 2500}, {LK_MIROSTAT, 2, 100},     {LK_TOP_K, 5, 100}};
    for (size_t i = 0; i < 2 * COUNT(cases); i++) {
        rng r = seeded_round(i);
        exact_row *e = any_source(&r);
        lk_sampler *s = sampler_of((settings){.temperature = 1});
        OK(lk_sampler_set(s, cases[i / 2].param, cases[i / 2].value));
        const size_t n = cases[i / 2].allowed;
        uint32_t mask[(VOCAB + 31) / 32] = {0};
        int32_t *ids = allocate(n, sizeof *ids);
        for (size_t j = 0; j < n; j++) {
            ids[j] = (int32_t)(VOCAB - 1 - j * (VOCAB / n));
            lk_set_bit(mask, (size_t)ids[j]);
        }
        lk_row rows[] = {row_of(e), dense_of(e)};
        float *probs = allocate(2 * VOCAB, sizeof *probs);
        if (i % 2)
            OK(lk_sampler_set_allowed(s, ids, n));
        for (size_t j = 0; j < 2; j++) {
            rows[j].allowed = i % 2 ? NULL : mask;
            rows[j].allowed_words = i % 2 ? 0 : COUNT(mask);
            OK(lk_distribution(s, &rows[j], NULL, probs + j * VOCAB));
        }
        assert_memory_equal(probs, probs + VOCAB, VOCAB * sizeof *probs);
        assert_int_equal(scored(e), n);
        assert_false(e->screened);
        assert_true(i % 2 == 0 || n > 100 || lk_head_pays(s, 4));
        free(probs);
        free(ids);
        lk_sampler_destroy(s);
        free(e);
    }
}

/* The further below 0 a stop token is, the more a great decay lifts it: its bound says nothing. */
TEST(a_stop_token_that_the_decay_lifts_is_scored)
{
    rng r = seeded_round(0);
    exact_row *e = source_create(&r, 0, 9, 0);
    e->logits[500] = -30;
    e->bounds[500] = -1;
    e->logits[0] = e->bounds[0] = 20;
    lk_sampler *s = sampler_of((settings){.temperature = 0});
    OK(lk_sampler_set_stop_tokens(s, &(int32_t){500}, 1));
    OK(lk_sampler_set(s, LK_STOP_DECAY_FACTOR, 3));
    for (int32_t id = 1; id < 100; id++)
        e->logits[id] = e->bounds[id] = 10;
    OK(lk_sampler_accept(s, 7));
    assert_int_equal(token_at(s, row_of(e), 0), 500);
    assert_in_range(scored(e), 1, 200);
    lk_sampler_destroy(s);
    free(e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_on_each_side_of_a_boundary_give_the_whole_rows_token),
        cmocka_unit_test(cuts_on_each_side_of_a_boundary_keep_the_whole_rows_survivors),
        cmocka_unit_test(a_token_may_weigh_more_than_its_bound),
        cmocka_unit_test(a_weight_may_be_more_than_its_true_exp),
        cmocka_unit_test(a_token_that_displaces_another_may_weigh_less),
        cmocka_unit_test(a_step_scores_only_what_can_survive),
        cmocka_unit_test(min_p_spares_a_top_k_its_last_tokens),
        cmocka_unit_test(a_step_that_cannot_gain_is_not_screened),
        cmocka_unit_test(a_batch_pays_only_with_cuts_by_rank_and_few_states),
        cmocka_unit_test(a_watermark_sees_every_survivor),
        cmocka_unit_test(a_few_allowed_tokens_are_all_that_is_scored_whatever_the_stages),
        cmocka_unit_test(a_stop_token_that_the_decay_lifts_is_scored),
    };
    return run_once("stopping early", tests, COUNT(tests));
}
