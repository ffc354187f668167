/* The history under accept, rewind, clone, copy and reset, and mirostat's state along it. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "support/oracle/calls.h"
#include "support/oracle/choices.h"
#include "support/runner.h"

static void play_rounds(size_t rounds, size_t least_vocab, size_t greatest_vocab, bool wild)
{
    tally count = {0};
    for (size_t round = 0; round < rounds; round++) {
        rng r = seeded_round(round);
        play_calls(&r, rng_between(&r, least_vocab, greatest_vocab), 120, wild, &count);
    }
    expect_few_excuses(&count, 0.002);
}

TEST(any_sequence_of_calls_equals_the_oracle_and_a_rebuilt_sampler)
{
    play_rounds(scaled(300), 8, 70, false);
    /* Never fewer: one round whose bans leave no token would be most of the steps. */
    play_rounds(5 + scaled(1), 2049, 3000, false);
}

TEST(refused_calls_among_the_others_leave_no_mark)
{
    play_rounds(scaled(200), 8, 70, true);
}

/* Thousands of different tokens make the tables grow, collide, and close their gaps. */
TEST(a_long_varied_history_matches_the_oracle)
{
    tally count = {0};
    for (size_t round = 0; round < scaled(24); round++) {
        rng r = seeded_round(round);
        size_t vocab = rng_between(&r, 300, 1500);
        test_row row = row_shaped(&r, SHAPE_BROAD, vocab, LK_F32);
        twin *t = twin_create(vocab, 0);
        twin_set(t, LK_REPETITION_PENALTY, 1.25);
        twin_set(t, LK_FREQUENCY_PENALTY, 0.125);
        twin_set(t, LK_DRY_MULTIPLIER, 0.5);
        twin_set(t, LK_DRY_ALLOWED_LENGTH, 1);
        twin_set(t, LK_NO_REPEAT_NGRAM_SIZE, (double)rng_between(&r, 2, 6));
        twin_set(t, LK_PENALTY_WINDOW, round % 6 ? (double)rng_between(&r, 1, 300) : -1);
        twin_set(t, LK_DRY_WINDOW, round % 2 ? (double)rng_between(&r, 1, 2000) : -1);
        while (t->m.length < MODEL_HISTORY - 200) {
            int32_t tokens[150];
            palette words = choose_palette(&r, vocab, NULL);
            size_t fresh = rng_below(&r, COUNT(tokens));
            for (size_t i = 0; i < fresh; i++)
                tokens[i] = (int32_t)rng_below(&r, vocab);
            twin_accept(t, tokens, fresh);
            choose_text(&r, &words, &t->m, tokens, 50);
            twin_accept(t, tokens, 50);
            twin_rewind(t, rng_below(&r, 50));
            oracle_step step = oracle_step_run(t, &row, NULL, &count);
            oracle_step_free(&step);
        }
        twin_destroy(t);
        row_free(&row);
    }
    assert_int_equal(count.failed_steps, 0);
}

/* Work that grew with the square of this history would outlast the test's time limit. */
TEST(dry_survives_a_hundred_thousand_equal_tokens)
{
    const float logits[] = {0, 0};
    const uint32_t only_1 = 2;
    lk_row row = {.logits = logits, .count = 2};
    lk_sampler *s;
    OK(lk_sampler_create(2, 0, &s));
    OK(lk_sampler_set(s, LK_DRY_MULTIPLIER, 0.8));
    for (int i = 0; i < 100000; i++)
        OK(lk_sampler_accept(s, 1));
    float edited[2];
    int32_t token;
    OK(lk_edited(s, &row, NULL, edited));
    assert_true(edited[0] == 0 && edited[1] == -FLT_MAX);
    OK(lk_sample_at(s, &row, NULL, 0.999, &token));
    assert_int_equal(token, 0);
    row.allowed = &only_1;
    row.allowed_words = 1;
    OK(lk_sample(s, &row, NULL, &token));
    assert_int_equal(token, 1);
    lk_sampler_destroy(s);
}

