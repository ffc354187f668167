/* Bad arguments and limits: each is refused, and nothing changes. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "support/outputs.h"
#include "support/runner.h"

enum { VOCAB = 6 };

static const float logits[VOCAB] = {1, 2, 3, 2.5F, 2, 1};
static const lk_row good_row = {.logits = logits, .count = VOCAB};
static const int32_t one_id[] = {1};
static const size_t one_length[] = {1};

/* Each of its lists has a say in its next step. */
static lk_sampler *busy_sampler(void)
{
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 5, &s));
    OK(lk_sampler_set(s, LK_MIN_TOKENS, 9));
    OK(lk_sampler_set(s, LK_SOURCE_NGRAM_SIZE, 1));
    OK(lk_sampler_set(s, LK_DRY_MULTIPLIER, 0.1));
    OK(lk_sampler_set(s, LK_FREQUENCY_PENALTY, 0.1));
    OK(lk_sampler_set_bias(s, (int32_t[]){4}, (float[]){0.5F}, 1));
    OK(lk_sampler_set_allowed(s, (int32_t[]){1, 2, 3, 4, 5}, 5));
    OK(lk_sampler_set_stop_tokens(s, (int32_t[]){1}, 1));
    OK(lk_sampler_set_source(s, (int32_t[]){2}, 1));
    OK(lk_sampler_set_banned_sequences(s, (int32_t[]){3}, one_length, 1));
    OK(lk_sampler_set_dry_breakers(s, (int32_t[]){4}, one_length, 1));
    OK(lk_sampler_prompt(s, (int32_t[]){5, 5, 4}, 3));
    OK(lk_sampler_accept_n(s, (int32_t[]){5, 5}, 2));
    return s;
}

/* Destroys `s`. */
static void expect_unchanged(lk_sampler *s)
{
    lk_sampler *fresh = busy_sampler();
    uint64_t got = lk_sampler_length(s);
    uint64_t want = lk_sampler_length(fresh);
    for (int draw = 0; draw < 20; draw++) {
        assert_true(digest_step(&got, s, &good_row, NULL) >= 0);
        digest_step(&want, fresh, &good_row, NULL);
    }
    assert_int_equal(got, want);
    lk_sampler_destroy(fresh);
    lk_sampler_destroy(s);
}

TEST(a_missing_sampler_is_refused)
{
    lk_sampler *s = busy_sampler();
    lk_sampler *out = s;
    double value;
    lk_stage stage;
    REFUSED(lk_sampler_clone(NULL, &out));
    REFUSED(lk_sampler_copy(NULL, s));
    REFUSED(lk_sampler_copy(s, NULL));
    REFUSED(lk_sampler_reset(NULL));
    REFUSED(lk_sampler_seed(NULL, 1, 1));
    REFUSED(lk_sampler_reserve(NULL, 1));
    REFUSED(lk_sampler_set(NULL, LK_TOP_K, 1));
    REFUSED(lk_sampler_get(NULL, LK_TOP_K, &value));
    REFUSED(lk_sampler_preset(NULL, "vllm"));
    REFUSED(lk_sampler_set_order(NULL, NULL, 0));
    REFUSED(lk_sampler_get_order(NULL, 0, &stage));
    REFUSED(lk_sampler_get_mu(NULL, &value));
    REFUSED(lk_sampler_set_mu(NULL, 1));
    REFUSED(lk_sampler_set_bias(NULL, NULL, NULL, 0));
    REFUSED(lk_sampler_set_allowed(NULL, NULL, 0));
    REFUSED(lk_sampler_set_stop_tokens(NULL, NULL, 0));
    REFUSED(lk_sampler_set_source(NULL, NULL, 0));
    REFUSED(lk_sampler_set_banned_sequences(NULL, NULL, NULL, 0));
    REFUSED(lk_sampler_set_dry_breakers(NULL, NULL, NULL, 0));
    REFUSED(lk_sampler_prompt(NULL, NULL, 0));
    REFUSED(lk_sampler_accept(NULL, 0));
    REFUSED(lk_sampler_accept_n(NULL, NULL, 0));
    REFUSED(lk_sampler_rewind(NULL, 0));
    assert_int_equal(lk_sampler_length(NULL), 0);
    assert_int_equal(lk_sampler_vocab(NULL), 0);
    lk_sampler_destroy(NULL);
    lk_workspace_destroy(NULL);
    assert_ptr_equal(out, s);
    expect_unchanged(s);
}

