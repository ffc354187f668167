#include "trial.h"

#include "../logitkit-llama.h"

#include <stdlib.h>
#include <string.h>

/* llama.cpp 1.0.0 deprecates llama_decode, and build 9222 has nothing else. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* The texts start from tokens all over the vocabulary, which leads them to varied languages and
 * subjects. Their first states are like no others, and are left out. */
enum { TEXTS = 16, OPENING = 2, STEPS = OPENING + 32, TOP_K = 100, CHECKED_LOGITS = 1024 };

static bool keep_states(struct ggml_tensor *node, bool ask, void *context)
{
    lk_llama_trial *trial = context;
    if (ask)
        return lk_llama_tail_watch(&trial->tail, node);
    const size_t rows = (size_t)ggml_nrows(node);
    if (node->type == GGML_TYPE_F32 && (size_t)node->ne[0] == trial->width &&
        trial->count + rows <= (size_t)TEXTS * STEPS) {
        ggml_backend_tensor_get(node, trial->states + trial->count * trial->width, 0,
                                rows * trial->width * sizeof(float));
        trial->count += rows;
    }
    return true;
}

static bool decode(const lk_llama_trial *trial, llama_token *tokens, int32_t texts, llama_pos step)
{
    llama_pos positions[TEXTS];
    llama_seq_id ids[TEXTS], *lists[TEXTS];
    int32_t list_lengths[TEXTS];
    int8_t wanted[TEXTS];
    for (int32_t i = 0; i < texts; i++) {
        positions[i] = step;
        ids[i] = i;
        lists[i] = &ids[i];
        list_lengths[i] = 1;
        wanted[i] = true;
    }
    llama_batch batch = {.n_tokens = texts,
                         .token = tokens,
                         .pos = positions,
                         .n_seq_id = list_lengths,
                         .seq_id = lists,
                         .logits = wanted};
    return llama_decode(trial->context, batch) == 0;
}

static const struct llama_vocab *vocab_of(const lk_llama_trial *trial)
{
    return llama_model_get_vocab(llama_get_model(trial->context));
}

static bool gives_llamas_bits(const lk_llama_trial *trial, lk_llama_product *product)
{
    const float *theirs = llama_get_logits_ith(trial->context, -1);
    memcpy(product->state, trial->states, product->width * sizeof *product->state);
    lk_llama_product_round_state(product);
    for (size_t i = 0; theirs && i < CHECKED_LOGITS; i++) {
        const int32_t id = (int32_t)((uint64_t)i * product->vocab / CHECKED_LOGITS);
        float ours;
        lk_llama_product_score(product, &id, 1, &ours);
        if (ours != theirs[id])
            return false;
    }
    return theirs != NULL;
}

static const char *objection(const lk_llama_trial *trial)
{
    if (trial->tail.stage != LK_TAIL_AT_LOGITS || trial->count != 1)
        return "its weights are repacked or on a GPU, or more than a scale or a bias follows them";
    const struct ggml_tensor *weights = trial->tail.recipe.weights;
    if (!lk_llama_product_knows(weights->type))
        return "its weights are of a type that is not served on this CPU";
    /* head.c passes a state through the row, in two logits for each element. */
    if (weights->ne[1] != llama_vocab_n_tokens(vocab_of(trial)) ||
        weights->ne[1] <= 2 * weights->ne[0] || trial->width > LK_HEAD_MAX_WIDTH)
        return "its vocabulary is too small to gain";
    return NULL;
}

lk_status lk_llama_trial_open(lk_llama_trial *trial, struct llama_model *model, int threads,
                              lk_llama_product *product, const char **idle)
{
    *trial = (lk_llama_trial){.width = (size_t)llama_model_n_embd(model)};
    *idle = "it does not generate from tokens alone";
    if (llama_model_has_encoder(model) || !llama_model_has_decoder(model))
        return LK_OK;

    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = TEXTS * STEPS;
    params.n_batch = params.n_ubatch = params.n_seq_max = TEXTS;
    params.kv_unified = true;
    params.n_threads = params.n_threads_batch = threads;
    params.cb_eval = keep_states;
    params.cb_eval_user_data = trial;
    trial->states = malloc((size_t)TEXTS * STEPS * trial->width * sizeof *trial->states);
    trial->context = trial->states ? llama_init_from_model(model, params) : NULL;
    if (!trial->context)
        return LK_ERR_MEMORY;
    if (!decode(trial, &(llama_token){0}, 1, 0))
        return LK_OK;

    *idle = objection(trial);
    lk_status status = *idle ? LK_OK : lk_llama_product_open(product, &trial->tail.recipe);
    if (!*idle && status == LK_OK && !gives_llamas_bits(trial, product))
        *idle = "llama.cpp computes it by other means than ggml's dot product";
    return status;
}

static llama_token opening_token(const struct llama_vocab *vocab, int32_t text, llama_pos step)
{
    if (step == 0 && llama_vocab_get_add_bos(vocab))
        return llama_vocab_bos(vocab);
    return (llama_token)((int64_t)llama_vocab_n_tokens(vocab) * (text * OPENING + step + 1) /
                         (TEXTS * OPENING + 2));
}

/* One sampler serves all the texts: with no penalty, its history only moves the random numbers. */
static lk_status write_texts(lk_llama_trial *trial, lk_sampler *s)
{
    lk_status status = LK_OK;
    llama_token tokens[TEXTS];
    for (llama_pos step = 0; step < STEPS && status == LK_OK; step++) {
        for (int32_t text = 0; text < TEXTS && status == LK_OK; text++) {
            if (step < OPENING)
                tokens[text] = opening_token(vocab_of(trial), text, step);
            else
                status = lk_llama_sample(s, trial->context, text, NULL, &tokens[text]);
        }
        if (step == OPENING)
            trial->count = 0;
        if (status == LK_OK && !decode(trial, tokens, TEXTS, step))
            status = LK_ERR_CALLBACK;
    }
    return status;
}

lk_status lk_llama_trial_gather(lk_llama_trial *trial)
{
    llama_memory_clear(llama_get_memory(trial->context), true);
    lk_sampler *s = NULL;
    lk_status status = lk_sampler_create((size_t)llama_vocab_n_tokens(vocab_of(trial)), 0, &s);
    if (status == LK_OK)
        status = lk_sampler_set(s, LK_TOP_K, TOP_K);
    if (status == LK_OK)
        status = write_texts(trial, s);
    lk_sampler_destroy(s);
    return status;
}

void lk_llama_trial_close(lk_llama_trial *trial)
{
    llama_free(trial->context);
    free(trial->states);
}