/* The first copy of each of the cycle's n-grams is followed by another token, and so misleads an
 * index that follows first copies. */
TEST(a_long_ngram_is_banned_in_a_cycle_that_its_first_copies_leave)
{
    enum { N = 10000, LENGTH = 100000, LEAVES = 3 };
    static int32_t tokens[LENGTH];
    const float logits[] = {0, 0, 0, 0, 0};
    for (size_t period = 1; period <= 3; period++) {
        for (size_t i = 0; i < LENGTH; i++)
            tokens[i] = i % (N + 1) == N && i / (N + 1) < period ? LEAVES : (int32_t)(i % period);
        lk_sampler *s;
        OK(lk_sampler_create(5, 0, &s));
        OK(lk_sampler_set(s, LK_NO_REPEAT_NGRAM_SIZE, N));
        OK(lk_sampler_prompt(s, tokens, LENGTH));
        float edited[5];
        OK(lk_edited(s, &(lk_row){.logits = logits, .count = 5}, NULL, edited));
        for (size_t id = 0; id < 5; id++)
            assert_int_equal(edited[id] == -INFINITY, id == LENGTH % period || id == LEAVES);
        lk_sampler_destroy(s);
    }
}

TEST(counts_do_not_wrap_in_a_long_history)
{
    enum { LENGTH = 70000 };
    const float logits[] = {0, 0};
    int32_t *zeros = allocate(LENGTH, sizeof *zeros);
    lk_sampler *s;
    OK(lk_sampler_create(2, 0, &s));
    OK(lk_sampler_set(s, LK_FREQUENCY_PENALTY, 1));
    OK(lk_sampler_accept_n(s, zeros, LENGTH));
    float edited[2];
    OK(lk_edited(s, &(lk_row){.logits = logits, .count = 2}, NULL, edited));
    assert_true(edited[0] == -LENGTH && edited[1] == 0);
    lk_sampler_destroy(s);
    free(zeros);
}

/* Surprises of 1, 2, 3 and 3 bits. */
static const float halving[] = {-0.69314718F, -1.38629436F, -2.07944154F, -2.07944154F};
static const lk_row halving_row = {.logits = halving, .count = 4};

static lk_sampler *mirostat_sampler(double version)
{
    lk_sampler *s;
    OK(lk_sampler_create(4, 0, &s));
    OK(lk_sampler_set(s, LK_MIROSTAT, version));
    OK(lk_sampler_set(s, LK_MIROSTAT_TAU, 4));
    OK(lk_sampler_set(s, LK_MIROSTAT_ETA, 0.5));
    return s;
}

static double mu_of(const lk_sampler *s)
{
    double mu;
    OK(lk_sampler_get_mu(s, &mu));
    return mu;
}

static int32_t draw_at(lk_sampler *s, double u)
{
    int32_t token;
    OK(lk_sample_at(s, &halving_row, NULL, u, &token));
    return token;
}

TEST(mu_is_twice_tau_until_it_is_set_or_moved)
{
    lk_sampler *s = mirostat_sampler(2);
    assert_true(mu_of(s) == 8);
    OK(lk_sampler_accept(s, 0));
    OK(lk_sampler_set(s, LK_MIROSTAT_TAU, 3));
    assert_true(mu_of(s) == 6);
    OK(lk_sampler_set_mu(s, 2.5));
    OK(lk_sampler_set(s, LK_MIROSTAT_TAU, 1));
    assert_true(mu_of(s) == 2.5);
    OK(lk_sampler_reset(s));
    assert_true(mu_of(s) == 10);
    lk_sampler_destroy(s);
}

