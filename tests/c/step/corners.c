/* States of the library's shortcuts and tables that random inputs seldom reach. */
#include <math.h>
#include <string.h>

#include "support/runner.h"

/* A level tail weighs all that its blocks' maxima allow, so a bound on it has nothing to spare. */
TEST(top_p_counts_all_of_a_level_tail)
{
    enum { VOCAB = 20000 };
    static float logits[VOCAB];
    const lk_row row = {.logits = logits, .count = VOCAB};
    lk_workspace *ws;
    OK(lk_workspace_create(VOCAB, &ws));
    for (int level = -18; level <= -12; level++) {
        for (size_t id = 0; id < VOCAB; id++)
            logits[id] = (float)level;
        logits[700] = 0;
        logits[9000] = -1;
        double head = 1 + exp(-1), tail = (VOCAB - 2) * exp(level);
        /* The best token would just reach p if the tail had this share of its weight. */
        for (int percent = 5; percent < 150; percent += 10) {
            size_t kept;
            OK(lk_top_p(&row, ws, 1 / (head + tail * percent / 100), 1, NULL, 0, &kept));
            assert_int_equal(kept, percent < 100 ? 2 : 1);
        }
    }
    lk_workspace_destroy(ws);
}

/* Every token of a level tail has the same error in a rough exp, so none cancels another's. */
TEST(top_p_allows_for_the_whole_error_of_a_rough_exp)
{
    enum { VOCAB = 20000, LEADERS = 50 };
    static float logits[VOCAB];
    const lk_row row = {.logits = logits, .count = VOCAB};
    lk_workspace *ws;
    OK(lk_workspace_create(VOCAB, &ws));
    for (size_t round = 0; round < scaled(400); round++) {
        rng r = seeded_round(round);
        const float best = (float)(1400 * rng_unit(&r) - 700);
        const float level = best - 5 - (float)(5 * rng_unit(&r));
        for (size_t id = 0; id < VOCAB; id++)
            logits[id] = id % (VOCAB / LEADERS) ? level : best;
        /* 20 leaders would just reach p if the tail weighed a hair more, or less. */
        const double tail = (VOCAB - LEADERS) * exp((double)level - best);
        const double hair = round % 2 ? 2e-4 : -2e-4;
        size_t kept;
        OK(lk_top_p(&row, ws, 20 / (LEADERS + tail * (1 + hair)), 1, NULL, 0, &kept));
        assert_int_equal(kept, hair > 0 ? 20 : 21);
    }
    lk_workspace_destroy(ws);
}

/* A new sampler's table of counts is at its fullest here, so probes pass around its end. */
TEST(counts_stay_right_as_many_distinct_tokens_leave_the_window)
{
    enum { VOCAB = 4000, LENGTH = 192 };
    static float zeros[VOCAB], edited[VOCAB], want[VOCAB];
    const lk_row row = {.logits = zeros, .count = VOCAB};
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set(s, LK_FREQUENCY_PENALTY, 1));
    for (size_t round = 0; round < scaled(2000); round++) {
        rng r = seeded_round(round);
        int32_t tokens[LENGTH];
        for (size_t i = 0; i < LENGTH; i++)
            tokens[i] = (int32_t)rng_below(&r, VOCAB);
        size_t window = rng_below(&r, LENGTH);
        OK(lk_sampler_set(s, LK_PENALTY_WINDOW, -1));
        OK(lk_sampler_accept_n(s, tokens, LENGTH));
        OK(lk_sampler_set(s, LK_PENALTY_WINDOW, (double)window));
        OK(lk_edited(s, &row, NULL, edited));
        memset(want, 0, sizeof want);
        for (size_t i = LENGTH - window; i < LENGTH; i++)
            want[tokens[i]]--;
        for (size_t id = 0; id < VOCAB; id++)
            EXPECT(edited[id] == want[id], "token %zu is %g, not %g", id, edited[id], want[id]);
        OK(lk_sampler_rewind(s, LENGTH));
    }
    lk_sampler_destroy(s);
}

