/* Saving and restoring. The oracle's sequences of calls restore their samplers too. */
#include <logitkit/request.h>
#include <logitkit/save.h>
#include <logitkit/score.h>
#include <stdlib.h>
#include <string.h>

#include "sampler/saved.h"
#include "support/oracle/control.h"
#include "support/runner.h"

enum { VOCAB = 7 };

static const float logits[VOCAB] = {0, 1, 2, 0.5F, -1, 1.5F, 0};
static const lk_row row = {.logits = logits, .count = VOCAB};

static lk_sampler *new_sampler(size_t vocab)
{
    lk_sampler *s;
    OK(lk_sampler_create(vocab, 5, &s));
    return s;
}

static int32_t next_token(lk_sampler *s)
{
    int32_t token;
    OK(lk_sample(s, &row, NULL, &token));
    OK(lk_sampler_accept(s, token));
    return token;
}

static lk_sampler *used_sampler(void)
{
    lk_sampler *s = new_sampler(VOCAB);
    OK(lk_sampler_seed(s, UINT64_MAX, 3));
    OK(lk_sampler_set(s, LK_MIROSTAT, 2));
    OK(lk_sampler_set(s, LK_MIROSTAT_TAU, 2));
    OK(lk_sampler_prompt(s, (int32_t[]){-100, 4}, 2));
    for (int i = 0; i < 30; i++)
        next_token(s);
    OK(lk_sampler_forget(s, 1, 3));
    OK(lk_sampler_backtrack(s, 1));
    return s;
}

TEST(a_rewind_after_a_restore_takes_mirostat_back)
{
    size_t size, vocab;
    lk_sampler *s = used_sampler();
    uint8_t *bytes = saved_bytes(s, &size);
    OK(lk_saved_vocab(bytes, size, &vocab));
    lk_sampler *restored = new_sampler(vocab);
    OK(lk_sampler_restore(restored, bytes, size));
    OK(lk_sampler_rewind(s, 20));
    OK(lk_sampler_rewind(restored, 20));
    for (int i = 0; i < 40; i++) {
        double mu[2];
        OK(lk_sampler_get_mu(s, &mu[0]));
        OK(lk_sampler_get_mu(restored, &mu[1]));
        assert_true(mu[0] == mu[1]);
        assert_int_equal(next_token(restored), next_token(s));
    }
    uint64_t seed;
    uint32_t stream;
    OK(lk_sampler_get_seed(restored, &seed, &stream));
    assert_true(seed == UINT64_MAX && stream == 3);
    free(bytes);
    lk_sampler_destroy(s);
    lk_sampler_destroy(restored);
}

static lk_sampler *moved(lk_sampler *s)
{
    size_t size;
    uint8_t *bytes = saved_bytes(s, &size);
    lk_sampler *restored = new_sampler(VOCAB);
    OK(lk_sampler_restore(restored, bytes, size));
    free(bytes);
    lk_sampler_destroy(s);
    return restored;
}

TEST(what_a_request_named_does_not_reach_the_next_after_a_restore)
{
    lk_sampler *s = new_sampler(VOCAB);
    OK(lk_sampler_set(s, LK_LENGTH_LIMIT, 9));
    const lk_field field = {"skip_nan", .number = 1};
    OK(lk_sampler_set_request(s, &(lk_request){sizeof(lk_request), "vllm", &field, .n = 1}));
    s = moved(s);
    OK(lk_sampler_set_request(s, &(lk_request){sizeof(lk_request), .engine = "vllm"}));
    double skip_nan, length_limit;
    OK(lk_sampler_get(s, LK_SKIP_NAN, &skip_nan));
    OK(lk_sampler_get(s, LK_LENGTH_LIMIT, &length_limit));
    assert_true(skip_nan == 0 && length_limit == 9);
    lk_sampler_destroy(s);
}

TEST(mirostat_learns_from_a_token_that_was_scored_before_a_restore)
{
    const lk_row row = {.logits = logits, .count = VOCAB};
    int32_t best;
    OK(lk_argmax(&row, &best));
    const lk_scores scores = {sizeof scores, LK_LOGPROBS_PROCESSED, &best, 1,
                              .logprobs = &(float){0}};
    double mu[2];
    for (int moves = 0; moves < 2; moves++) {
        lk_sampler *s = new_sampler(VOCAB);
        OK(lk_sampler_set(s, LK_MIROSTAT, 2));
        OK(lk_score(s, &row, NULL, &scores));
        s = moves ? moved(s) : s;
        OK(lk_sampler_accept(s, best));
        OK(lk_sampler_get_mu(s, &mu[moves]));
        lk_sampler_destroy(s);
    }
    assert_true(mu[0] != 10 && mu[1] == mu[0]);
}

