/* Control of long generations, top-h and adaptive-p. */
#include <logitkit/methods.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/oracle/choices.h"
#include "support/oracle/control.h"
#include "support/oracle/kinds.h"
#include "support/runner.h"

enum { VOCAB = 6 };

static const float logits[VOCAB] = {0, 3, 2.9F, 2.8F, -1, -INFINITY};
static const lk_row row = {.logits = logits, .count = VOCAB};

static lk_sampler *greedy(void)
{
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set(s, LK_TEMPERATURE, 0));
    return s;
}

/* Tokens are written as digits. */
static void set_digits(lk_sampler *s, lk_list_name name, const char *digits)
{
    int32_t tokens[16];
    for (size_t i = 0; digits[i]; i++)
        tokens[i] = digits[i] - '0';
    OK(lk_sampler_set_list(s, name, &(lk_token_list){tokens, .n = strlen(digits)}));
}

static void expect_output(lk_sampler *s, const char *want)
{
    char got[32] = "";
    for (size_t i = 0; want[i]; i++) {
        int32_t token;
        OK(lk_sample(s, &row, NULL, &token));
        OK(lk_sampler_accept(s, token));
        got[i] = (char)('0' + token);
    }
    assert_string_equal(got, want);
}

TEST(any_sequence_of_calls_agrees_with_the_model)
{
    control_tally count = {0};
    for (size_t round = 0; round < 30 + scaled(60); round++) {
        rng r = seeded_round(round);
        play_control(&r, 300, &count);
    }
    for (size_t cause = 0; cause < COUNT(count.forced); cause++)
        EXPECT(count.forced[cause] > 0, "cause %zu never forced a token", cause);
    assert_true(count.messages > 0 && count.waits > 0 && count.nudges > 0);
    assert_true(count.loops > count.steps / 50);
}

TEST(the_queue_gives_its_tokens_from_the_first_step_and_only_a_bitmask_stops_it)
{
    lk_sampler *s = greedy();
    set_digits(s, LK_LIST_FORCED_TOKENS, "540");
    OK(lk_sampler_set_allowed(s, (int32_t[]){1}, 1));
    OK(lk_sampler_prompt(s, (int32_t[]){2, 2}, 2));
    const lk_row masked = {logits, VOCAB, LK_F32, &(uint32_t){0x1f}, 1};
    EXPECT_STATUS(lk_sample(s, &masked, NULL, &(int32_t){0}), LK_ERR_EMPTY);
    expect_output(s, "54011");
    OK(lk_sampler_rewind(s, 4));
    expect_output(s, "401");
    lk_sampler_destroy(s);
}

TEST(the_last_tokens_end_at_the_length_limit)
{
    lk_sampler *s = greedy();
    set_digits(s, LK_LIST_LAST_TOKENS, "40");
    OK(lk_sampler_set(s, LK_LENGTH_LIMIT, 5));
    expect_output(s, "111401");
    lk_sampler_destroy(s);
}

TEST(reasoning_ends_when_its_budget_is_spent_or_it_loops)
{
    lk_sampler *s = greedy();
    set_digits(s, LK_LIST_REASONING_START, "0");
    set_digits(s, LK_LIST_REASONING_END, "45");
    OK(lk_sampler_set(s, LK_REASONING_BUDGET, 4));
    OK(lk_sampler_prompt(s, (int32_t[]){3, 0}, 2));
    expect_output(s, "11");
    OK(lk_sampler_forget(s, 0, 4)); /* the start marker too */
    expect_output(s, "11451");
    OK(lk_sampler_accept(s, 0));
    OK(lk_sampler_set(s, LK_LOOP_COUNT, 3));
    OK(lk_sampler_set(s, LK_LOOP_ENDS_REASONING, 1));
    expect_output(s, "11145111");
    assert_int_equal(lk_sampler_loop(s), 1);
    lk_sampler_destroy(s);
}

