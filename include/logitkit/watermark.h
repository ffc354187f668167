/* logitkit: a watermark in the drawn tokens, and its detector.
 *
 * A secret key and the last few tokens choose the next one in place of the seed.
 * Over keys, each token keeps its probability. The definition is that of vLLM's
 * "gumbel" watermark, so each library finds the other's text.
 *
 * The rules at the top of logitkit.h hold here too. docs/guides/decoding.md has the
 * formulas and the limits.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_WATERMARK_H
#define LOGITKIT_WATERMARK_H

#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LK_MAX_WATERMARK_CONTEXT (LK_SIZE_ONE * 64) /* tokens */

typedef struct {
    size_t size;  /**< set to sizeof(lk_watermark) */
    uint64_t key; /**< secret, so choose it at random; 0 is a key too, and does not mean off */
    size_t context_width; /**< how many last tokens of output join the key; 0 means 4 */

    /** Leaves the first context_width tokens to the seed, so that its replies differ
     * on stream 0 too, and also each token whose context is in the prompt. The detector ignores it.
     */
    bool whole_history;
} lk_watermark;

/** Marks the tokens of lk_sample, lk_sample_logprobs, batches and lk_verify_draft. NULL
 * removes it, as lk_sampler_reset does. Probabilities and logprobs do not change.
 *
 * Where the key's noise would be used twice, the seed draws as usual: after a context
 * that has occurred before, in a second draw at one position, and at the positions
 * that lk_sampler_backtrack took back. On any stream but 0 it also draws a few tokens,
 * so that n choices differ. Stream 0 gives vLLM's text. */
LK_CHECKED lk_status lk_sampler_set_watermark(lk_sampler *s, const lk_watermark *watermark);

typedef struct {
    size_t size;    /**< set to sizeof(lk_watermark_evidence) */
    size_t scored;  /**< out: the tokens whose context had not occurred before */
    double score;   /**< out: about `scored` for text without this watermark */
    double p_value; /**< out: the chance of so high a score in such text */
} lk_watermark_evidence;

/** Looks for the watermark in an output, or any part of one, without its prompt. It
 * takes up to LK_MAX_HISTORY ids, none negative, and allocates up to 16 bytes for each. */
LK_CHECKED lk_status lk_detect_watermark(const lk_watermark *watermark, const int32_t *tokens,
                                         size_t n, lk_watermark_evidence *evidence);

#ifdef __cplusplus
}
#endif

#endif
