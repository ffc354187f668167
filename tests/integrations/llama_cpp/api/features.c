/* The direct call and the wrapper under llama.cpp's own features, on a toy model. */
#include "integrations/llama_cpp/api/toy.h"
#include "logitkit-llama.h"
#include "support/runner.h"

enum { STEPS = 12, PROMPT = 5, ONE = TOY_FIRST_BYTE + '1' };

static struct llama_model *model;

static lk_sampler *sampler_with(lk_param param, double value)
{
    lk_sampler *s;
    OK(lk_sampler_create(TOY_VOCAB, 3, &s));
    OK(lk_sampler_set(s, param, value));
    return s;
}

/* It skips NULL. */
static struct llama_sampler *chain_of(struct llama_sampler *first, struct llama_sampler *second,
                                      struct llama_sampler *third)
{
    struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    struct llama_sampler *links[] = {first, second, third};
    for (size_t i = 0; i < COUNT(links); i++)
        if (links[i])
            llama_sampler_chain_add(chain, links[i]);
    return chain;
}

static struct llama_context *context_with_backend(struct llama_sampler *chain)
{
    struct llama_context_params params = toy_params();
    params.samplers = &(struct llama_sampler_seq_config){0, chain};
    params.n_samplers = 1;
    return toy_context(model, params);
}

/* The backend's samplers must do to our draw what the setting does on the whole row. */
static void expect_backend_like(struct llama_sampler *chain, lk_param param, double value,
                                size_t vocab)
{
    struct llama_context *plain = toy_context(model, toy_params());
    struct llama_context *backend = context_with_backend(chain);
    lk_sampler *reference, *s;
    OK(lk_sampler_create(vocab, 3, &s));
    OK(lk_sampler_clone(s, &reference));
    OK(lk_sampler_set(reference, param, value));
    llama_token token = 1, wanted;
    for (size_t step = 0; step < STEPS; step++) {
        toy_decode(plain, token);
        toy_decode(backend, token);
        OK(lk_llama_sample(reference, plain, -1, NULL, &wanted));
        OK(lk_llama_sample(s, backend, -1, NULL, &token));
        assert_int_equal(token, wanted);
    }
    assert_int_equal(lk_sampler_length(s), STEPS);
    llama_free(plain);
    llama_free(backend);
    llama_sampler_free(chain);
    lk_sampler_destroy(reference);
    lk_sampler_destroy(s);
}

TEST(a_backend_samplers_candidates_are_drawn_by_their_ids)
{
    expect_backend_like(chain_of(llama_sampler_init_top_k(40), NULL, NULL), LK_TOP_K, 40,
                        TOY_VOCAB);
    expect_backend_like(chain_of(llama_sampler_init_min_p(0.3f, 0), NULL, NULL), LK_MIN_P, 0.3,
                        TOY_VOCAB);
}

TEST(a_backend_samplers_padding_is_never_drawn)
{
    expect_backend_like(chain_of(llama_sampler_init_temp(0.5f), NULL, NULL), LK_TEMPERATURE, 0.5,
                        TOY_VOCAB / 2);
}

TEST(a_token_that_the_backend_picked_is_the_token)
{
    expect_backend_like(chain_of(llama_sampler_init_greedy(), NULL, NULL), LK_TEMPERATURE, 0,
                        TOY_VOCAB);
    expect_backend_like(chain_of(llama_sampler_init_top_k(1), llama_sampler_init_dist(1), NULL),
                        LK_TEMPERATURE, 0, TOY_VOCAB);
}

TEST(a_wrapper_follows_a_backend_sampler_in_its_chain)
{
    lk_sampler *reference = sampler_with(LK_TOP_K, 40);
    struct llama_sampler *wrapper = lk_llama_wrap(sampler_with(LK_TOP_K, 0), LK_LLAMA_DRAW, 0);
    struct llama_sampler *chain = chain_of(llama_sampler_init_top_k(40), wrapper, NULL);
    struct llama_context *plain = toy_context(model, toy_params());
    struct llama_context *backend = context_with_backend(chain);
    llama_token token = 1;
    for (size_t step = 0; step < STEPS; step++) {
        toy_decode(plain, token);
        toy_decode(backend, token);
        OK(lk_llama_sample(reference, plain, -1, NULL, &token));
        assert_int_equal(llama_sampler_sample(chain, backend, -1), token);
    }
    llama_free(plain);
    llama_free(backend);
    llama_sampler_free(chain);
    lk_sampler_destroy(reference);
}

TEST(an_output_without_logits_is_refused)
{
    struct llama_context *context = toy_context(model, toy_params());
    lk_sampler *s = sampler_with(LK_TOP_K, 0);
    llama_token token = 7;
    REFUSED(lk_llama_sample(s, context, -1, NULL, &token));
    assert_int_equal(llama_decode(context, llama_batch_get_one((llama_token[]){1, 9}, 2)), 0);
    REFUSED(lk_llama_sample(s, context, 0, NULL, &token));
    REFUSED(lk_llama_sample(s, context, 2, NULL, &token));
    assert_int_equal(token, 7);
    OK(lk_llama_sample(s, context, 1, NULL, &token));
    llama_free(context);
    lk_sampler_destroy(s);
}

