/* A step from a hidden state gives what its whole row gives, and mostly without computing that. */
#include <logitkit/methods.h>

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/head/trials.h"

enum { VOCAB = 4099, WIDTH = 125 };

typedef struct {
    toy *toy;
    lk_head *head;
    lk_head_query *query;
    twin *twin;
    lk_workspace *ws;
    float state[WIDTH];
} rig;

static rig rig_of(toy *t, double risk)
{
    rig g = {.toy = t, .head = toy_head(t, risk, 3), .twin = twin_create(t->vocab, 1)};
    g.query = query_of(g.head);
    OK(lk_workspace_create(t->vocab, &g.ws));
    memcpy(g.state, t->samples, sizeof g.state);
    return g;
}

static rig usual_rig(double risk)
{
    rng r = rng_seeded(0);
    return rig_of(toy_create(&r, VOCAB, WIDTH), risk);
}

static void rig_destroy(rig *g)
{
    lk_workspace_destroy(g->ws);
    twin_destroy(g->twin);
    lk_head_query_destroy(g->query);
    lk_head_destroy(g->head);
    toy_destroy(g->toy);
}

/* Runs steps on one row of the rig's state: under random settings if there is a generator. */
static lk_head_report try_steps(rig *g, rng *r, size_t steps)
{
    float *logits = allocate(g->toy->vocab, sizeof *logits);
    OK(lk_head_logits(g->query, g->state, logits));
    test_row whole = row_from(logits, g->toy->vocab, LK_F32);
    lk_row row;
    OK(lk_head_row(g->query, g->state, &row));
    for (size_t i = 0; i < steps; i++) {
        if (r) {
            const palette p = choose_palette(r, g->toy->vocab, &whole);
            choose_trial(r, g->twin, &p, &whole);
        }
        expect_same_step(g->twin, row, &whole, g->ws, r ? rng_unit(r) : 0.6);
    }
    row_free(&whole);
    free(logits);
    return report_of(g->query);
}

TEST(random_steps_give_the_whole_rows_token_and_mostly_score_few)
{
    for (int proof = 0; proof < 2; proof++) {
        rig g = usual_rig(proof ? 0 : LK_HEAD_RISK);
        const size_t rounds = 20 + scaled(300);
        size_t screened = 0;
        for (size_t round = 0; round < rounds; round++) {
            rng r = seeded_round(round);
            toy_state(g.toy, &r, g.state);
            screened += !try_steps(&g, &r, round % 3 ? 1 : 3).whole_row;
        }
        EXPECT(screened > rounds / 3, "only %zu of %zu rows were screened", screened, rounds);
        assert_int_equal(report_of(g.query).breaches, 0);
        rig_destroy(&g);
    }
}

TEST(settings_decide_between_a_few_tokens_and_the_whole_row)
{
    const struct {
        lk_param param;
        double value;
        size_t most_scored;
    } cases[] = {{LK_TEMPERATURE, 0, VOCAB / 40}, {LK_TOP_K, 40, VOCAB / 10},
                 {LK_TOP_K, 100, VOCAB / 4},      {LK_MIN_P, 0.1, VOCAB / 10},
                 {LK_TOP_P, 0.9, VOCAB},          {LK_TEMPERATURE, 0.7, VOCAB},
                 {LK_MIN_P, 1e-30, VOCAB}};
    rig g = usual_rig(LK_HEAD_RISK);
    for (size_t i = 0; i < COUNT(cases); i++) {
        twin_reset(g.twin);
        twin_set(g.twin, cases[i].param, cases[i].value);
        const lk_head_report report = try_steps(&g, NULL, 1);
        assert_in_range(report.scored, 1, cases[i].most_scored);
        assert_true(report.whole_row == (cases[i].most_scored == VOCAB));
    }
    rig_destroy(&g);
}