TEST(a_missing_output_or_a_bad_value_is_refused)
{
    lk_sampler *s = busy_sampler();
    double value;
    REFUSED(lk_sampler_create(VOCAB, 0, NULL));
    REFUSED(lk_workspace_create(VOCAB, NULL));
    REFUSED(lk_sampler_clone(s, NULL));
    REFUSED(lk_sampler_get(s, LK_TOP_K, NULL));
    REFUSED(lk_sampler_get(s, (lk_param)(LK_REASONING_SOFT_BIAS + 1), &value));
    REFUSED(lk_sampler_get_order(s, 0, NULL));
    REFUSED(lk_sampler_get_mu(s, NULL));
    REFUSED(lk_sampler_set_mu(s, NAN));
    REFUSED(lk_sampler_set_mu(s, INFINITY));
    expect_unchanged(s);
}

TEST(a_copy_needs_the_same_vocabulary_and_may_be_of_itself)
{
    lk_sampler *s = busy_sampler();
    lk_sampler *other;
    OK(lk_sampler_create(VOCAB + 1, 0, &other));
    REFUSED(lk_sampler_copy(s, other));
    OK(lk_sampler_copy(s, s));
    lk_sampler_destroy(other);
    expect_unchanged(s);
}

TEST(one_bad_id_refuses_a_whole_list)
{
    const int32_t bad_ids[] = {-1, VOCAB, INT32_MAX, INT32_MIN};
    lk_sampler *s = busy_sampler();
    for (size_t i = 0; i < COUNT(bad_ids); i++) {
        const int32_t ids[] = {5, bad_ids[i]};
        REFUSED(lk_sampler_set_bias(s, ids, (float[]){5, 5}, 2));
        REFUSED(lk_sampler_set_allowed(s, ids, 2));
        REFUSED(lk_sampler_set_stop_tokens(s, ids, 2));
        REFUSED(lk_sampler_set_banned_sequences(s, ids, (size_t[]){1, 1}, 2));
        REFUSED(lk_sampler_set_dry_breakers(s, ids, (size_t[]){2}, 1));
        REFUSED(lk_sampler_accept(s, bad_ids[i]));
        REFUSED(lk_sampler_accept_n(s, ids, 2));
    }
    REFUSED(lk_sampler_set_bias(s, (int32_t[]){4, 5}, (float[]){1, NAN}, 2));
    REFUSED(lk_sampler_set_banned_sequences(s, one_id, (size_t[]){1, 0}, 2));
    REFUSED(lk_sampler_set_dry_breakers(s, one_id, (size_t[]){0, 1}, 2));
    REFUSED(lk_sampler_rewind(s, lk_sampler_length(s) + 1));
    REFUSED(lk_sampler_rewind(s, SIZE_MAX));
    expect_unchanged(s);
}

static void expect_lists_refused(lk_sampler *s, const int32_t *ids, size_t n)
{
    REFUSED(lk_sampler_set_bias(s, ids, logits, n));
    REFUSED(lk_sampler_set_allowed(s, ids, n));
    REFUSED(lk_sampler_set_stop_tokens(s, ids, n));
    REFUSED(lk_sampler_set_source(s, ids, n));
    REFUSED(lk_sampler_set_banned_sequences(s, ids, one_length, n));
    REFUSED(lk_sampler_set_dry_breakers(s, ids, one_length, n));
    REFUSED(lk_sampler_set_banned_sequences(s, ids, &n, 1));
    REFUSED(lk_sampler_set_dry_breakers(s, ids, &n, 1));
    REFUSED(lk_sampler_prompt(s, ids, n));
    REFUSED(lk_sampler_accept_n(s, ids, n));
}

