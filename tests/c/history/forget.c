/* Forgetting and backtracking: what they do to the random numbers, and to the indexes. */
#include <math.h>
#include <stdlib.h>

#include "support/fair.h"
#include "support/oracle/choices.h"
#include "support/oracle/edits.h"
#include "support/runner.h"

static const float zeros[100];

static lk_sampler *sampler_of(size_t vocab, uint64_t seed)
{
    lk_sampler *s;
    OK(lk_sampler_create(vocab, seed, &s));
    return s;
}

static int32_t next_token(lk_sampler *s, const lk_row *row)
{
    int32_t token;
    OK(lk_sample(s, row, NULL, &token));
    OK(lk_sampler_accept(s, token));
    return token;
}

/* After a rewind, the same number would give token 1 half of the time. */
TEST(a_token_drawn_again_after_a_backtrack_is_fair)
{
    const lk_row row = {.logits = zeros, .count = 4};
    size_t seen[3] = {0}, redraws = 0;
    for (uint64_t seed = 0; seed < 6000; seed++) {
        lk_sampler *s = sampler_of(4, seed);
        if (next_token(s, &row) == 0) {
            OK(lk_sampler_backtrack(s, 1));
            OK(lk_sampler_set_allowed(s, (int32_t[]){1, 2, 3}, 3));
            seen[next_token(s, &row) - 1]++;
            redraws++;
        }
        lk_sampler_destroy(s);
    }
    expect_fair(seen, (double[]){1.0 / 3, 1.0 / 3, 1.0 / 3}, 3, redraws);
}

TEST(each_place_after_a_backtrack_is_independent_of_what_it_drew_before)
{
    enum { DEPTH = 3, ROUNDS = 4000 };
    const lk_row row = {.logits = zeros, .count = 4};
    lk_sampler *s = sampler_of(4, 1);
    size_t pairs[DEPTH][16] = {{0}};
    for (size_t round = 0; round < ROUNDS; round++) {
        int32_t before[DEPTH];
        for (int place = 0; place < DEPTH; place++)
            before[place] = next_token(s, &row);
        OK(lk_sampler_backtrack(s, DEPTH));
        for (int place = 0; place < DEPTH; place++)
            pairs[place][4 * before[place] + next_token(s, &row)]++;
        OK(lk_sampler_backtrack(s, DEPTH));
    }
    double probs[16];
    for (size_t pair = 0; pair < COUNT(probs); pair++)
        probs[pair] = 1.0 / 16;
    for (int place = 0; place < DEPTH; place++)
        expect_fair(pairs[place], probs, COUNT(probs), ROUNDS);
    lk_sampler_destroy(s);
}

TEST(draws_stay_fair_while_the_context_shifts)
{
    enum { DRAWS = 5000 };
    const lk_row row = {.logits = zeros, .count = COUNT(zeros)};
    lk_sampler *s = sampler_of(row.count, 7);
    size_t seen[COUNT(zeros)] = {0};
    for (size_t i = 0; i < DRAWS; i++) {
        if (lk_sampler_length(s) > 8)
            OK(lk_sampler_forget(s, 0, 1));
        seen[next_token(s, &row)]++;
    }
    double probs[COUNT(zeros)];
    for (size_t id = 0; id < row.count; id++)
        probs[id] = 1.0 / (double)row.count;
    expect_fair(seen, probs, row.count, DRAWS);
    lk_sampler_destroy(s);
}

TEST(random_numbers_min_tokens_and_mirostat_go_on_as_if_nothing_was_forgotten)
{
    rng r = seeded_round(0);
    test_row row = row_shaped(&r, SHAPE_FLAT, 20, LK_F32);
    lk_sampler *whole = sampler_of(20, 3), *shifted;
    OK(lk_sampler_set(whole, LK_MIROSTAT, 2));
    OK(lk_sampler_set(whole, LK_MIROSTAT_TAU, 4));
    OK(lk_sampler_set(whole, LK_MIN_TOKENS, 300));
    OK(lk_sampler_set_stop_tokens(whole, (int32_t[]){0, 1, 2, 3, 4, 5}, 6));
    OK(lk_sampler_prompt(whole, (int32_t[]){1, 2, 3, 4, 5}, 5));
    OK(lk_sampler_clone(whole, &shifted));
    for (size_t i = 0; i < 1000; i++) {
        int32_t token;
        OK(lk_sample(shifted, &row.row, NULL, &token));
        if (lk_sampler_length(shifted) > 12) /* between the draw and its accept */
            OK(lk_sampler_forget(shifted, 2, 3));
        OK(lk_sampler_accept(shifted, token));
        assert_int_equal(token, next_token(whole, &row.row));
        if (i % 7 == 6) {
            OK(lk_sampler_rewind(whole, 2));
            OK(lk_sampler_rewind(shifted, 2));
        }
        double mu[2];
        OK(lk_sampler_get_mu(whole, &mu[0]));
        OK(lk_sampler_get_mu(shifted, &mu[1]));
        assert_true(mu[0] == mu[1]);
    }
    lk_sampler_destroy(whole);
    lk_sampler_destroy(shifted);
    row_free(&row);
}