/* The bound of token 0 that a step under these settings leaves. */
static float bound_after(rig *g, const lk_row *row, lk_param param, double value)
{
    int32_t token;
    uint32_t last_tokens[VOCAB / 32] = {0}; /* so that token 0 is never tightened */
    memset(last_tokens + 1, 0xff, sizeof last_tokens - sizeof *last_tokens);
    lk_row masked = *row;
    masked.allowed = last_tokens;
    masked.allowed_words = COUNT(last_tokens);
    twin_reset(g->twin);
    twin_set(g->twin, param, value);
    OK(lk_sample(g->twin->sampler, &masked, g->ws, &token));
    lk_lazy_row *lazy = lk_lazy_row_of(row);
    return lazy->bounds(lazy, 1)[0];
}

TEST(margins_widen_as_more_tokens_share_the_risk)
{
    rig g = usual_rig(LK_HEAD_RISK);
    lk_row row;
    OK(lk_head_row(g.query, g.state, &row));
    const float greedy = bound_after(&g, &row, LK_TEMPERATURE, 0);
    const float forty = bound_after(&g, &row, LK_TOP_K, 40);
    const float any = bound_after(&g, &row, LK_MIN_P, 0.5);
    assert_true(greedy < forty && forty < any);
    assert_true(any == all_bounds(lazy_row_of(g.query, g.state), false)[0]);
    rig_destroy(&g);
}

TEST(hostile_states_give_the_whole_rows_token_or_its_error)
{
    rig g = usual_rig(LK_HEAD_RISK);
    const float factors[] = {0, 1e-42f, 1e-20f, -1, 1e15f, 1e24f, 1e30f, 1e37f, INFINITY, NAN};
    for (size_t i = 0; i < 2 * COUNT(factors); i++) {
        rng r = seeded_round(i);
        toy_state(g.toy, &r, g.state);
        for (size_t j = 0; j < (i % 2 ? 1 : WIDTH); j++)
            g.state[j] *= factors[i / 2];
        assert_false(try_steps(&g, &r, 6).breached);
    }
    rig_destroy(&g);
}

TEST(ties_among_duplicate_and_zero_rows_go_to_the_lower_id)
{
    for (int proof = 0; proof < 2; proof++) {
        rng r = seeded_round((size_t)proof);
        toy *t = toy_create(&r, 1500, WIDTH);
        t->weights.bias = NULL;
        for (size_t i = 50 * WIDTH; i < t->vocab * WIDTH; i++)
            t->values[i] = i / WIDTH % 3 ? t->values[i % (50 * WIDTH)] : 0;
        rig g = rig_of(t, proof ? 0 : LK_HEAD_RISK);
        for (size_t i = 0; i < 20; i++) {
            toy_state(t, &r, g.state);
            assert_false(try_steps(&g, &r, 2).breached);
        }
        rig_destroy(&g);
    }
}

TEST(a_breach_gives_the_token_of_the_weights_as_they_are)
{
    rig g = usual_rig(0);
    for (size_t i = 0; i < VOCAB; i++)
        g.toy->values[i * WIDTH + WIDTH / 2] += (float)(i % 7);
    twin_set(g.twin, LK_TOP_K, 40);
    const lk_head_report report = try_steps(&g, NULL, 2);
    assert_true(report.breached && report.whole_row && report.breaches == 1);
    rig_destroy(&g);
}

static bool fail_to_score(void *context, const int32_t *ids, size_t n, float *logits)
{
    (void)context, (void)ids, (void)n, (void)logits;
    return false;
}

TEST(an_engines_failure_fails_the_step)
{
    rig g = usual_rig(LK_HEAD_RISK);
    const lk_head_query_options options = {.size = sizeof options, .score = fail_to_score};
    lk_head_query *query = NULL;
    lk_row row;
    int32_t token;
    OK(lk_head_query_create(g.head, &options, &query));
    OK(lk_head_row(query, g.state, &row));
    twin_set(g.twin, LK_TOP_K, 40);
    EXPECT_STATUS(lk_sample(g.twin->sampler, &row, g.ws, &token), LK_ERR_CALLBACK);
    lk_head_query_destroy(query);
    rig_destroy(&g);
}