/* Runs of one token, between which many periods match for long and then fail. */
TEST(a_loop_is_found_among_periods_that_all_but_match)
{
    enum { RUN = 20000, LONGER = 3 * RUN };
    static const int32_t zeros[LONGER] = {0};
    lk_sampler *s = greedy();
    OK(lk_sampler_set(s, LK_LOOP_COUNT, 2));
    OK(lk_sampler_set(s, LK_LOOP_MIN_PERIOD, RUN + 1));
    OK(lk_sampler_set(s, LK_LOOP_MAX_PERIOD, 1e9));
    for (size_t copies = 1; copies <= 2; copies++) {
        OK(lk_sampler_accept_n(s, zeros, LONGER));
        OK(lk_sampler_accept(s, 1));
        OK(lk_sampler_accept_n(s, zeros, RUN));
        assert_int_equal(lk_sampler_loop(s), copies == 2 ? LONGER + 1 + RUN : 0);
    }
    OK(lk_sampler_accept(s, 0));
    assert_int_equal(lk_sampler_loop(s), LONGER + 1 + RUN);
    OK(lk_sampler_accept(s, 2));
    assert_int_equal(lk_sampler_loop(s), 0);
    lk_sampler_destroy(s);
}

TEST(xtc_does_nothing_if_it_would_drop_an_exempt_token)
{
    lk_sampler *s = greedy();
    OK(lk_sampler_preset(s, "llama.cpp"));
    OK(lk_sampler_set(s, LK_XTC_PROBABILITY, 1));
    set_digits(s, LK_LIST_EXEMPT_TOKENS, "34");
    expect_output(s, "3");
    set_digits(s, LK_LIST_EXEMPT_TOKENS, "2");
    expect_output(s, "1");
    lk_sampler_destroy(s);
}

TEST(top_h_looks_at_the_best_hundred_and_follows_the_temperature)
{
    static const float equal[5000];
    lk_sampler *s;
    size_t count;
    lk_stage second;
    OK(lk_sampler_create(COUNT(equal), 0, &s));
    OK(lk_sampler_set(s, LK_TOP_H, 0.4));
    OK(lk_survivors(s, &(lk_row){equal, .count = COUNT(equal)}, NULL, NULL, NULL, 0, &count));
    assert_int_equal(count, 40);
    OK(lk_sampler_get_order(s, 1, &second));
    assert_string_equal(lk_stage_name(second), "top_h");
    lk_sampler_destroy(s);
}

/* The draft's rows go through a sampler too, and must not disturb what the target learns. */
TEST(speculation_teaches_adaptive_p_what_drawing_does)
{
    static const float other[VOCAB] = {1, 0, 2, 3, 0, 0};
    const lk_row rows[] = {row, row, row},
                 drafted[] = {{other, .count = VOCAB}, {other, .count = VOCAB}};
    lk_workspace *ws;
    OK(lk_workspace_create(VOCAB, &ws));
    for (uint64_t seed = 0; seed < 50; seed++) {
        lk_sampler *s, *plain;
        OK(lk_sampler_create(VOCAB, seed, &s));
        OK(lk_sampler_set(s, LK_ADAPTIVE_TARGET, 0.3));
        OK(lk_sampler_set(s, LK_ADAPTIVE_DECAY, 0.5));
        OK(lk_sampler_clone(s, &plain));
        const lk_draft draft = {sizeof draft, (int32_t[]){2, 3}, 2, drafted, .ws = ws};
        int32_t tokens[3], drawn;
        size_t accepted;
        OK(lk_verify_draft(s, rows, NULL, &draft, &accepted, &drawn));
        OK(lk_sampler_history(s, 0, accepted + 1, tokens));
        for (size_t i = 0; i <= accepted; i++) {
            do
                OK(lk_sample(plain, &row, NULL, &drawn));
            while (drawn != tokens[i]);
            OK(lk_sampler_accept(plain, drawn));
        }
        float got[VOCAB], want[VOCAB];
        OK(lk_distribution(s, &row, NULL, got));
        OK(lk_distribution(plain, &row, NULL, want));
        assert_memory_equal(got, want, sizeof got);
        lk_sampler_destroy(s);
        lk_sampler_destroy(plain);
    }
    lk_workspace_destroy(ws);
}