TEST(a_missing_array_is_refused)
{
    lk_sampler *s = busy_sampler();
    expect_lists_refused(s, NULL, 1);
    REFUSED(lk_sampler_set_bias(s, one_id, NULL, 1));
    REFUSED(lk_sampler_set_banned_sequences(s, one_id, NULL, 1));
    REFUSED(lk_sampler_set_dry_breakers(s, one_id, NULL, 1));
    OK(lk_sampler_accept_n(s, NULL, 0));
    expect_unchanged(s);
}

/* The arrays are short, so a sanitizer shows that the length is judged first. */
TEST(a_length_past_the_limit_is_refused_at_once)
{
    lk_sampler *s = busy_sampler();
    expect_lists_refused(s, one_id, LK_MAX_HISTORY + 1);
    expect_lists_refused(s, one_id, SIZE_MAX);
    REFUSED(lk_sampler_set_banned_sequences(s, one_id, (size_t[]){2, SIZE_MAX}, 2));
    REFUSED(lk_sampler_set_dry_breakers(s, one_id, (size_t[]){LK_MAX_HISTORY, 1}, 2));
    REFUSED(lk_sampler_reserve(s, LK_MAX_HISTORY + 1));
    REFUSED(lk_sampler_prompt(s, one_id, LK_MAX_HISTORY - lk_sampler_length(s) + 1));
    expect_unchanged(s);

    const size_t vocabs[] = {0, LK_MAX_VOCAB + 1, SIZE_MAX};
    lk_workspace *ws = NULL;
    s = NULL;
    for (size_t i = 0; i < COUNT(vocabs); i++) {
        REFUSED(lk_sampler_create(vocabs[i], 0, &s));
        REFUSED(lk_workspace_create(vocabs[i], &ws));
    }
    assert_true(!s && !ws);
}

TEST(the_largest_vocabulary_works)
{
    /* Equal logits give the greatest total weight that there can be. */
    uint16_t *zeros = allocate(LK_MAX_VOCAB, sizeof *zeros);
    lk_row row = {.logits = zeros, .count = LK_MAX_VOCAB, .dtype = LK_BF16};
    lk_sampler *s;
    int32_t token;
    OK(lk_sampler_create(LK_MAX_VOCAB, 0, &s));
    OK(lk_sample_at(s, &row, NULL, 1 - 0x1p-53, &token));
    assert_int_equal(token, LK_MAX_VOCAB - 1);
    OK(lk_sampler_set(s, LK_TOP_P, 0.5));
    OK(lk_sample_at(s, &row, NULL, 1 - 0x1p-53, &token));
    /* The factor of 1 - 2^-20 on p is worth two tokens here. */
    assert_int_equal(token, LK_MAX_VOCAB / 2 - 3);
    lk_sampler_destroy(s);
    free(zeros);
}

TEST(the_longest_history_works)
{
    int32_t *zeros = allocate(LK_MAX_HISTORY, sizeof *zeros);
    lk_sampler *s;
    float edited[VOCAB];
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set(s, LK_FREQUENCY_PENALTY, 0x1p-24));
    OK(lk_sampler_accept_n(s, zeros, LK_MAX_HISTORY - 1));
    OK(lk_sampler_accept(s, 0));
    REFUSED(lk_sampler_accept(s, 0));
    REFUSED(lk_sampler_prompt(s, zeros, 1));
    assert_int_equal(lk_sampler_length(s), LK_MAX_HISTORY);
    OK(lk_edited(s, &good_row, NULL, edited));
    assert_true(edited[0] == logits[0] - 1);
    lk_sampler_destroy(s);
    free(zeros);
}

