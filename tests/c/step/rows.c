/* How a step reads its row: masks, padding, long tails and logprobs. */
#include <math.h>
#include <stdlib.h>

#include "support/oracle/twin.h"
#include "support/rows.h"
#include "support/runner.h"

static const size_t vocabs[] = {3, 7, 8, 9, 31, 32, 33, 40, 63, 65, 255, 2048, 2049, 3073, 50257};

static test_row row_of_equals(size_t count, float logit, lk_dtype dtype)
{
    float *logits = allocate(count, sizeof *logits);
    for (size_t id = 0; id < count; id++)
        logits[id] = logit;
    test_row t = row_from(logits, count, dtype);
    free(logits);
    return t;
}

static void expect_only_choice(twin *t, const lk_row *row, int32_t want)
{
    const double temperatures[] = {0, 1};
    for (size_t i = 0; i < COUNT(temperatures); i++) {
        int32_t token;
        twin_set(t, LK_TEMPERATURE, temperatures[i]);
        OK(lk_sample_at(t->sampler, row, NULL, 0.999, &token));
        assert_int_equal(token, want);
    }
}

TEST(a_short_bitmask_bans_the_rest_of_the_row)
{
    for (size_t i = 0; i < 3 * COUNT(vocabs); i++) {
        size_t vocab = 32 + vocabs[i / 3];
        size_t words = (vocab - 1) / 32;
        test_row row = row_of_equals(vocab, 0, (lk_dtype)(i % 3));
        row_set(&row, vocab - 1, 9);
        /* The word past the end would allow the best token, were it read. */
        row_mask_fill(&row, words + 1, 0);
        row.mask[words - 1] = 4;
        row.mask[words] = UINT32_MAX;
        row.row.allowed_words = words;
        twin *t = twin_create(vocab, 0);
        expect_only_choice(t, &row.row, (int32_t)(32 * (words - 1) + 2));
        twin_destroy(t);
        row_free(&row);
    }
}

TEST(padding_past_the_vocabulary_is_never_read)
{
    for (size_t i = 0; i < 6 * COUNT(vocabs); i++) {
        size_t vocab = vocabs[i / 6];
        test_row row = row_of_equals(vocab + 70, -40, (lk_dtype)(i % 3));
        row_set(&row, 1, -1);
        for (size_t id = vocab; id < row.row.count; id++)
            row_set(&row, id, id % 2 ? 0 : NAN);
        if (i % 2)
            row_mask_fill(&row, vocab / 32 + 4, UINT32_MAX);
        twin *t = twin_create(vocab, 0);
        expect_only_choice(t, &row.row, 1);
        twin_destroy(t);
        row_free(&row);
    }
}

TEST(a_long_faint_tail_keeps_its_probability)
{
    enum { VOCAB = 262144 };
    twin *t = twin_create(VOCAB, 0);
    float *probs = allocate(VOCAB, sizeof *probs);
    for (int dtype = LK_F32; dtype <= LK_BF16; dtype++) {
        test_row row = row_of_equals(VOCAB, -17, (lk_dtype)dtype);
        row_set(&row, 0, 0);
        OK(lk_distribution(t->sampler, &row.row, NULL, probs));
        EXPECT_NEAR(1 - probs[0], 0.010736, 1e-6);
        OK(lk_softmax(&row.row, 1, probs));
        EXPECT_NEAR(1 - probs[0], 0.010736, 1e-6);
        int32_t token;
        OK(lk_sample_at(t->sampler, &row.row, NULL, 1 - 0.010736 / 2, &token));
        assert_in_range(token, VOCAB / 2 - 20, VOCAB / 2 + 20);
        row_free(&row);
    }
    free(probs);
    twin_destroy(t);
}