static void think_past_a_soft_budget(lk_sampler *s, int32_t start, int32_t end)
{
    OK(lk_sampler_set_list(s, LK_LIST_REASONING_START, &(lk_token_list){&start, .n = 1}));
    OK(lk_sampler_set_list(s, LK_LIST_REASONING_END, &(lk_token_list){&end, .n = 1}));
    OK(lk_sampler_set(s, LK_REASONING_SOFT_BUDGET, 0));
    OK(lk_sampler_accept(s, start));
}

TEST(long_sparse_and_computed_rows_agree_under_the_later_settings)
{
    static const struct {
        lk_param param;
        double values[2];
    } settings[] = {{LK_TOP_H, {0.3, 0.9}},
                    {LK_ADAPTIVE_TARGET, {0.1, 0.5}},
                    {LK_SOURCE_REPETITION_PENALTY, {0.5, 3}},
                    {LK_STOP_DECAY_FACTOR, {1.02, 1.5}},
                    {LK_STOP_DECAY_FACTOR, {0.9, 1}},
                    {LK_TOP_K, {5, 20}},
                    {LK_TOP_K, {5, 40}},
                    {LK_TOP_P, {0.5, 0.9}}};
    kind_tally count = {0};
    for (size_t round = 0; round < 20 + scaled(100); round++) {
        rng r = seeded_round(round);
        test_row t = row_shaped(&r, round % 2 ? SHAPE_NARROW : SHAPE_BROAD,
                                rng_between(&r, 200, 6000), LK_F32);
        twin *chosen = twin_create(t.row.count, round);
        palette tokens = choose_palette(&r, t.row.count, round % 3 ? &t : NULL);
        choose_edits(&r, chosen, &tokens);
        for (size_t i = 0; i < COUNT(settings); i++)
            if (rng_one_in(&r, 3))
                OK(lk_sampler_set(chosen->sampler, settings[i].param,
                                  RNG_PICK(&r, settings[i].values)));
        int32_t ids[8];
        choose_text(&r, &tokens, &chosen->m, ids, COUNT(ids));
        twin_set_source(chosen, ids, 4);
        twin_set_stop_tokens(chosen, ids + 3, 2);
        OK(lk_sampler_set_list(chosen->sampler, LK_LIST_EXEMPT_TOKENS,
                               &(lk_token_list){ids + 5, .n = 2}));
        OK(lk_sampler_set_list(
            chosen->sampler, LK_LIST_SEQUENCE_BIAS,
            &(lk_token_list){ids, 3, (size_t[]){1, 2, 1}, (float[]){9, 12, -3}}));
        if (rng_one_in(&r, 2))
            think_past_a_soft_budget(chosen->sampler, ids[7], ids[2]);
        compare_kinds(&r, chosen->sampler, &t, false, &count);
        twin_destroy(chosen);
        row_free(&t);
    }
    assert_true(count.settled > 0 && count.incomplete > 0 && count.screened > 0);
}

