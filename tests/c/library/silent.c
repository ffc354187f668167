/* Mistakes that could pass in silence, and must not. */
#include <logitkit/methods.h>
#include <math.h>

#include "support/runner.h"

enum { VOCAB = 3 };

static const float logits[VOCAB] = {INFINITY, 1, 2};
static const lk_row row = {.logits = logits, .count = VOCAB};

/* Makes the call with `given`, which has the right size only the last time. */
#define EXPECT_ONLY_ITS_OWN_SIZE(type, call, ...)                   \
    do {                                                            \
        type *given = &(type){.size = 0, __VA_ARGS__}; /* NOLINT */ \
        REFUSED(call);                                              \
        given->size = sizeof(type) - sizeof(size_t);                \
        REFUSED(call);                                              \
        given->size = sizeof(type) + sizeof(size_t);                \
        REFUSED(call);                                              \
        given->size = sizeof(type);                                 \
        OK(call);                                                   \
    } while (0)

TEST(a_struct_of_another_size_is_refused)
{
    lk_sampler *s;
    lk_workspace *ws;
    lk_beams *beams = NULL;
    int32_t token = 0, parent;
    size_t count;
    float out[VOCAB];
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_workspace_create(VOCAB, &ws));
    EXPECT_ONLY_ITS_OWN_SIZE(lk_logprobs, lk_sample_logprobs(s, &row, ws, &token, given),
                             .top_n = 0);
    EXPECT_ONLY_ITS_OWN_SIZE(lk_trace, lk_sample_trace(s, &row, ws, given), .n = 0);
    EXPECT_ONLY_ITS_OWN_SIZE(lk_draft, lk_verify_draft(s, &row, ws, given, &count, &token), .n = 0);
    EXPECT_ONLY_ITS_OWN_SIZE(lk_custom_stage, lk_sampler_set_stage(s, given), .name = "it");
    EXPECT_ONLY_ITS_OWN_SIZE(lk_sparse,
                             lk_edited(s, &(lk_row){given, VOCAB, .dtype = LK_SPARSE}, ws, out),
                             .ids = &token, .logits = logits, .n = 1);
    EXPECT_ONLY_ITS_OWN_SIZE(lk_beam_settings, lk_beams_create(s, given, &beams), .width = 1,
                             .max_tokens = 1);
    EXPECT_ONLY_ITS_OWN_SIZE(lk_hypothesis, lk_beams_get_live(beams, 0, given), .length = 0);
    OK(lk_beams_advance(beams, &row, 1, ws, &parent, &token));
    EXPECT_ONLY_ITS_OWN_SIZE(lk_hypothesis, lk_beams_get_finished(beams, 0, given), .length = 0);
    const lk_vectors embeddings = {(float[]){1, 2, 3}, VOCAB, .dimension = 1};
    EXPECT_ONLY_ITS_OWN_SIZE(lk_diversity, lk_sampler_set_diversity(s, given),
                             .embeddings = embeddings, .candidates = 1, .window = 1);
    EXPECT_ONLY_ITS_OWN_SIZE(lk_diversity, lk_diversify(&row, ws, given, NULL, 0, out),
                             .embeddings = embeddings, .candidates = 1, .window = 1);
    lk_beams_destroy(beams);
    lk_workspace_destroy(ws);
    lk_sampler_destroy(s);
}

TEST(the_trace_blames_the_mask_for_a_token_that_a_hidden_infinity_had_displaced)
{
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 0, &s));
    const lk_row masked = {logits, VOCAB, LK_F32, &(uint32_t){1U << 2}, 1};
    lk_trace_token tokens[VOCAB];
    lk_trace trace = {sizeof trace, (int32_t[]){0, 1, 2}, VOCAB, .tokens = tokens};
    OK(lk_sample_trace(s, &masked, NULL, &trace));
    assert_string_equal(tokens[0].dropped_by, "bitmask");
    assert_string_equal(tokens[1].dropped_by, "bitmask");
    assert_null(tokens[2].dropped_by);
    OK(lk_sample_trace(s, &row, NULL, &trace));
    assert_string_equal(tokens[1].dropped_by, "raw");
    lk_sampler_destroy(s);
}

TEST(no_allowed_ids_and_a_bitmask_of_no_words_both_ban_all)
{
    lk_sampler *s;
    int32_t token;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set_allowed(s, (int32_t[]){1}, 0));
    OK(lk_sampler_set(s, LK_BANS_YIELD, 1));
    EXPECT_STATUS(lk_sample(s, &row, NULL, &token), LK_ERR_EMPTY);
    lk_token_list list;
    OK(lk_sampler_get_list(s, LK_LIST_ALLOWED_IDS, &list));
    assert_true(list.tokens && list.n == 0);
    OK(lk_sampler_set_allowed(s, NULL, 0));
    OK(lk_sample(s, &row, NULL, &token));
    assert_int_equal(token, 0);
    const lk_row dead_end = {logits, VOCAB, LK_F32, &(uint32_t){UINT32_MAX}, 0};
    EXPECT_STATUS(lk_sample(s, &dead_end, NULL, &token), LK_ERR_EMPTY);
    lk_sampler_destroy(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_struct_of_another_size_is_refused),
        cmocka_unit_test(
            the_trace_blames_the_mask_for_a_token_that_a_hidden_infinity_had_displaced),
        cmocka_unit_test(no_allowed_ids_and_a_bitmask_of_no_words_both_ban_all),
    };
    return run_once("silent", tests, COUNT(tests));
}