TEST(a_source_replaces_one_of_the_same_length)
{
    enum { VOCAB = 64, LENGTH = VOCAB / 2 };
    const float zeros[VOCAB] = {0};
    float edited[VOCAB];
    int32_t ids[VOCAB];
    for (int32_t id = 0; id < VOCAB; id++)
        ids[id] = id;
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set(s, LK_SOURCE_NGRAM_SIZE, 2));
    OK(lk_sampler_set_source(s, ids, LENGTH));
    OK(lk_sampler_set_source(s, ids + LENGTH, LENGTH));
    for (int32_t last = 0; last < VOCAB - 1; last++) {
        OK(lk_sampler_accept(s, last));
        OK(lk_edited(s, &(lk_row){.logits = zeros, .count = VOCAB}, NULL, edited));
        assert_true(edited[last + 1] == (last < LENGTH ? 0 : -INFINITY));
    }
    lk_sampler_destroy(s);
}

/* Before the rewind, a 2 would have gone on with the repeat of 0, 1, 2. After it, 0, 2 is new. */
TEST(an_ngram_that_follows_a_rewound_repeat_is_blocked_too)
{
    const float zeros[4] = {0};
    float edited[4];
    lk_sampler *s;
    OK(lk_sampler_create(4, 0, &s));
    OK(lk_sampler_set(s, LK_NO_REPEAT_NGRAM_SIZE, 2));
    OK(lk_sampler_accept_n(s, (int32_t[]){0, 1, 2, 0, 1}, 5));
    OK(lk_sampler_rewind(s, 1));
    OK(lk_sampler_accept_n(s, (int32_t[]){2, 0}, 2));
    OK(lk_edited(s, &(lk_row){.logits = zeros, .count = 4}, NULL, edited));
    assert_memory_equal(edited, ((float[]){0, -INFINITY, -INFINITY, 0}), sizeof edited);
    lk_sampler_destroy(s);
}

TEST(typical_keeps_all_when_fewer_than_min_keep_are_left_in_a_long_row)
{
    enum { VOCAB = 5000 };
    static float logits[VOCAB];
    for (size_t id = 0; id < VOCAB; id++)
        logits[id] = id % 2 ? -INFINITY : (float)(id % 11);
    lk_sampler *s;
    size_t kept;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set(s, LK_TYPICAL_P, 0.1));
    OK(lk_sampler_set(s, LK_MIN_KEEP, VOCAB - 1));
    OK(lk_survivors(s, &(lk_row){.logits = logits, .count = VOCAB}, NULL, NULL, NULL, 0, &kept));
    assert_int_equal(kept, VOCAB / 2);
    lk_sampler_destroy(s);
}

TEST(an_empty_array_may_be_null)
{
    const float logits[] = {1, 2};
    const lk_row row = {.logits = logits, .count = 2}, empty = {0};
    float out[2];
    size_t count = 7;
    lk_sampler *s;
    lk_workspace *ws;
    OK(lk_sampler_create(2, 0, &s));
    OK(lk_workspace_create(2, &ws));
    OK(lk_sampler_prompt(s, NULL, 0));
    OK(lk_sampler_set_source(s, NULL, 0));
    OK(lk_top_k(&row, ws, 0, true, NULL, NULL, &count));
    assert_int_equal(count, 0);
    OK(lk_penalize(&row, NULL, NULL, 0, &(lk_penalties){2, 1, 1}, out));
    assert_memory_equal(out, logits, sizeof out);
    EXPECT_STATUS(lk_softmax(&empty, 1, NULL), LK_ERR_EMPTY);
    lk_workspace_destroy(ws);
    lk_sampler_destroy(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(top_p_counts_all_of_a_level_tail),
        cmocka_unit_test(top_p_allows_for_the_whole_error_of_a_rough_exp),
        cmocka_unit_test(counts_stay_right_as_many_distinct_tokens_leave_the_window),
        cmocka_unit_test(a_source_replaces_one_of_the_same_length),
        cmocka_unit_test(an_ngram_that_follows_a_rewound_repeat_is_blocked_too),
        cmocka_unit_test(typical_keeps_all_when_fewer_than_min_keep_are_left_in_a_long_row),
        cmocka_unit_test(an_empty_array_may_be_null),
    };
    return run_on_every_backend("corners", tests, COUNT(tests));
}