TEST(a_list_comes_back_as_it_was_given_and_a_bad_one_changes_nothing)
{
    static const int32_t zeros[LK_MAX_MARKER + 1];
    lk_sampler *s = greedy();
    const lk_token_list given = {(int32_t[]){1, 2, 3}, 2, (size_t[]){2, 1}, (float[]){0.5F, -1}};
    const lk_token_list bad[] = {{given.tokens, 2, .lengths = given.lengths},
                                 {given.tokens, 2, .values = given.values},
                                 {NULL, 2, given.lengths, given.values},
                                 {given.tokens, 1, (size_t[]){0}, given.values},
                                 {given.tokens, 1, given.lengths, (float[]){NAN}},
                                 {(int32_t[]){1, VOCAB}, 1, given.lengths, given.values}};
    OK(lk_sampler_set_list(s, LK_LIST_SEQUENCE_BIAS, &given));
    for (size_t i = 0; i < COUNT(bad); i++)
        REFUSED(lk_sampler_set_list(s, LK_LIST_SEQUENCE_BIAS, &bad[i]));
    REFUSED(lk_sampler_set_list(s, LK_LIST_FORCED_TOKENS, &given));
    REFUSED(lk_sampler_set_list(s, (lk_list_name)(LK_LIST_UTF8_FRAGMENTS + 1), &given));
    REFUSED(lk_sampler_set_list(s, LK_LIST_BIAS, NULL));
    REFUSED(
        lk_sampler_set_list(s, LK_LIST_REASONING_END, &(lk_token_list){zeros, .n = COUNT(zeros)}));
    OK(lk_sampler_set_list(s, LK_LIST_REASONING_END, &(lk_token_list){zeros, .n = LK_MAX_MARKER}));
    lk_token_list got;
    OK(lk_sampler_get_list(s, LK_LIST_SEQUENCE_BIAS, &got));
    assert_int_equal(got.n, 2);
    assert_memory_equal(got.tokens, given.tokens, 3 * sizeof *got.tokens);
    assert_memory_equal(got.lengths, given.lengths, 2 * sizeof *got.lengths);
    assert_memory_equal(got.values, given.values, 2 * sizeof *got.values);
    OK(lk_sampler_get_list(s, LK_LIST_BIAS, &got));
    assert_true(got.n == 0 && !got.tokens);
    REFUSED(lk_sampler_get_list(s, (lk_list_name)-1, &got));
    lk_sampler_destroy(s);
}

TEST(a_list_can_be_set_from_the_samplers_own_arrays)
{
    static const int32_t ids[] = {1, 2, 4};
    lk_sampler *s = greedy();
    for (int name = LK_LIST_BIAS; name <= LK_LIST_UTF8_FRAGMENTS; name++) {
        const size_t *lengths = (size_t[]){1, 1, 1};
        const float *values = (float[]){1, 2, 3};
        int shape = 0; /* only the list's own is taken */
        while (shape < 4 &&
               lk_sampler_set_list(s, (lk_list_name)name,
                                   &(lk_token_list){ids, 3, shape & 1 ? lengths : NULL,
                                                    shape & 2 ? values : NULL}) != LK_OK)
            shape++;
        lk_token_list own;
        OK(lk_sampler_get_list(s, (lk_list_name)name, &own));
        own.tokens++;
        own.n--;
        OK(lk_sampler_set_list(s, (lk_list_name)name, &own));
        OK(lk_sampler_get_list(s, (lk_list_name)name, &own));
        assert_int_equal(own.n, 2);
        assert_memory_equal(own.tokens, ids + 1, 2 * sizeof *ids);
    }
    lk_sampler_destroy(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_sequence_of_calls_agrees_with_the_model),
        cmocka_unit_test(
            the_queue_gives_its_tokens_from_the_first_step_and_only_a_bitmask_stops_it),
        cmocka_unit_test(the_last_tokens_end_at_the_length_limit),
        cmocka_unit_test(reasoning_ends_when_its_budget_is_spent_or_it_loops),
        cmocka_unit_test(a_loop_is_found_among_periods_that_all_but_match),
        cmocka_unit_test(xtc_does_nothing_if_it_would_drop_an_exempt_token),
        cmocka_unit_test(top_h_looks_at_the_best_hundred_and_follows_the_temperature),
        cmocka_unit_test(speculation_teaches_adaptive_p_what_drawing_does),
        cmocka_unit_test(long_sparse_and_computed_rows_agree_under_the_later_settings),
        cmocka_unit_test(a_list_comes_back_as_it_was_given_and_a_bad_one_changes_nothing),
        cmocka_unit_test(a_list_can_be_set_from_the_samplers_own_arrays),
    };
    return run_on_every_backend("control", tests, COUNT(tests));
}
