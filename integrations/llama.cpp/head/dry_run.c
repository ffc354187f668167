#include "dry_run.h"

#include <stdlib.h>
#include <string.h>

/* llama.cpp 1.0.0 deprecates llama_decode, and build 9222 has nothing else. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { TEXTS = LK_HEAD_MAX_TEXTS, CHECKED_LOGITS = 1024 };

static bool keep_states(struct ggml_tensor *node, bool ask, void *context)
{
    lk_llama_dry_run *run = context;
    if (ask)
        return lk_llama_tail_watch(&run->tail, node);
    const size_t rows = (size_t)ggml_nrows(node);
    if (node->type == GGML_TYPE_F32 && (size_t)node->ne[0] == run->width &&
        run->count + rows <= TEXTS) {
        ggml_backend_tensor_get(node, run->states + run->count * run->width, 0,
                                rows * run->width * sizeof(float));
        run->count += rows;
    }
    return true;
}

static bool decode(const lk_llama_dry_run *run, llama_token *tokens, int32_t texts, llama_pos step)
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
    return llama_decode(run->context, batch) == 0;
}

static const struct llama_vocab *vocab_of(const lk_llama_dry_run *run)
{
    return llama_model_get_vocab(llama_get_model(run->context));
}

static bool gives_llamas_bits(const lk_llama_dry_run *run, lk_llama_matmul *matmul)
{
    const float *theirs = llama_get_logits_ith(run->context, -1);
    memcpy(matmul->state, run->states, matmul->scorer.width * sizeof *matmul->state);
    lk_llama_matmul_round_state(matmul);
    for (size_t i = 0; theirs && i < CHECKED_LOGITS; i++) {
        const int32_t id = (int32_t)((uint64_t)i * matmul->scorer.vocab / CHECKED_LOGITS);
        float ours;
        lk_llama_matmul_score(matmul, &id, 1, &ours);
        if (ours != theirs[id])
            return false;
    }
    return theirs != NULL;
}

static const char *objection(const lk_llama_dry_run *run)
{
    if (run->tail.stage != LK_TAIL_AT_LOGITS || run->count != 1)
        return "its weights are repacked or on a GPU, or more than a scale or a bias follows them";
    const struct ggml_tensor *weights = run->tail.formula.weights;
    if (!lk_llama_matmul_knows(weights->type))
        return "its weights are of a type that is not served on this CPU";
    /* head.c stores the hidden state in the row of logits, which takes two logits for each element.
     */
    if (weights->ne[1] != llama_vocab_n_tokens(vocab_of(run)) ||
        weights->ne[1] <= 2 * weights->ne[0] || run->width > LK_HEAD_MAX_WIDTH)
        return "its vocabulary is too small to gain";
    return NULL;
}

lk_status lk_llama_dry_run_open(lk_llama_dry_run *run, struct llama_model *model, int threads,
                                lk_llama_matmul *matmul, const char **idle)
{
    *run = (lk_llama_dry_run){.width = (size_t)llama_model_n_embd(model)};
    *idle = "it does not generate from tokens alone";
    if (llama_model_has_encoder(model) || !llama_model_has_decoder(model))
        return LK_OK;

    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = TEXTS * LK_HEAD_TEXT_LENGTH;
    params.n_batch = params.n_ubatch = params.n_seq_max = TEXTS;
    params.kv_unified = true;
    params.n_threads = params.n_threads_batch = threads;
    params.cb_eval = keep_states;
    params.cb_eval_user_data = run;
    run->states = calloc(TEXTS * run->width, sizeof *run->states);
    run->context = run->states ? llama_init_from_model(model, params) : NULL;
    if (!run->context)
        return LK_ERR_MEMORY;
    if (!decode(run, &(llama_token){0}, 1, 0))
        return LK_OK;

    *idle = objection(run);
    lk_status status = *idle ? LK_OK : lk_llama_matmul_open(matmul, &run->tail.formula);
    if (!*idle && status == LK_OK && !gives_llamas_bits(run, matmul))
        *idle = "llama.cpp computes it by other means than ggml's dot product";
    return status;
}

bool lk_llama_dry_run_decode(void *context, const int32_t *tokens, size_t n, size_t position,
                             float *hidden, float *logits)
{
    lk_llama_dry_run *run = context;
    const struct llama_vocab *vocab = vocab_of(run);
    const bool needs_bos = position == 0 && llama_vocab_get_add_bos(vocab);
    llama_token fed[TEXTS];
    for (size_t i = 0; i < n; i++)
        fed[i] = needs_bos ? llama_vocab_bos(vocab) : tokens[i];
    if (position == 0)
        llama_memory_clear(llama_get_memory(run->context), true);
    run->count = 0;
    if (!decode(run, fed, (int32_t)n, (llama_pos)position))
        return false;
    memcpy(hidden, run->states, n * run->width * sizeof *hidden);
    memcpy(logits, llama_get_logits(run->context),
           n * (size_t)llama_vocab_n_tokens(vocab) * sizeof *logits);
    return true;
}

void lk_llama_dry_run_close(lk_llama_dry_run *run)
{
    llama_free(run->context);
    free(run->states);
}