TEST(only_the_token_last_drawn_here_moves_mu)
{
    for (int version = 1; version <= 2; version++) {
        lk_sampler *s = mirostat_sampler(version);
        assert_int_equal(draw_at(s, 0.1), 0);
        assert_int_equal(draw_at(s, 0.6), 1);
        OK(lk_sampler_accept(s, 0));
        OK(lk_sampler_accept(s, 1));
        assert_true(mu_of(s) == 8);
        OK(lk_sampler_accept(s, draw_at(s, 0.6)));
        EXPECT_NEAR(mu_of(s), 8 - 0.5 * (2 - 4), 1e-5);
        draw_at(s, 0.1);
        OK(lk_sampler_accept_n(s, (int32_t[]){0, 0}, 2));
        EXPECT_NEAR(mu_of(s), 9 - 0.5 * (1 - 4), 1e-5);
        lk_sampler_destroy(s);
    }
}

TEST(a_draw_before_a_rewind_does_not_move_mu)
{
    lk_sampler *s = mirostat_sampler(2);
    OK(lk_sampler_accept(s, 3));
    int32_t token = draw_at(s, 0.1);
    OK(lk_sampler_rewind(s, 1));
    OK(lk_sampler_accept(s, token));
    OK(lk_sampler_accept(s, token));
    assert_true(mu_of(s) == 8);
    lk_sampler_destroy(s);
}

TEST(mu_follows_the_final_probability_and_rewind_undoes_it)
{
    enum { STEPS = 12 };
    for (size_t round = 0; round < scaled(40); round++) {
        rng r = seeded_round(round);
        size_t vocab = rng_between(&r, 2, round % 4 ? 200 : 5000);
        twin *t = twin_create(vocab, round);
        twin_set(t, LK_MIROSTAT, (double)rng_between(&r, 1, 2));
        twin_set(t, LK_MIROSTAT_TAU, 1 + 7 * rng_unit(&r));
        twin_set(t, LK_MIROSTAT_ETA, rng_unit(&r));
        twin_set(t, LK_TEMPERATURE, 2 * rng_unit(&r));
        float *probs = allocate(vocab, sizeof *probs);
        double mus[STEPS];
        for (size_t i = 0; i < STEPS; i++) {
            test_row row = row_shaped(&r, (row_shape)(i % 3), vocab, LK_F32);
            int32_t token;
            mus[i] = mu_of(t->sampler);
            OK(lk_sample(t->sampler, &row.row, NULL, &token));
            OK(lk_distribution(t->sampler, &row.row, NULL, probs));
            /* A clone inherits the pending draw and every earlier mu. */
            lk_sampler *original = t->sampler;
            OK(lk_sampler_clone(original, &t->sampler));
            lk_sampler_destroy(original);
            twin_accept(t, &token, 1);
            double error = -log2f(probs[token]) - t->m.param[LK_MIROSTAT_TAU];
            EXPECT_NEAR(mu_of(t->sampler), mus[i] - t->m.param[LK_MIROSTAT_ETA] * error, 1e-5);
            row_free(&row);
        }
        while (t->m.length > 0) {
            twin_rewind(t, rng_between(&r, 1, t->m.length));
            assert_true(mu_of(t->sampler) == mus[t->m.length]);
        }
        free(probs);
        twin_destroy(t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_sequence_of_calls_equals_the_oracle_and_a_rebuilt_sampler),
        cmocka_unit_test(refused_calls_among_the_others_leave_no_mark),
        cmocka_unit_test(a_long_varied_history_matches_the_oracle),
        cmocka_unit_test(dry_survives_a_hundred_thousand_equal_tokens),
        cmocka_unit_test(a_long_ngram_is_banned_in_a_cycle_that_its_first_copies_leave),
        cmocka_unit_test(counts_do_not_wrap_in_a_long_history),
        cmocka_unit_test(mu_is_twice_tau_until_it_is_set_or_moved),
        cmocka_unit_test(only_the_token_last_drawn_here_moves_mu),
        cmocka_unit_test(a_draw_before_a_rewind_does_not_move_mu),
        cmocka_unit_test(mu_follows_the_final_probability_and_rewind_undoes_it),
    };
    return run_on_every_backend("history", tests, COUNT(tests));
}
