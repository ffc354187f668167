/* logitkit in a program built on llama.cpp.
 *
 * Compile logitkit-llama.c with that program, against its own llama.h, because llama.cpp's
 * sampler interface changes often. The rules at the top of logitkit.h hold here too.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_LLAMA_H
#define LOGITKIT_LLAMA_H

#include <llama.h>
#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The direct call ----------------------------------------------------- */

/* In place of llama_sampler_sample: draws from output `index` of the last llama_decode, and
 * accepts the token. It reads llama.cpp's own row, and fills no candidate array. `ws` may be
 * NULL. It fails as lk_sample and lk_sampler_accept do, and with LK_ERR_ARGUMENT for an output
 * that has no logits.
 *
 * After a backend sampler it draws among the candidates that were left. If the backend has already
 * picked a token, it accepts and returns that, as llama_sampler_sample does, and the settings
 * of `s` are not applied. */
lk_status lk_llama_sample(lk_sampler *s, struct llama_context *context, int32_t index,
                          lk_workspace *ws, llama_token *token);

/* ---- In a chain ---------------------------------------------------------- */

typedef enum {
    /* Ends a chain, as llama_sampler_init_dist does. It leaves one candidate, selected. */
    LK_LLAMA_DRAW,
    /* Goes before other samplers. It leaves the survivors, sorted, each with its probability,
     * and the logarithm of that as its logit. It draws nothing, so mirostat does not learn. */
    LK_LLAMA_FILTER
} lk_llama_role;

/* Wraps a sampler for llama_sampler_chain_add. On success the result owns `s`, and
 * llama_sampler_free destroys both. NULL for a bad argument or a failed allocation.
 *
 * The candidates may be in any order, and tokens that are missing from them are banned.
 * Tokens that are accepted before the first step are the prompt, unless `s` already has output.
 * llama_sampler_reset forgets the history and restarts the random numbers, but keeps the settings.
 *
 * llama.cpp gives a sampler no way to fail, and aborts if no token is selected. So a step that
 * fails leaves `on_failure` as the one candidate: pass the token that ends generation. But a
 * grammar aborts on a token that it ruled out, so if earlier samplers have ruled `on_failure` out,
 * it leaves the best that they allow. Read lk_llama_status after every token. */
struct llama_sampler *lk_llama_wrap(lk_sampler *s, lk_llama_role role, llama_token on_failure);

/* The sampler inside, to change its settings, give it a prompt or shift its context. It lives as
 * long as the wrapper, through llama_sampler_copy too. NULL if this is not a wrapper. */
lk_sampler *lk_llama_sampler(const struct llama_sampler *wrapper);

/* The first failure to apply, accept or copy since the wrapper was made or reset, or LK_OK. */
lk_status lk_llama_status(const struct llama_sampler *wrapper);

#ifdef __cplusplus
}
#endif

#endif
