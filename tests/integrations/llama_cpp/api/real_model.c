/* Generates from a real model by one of the four ways to sample, for the tests to compare.
 *
 *     real_model MODEL CACHE stock|chain|direct|head THREADS CONTEXT TOKENS PROMPT [NAME=VALUE...]
 *
 * It prints each token's id, with a "!" after one that ends generation, and then the percentage of
 * the logits that were computed. A full context is shifted. */
#include "logitkit-llama-head.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* llama_decode, in 1.0.0 */

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(EXIT_FAILURE)))
#define OK(call) REQUIRE((call) == LK_OK)

enum { SEED = 1, LONGEST_PROMPT = 64 };

static int32_t number(const char *text)
{
    return (int32_t)strtol(text, NULL, 10);
}

static lk_sampler *new_sampler(const struct llama_vocab *vocab, char **settings)
{
    lk_sampler *s;
    OK(lk_sampler_create((size_t)llama_vocab_n_tokens(vocab), SEED, &s));
    OK(lk_sampler_preset(s, "llama.cpp"));
    for (; *settings; settings++) {
        char *value = strchr(*settings, '=');
        *value++ = '\0';
        lk_param param;
        OK(lk_param_find(*settings, &param));
        OK(lk_sampler_set(s, param, strtod(value, NULL)));
    }
    int32_t stops[64];
    size_t count = 0;
    for (llama_token id = 0; id < llama_vocab_n_tokens(vocab) && count < 64; id++)
        if (llama_vocab_is_eog(vocab, id))
            stops[count++] = id;
    OK(lk_sampler_set_stop_tokens(s, stops, count));
    return s;
}

static float setting(const lk_sampler *s, lk_param param)
{
    double value;
    OK(lk_sampler_get(s, param, &value));
    return (float)value;
}

/* llama.cpp 1.0.0 takes the vocabulary's size first, and build 9222 does not. */
typedef struct llama_sampler *(*with_vocab)(int32_t, int32_t, float, float, float);
typedef struct llama_sampler *(*without_vocab)(int32_t, float, float, float);
#define INIT llama_sampler_init_penalties
static const with_vocab with = _Generic(&INIT, with_vocab : INIT, default : NULL);
static const without_vocab without = _Generic(&INIT, without_vocab : INIT, default : NULL);

/* Only greedy decoding can be compared, since llama.cpp has other random numbers. */
static void add_llamas_own(struct llama_sampler *chain, const lk_sampler *s, int32_t context)
{
    const int32_t asked = (int32_t)setting(s, LK_PENALTY_WINDOW);
    const int32_t window = asked < 0 ? context : asked;
    const float repetition = setting(s, LK_REPETITION_PENALTY);
    const float frequency = setting(s, LK_FREQUENCY_PENALTY);
    const float presence = setting(s, LK_PRESENCE_PENALTY);
    REQUIRE(setting(s, LK_TEMPERATURE) == 0);
    llama_sampler_chain_add(
        chain, with ? with((int32_t)lk_sampler_vocab(s), window, repetition, frequency, presence)
                    : without(window, repetition, frequency, presence));
    llama_sampler_chain_add(chain, llama_sampler_init_greedy());
}

static void shift(struct llama_context *context, lk_sampler *s, int32_t keep, int32_t n)
{
    REQUIRE(llama_memory_seq_rm(llama_get_memory(context), 0, keep, keep + n));
    llama_memory_seq_add(llama_get_memory(context), 0, keep + n, -1, -n);
    OK(lk_sampler_forget(s, (size_t)keep, (size_t)n));
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 8);
    const char *way = argv[3], *text = argv[7];
    const int32_t room = number(argv[5]), wanted = number(argv[6]);
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    REQUIRE(model);
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
    llama_token tokens[LONGEST_PROMPT];
    const int32_t prompt =
        llama_tokenize(vocab, text, (int32_t)strlen(text), tokens, LONGEST_PROMPT, true, true);
    REQUIRE(prompt > 0);

    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = (uint32_t)room;
    params.n_threads = params.n_threads_batch = number(argv[4]);
    lk_sampler *s = new_sampler(vocab, argv + 8);
    lk_llama_head *head = NULL;
    struct llama_sampler *chain = NULL, *wrapper = NULL;
    if (strcmp(way, "head") == 0)
        OK(lk_llama_head_create(model, LK_HEAD_RISK, argv[2], &params, &head));
    if (head || strcmp(way, "direct") == 0) {
        OK(lk_sampler_prompt(s, tokens, (size_t)prompt));
    } else {
        chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
        if (strcmp(way, "chain") == 0) {
            wrapper = lk_llama_wrap(s, LK_LLAMA_DRAW, llama_vocab_eos(vocab));
            llama_sampler_chain_add(chain, wrapper);
        } else {
            add_llamas_own(chain, s, room);
        }
        for (int32_t i = 0; i < prompt; i++)
            llama_sampler_accept(chain, tokens[i]);
    }
    struct llama_context *context = llama_init_from_model(model, params);
    REQUIRE(context);

    double computed = 0;
    for (int32_t i = 0, count = prompt, held = 0; i < wanted; i++, count = 1) {
        if (held == room) {
            shift(context, s, prompt, (held - prompt) / 2);
            held -= (held - prompt) / 2;
        }
        REQUIRE(llama_decode(context, llama_batch_get_one(tokens, count)) == 0);
        held += count;
        lk_llama_head_info info = {0};
        if (chain) {
            tokens[0] = llama_sampler_sample(chain, context, -1);
            REQUIRE(!wrapper || lk_llama_status(wrapper) == LK_OK);
        } else if (head) {
            OK(lk_llama_head_sample(head, s, context, -1, NULL, &tokens[0]));
            OK(lk_llama_head_describe(head, &info));
        } else {
            OK(lk_llama_sample(s, context, -1, NULL, &tokens[0]));
        }
        computed += info.skipped ? (double)info.report.scored / (double)lk_sampler_vocab(s) : 1;
        printf("%d%s ", tokens[0], llama_vocab_is_eog(vocab, tokens[0]) ? "!" : "");
    }
    printf("%f\n", 100 * computed / wanted);
    return EXIT_SUCCESS;
}