static void expect_steps_refused(lk_sampler *s, const lk_row *row, lk_workspace *ws)
{
    int32_t token = -1;
    float values[VOCAB] = {7};
    size_t count = 7;
    double entropy = 7;
    REFUSED(lk_sample(s, row, ws, &token));
    REFUSED(lk_sample_at(s, row, ws, 0.5, &token));
    REFUSED(lk_edited(s, row, ws, values));
    REFUSED(lk_distribution(s, row, ws, values));
    REFUSED(lk_survivors(s, row, ws, &token, values, 1, &count));
    REFUSED(lk_entropy(s, row, ws, &entropy));
    REFUSED(lk_sample_logprobs(s, row, ws, &token, &(lk_logprobs){.size = sizeof(lk_logprobs)}));
    REFUSED(lk_sample_trace(s, row, ws, &(lk_trace){.size = sizeof(lk_trace)}));
    assert_true(token == -1 && values[0] == 7 && count == 7 && entropy == 7);
}

static const lk_row bad_rows[] = {
    {.logits = NULL, .count = VOCAB},
    {.logits = logits, .count = VOCAB, .dtype = (lk_dtype)(LK_BF16 + 1)},
    {.logits = logits, .count = VOCAB, .dtype = (lk_dtype)-1},
    {.logits = logits, .count = VOCAB, .allowed = NULL, .allowed_words = 1},
};

TEST(every_step_refuses_a_bad_row_or_workspace)
{
    lk_sampler *s = busy_sampler();
    lk_workspace *small;
    OK(lk_workspace_create(VOCAB - 1, &small));
    expect_steps_refused(NULL, &good_row, NULL);
    expect_steps_refused(s, NULL, NULL);
    expect_steps_refused(s, &good_row, small);
    expect_steps_refused(s, &(lk_row){.logits = logits, .count = VOCAB - 1}, NULL);
    for (size_t i = 0; i < COUNT(bad_rows); i++)
        expect_steps_refused(s, &bad_rows[i], NULL);
    lk_workspace_destroy(small);
    expect_unchanged(s);
}

TEST(a_step_refuses_a_missing_output_or_a_bad_request)
{
    lk_sampler *s = busy_sampler();
    const lk_row *row = &good_row;
    int32_t token = -1;
    float value;
    size_t count;
    REFUSED(lk_sample(s, row, NULL, NULL));
    REFUSED(lk_sample_at(s, row, NULL, 0.5, NULL));
    REFUSED(lk_edited(s, row, NULL, NULL));
    REFUSED(lk_distribution(s, row, NULL, NULL));
    REFUSED(lk_survivors(s, row, NULL, NULL, NULL, 1, &count));
    REFUSED(lk_survivors(s, row, NULL, &token, NULL, 1, NULL));
    OK(lk_survivors(s, row, NULL, NULL, NULL, 0, &count));
    REFUSED(lk_entropy(s, row, NULL, NULL));
    const double us[] = {1, -DBL_MIN, NAN, INFINITY};
    for (size_t i = 0; i < COUNT(us); i++)
        REFUSED(lk_sample_at(s, row, NULL, us[i], &token));

    lk_logprobs requests[] = {
        {.size = 0},
        {.size = sizeof(lk_logprobs), .mode = (lk_logprobs_mode)2},
        {.size = sizeof(lk_logprobs), .top_n = 1, .top_ids = &token},
        {.size = sizeof(lk_logprobs), .top_n = 1, .top_logprobs = &value},
    };
    for (size_t i = 0; i < COUNT(requests); i++)
        REFUSED(lk_sample_logprobs(s, row, NULL, &token, &requests[i]));
    REFUSED(lk_sample_logprobs(s, row, NULL, &token, NULL));
    REFUSED(lk_sample_logprobs(s, row, NULL, NULL, &(lk_logprobs){.size = sizeof(lk_logprobs)}));

    lk_trace_token followed;
    lk_trace traces[] = {
        {.size = 0},
        {.size = sizeof(lk_trace), .n = 1},
        {.size = sizeof(lk_trace), .n = 1, .tokens = &followed, .ids = (int32_t[]){VOCAB}},
        {.size = sizeof(lk_trace), .n = 1, .tokens = &followed, .ids = (int32_t[]){-1}},
    };
    for (size_t i = 0; i < COUNT(traces); i++)
        REFUSED(lk_sample_trace(s, row, NULL, &traces[i]));
    REFUSED(lk_sample_trace(s, row, NULL, NULL));
    assert_int_equal(token, -1);
    expect_unchanged(s);
}