TEST(each_kind_of_bad_bytes_has_its_status_and_changes_nothing)
{
    size_t size;
    lk_sampler *s = used_sampler(), *target = new_sampler(VOCAB), *wider = new_sampler(VOCAB + 1);
    uint8_t *bytes = saved_bytes(s, &size), *longer = allocate(size + 64, 1);
    for (size_t cut = 0; cut < size; cut++)
        EXPECT_STATUS(lk_sampler_restore(target, bytes, cut), LK_ERR_TRUNCATED);
    for (size_t at = 0; at < size; at++) {
        bytes[at] ^= 0x10;
        lk_status status = lk_sampler_restore(target, bytes, size);
        if (at < 16 || at >= 24) /* between them, the size may now be greater or less */
            EXPECT_STATUS(status, at < 12   ? LK_ERR_FORMAT
                                  : at < 16 ? LK_ERR_VERSION
                                            : LK_ERR_DAMAGED);
        assert_int_not_equal(status, LK_OK);
        bytes[at] ^= 0x10;
    }
    EXPECT_STATUS(lk_sampler_restore(target, memcpy(longer, bytes, size), size + 64),
                  LK_ERR_DAMAGED);
    EXPECT_STATUS(lk_sampler_restore(wider, bytes, size), LK_ERR_MISMATCH);
    REFUSED(lk_sampler_restore(target, NULL, size));
    REFUSED(lk_sampler_restore(NULL, bytes, size));
    REFUSED(lk_saved_vocab(bytes, size, NULL));
    REFUSED(lk_sampler_save(s, bytes, size - 1, &size));
    REFUSED(lk_sampler_save(s, NULL, 1, &size));
    assert_int_equal(lk_sampler_length(target), 0);
    free(bytes);
    free(longer);
    lk_sampler_destroy(s);
    lk_sampler_destroy(target);
    lk_sampler_destroy(wider);
}

TEST(an_unknown_flag_is_of_a_later_release)
{
    size_t size;
    lk_sampler *s = new_sampler(VOCAB);
    uint8_t *bytes = saved_bytes(s, &size), *flags = bytes + LK_SEAL_SIZE + sizeof(uint32_t);
    for (uint32_t flag = 2 * LK_SAVED_APPENDIX; flag; flag *= 2) {
        lk_put32(flags, flag);
        lk_seal(&LK_SAMPLER_FORMAT, bytes, size);
        EXPECT_STATUS(lk_sampler_restore(s, bytes, size), LK_ERR_VERSION);
    }
    free(bytes);
    lk_sampler_destroy(s);
}

static lk_status keep_first(void *context, lk_survivor_list *survivors)
{
    (void)context;
    survivors->logits[0] = 100;
    return LK_OK;
}

TEST(what_lives_outside_must_be_given_again)
{
    size_t size;
    lk_sampler *s = new_sampler(VOCAB), *target = new_sampler(VOCAB);
    lk_custom_stage stage = {sizeof stage, "first", keep_first, .after = "top_k"};
    OK(lk_sampler_set_dense_bias(s, logits));
    OK(lk_sampler_set_stage(s, &stage));
    uint8_t *bytes = saved_bytes(s, &size);
    EXPECT_STATUS(lk_sampler_restore(target, bytes, size), LK_ERR_MISMATCH);
    OK(lk_sampler_set_dense_bias(target, logits));
    EXPECT_STATUS(lk_sampler_restore(target, bytes, size), LK_ERR_MISMATCH);
    stage.after = "min_p";
    OK(lk_sampler_set_stage(target, &stage));
    EXPECT_STATUS(lk_sampler_restore(target, bytes, size), LK_ERR_MISMATCH);
    stage.after = "top_k";
    OK(lk_sampler_set_stage(target, &stage));
    OK(lk_sampler_restore(target, bytes, size));
    assert_int_equal(next_token(target), 0);
    OK(lk_sampler_set_dense_bias(target, NULL));
    EXPECT_STATUS(lk_sampler_restore(target, bytes, size), LK_ERR_MISMATCH);
    free(bytes);
    lk_sampler_destroy(s);
    lk_sampler_destroy(target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rewind_after_a_restore_takes_mirostat_back),
        cmocka_unit_test(what_a_request_named_does_not_reach_the_next_after_a_restore),
        cmocka_unit_test(mirostat_learns_from_a_token_that_was_scored_before_a_restore),
        cmocka_unit_test(each_kind_of_bad_bytes_has_its_status_and_changes_nothing),
        cmocka_unit_test(an_unknown_flag_is_of_a_later_release),
        cmocka_unit_test(what_lives_outside_must_be_given_again),
    };
    return run_once("save", tests, COUNT(tests));
}
