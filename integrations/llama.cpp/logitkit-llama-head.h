/* Sampling from the hidden state, inside an unchanged llama.cpp.
 *
 * llama.cpp stops before the model's head, and logitkit scores only the tokens that can matter,
 * with ggml's own dot product on ggml's threads. The token is the one that lk_llama_sample would
 * have drawn: logitkit/head.h has the contract.
 *
 *     struct llama_context_params params = llama_context_default_params();
 *     lk_llama_head_create(model, LK_HEAD_RISK, "cache", &params, &head);
 *     context = llama_init_from_model(model, params);
 *     ...
 *     llama_decode(context, batch);
 *     lk_llama_head_sample(head, sampler, context, -1, NULL, &token);
 *
 * Compile the files in head/ and logitkit-llama.c with the program, and link ggml-base and
 * ggml-cpu too. The rules at the top of logitkit.h hold here, as far as ggml keeps them.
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

/* Makes a head for the context that `params` will create, and takes their cb_eval, which must be
 * NULL. The caller destroys the head after that context, and before the model.
 *
 * Without an index in the folder `cache`, which may be NULL, it lets the model write some text for
 * sample states, builds an index and saves it there: seconds of work on the context's threads.
 * logitkit/cache.h has the cache's rules. For a model that it cannot serve, it succeeds and is
 * idle.
 *
 * BEWARE: where the head was skipped, llama_get_logits_ith gives a row of NaN. Read that context's
 * outputs with the two calls below, or call lk_llama_head_fill first. */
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
 * with llama.cpp's bits. Any of llama.cpp's own calls may then read it. */
lk_status lk_llama_head_fill(lk_llama_head *head, struct llama_context *context, int32_t index);

typedef struct {
    const char *idle; /* why this model's head is left to llama.cpp, or NULL; static */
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