TEST(a_failed_step_uses_up_no_random_number)
{
    lk_sampler *s = busy_sampler();
    const float with_nan[VOCAB] = {0, 0, 0, 0, NAN, 0};
    const uint32_t only_banned = 1;
    int32_t token;
    EXPECT_STATUS(lk_sample(s, &(lk_row){.logits = with_nan, .count = VOCAB}, NULL, &token),
                  LK_ERR_NAN);
    EXPECT_STATUS(lk_sample(s, &(lk_row){logits, VOCAB, LK_F32, &only_banned, 1}, NULL, &token),
                  LK_ERR_EMPTY);
    EXPECT_STATUS(lk_sample(s, &(lk_row){logits, VOCAB, LK_F32, &only_banned, 0}, NULL, &token),
                  LK_ERR_EMPTY);
    expect_unchanged(s);
}

static const lk_penalties penalties = {1.1F, 0, 0};
static const uint32_t counts[VOCAB] = {1, 1, 1, 1, 1, 1};

static void expect_maps_refused(const lk_row *row, float *out)
{
    if (lk_exp(&(lk_row){0}, NULL) != LK_ERR_UNSUPPORTED) {
        REFUSED(lk_exp(row, out));
        REFUSED(lk_log(row, out));
    }
    REFUSED(lk_apply_bitmask(row, out));
    REFUSED(lk_penalize_dense(row, counts, &penalties, out));
    REFUSED(lk_penalize(row, one_id, counts, 1, &penalties, out));
    REFUSED(lk_softmax(row, 1, out));
    REFUSED(lk_log_softmax(row, 1, out));
}

static void expect_selections_refused(const lk_row *row, lk_workspace *ws, int32_t *ids,
                                      size_t *count)
{
    REFUSED(lk_top_k(row, ws, 1, true, ids, NULL, count));
    REFUSED(lk_top_p(row, ws, 0.5, 1, ids, 1, count));
    REFUSED(lk_min_p(row, ws, 0.5, 1, ids, 1, count));
}

TEST(kernels_refuse_bad_arguments)
{
    float out[VOCAB] = {7, 7};
    int32_t id = -1;
    size_t count = 7;
    double sum = 7;
    lk_workspace *ws;
    lk_workspace *small;
    OK(lk_workspace_create(VOCAB, &ws));
    OK(lk_workspace_create(VOCAB - 1, &small));
    const lk_row too_long = {.logits = logits, .count = LK_MAX_VOCAB + 1};
    const lk_row *rows[] = {NULL,         &too_long,    &bad_rows[0],
                            &bad_rows[1], &bad_rows[2], &bad_rows[3]};
    for (size_t i = 0; i < COUNT(rows); i++) {
        expect_maps_refused(rows[i], out);
        expect_selections_refused(rows[i], ws, &id, &count);
        REFUSED(lk_argmax(rows[i], &id));
        REFUSED(lk_logsumexp(rows[i], 1, &sum));
    }
    expect_maps_refused(&good_row, NULL);
    expect_selections_refused(&good_row, NULL, &id, &count);
    expect_selections_refused(&good_row, small, &id, &count);
    expect_selections_refused(&good_row, ws, NULL, &count);
    expect_selections_refused(&good_row, ws, &id, NULL);
    REFUSED(lk_argmax(&good_row, NULL));
    REFUSED(lk_logsumexp(&good_row, 1, NULL));

    const double temperatures[] = {0, -1, 1e6 + 1, NAN, INFINITY};
    const double ps[COUNT(temperatures)] = {-DBL_MIN, 1 + DBL_EPSILON, -INFINITY, NAN, INFINITY};
    for (size_t i = 0; i < COUNT(temperatures); i++) {
        REFUSED(lk_softmax(&good_row, temperatures[i], out));
        REFUSED(lk_log_softmax(&good_row, temperatures[i], out));
        REFUSED(lk_logsumexp(&good_row, temperatures[i], &sum));
        REFUSED(lk_top_p(&good_row, ws, 0.5, temperatures[i], &id, 1, &count));
        REFUSED(lk_min_p(&good_row, ws, 0.5, temperatures[i], &id, 1, &count));
        REFUSED(lk_top_p(&good_row, ws, ps[i], 1, &id, 1, &count));
        REFUSED(lk_min_p(&good_row, ws, ps[i], 1, &id, 1, &count));
    }
    assert_true(out[0] == 7 && id == -1 && count == 7 && sum == 7);
    lk_workspace_destroy(small);
    lk_workspace_destroy(ws);
}

