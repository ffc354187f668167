/* The caller's own stages, and the dense bias. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/oracle/choices.h"
#include "support/runner.h"

enum { VOCAB = 5 };

static const float logits[VOCAB] = {1, 3, 0, 2, -1};
static const lk_row row = {.logits = logits, .count = VOCAB};

/* Sets one token's logit, and returns a status. */
typedef struct {
    int32_t id;
    float logit;
    lk_status status;
} change;

static lk_status make_change(void *context, lk_survivor_list *survivors)
{
    const change *c = context;
    for (size_t i = 0; i < survivors->n; i++)
        if (survivors->ids[i] == c->id)
            survivors->logits[i] = c->logit;
    return c->status;
}

static lk_status set_change(lk_sampler *s, const char *name, const char *after, change c)
{
    lk_custom_stage stage = {sizeof stage, name, make_change, &c, sizeof c, .after = after};
    return lk_sampler_set_stage(s, &stage);
}

static lk_sampler *sampler_with(lk_param param, double value)
{
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set(s, param, value));
    return s;
}

/* The survivors' ids in rank order, as digits. */
static void expect_survivors(lk_sampler *s, const char *want)
{
    int32_t ids[VOCAB];
    size_t count;
    char got[VOCAB + 1] = "";
    OK(lk_survivors(s, &row, NULL, ids, NULL, VOCAB, &count));
    for (size_t i = 0; i < count; i++)
        got[i] = (char)('0' + ids[i]);
    assert_string_equal(got, want);
}

TEST(a_stage_runs_at_its_place_wherever_the_order_puts_that)
{
    lk_sampler *s = sampler_with(LK_TOP_K, 2);
    const change drop_best = {1, -INFINITY, LK_OK};
    OK(set_change(s, "drop", NULL, drop_best));
    expect_survivors(s, "30");
    OK(set_change(s, "drop", "top_k", drop_best));
    expect_survivors(s, "3");
    OK(set_change(s, "drop", "min_p", drop_best));
    expect_survivors(s, "3");
    OK(lk_sampler_preset(s, "vllm")); /* min_p, though off, is now before top_k */
    expect_survivors(s, "30");
    OK(lk_sampler_set(s, LK_TEMPERATURE, 0));
    OK(lk_sampler_preset(s, "llama.cpp")); /* greedy comes last, and must not skip the stage */
    expect_survivors(s, "3");
    lk_sampler_destroy(s);
}

TEST(a_stages_logits_are_judged_as_a_rows_are)
{
    lk_sampler *s = sampler_with(LK_TOP_K, 3);
    int32_t token = -1;
    OK(set_change(s, "it", "top_k", (change){0, 9, LK_OK}));
    expect_survivors(s, "013");
    OK(set_change(s, "it", "top_k", (change){3, INFINITY, LK_OK}));
    expect_survivors(s, "3");
    OK(set_change(s, "it", "top_k", (change){3, NAN, LK_OK}));
    EXPECT_STATUS(lk_sample(s, &row, NULL, &token), LK_ERR_NAN);
    OK(lk_sampler_set(s, LK_SKIP_NAN, 1));
    expect_survivors(s, "10");
    OK(lk_sampler_set(s, LK_TOP_K, 1));
    OK(set_change(s, "it", "top_k", (change){1, -INFINITY, LK_OK}));
    EXPECT_STATUS(lk_sample(s, &row, NULL, &token), LK_ERR_EMPTY);
    assert_int_equal(token, -1);
    lk_sampler_destroy(s);
}

TEST(a_stage_that_fails_uses_up_no_random_number)
{
    lk_sampler *s = sampler_with(LK_TEMPERATURE, 5), *plain = sampler_with(LK_TEMPERATURE, 5);
    for (int i = 0; i < 20; i++) {
        int32_t token, want;
        lk_trace trace = {.size = sizeof trace, .phase_count = 99};
        OK(set_change(s, "it", "xtc", (change){0, 50, LK_ERR_CALLBACK}));
        EXPECT_STATUS(lk_sample(s, &row, NULL, &token), LK_ERR_CALLBACK);
        EXPECT_STATUS(lk_sample_trace(s, &row, NULL, &trace), LK_ERR_CALLBACK);
        assert_int_equal(trace.phase_count, 99);
        OK(lk_sampler_set_stage(s, &(lk_custom_stage){sizeof(lk_custom_stage), .name = "it"}));
        OK(lk_sample(s, &row, NULL, &token));
        OK(lk_sample(plain, &row, NULL, &want));
        assert_int_equal(token, want);
    }
    lk_sampler_destroy(s);
    lk_sampler_destroy(plain);
}

