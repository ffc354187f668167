/* The head inside llama.cpp, on toy models: each token against a context without one. */
#define _POSIX_C_SOURCE 200809L

#include "integrations/llama_cpp/api/toy.h"
#include "logitkit-llama-head.h"
#include "support/runner.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STEPS = 40 };

typedef struct {
    struct llama_model *model;
    lk_llama_head *head;
    struct llama_context *plain, *headed;
    lk_sampler *reference, *s;
    llama_token token;
    size_t skipped, scored; /* steps, and tokens in those */
} pair;

static lk_llama_head_info info_of(const lk_llama_head *head)
{
    lk_llama_head_info info;
    OK(lk_llama_head_describe(head, &info));
    return info;
}

static void set_both(pair *p, lk_param param, double value)
{
    OK(lk_sampler_set(p->reference, param, value));
    OK(lk_sampler_set(p->s, param, value));
}

static pair open_pair(struct llama_model *model, struct llama_context_params params, double risk,
                      const char *cache)
{
    pair p = {model, .plain = toy_context(model, params), .token = 1};
    OK(lk_llama_head_create(model, risk, cache, &params, &p.head));
    p.headed = toy_context(model, params);
    OK(lk_sampler_create(TOY_VOCAB, 3, &p.reference));
    OK(lk_sampler_clone(p.reference, &p.s));
    set_both(&p, LK_TOP_K, 10);
    set_both(&p, LK_TEMPERATURE, 3);
    set_both(&p, LK_REPETITION_PENALTY, 1.2);
    return p;
}

static pair usual_pair(struct llama_context_params params)
{
    return open_pair(toy_model("llama", GGML_TYPE_Q8_0, 1), params, LK_HEAD_RISK, NULL);
}

static void close_pair(pair *p)
{
    llama_free(p->plain);
    llama_free(p->headed);
    lk_llama_head_destroy(p->head);
    llama_model_free(p->model);
    lk_sampler_destroy(p->reference);
    lk_sampler_destroy(p->s);
}

static void expect_same_token(pair *p, int32_t index)
{
    llama_token wanted;
    OK(lk_llama_sample(p->reference, p->plain, index, NULL, &wanted));
    OK(lk_llama_head_sample(p->head, p->s, p->headed, index, NULL, &p->token));
    assert_int_equal(p->token, wanted);
    lk_llama_head_info info = info_of(p->head);
    assert_int_equal(info.report.breaches, 0);
    p->skipped += info.skipped;
    p->scored += info.report.scored;
}

/* Returns how many steps skipped the head. */
static size_t generate(pair *p, size_t steps)
{
    p->skipped = p->scored = 0;
    for (size_t step = 0; step < steps; step++) {
        toy_decode(p->plain, p->token);
        toy_decode(p->headed, p->token);
        expect_same_token(p, -1);
    }
    return p->skipped;
}

static void expect_same_logits(pair *p)
{
    static float logits[TOY_VOCAB];
    lk_row row;
    OK(lk_sampler_reset(p->s));
    OK(lk_llama_head_row(p->head, p->headed, -1, &row));
    OK(lk_edited(p->s, &row, NULL, logits));
    assert_memory_equal(logits, llama_get_logits_ith(p->plain, -1), sizeof logits);
    OK(lk_llama_head_fill(p->head, p->headed, -1));
    assert_memory_equal(logits, llama_get_logits_ith(p->headed, -1), sizeof logits);
}

TEST(each_type_scale_and_bias_gives_llamas_tokens_from_few_logits)
{
    static const struct {
        const char *architecture;
        enum ggml_type type;
        double risk;
    } heads[] = {{"llama", GGML_TYPE_Q8_0, LK_HEAD_RISK},
                 {"llama", GGML_TYPE_Q6_K, LK_HEAD_RISK},
                 {"llama", GGML_TYPE_F16, LK_HEAD_RISK},
                 {"llama", GGML_TYPE_BF16, LK_HEAD_RISK},
                 {"granite", GGML_TYPE_Q8_0, LK_HEAD_RISK},
                 {"phi2", GGML_TYPE_Q6_K, LK_HEAD_RISK},
                 {"granite", GGML_TYPE_F16, 0},
                 {"phi2", GGML_TYPE_Q8_0, 0}};
    for (size_t i = 0; i < COUNT(heads); i++) {
        struct llama_model *model = toy_model(heads[i].architecture, heads[i].type, i);
        pair p = open_pair(model, toy_params(), heads[i].risk, NULL);
        EXPECT(!info_of(p.head).idle, "head %zu is idle: %s", i, info_of(p.head).idle);
        assert_int_equal(generate(&p, STEPS), STEPS - 1);
        assert_in_range(p.scored, 10 * p.skipped, TOY_VOCAB / 4 * p.skipped);
        expect_same_logits(&p);
        close_pair(&p);
    }
}

