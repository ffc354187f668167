/* logitkit: the logprobs and ranks of tokens that the caller names.
 *
 * For a prompt's logprobs, perplexity and multiple choice. The rules at the top of
 * logitkit.h hold here too. batch.h scores a matrix on several cores.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_SCORE_H
#define LOGITKIT_SCORE_H

#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t size; /**< set to sizeof(lk_scores) */
    lk_logprobs_mode mode;

    const int32_t *ids; /**< in 0..V-1, in any order; they may repeat */
    size_t n;           /**< up to LK_MAX_VOCAB; may be 0 */
    float *logprobs;    /**< room for n; -inf for a token that is banned or dropped */
    uint32_t *ranks;    /**< optional, room for n; 0 for such a token */

    /** The best tokens too, in rank order. Where fewer are left, -1 and -inf follow them. */
    size_t top_n;        /**< up to LK_MAX_VOCAB; may be 0 */
    int32_t *top_ids;    /**< room for top_n */
    float *top_logprobs; /**< room for top_n */
} lk_scores;

/** Gives each token the very logprob and rank that lk_sample_logprobs would report on
 * drawing it. It draws nothing, and changes no later step. To score a text under a
 * sampler's settings, accept each token after scoring it. Mirostat and adaptive-p then
 * learn as if it had been drawn, if it was ids[0] of the last processed scores.
 *
 * Processed scores run the step, and fail as it does. Raw scores know no ban, not even
 * the bitmask, so any NaN is LK_ERR_NAN unless the sampler has skip_nan. A row of only
 * the best tokens is LK_ERR_INCOMPLETE if a named token may be an unlisted one.
 *
 * `s` may be NULL, for a new sampler whose V is the row's count. The row must then be
 * dense, and `ws` must be given. */
LK_CHECKED lk_status lk_score(lk_sampler *s, const lk_row *row, lk_workspace *ws,
                              const lk_scores *scores);

#ifdef __cplusplus
}
#endif

#endif