static void expect_three_tokens_before_the_end(struct llama_sampler *chain,
                                               struct llama_context *context)
{
    for (llama_token token = 10; token < 10 + PROMPT; token++)
        llama_sampler_accept(chain, token);
    for (size_t step = 0; step < 3; step++)
        assert_int_not_equal(llama_sampler_sample(chain, context, -1), TOY_EOS);
    assert_int_equal(llama_sampler_sample(chain, context, -1), TOY_EOS);
}

TEST(a_prompt_that_the_chain_accepts_is_no_output)
{
    struct llama_context *context = toy_context(model, toy_params());
    toy_decode(context, 1);
    for (lk_llama_role role = LK_LLAMA_DRAW; role <= LK_LLAMA_FILTER; role++) {
        lk_sampler *s = sampler_with(LK_MIN_TOKENS, 3);
        OK(lk_sampler_set_stop_tokens(s, &(int32_t){TOY_EOS}, 1));
        OK(lk_sampler_set_bias(s, &(int32_t){TOY_EOS}, &(float){100}, 1));
        struct llama_sampler *chain =
            chain_of(lk_llama_wrap(s, role, 0), llama_sampler_init_greedy(), NULL);
        struct llama_sampler *clone = llama_sampler_clone(chain);
        expect_three_tokens_before_the_end(chain, context);
        assert_int_equal(lk_sampler_prompt_length(s), PROMPT);
        expect_three_tokens_before_the_end(clone, context);
        OK(lk_sampler_forget(s, PROMPT, 3));
        llama_sampler_reset(chain);
        assert_int_not_equal(llama_sampler_sample(chain, context, -1), TOY_EOS);
        llama_sampler_reset(chain);
        expect_three_tokens_before_the_end(chain, context);
        llama_sampler_free(chain);
        llama_sampler_free(clone);
    }
    llama_free(context);
}

/* The grammar wants a third 1, which would repeat a bigram. */
TEST(a_dead_end_under_a_grammar_gives_a_status_and_no_abort)
{
    struct llama_context *context = toy_context(model, toy_params());
    toy_decode(context, 1);
    struct llama_sampler *between[] = {NULL, llama_sampler_init_top_k(40),
                                       llama_sampler_init_min_p(0.05f, 0)};
    for (size_t i = 0; i < COUNT(between); i++) {
        struct llama_sampler *grammar =
            llama_sampler_init_grammar(llama_model_get_vocab(model), "root ::= \"1111\"", "root");
        struct llama_sampler *wrapper =
            lk_llama_wrap(sampler_with(LK_NO_REPEAT_NGRAM_SIZE, 2), LK_LLAMA_DRAW, TOY_EOS);
        struct llama_sampler *chain = chain_of(grammar, between[i], wrapper);
        for (size_t step = 0; step < 4; step++) {
            assert_int_equal(llama_sampler_sample(chain, context, -1), ONE);
            EXPECT_STATUS(lk_llama_status(wrapper), step < 2 ? LK_OK : LK_ERR_EMPTY);
        }
        assert_int_equal(llama_sampler_sample(chain, context, -1), TOY_EOS);
        llama_sampler_free(chain);
    }
    llama_free(context);
}

TEST(a_copy_goes_on_alike_and_keeps_its_sampler)
{
#if LLAMA_SESSION_VERSION >= 11
    struct llama_context *context = toy_context(model, toy_params());
    toy_decode(context, 1);
    lk_sampler *inside = sampler_with(LK_TEMPERATURE, 0);
    struct llama_sampler *wrapper = lk_llama_wrap(inside, LK_LLAMA_FILTER, 0);
    struct llama_sampler *to = chain_of(wrapper, NULL, NULL);
    struct llama_sampler *from =
        chain_of(lk_llama_wrap(sampler_with(LK_PRESENCE_PENALTY, 2), LK_LLAMA_DRAW, 0), NULL, NULL);
    llama_sampler_sample(from, context, -1);
    llama_sampler_copy(from, to);
    assert_ptr_equal(lk_llama_sampler(wrapper), inside);
    assert_int_equal(lk_sampler_length(inside), 1);
    for (size_t step = 0; step < STEPS; step++)
        assert_int_equal(llama_sampler_sample(to, context, -1),
                         llama_sampler_sample(from, context, -1));

    lk_sampler *smaller;
    OK(lk_sampler_create(9, 0, &smaller));
    struct llama_sampler *other = lk_llama_wrap(smaller, LK_LLAMA_DRAW, 0);
    llama_sampler_copy(other, wrapper);
    REFUSED(lk_llama_status(wrapper));
    llama_sampler_free(other);
    llama_sampler_free(from);
    llama_sampler_free(to);
    llama_free(context);
#else
    SKIP("this llama.cpp has no llama_sampler_copy");
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_backend_samplers_candidates_are_drawn_by_their_ids),
        cmocka_unit_test(a_backend_samplers_padding_is_never_drawn),
        cmocka_unit_test(a_token_that_the_backend_picked_is_the_token),
        cmocka_unit_test(a_wrapper_follows_a_backend_sampler_in_its_chain),
        cmocka_unit_test(an_output_without_logits_is_refused),
        cmocka_unit_test(a_prompt_that_the_chain_accepts_is_no_output),
        cmocka_unit_test(a_dead_end_under_a_grammar_gives_a_status_and_no_abort),
        cmocka_unit_test(a_copy_goes_on_alike_and_keeps_its_sampler),
    };
    model = toy_model("llama", GGML_TYPE_Q8_0, 1);
    int status = run_once("llama.cpp's features", tests, COUNT(tests));
    llama_model_free(model);
    return status;
}