TEST(a_soft_cap_or_another_type_is_left_to_llama)
{
    struct llama_model *models[] = {toy_model("gemma2", GGML_TYPE_Q8_0, 1),
                                    toy_model("llama", GGML_TYPE_Q4_1, 1),
                                    toy_model("llama", GGML_TYPE_Q4_K, 1)};
    for (size_t i = 0; i < COUNT(models); i++) {
        pair p = open_pair(models[i], toy_params(), LK_HEAD_RISK, NULL);
        assert_non_null(info_of(p.head).idle);
        assert_int_equal(generate(&p, 4), 0);
        close_pair(&p);
    }
}

TEST(a_lora_of_the_head_counts_from_the_next_token)
{
    pair p = usual_pair(toy_params());
    struct llama_adapter_lora *lora = toy_lora(p.model);
    for (size_t count = 0; count < 3; count++) {
        assert_int_equal(llama_set_adapters_lora(p.plain, &lora, count % 2, &(float){1}), 0);
        assert_int_equal(llama_set_adapters_lora(p.headed, &lora, count % 2, &(float){1}), 0);
        assert_int_equal(generate(&p, 8), count % 2 ? 0 : 7);
    }
    close_pair(&p);
}

TEST(a_backend_sampler_gets_its_logits_from_the_next_token)
{
    pair p = usual_pair(toy_params());
    assert_int_equal(generate(&p, 4), 3);
    struct llama_context *contexts[] = {p.plain, p.headed};
    struct llama_sampler *chains[2];
    for (size_t i = 0; i < 2; i++) {
        chains[i] = llama_sampler_chain_init(llama_sampler_chain_default_params());
        llama_sampler_chain_add(chains[i], llama_sampler_init_top_k(3));
        assert_true(llama_set_sampler(contexts[i], 0, chains[i]));
    }
    assert_int_equal(generate(&p, 8), 0);
    EXPECT_STATUS(lk_llama_head_row(p.head, p.headed, -1, &(lk_row){0}), LK_ERR_UNSUPPORTED);
    close_pair(&p);
    llama_sampler_free(chains[0]);
    llama_sampler_free(chains[1]);
}

/* Batches of 3 run whole. In parts of one token, every output of a batch is skipped. */
TEST(each_output_of_a_batch_has_its_own_row)
{
    for (uint32_t part = 1; part <= 3; part++) {
        struct llama_context_params params = toy_params();
        params.n_ubatch = part;
        pair p = usual_pair(params);
        for (llama_token round = 0; round < 4; round++) {
            llama_token tokens[] = {300 + round, 900 + round, 2000 + round};
            llama_batch batch = llama_batch_get_one(tokens, 3);
            batch.logits = (int8_t[]){1, 1, 1};
            assert_int_equal(llama_decode(p.plain, batch), 0);
            assert_int_equal(llama_decode(p.headed, batch), 0);
            for (int32_t index = 2; index >= 0; index--)
                expect_same_token(&p, index);
        }
        assert_int_equal(p.skipped, part == 1 ? 11 : 0);
        close_pair(&p);
    }
}

TEST(pooled_embeddings_stay_as_they_were)
{
    struct llama_context_params params = toy_params();
    params.embeddings = true;
    params.pooling_type = LLAMA_POOLING_TYPE_MEAN;
    pair p = usual_pair(params);
    for (llama_token token = 300; token < 304; token++) {
        toy_decode(p.plain, token);
        toy_decode(p.headed, token);
        assert_memory_equal(llama_get_embeddings_seq(p.headed, 0),
                            llama_get_embeddings_seq(p.plain, 0), TOY_WIDTH * sizeof(float));
    }
    close_pair(&p);
}

TEST(it_follows_a_context_shift_and_a_change_of_threads)
{
    pair p = usual_pair(toy_params());
    assert_int_equal(generate(&p, 20), 19);
    struct llama_context *contexts[] = {p.plain, p.headed};
    for (size_t i = 0; i < 2; i++) {
        assert_true(llama_memory_seq_rm(llama_get_memory(contexts[i]), 0, 2, 12));
        llama_memory_seq_add(llama_get_memory(contexts[i]), 0, 12, -1, -10);
        llama_set_n_threads(contexts[i], 3, 3);
    }
    assert_in_range(generate(&p, 10), 9, 10);
    set_both(&p, LK_TOP_K, 0);
    assert_int_equal(generate(&p, 3), 3);
    assert_true(info_of(p.head).report.whole_row);
    expect_same_logits(&p);
    close_pair(&p);
}