TEST(penalty_kernels_refuse_bad_penalties_and_ids)
{
    float out[VOCAB] = {7, 7};
    const lk_penalties bad[] = {{0, 0, 0},        {-1, 0, 0},       {1e-40F, 0, 0},
                                {INFINITY, 0, 0}, {NAN, 0, 0},      {1, NAN, 0},
                                {1, 0, NAN},      {1, INFINITY, 0}, {1, 0, -INFINITY}};
    for (size_t i = 0; i <= COUNT(bad); i++) {
        const lk_penalties *p = i < COUNT(bad) ? &bad[i] : NULL;
        REFUSED(lk_penalize_dense(&good_row, counts, p, out));
        REFUSED(lk_penalize(&good_row, one_id, counts, 1, p, out));
    }
    REFUSED(lk_penalize_dense(&good_row, NULL, &penalties, out));
    REFUSED(lk_penalize(&good_row, NULL, counts, 1, &penalties, out));
    REFUSED(lk_penalize(&good_row, one_id, NULL, 1, &penalties, out));
    REFUSED(lk_penalize(&good_row, (int32_t[]){1, VOCAB}, counts, 2, &penalties, out));
    REFUSED(lk_penalize(&good_row, (int32_t[]){1, -1}, counts, 2, &penalties, out));
    assert_true(out[0] == 7 && out[1] == 7);
    OK(lk_penalize(&(lk_row){0}, NULL, NULL, 0, &penalties, NULL));
    OK(lk_penalize_dense(&(lk_row){0}, NULL, &penalties, NULL));
}

TEST(a_row_with_no_tokens_and_no_array_is_empty)
{
    const lk_row nothing = {0};
    lk_workspace *ws;
    int32_t id;
    size_t count;
    OK(lk_workspace_create(1, &ws));
    EXPECT_STATUS(lk_argmax(&nothing, &id), LK_ERR_EMPTY);
    EXPECT_STATUS(lk_top_k(&nothing, ws, 1, true, &id, NULL, &count), LK_ERR_EMPTY);
    EXPECT_STATUS(lk_top_p(&nothing, ws, 0.5, 1, &id, 1, &count), LK_ERR_EMPTY);
    lk_workspace_destroy(ws);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_with_no_tokens_and_no_array_is_empty),
        cmocka_unit_test(a_missing_sampler_is_refused),
        cmocka_unit_test(a_missing_output_or_a_bad_value_is_refused),
        cmocka_unit_test(a_copy_needs_the_same_vocabulary_and_may_be_of_itself),
        cmocka_unit_test(one_bad_id_refuses_a_whole_list),
        cmocka_unit_test(a_missing_array_is_refused),
        cmocka_unit_test(a_length_past_the_limit_is_refused_at_once),
        cmocka_unit_test(the_largest_vocabulary_works),
        cmocka_unit_test(the_longest_history_works),
        cmocka_unit_test(every_step_refuses_a_bad_row_or_workspace),
        cmocka_unit_test(a_step_refuses_a_missing_output_or_a_bad_request),
        cmocka_unit_test(a_failed_step_uses_up_no_random_number),
        cmocka_unit_test(kernels_refuse_bad_arguments),
        cmocka_unit_test(penalty_kernels_refuse_bad_penalties_and_ids),
    };
    return run_once("arguments", tests, COUNT(tests));
}