TEST(stages_survive_clone_and_copy_and_end_with_a_reset)
{
    lk_sampler *s = sampler_with(LK_TOP_K, 3), *copy = sampler_with(LK_TOP_K, 1), *clone;
    OK(set_change(s, "first", NULL, (change){4, 7, LK_OK}));
    OK(set_change(s, "second", NULL, (change){4, 2.5F, LK_OK}));
    OK(set_change(s, "first", NULL, (change){4, 8, LK_OK})); /* it keeps its turn */
    OK(lk_sampler_clone(s, &clone));
    OK(lk_sampler_copy(copy, s));
    OK(lk_sampler_reset(s));
    expect_survivors(s, "13024");
    lk_sampler_destroy(s);
    expect_survivors(clone, "143");
    expect_survivors(copy, "143");
    float edited[VOCAB];
    OK(lk_edited(copy, &row, NULL, edited));
    assert_memory_equal(edited, ((float[]){1, 3, 0, 2, 2.5F}), sizeof edited);
    lk_sampler_destroy(clone);
    lk_sampler_destroy(copy);
}

TEST(the_trace_shows_a_stage_by_name)
{
    lk_sampler *s = sampler_with(LK_TOP_K, 2);
    OK(set_change(s, "mine", "top_k", (change){1, -INFINITY, LK_OK}));
    lk_trace_token best;
    lk_trace trace = {.size = sizeof trace, .n = 1, .tokens = &best};
    OK(lk_sample_trace(s, &row, NULL, &trace));
    assert_int_equal(trace.phase_count, 3);
    assert_string_equal(trace.phases[2].name, "mine");
    assert_int_equal(trace.phases[2].survivors, 1);
    EXPECT_NEAR(trace.phases[2].kept, 1 / (1 + exp(1)), 1e-6);
    assert_string_equal(best.dropped_by, "mine");
    lk_sampler_destroy(s);
}

TEST(a_bad_stage_or_one_too_many_is_refused)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    _Static_assert(COUNT(names) == LK_MAX_CUSTOM_STAGES, "one name for each");
    lk_sampler *s = sampler_with(LK_TOP_K, 0);
    const change nothing = {-1, 0, LK_OK};
    REFUSED(set_change(NULL, "a", NULL, nothing));
    REFUSED(lk_sampler_set_stage(s, NULL));
    REFUSED(set_change(s, NULL, NULL, nothing));
    REFUSED(set_change(s, "top_k", NULL, nothing));
    REFUSED(set_change(s, "a", "top_a", nothing));
    lk_custom_stage stage = {sizeof stage, "a", make_change, NULL, .context_size = 1};
    REFUSED(lk_sampler_set_stage(s, &stage));
    stage.context = s;
    stage.context_size = LK_MAX_STAGE_CONTEXT + 1;
    REFUSED(lk_sampler_set_stage(s, &stage));
    for (size_t i = 0; i < COUNT(names); i++)
        OK(set_change(s, names[i], NULL, nothing));
    REFUSED(set_change(s, "i", NULL, nothing));
    OK(set_change(s, "h", "xtc", nothing));
    expect_survivors(s, "13024");
    lk_sampler_destroy(s);
}

static void expect_same_distribution(lk_sampler *a, lk_sampler *b, const test_row *t)
{
    const size_t vocab = t->row.count;
    float *probs = allocate(2 * vocab, sizeof *probs);
    lk_status status = lk_distribution(a, &t->row, NULL, probs);
    EXPECT_STATUS(lk_distribution(b, &t->row, NULL, probs + vocab), status);
    EXPECT(memcmp(probs, probs + vocab, vocab * sizeof *probs) == 0, "the distributions differ");
    free(probs);
}