static void expect_oracles_edits(const twin *t, const test_row *row)
{
    float got[16], want[16];
    bool lifted;
    lk_status status = oracle_edited(&t->m, row, want, &lifted);
    EXPECT_STATUS(lk_edited(t->sampler, &row->row, NULL, got), status);
    for (size_t id = 0; status == LK_OK && id < t->m.vocab; id++)
        EXPECT_NEAR(got[id], want[id], 1e-5 * fabsf(want[id]));
}

/* Few distinct tokens, so that repeats cross the seam; and long enough to fill the array. */
TEST(bans_and_edits_see_only_what_a_sliding_window_leaves)
{
    for (size_t round = 0; round < scaled(60); round++) {
        rng r = seeded_round(round);
        size_t vocab = rng_between(&r, 2, 6), keep = rng_below(&r, 2) * rng_below(&r, 30);
        size_t window = keep + rng_between(&r, 8, 200);
        test_row row = row_shaped(&r, SHAPE_FLAT, vocab, LK_F32);
        twin *t = twin_create(vocab, 0);
        palette tokens = choose_palette(&r, vocab, NULL);
        choose_edits(&r, t, &tokens);
        twin_set(t, LK_NO_REPEAT_NGRAM_SIZE, (double)rng_below(&r, 8));
        twin_set(t, LK_DRY_MULTIPLIER, 0.5);
        for (size_t i = 0; i < 400; i++) {
            int32_t text[4];
            size_t n = rng_between(&r, 1, COUNT(text));
            choose_text(&r, &tokens, &t->m, text, n);
            (rng_one_in(&r, 50) ? twin_prompt : twin_accept)(t, text, n);
            if (t->m.length > window)
                twin_forget(t, keep, t->m.length - window);
            if (rng_one_in(&r, 10))
                twin_rewind(t, rng_below(&r, rng_one_in(&r, 20) ? window : 4));
            expect_oracles_edits(t, &row);
        }
        twin_expect_same_settings(t);
        twin_destroy(t);
        row_free(&row);
    }
}

/* With a base of 1, or a huge one, the penalty saturates within a few tokens. */
TEST(dry_finds_every_repeat_in_and_before_a_long_loop)
{
    for (size_t round = 0; round < scaled(150); round++) {
        rng r = seeded_round(round);
        test_row row = row_shaped(&r, SHAPE_FLAT, 5, LK_F32);
        twin *t = twin_create(5, 0);
        twin_set(t, LK_DRY_MULTIPLIER, 0.5);
        twin_set(t, LK_DRY_BASE, rng_one_in(&r, 2) ? 1 : 1e6);
        twin_set(t, LK_DRY_ALLOWED_LENGTH, (double)rng_between(&r, 1, 12));
        for (size_t loop = 0; loop < 3; loop++) {
            int32_t block[9];
            size_t period = rng_between(&r, 1, COUNT(block));
            for (size_t i = 0; i < COUNT(block); i++)
                block[i] = (int32_t)rng_below(&r, 2 + loop % 2 * 3);
            for (size_t i = 0, n = rng_below(&r, 400); i < n; i++)
                twin_accept(t, &block[i % period], 1);
            if (rng_one_in(&r, 3))
                twin_forget(t, rng_below(&r, t->m.length + 1), rng_below(&r, 9));
            twin_set(t, LK_DRY_WINDOW, rng_one_in(&r, 2) ? -1 : (double)rng_below(&r, 600));
            expect_oracles_edits(t, &row);
        }
        twin_destroy(t);
        row_free(&row);
    }
}

TEST(more_than_the_history_holds_is_refused)
{
    lk_sampler *s = sampler_of(9, 0);
    int32_t tokens[4] = {1, 2, 3};
    OK(lk_sampler_accept_n(s, tokens, 3));
    const size_t spans[][2] = {{0, 4}, {3, 1}, {4, 0}, {2, SIZE_MAX}, {SIZE_MAX, 2}};
    for (size_t i = 0; i < COUNT(spans); i++) {
        REFUSED(lk_sampler_forget(s, spans[i][0], spans[i][1]));
        REFUSED(lk_sampler_history(s, spans[i][0], spans[i][1], tokens));
    }
    REFUSED(lk_sampler_backtrack(s, 4));
    REFUSED(lk_sampler_history(s, 0, 1, NULL));
    REFUSED(lk_sampler_forget(NULL, 0, 0));
    REFUSED(lk_sampler_backtrack(NULL, 0));
    assert_int_equal(lk_sampler_length(s), 3);
    lk_sampler_destroy(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_drawn_again_after_a_backtrack_is_fair),
        cmocka_unit_test(each_place_after_a_backtrack_is_independent_of_what_it_drew_before),
        cmocka_unit_test(draws_stay_fair_while_the_context_shifts),
        cmocka_unit_test(random_numbers_min_tokens_and_mirostat_go_on_as_if_nothing_was_forgotten),
        cmocka_unit_test(bans_and_edits_see_only_what_a_sliding_window_leaves),
        cmocka_unit_test(dry_finds_every_repeat_in_and_before_a_long_loop),
        cmocka_unit_test(more_than_the_history_holds_is_refused),
    };
    return run_once("forget", tests, COUNT(tests));
}
