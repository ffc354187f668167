/* The same settings as llama.cpp's own chain, and as logitkit in a chain, alone or with a head. */
#include "generator.h"

#include <stdio.h>
#include <stdlib.h>

static double setting(const options *o, lk_param param)
{
    double value;
    must(lk_sampler_get(o->settings, param, &value));
    return value;
}

static void set_stop_tokens(lk_sampler *s, const struct llama_vocab *vocab)
{
    int32_t *ids = allocate(lk_sampler_vocab(s), sizeof *ids);
    size_t count = 0;
    for (llama_token id = 0; id < llama_vocab_n_tokens(vocab); id++)
        if (llama_vocab_is_eog(vocab, id))
            ids[count++] = id;
    must(lk_sampler_set_stop_tokens(s, ids, count));
    free(ids);
}

static lk_sampler *new_sampler(const options *o, const struct llama_vocab *vocab)
{
    lk_sampler *s;
    must(lk_sampler_create((size_t)llama_vocab_n_tokens(vocab), (uint64_t)o->seed, &s));
    must(lk_sampler_preset(s, "llama.cpp"));
    for (lk_param param = 0; lk_param_describe(param); param++)
        must(lk_sampler_set(s, param, setting(o, param)));
    set_stop_tokens(s, vocab);
    return s;
}

/* -1, and all that is past `most`, is `most`. */
static int32_t count_setting(const options *o, lk_param param, int32_t most)
{
    double value = setting(o, param);
    return value < 0 || value > most ? most : (int32_t)value;
}

/* llama.cpp 1.0.0 takes the vocabulary first, and build 9222 does not. */
typedef struct llama_sampler *(*penalties_with_vocab)(int32_t, int32_t, float, float, float);
typedef struct llama_sampler *(*penalties_without)(int32_t, float, float, float);

static struct llama_sampler *stock_penalties(const options *o, int32_t vocab, int32_t length)
{
    penalties_with_vocab with = _Generic(&llama_sampler_init_penalties, penalties_with_vocab
                                         : llama_sampler_init_penalties, default
                                         : NULL);
    penalties_without without = _Generic(&llama_sampler_init_penalties, penalties_without
                                         : llama_sampler_init_penalties, penalties_with_vocab
                                         : NULL);
    int32_t window = count_setting(o, LK_PENALTY_WINDOW, length);
    float repetition = (float)setting(o, LK_REPETITION_PENALTY);
    float frequency = (float)setting(o, LK_FREQUENCY_PENALTY);
    float presence = (float)setting(o, LK_PRESENCE_PENALTY);
    return with ? with(vocab, window, repetition, frequency, presence)
                : without(window, repetition, frequency, presence);
}

/* In llama.cpp's usual order. It skips each of these by itself when its value is neutral. */
static void add_stock(struct llama_sampler *chain, const options *o, int32_t vocab, int32_t length)
{
    float temperature = (float)setting(o, LK_TEMPERATURE);
    int32_t top_k = count_setting(o, LK_TOP_K, vocab);
    if (setting(o, LK_MIN_TOKENS) > 0)
        fail("min_tokens", "llama.cpp's own samplers do not have it");
    llama_sampler_chain_add(chain, stock_penalties(o, vocab, length));
    if (temperature == 0) {
        llama_sampler_chain_add(chain, llama_sampler_init_greedy());
        return;
    }
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(top_k < vocab ? top_k : 0));
    llama_sampler_chain_add(chain, llama_sampler_init_top_p((float)setting(o, LK_TOP_P), 0));
    llama_sampler_chain_add(chain, llama_sampler_init_min_p((float)setting(o, LK_MIN_P), 0));
    llama_sampler_chain_add(chain, llama_sampler_init_temp(temperature));
    llama_sampler_chain_add(chain, llama_sampler_init_dist((uint32_t)o->seed));
}

static lk_llama_head *new_head(const options *o, struct llama_model *model,
                               struct llama_context_params *params)
{
    lk_llama_head *head;
    lk_llama_head_info info;
    must(lk_llama_head_create(model, o->risk, o->cache, params, &head));
    must(lk_llama_head_describe(head, &info));
    if (info.idle)
        fprintf(stderr, "generate: this model's head is left to llama.cpp: %s\n", info.idle);
    else if (o->cache && !info.cached)
        fprintf(stderr, "generate: %s: the index cannot be saved there\n", o->cache);
    return head;
}

sampler open_sampler(const options *o, way w, struct llama_model *model,
                     struct llama_context_params *params, const llama_token *prompt, int32_t length)
{
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
    sampler s = {.ours = w == STOCK ? NULL : new_sampler(o, vocab),
                 .head = w == HEAD ? new_head(o, model, params) : NULL};
    if (w != CHAIN && w != STOCK) {
        must(lk_sampler_prompt(s.ours, prompt, (size_t)length));
        return s;
    }
    s.chain = llama_sampler_chain_init((llama_sampler_chain_params){.no_perf = true});
    if (w == CHAIN) {
        s.wrapper = lk_llama_wrap(s.ours, LK_LLAMA_DRAW, llama_vocab_eos(vocab));
        if (!s.wrapper)
            fail(o->model, "has no last token, or the memory ran out");
        llama_sampler_chain_add(s.chain, s.wrapper);
    } else {
        add_stock(s.chain, o, llama_vocab_n_tokens(vocab), length + o->tokens);
    }
    for (int32_t i = 0; i < length; i++)
        llama_sampler_accept(s.chain, prompt[i]);
    return s;
}

static llama_token next_from_head(sampler *s, struct llama_context *context)
{
    llama_token token;
    lk_llama_head_info info;
    must(lk_llama_head_sample(s->head, s->ours, context, -1, NULL, &token));
    must(lk_llama_head_describe(s->head, &info));
    s->scored += info.skipped ? info.report.scored : lk_sampler_vocab(s->ours);
    return token;
}

llama_token next_token(sampler *s, struct llama_context *context)
{
    llama_token token = LLAMA_TOKEN_NULL;
    if (s->chain)
        token = llama_sampler_sample(s->chain, context, -1);
    else if (s->head)
        token = next_from_head(s, context);
    else
        must(lk_llama_sample(s->ours, context, -1, NULL, &token));
    if (s->wrapper)
        must(lk_llama_status(s->wrapper));
    return token;
}

void close_sampler(sampler *s)
{
    lk_llama_head_destroy(s->head);
    if (s->chain)
        llama_sampler_free(s->chain);
    else
        lk_sampler_destroy(s->ours);
}
