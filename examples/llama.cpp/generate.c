/* Generates text with llama.cpp and logitkit's own sampler, and skips most of the LM head.
 *
 *     generate MODEL.gguf PROMPT [NAME=VALUE...]
 *     generate model.gguf "Once upon a time" top_k=40 repetition_penalty=1.1
 *
 * The first run on a model builds the LM head's index, and keeps it in ./logitkit-cache. */
#include "logitkit-llama-head.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* llama.cpp 1.0.0 deprecates llama_decode, and earlier versions have nothing else. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { CONTEXT = 512, NEW_TOKENS = 128, SEED = 1 };

static void require(bool holds, const char *what, const char *otherwise)
{
    if (!holds) {
        fprintf(stderr, "generate: %s: %s\n", what, otherwise);
        exit(EXIT_FAILURE);
    }
}

static void check(lk_status status)
{
    require(status == LK_OK, "logitkit", lk_status_string(status));
}

static void apply_setting(lk_sampler *sampler, char *setting)
{
    char *value = strchr(setting, '='), *end;
    require(value, setting, "is not NAME=VALUE");
    *value++ = '\0';
    lk_param param;
    require(lk_param_find(setting, &param) == LK_OK, setting, "is not a parameter");
    const double number = strtod(value, &end);
    require(end > value && !*end && lk_sampler_set(sampler, param, number) == LK_OK, setting,
            lk_param_describe(param)->range);
}

int main(int argc, char **argv)
{
    require(argc >= 3, "usage", "generate MODEL.gguf PROMPT [NAME=VALUE...]");
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    require(model, argv[1], "cannot be loaded");
    const struct llama_vocab *vocab = llama_model_get_vocab(model);

    llama_token tokens[CONTEXT - NEW_TOKENS];
    int32_t count = llama_tokenize(vocab, argv[2], (int32_t)strlen(argv[2]), tokens,
                                   CONTEXT - NEW_TOKENS, true, true);
    require(count > 0, "the prompt", "is empty or too long");

    lk_sampler *sampler;
    check(lk_sampler_create((size_t)llama_vocab_n_tokens(vocab), SEED, &sampler));
    check(lk_sampler_preset(sampler, "llama.cpp"));
    for (int i = 3; i < argc; i++)
        apply_setting(sampler, argv[i]);
    check(lk_sampler_prompt(sampler, tokens, (size_t)count));

    /* The head puts its callback into the parameters, so it comes before the context. */
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = CONTEXT;
    lk_llama_head *head;
    check(lk_llama_head_create(model, LK_HEAD_RISK, "logitkit-cache", &params, &head));
    struct llama_context *context = llama_init_from_model(model, params);
    require(context, argv[1], "cannot get a context");

    for (int i = 0; i < NEW_TOKENS; i++, count = 1) {
        require(llama_decode(context, llama_batch_get_one(tokens, count)) == 0, "llama_decode",
                "failed");
        check(lk_llama_head_sample(head, sampler, context, -1, NULL, &tokens[0]));
        if (llama_vocab_is_eog(vocab, tokens[0]))
            break;
        char piece[1024];
        const int32_t size = llama_token_to_piece(vocab, tokens[0], piece, sizeof piece, 0, true);
        require(size >= 0, "a token's text", "is too long");
        fwrite(piece, 1, (size_t)size, stdout);
        fflush(stdout);
    }
    putchar('\n');

    llama_free(context);
    lk_llama_head_destroy(head);
    lk_sampler_destroy(sampler);
    llama_model_free(model);
    llama_backend_free();
    return EXIT_SUCCESS;
}