static twin *random_twin(rng *r, const test_row *t)
{
    twin *chosen = twin_create(t->row.count, 0);
    palette tokens = choose_palette(r, t->row.count, t);
    choose_stages(r, chosen);
    choose_edits(r, chosen, &tokens);
    return chosen;
}

TEST(a_stage_that_changes_nothing_changes_nothing)
{
    for (size_t round = 0; round < scaled(200); round++) {
        rng r = seeded_round(round);
        test_row t = row_random(&r, rng_between(&r, 1, round % 2 ? 9000 : 100));
        twin *plain = random_twin(&r, &t);
        twin_set(plain, LK_TOP_P_JOINT, 0); /* that would measure against the stage's result */
        twin_set(plain, LK_TOP_N_SIGMA, 0); /* its float sums go by a token's place */
        lk_sampler *s;
        OK(lk_sampler_clone(plain->sampler, &s));
        OK(set_change(s, "idle", lk_stage_name((lk_stage)rng_below(&r, 10)),
                      (change){-1, 0, LK_OK}));
        expect_same_distribution(s, plain->sampler, &t);
        lk_sampler_destroy(s);
        twin_destroy(plain);
        row_free(&t);
    }
}

TEST(a_dense_bias_is_a_bias_for_every_token_and_is_read_at_each_step)
{
    for (size_t round = 0; round < scaled(100); round++) {
        rng r = seeded_round(round);
        const size_t vocab = rng_between(&r, 1, MODEL_LIST);
        test_row t = row_random(&r, vocab);
        twin *listed = random_twin(&r, &t);
        twin_set_bias(listed, NULL, NULL, 0);
        int32_t *ids = allocate(vocab, sizeof *ids);
        float *bias = allocate(vocab, sizeof *bias);
        lk_sampler *s;
        OK(lk_sampler_clone(listed->sampler, &s));
        OK(lk_sampler_set_dense_bias(s, bias));
        for (size_t id = 0; id < vocab; id++) {
            ids[id] = (int32_t)id;
            bias[id] = rng_one_in(&r, 9) ? -INFINITY : (float)rng_unit(&r) * 4 - 2;
        }
        bias[0] = round % 10 ? bias[0] : INFINITY;
        twin_set_bias(listed, ids, bias, vocab);
        expect_same_distribution(s, listed->sampler, &t);
        lk_sampler_destroy(s);
        twin_destroy(listed);
        row_free(&t);
        free(ids);
        free(bias);
    }
}

TEST(nan_in_a_dense_bias_is_a_nan_logit)
{
    lk_sampler *s = sampler_with(LK_TOP_K, 0);
    OK(lk_sampler_set_dense_bias(s, (float[]){0, NAN, 0, 0, 0}));
    EXPECT_STATUS(lk_sample(s, &row, NULL, &(int32_t){0}), LK_ERR_NAN);
    OK(lk_sampler_set(s, LK_SKIP_NAN, 1));
    expect_survivors(s, "3024");
    OK(lk_sampler_set_dense_bias(s, NULL));
    expect_survivors(s, "13024");
    REFUSED(lk_sampler_set_dense_bias(NULL, logits));
    lk_sampler_destroy(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stage_runs_at_its_place_wherever_the_order_puts_that),
        cmocka_unit_test(a_stages_logits_are_judged_as_a_rows_are),
        cmocka_unit_test(a_stage_that_fails_uses_up_no_random_number),
        cmocka_unit_test(stages_survive_clone_and_copy_and_end_with_a_reset),
        cmocka_unit_test(the_trace_shows_a_stage_by_name),
        cmocka_unit_test(a_bad_stage_or_one_too_many_is_refused),
        cmocka_unit_test(a_stage_that_changes_nothing_changes_nothing),
        cmocka_unit_test(a_dense_bias_is_a_bias_for_every_token_and_is_read_at_each_step),
        cmocka_unit_test(nan_in_a_dense_bias_is_a_nan_logit),
    };
    return run_on_every_backend("custom", tests, COUNT(tests));
}