TEST(a_skipped_row_is_nan_to_any_other_reader)
{
    pair p = usual_pair(toy_params());
    assert_int_equal(generate(&p, 2), 1);
    EXPECT_STATUS(lk_llama_sample(p.s, p.headed, -1, NULL, &p.token), LK_ERR_NAN);
    OK(lk_sampler_set(p.s, LK_SKIP_NAN, 1));
    EXPECT_STATUS(lk_llama_sample(p.s, p.headed, -1, NULL, &p.token), LK_ERR_EMPTY);

    pair other = usual_pair(toy_params());
    REFUSED(lk_llama_head_sample(other.head, p.s, p.headed, -1, NULL, &p.token));
    close_pair(&other);
    close_pair(&p);
}

static void expect_cache(const char *folder, uint64_t seed, double risk, bool built, bool cached)
{
    pair p = open_pair(toy_model("llama", GGML_TYPE_Q8_0, seed), toy_params(), risk, folder);
    assert_int_equal(info_of(p.head).built, built);
    assert_int_equal(info_of(p.head).cached, cached);
    assert_int_equal(generate(&p, 5), 4);
    close_pair(&p);
}

TEST(the_cache_serves_the_same_weights_and_risk_and_mends_itself)
{
    char folder[] = "/tmp/logitkit-cache-XXXXXX", pattern[64];
    assert_non_null(mkdtemp(folder));
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    expect_cache(folder, 1, LK_HEAD_RISK, true, true);
    expect_cache(folder, 2, LK_HEAD_RISK, true, true);
    expect_cache(folder, 1, 0, true, true);
    expect_cache(folder, 1, LK_HEAD_RISK, false, true);

    glob_t files;
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    assert_int_equal(files.gl_pathc, 3);
    for (size_t i = 0; i < files.gl_pathc; i++)
        assert_int_equal(truncate(files.gl_pathv[i], 1000), 0);
    expect_cache(folder, 1, LK_HEAD_RISK, true, true);
    expect_cache(folder, 1, LK_HEAD_RISK, false, true);

    for (size_t i = 0; i < files.gl_pathc; i++)
        unlink(files.gl_pathv[i]);
    globfree(&files);
    assert_int_equal(rmdir(folder), 0);
    expect_cache("/dev/null/cache", 1, LK_HEAD_RISK, true, false);
}

TEST(bad_arguments_are_refused)
{
    pair p = usual_pair(toy_params());
    struct llama_context_params params = toy_params();
    lk_llama_head *head = NULL;
    REFUSED(lk_llama_head_create(NULL, 0, NULL, &params, &head));
    REFUSED(lk_llama_head_create(p.model, 1, NULL, &params, &head));
    REFUSED(lk_llama_head_create(p.model, 0, "", &params, &head));
    REFUSED(lk_llama_head_create(p.model, 0, NULL, NULL, &head));
    OK(lk_llama_head_create(p.model, 0, NULL, &params, &head));
    REFUSED(lk_llama_head_create(p.model, 0, NULL, &params, &head)); /* cb_eval is taken */
    lk_llama_head_destroy(head);

    REFUSED(lk_llama_head_sample(p.head, p.s, p.headed, -1, NULL, &p.token)); /* no output yet */
    generate(&p, 2);
    REFUSED(lk_llama_head_sample(p.head, p.s, p.headed, 1, NULL, &p.token));
    REFUSED(lk_llama_head_sample(p.head, NULL, p.headed, -1, NULL, &p.token));
    REFUSED(lk_llama_head_sample(NULL, p.s, p.headed, -1, NULL, &p.token));
    REFUSED(lk_llama_head_describe(p.head, NULL));
    close_pair(&p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_type_scale_and_bias_gives_llamas_tokens_from_few_logits),
        cmocka_unit_test(a_soft_cap_or_another_type_is_left_to_llama),
        cmocka_unit_test(a_lora_of_the_head_counts_from_the_next_token),
        cmocka_unit_test(a_backend_sampler_gets_its_logits_from_the_next_token),
        cmocka_unit_test(each_output_of_a_batch_has_its_own_row),
        cmocka_unit_test(pooled_embeddings_stay_as_they_were),
        cmocka_unit_test(it_follows_a_context_shift_and_a_change_of_threads),
        cmocka_unit_test(a_skipped_row_is_nan_to_any_other_reader),
        cmocka_unit_test(the_cache_serves_the_same_weights_and_risk_and_mends_itself),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return run_once("the head in llama.cpp", tests, COUNT(tests));
}