TEST(a_row_is_refused_once_its_query_has_another_state)
{
    rig g = usual_rig(LK_HEAD_RISK);
    lk_sampler *s = g.twin->sampler;
    lk_row stale, row;
    int32_t token;
    float *logits = allocate(VOCAB, sizeof *logits);
    OK(lk_head_row(g.query, g.state, &stale));
    OK(lk_head_logits(g.query, g.state, logits));
    for (size_t states = 1; states <= 1 << 16; states++) {
        if ((states & (states - 1)) == 0 || states % 1000 == 0) {
            REFUSED(lk_sample(s, &stale, g.ws, &token));
            REFUSED(lk_edited(s, &stale, g.ws, logits));
        }
        OK(lk_head_row(g.query, g.toy->samples + WIDTH, &row));
    }
    OK(lk_sample(s, &row, g.ws, &token));
    REFUSED(lk_sample(s, &(lk_row){.count = VOCAB, .dtype = LK_SOURCE}, g.ws, &token));
    free(logits);
    rig_destroy(&g);
}

TEST(a_draft_and_beams_need_a_query_for_each_row)
{
    rig g = usual_rig(LK_HEAD_RISK);
    lk_head_query *other = query_of(g.head);
    lk_sampler *s = g.twin->sampler;
    lk_workspace *draft_ws;
    OK(lk_workspace_create(VOCAB, &draft_ws));
    lk_row shared[2], own[2];
    OK(lk_head_row(g.query, g.toy->samples + WIDTH, &shared[1]));
    shared[0] = shared[1];
    OK(lk_head_row(other, g.state, &own[0]));
    own[1] = shared[1];

    lk_sampler *const beams[] = {s, s};
    lk_continuation best;
    size_t count;
    REFUSED(lk_beam_step(beams, shared, (double[]){0, 0}, 2, g.ws, 1, &best, &count));
    OK(lk_beam_step(beams, shared, (double[]){-INFINITY, 0}, 2, g.ws, 1, &best, &count));
    OK(lk_beam_step(beams, own, (double[]){0, 0}, 2, g.ws, 1, &best, &count));

    const lk_row dense = {.logits = g.toy->values, .count = VOCAB}, three[] = {dense, dense, dense};
    int32_t token;
    lk_draft draft = {sizeof draft, (int32_t[]){5, 6}, 2, shared, .ws = draft_ws};
    REFUSED(lk_verify_draft(s, three, g.ws, &draft, &count, &token));
    draft.n = 1;
    REFUSED(lk_verify_draft(s, shared, g.ws, &draft, &count, &token));
    assert_int_equal(lk_sampler_length(s), 0);
    OK(lk_verify_draft(s, own, g.ws, &draft, &count, &token));
    lk_workspace_destroy(draft_ws);
    lk_head_query_destroy(other);
    rig_destroy(&g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_steps_give_the_whole_rows_token_and_mostly_score_few),
        cmocka_unit_test(settings_decide_between_a_few_tokens_and_the_whole_row),
        cmocka_unit_test(margins_widen_as_more_tokens_share_the_risk),
        cmocka_unit_test(hostile_states_give_the_whole_rows_token_or_its_error),
        cmocka_unit_test(ties_among_duplicate_and_zero_rows_go_to_the_lower_id),
        cmocka_unit_test(a_breach_gives_the_token_of_the_weights_as_they_are),
        cmocka_unit_test(an_engines_failure_fails_the_step),
        cmocka_unit_test(a_row_is_refused_once_its_query_has_another_state),
        cmocka_unit_test(a_draft_and_beams_need_a_query_for_each_row),
    };
    return run_once("head steps", tests, COUNT(tests));
}