TEST(a_survivor_may_have_no_weight)
{
    const float logits[] = {0, -1e30F, -INFINITY};
    lk_row row = {.logits = logits, .count = 3};
    twin *t = twin_create(3, 0);
    int32_t ids[3];
    float probs[3];
    size_t count;
    OK(lk_survivors(t->sampler, &row, NULL, ids, probs, 3, &count));
    assert_true(count == 2 && ids[1] == 1 && probs[0] == 1 && probs[1] == 0);
    OK(lk_softmax(&row, 1, probs));
    assert_true(probs[0] == 1 && probs[1] == 0 && probs[2] == 0);
    twin_destroy(t);
}

static void expect_top_logprobs(twin *t, const lk_row *row, lk_logprobs_mode mode, int32_t first,
                                const float *want, size_t count)
{
    int32_t token;
    int32_t ids[3];
    float values[3];
    lk_logprobs got = {sizeof got, mode, .top_n = 3, .top_ids = ids, .top_logprobs = values};
    OK(lk_sample_logprobs(t->sampler, row, NULL, &token, &got));
    assert_int_equal(got.top_count, count);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(ids[i], first + (int32_t)i);
        EXPECT_NEAR(values[i], want[i], 5e-5);
    }
    assert_int_equal(got.rank, token - first + 1);
    assert_true(got.logprob == values[got.rank - 1]);
}

TEST(raw_logprobs_ignore_the_stages_and_processed_ones_do_not)
{
    for (size_t i = 0; i < COUNT(vocabs); i++) {
        int32_t first = (int32_t)vocabs[i] - 3;
        test_row row = row_of_equals(vocabs[i], 0, i % 2 ? LK_F16 : LK_F32);
        for (size_t place = 0; place < 3; place++)
            row_set(&row, (size_t)first + place, 1000 - (float)place);
        twin *t = twin_create(vocabs[i], i);
        twin_set(t, LK_TEMPERATURE, 0.5);
        twin_set(t, LK_TOP_K, 2);
        expect_top_logprobs(t, &row.row, LK_LOGPROBS_RAW, first,
                            (float[]){-0.4076F, -1.4076F, -2.4076F}, 3);
        expect_top_logprobs(t, &row.row, LK_LOGPROBS_PROCESSED, first,
                            (float[]){-0.1269F, -2.1269F}, 2);
        twin_destroy(t);
        row_free(&row);
    }
}

/* Every weight is 2^40, so the token is floor(u * V) with no rounding anywhere. */
TEST(the_draw_over_equal_logits_is_exact)
{
    for (size_t round = 0; round < scaled(40); round++) {
        rng r = seeded_round(round);
        size_t vocab = (size_t)1 << rng_between(&r, 1, 16);
        test_row row = row_shaped(&r, SHAPE_EQUAL, vocab, (lk_dtype)(round % 3));
        twin *t = twin_create(vocab, 0);
        size_t kept = rng_one_in(&r, 2) ? vocab : vocab / 2;
        twin_set(t, round % 2 ? LK_TOP_K : LK_TOP_P,
                 (double)kept / (round % 2 ? 1 : (double)vocab));
        for (int draw = 0; draw < 8 && kept > 1; draw++) {
            size_t want = rng_between(&r, 1, kept - 1);
            double u = (double)want / (double)kept;
            int32_t token;
            OK(lk_sample_at(t->sampler, &row.row, NULL, u, &token));
            assert_int_equal(token, want);
            OK(lk_sample_at(t->sampler, &row.row, NULL, u - 0x1p-53, &token));
            assert_int_equal(token, want - 1);
        }
        twin_destroy(t);
        row_free(&row);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_bitmask_bans_the_rest_of_the_row),
        cmocka_unit_test(padding_past_the_vocabulary_is_never_read),
        cmocka_unit_test(a_long_faint_tail_keeps_its_probability),
        cmocka_unit_test(a_survivor_may_have_no_weight),
        cmocka_unit_test(raw_logprobs_ignore_the_stages_and_processed_ones_do_not),
        cmocka_unit_test(the_draw_over_equal_logits_is_exact),
    };
    return run_on_every_backend("rows", tests, COUNT(tests));
}
