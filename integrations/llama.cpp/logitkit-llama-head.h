/* Skipping the LM head in a program of your own, on an unmodified llama.cpp.
 *
 * llama.cpp stops at the last hidden state, and logitkit computes the logits of only the tokens
 * that could be drawn, with ggml's own dot product on ggml's threads. The token is the one that
 * lk_llama_sample would have drawn: logitkit/head.h states that guarantee.
 *
 *     struct llama_context_params params = llama_context_default_params();
 *     lk_llama_head_create(model, LK_HEAD_RISK, "cache", &params, &head);
 *     context = llama_init_from_model(model, params);
 *     ...
 *     llama_decode(context, batch);
 *     lk_llama_head_sample(head, sampler, context, -1, NULL, &token);
 *
 * Compile the files in head/ and logitkit-llama.c with the program, and link ggml-base and
 * ggml-cpu too. The rules at the top of logitkit.h hold here, as far as ggml allows.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_LLAMA_HEAD_H
#define LOGITKIT_LLAMA_HEAD_H

#include "logitkit-llama.h"

#include <logitkit/head.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It serves one context, and one thread at a time. */
typedef struct lk_llama_head lk_llama_head;

/* Prepares to skip the LM head in the context that `params` will create. It sets their cb_eval,
 * which must be NULL. The caller destroys the head after that context, and before the model.
 *
 * If the folder `cache`, which may be NULL, has no index of this LM head, the model generates some
 * text to give sample hidden states, and an index is built and saved there. That takes seconds, on
 * the context's threads. logitkit/cache.h has the cache's rules. If this model's LM head cannot be
 * skipped, the call still succeeds, and lk_llama_head_describe says why.
 *
 * BEWARE: where the LM head was skipped, llama_get_logits_ith gives a row of NaN. Read that
 * context's outputs with the two calls below, or call lk_llama_head_fill first. */
lk_status lk_llama_head_create(struct llama_model *model, double risk, const char *cache,
                               struct llama_context_params *params, lk_llama_head **out);
void lk_llama_head_destroy(lk_llama_head *head); /* NULL is fine */

/* lk_llama_sample, for a context with a head. */
lk_status lk_llama_head_sample(lk_llama_head *head, lk_sampler *s, struct llama_context *context,
                               int32_t index, lk_workspace *ws, llama_token *token);

/* The row of an output, for any of logitkit's steps: with a bitmask, logprobs or a trace. It lasts
 * until the next llama_decode or call on this head. LK_ERR_UNSUPPORTED after a backend sampler.
 *
 * Both calls allocate only when the context's number of threads has changed, though ggml does
 * whenever it starts its threads. */
lk_status lk_llama_head_row(lk_llama_head *head, struct llama_context *context, int32_t index,
                            lk_row *row);

/* Computes an output's logits, if they were skipped, into the row that llama_get_logits_ith gives,
 * bit for bit as llama.cpp would. Any of llama.cpp's own calls may then read it. */
lk_status lk_llama_head_fill(lk_llama_head *head, struct llama_context *context, int32_t index);

typedef struct {
    const char *idle; /* why this model's LM head is never skipped, or NULL; static */
    bool built;       /* the index did not come from the cache */
    bool cached;      /* it is there now */

    /* Of the output last asked for. */
    bool skipped;          /* llama.cpp did not compute its row */
    lk_head_report report; /* what it has cost, if so */
} lk_llama_head_info;

lk_status lk_llama_head_describe(const lk_llama_head *head, lk_llama_head_info *info);

#ifdef __cplusplus
}
#endif

#endif
