/* logitkit: the caller's own stages. docs/guides/engine.md has an example.
 *
 * logitkit.h includes this, and the rules at its top hold here too.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_STAGES_H
#define LOGITKIT_STAGES_H

#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LK_MAX_CUSTOM_STAGES (LK_SIZE_ONE * 8)   /* in a sampler; diversity is one */
#define LK_MAX_STAGE_CONTEXT (LK_SIZE_ONE * 128) /* bytes */

/** What a stage is shown, until it returns. Later releases may add fields at the end. */
typedef struct {
    size_t size;               /**< of this struct, in the linked library */
    const lk_sampler *sampler; /**< to read its settings and history */
    size_t n;                  /**< at least 1 */
    const int32_t *ids;        /**< ascending */

    /** Finite, edited, and not divided by the temperature. The stage may change them. They then
     * count as in a row: -inf drops a token, and +inf forces it. */
    float *logits;
    float best;         /**< the greatest of them */
    double temperature; /**< so far: a probability is in proportion to exp(logit / temperature) */
    bool forced;        /**< these tokens were +inf, and so are shown as 0 */

    void *scratch; /**< 8 * V bytes, aligned for any type */
} lk_survivor_list;

typedef struct {
    size_t size; /**< set to sizeof(lk_custom_stage) */

    /** For the trace; not the name of one of the library's stages. NOT copied. */
    const char *name;

    /** Any status but LK_OK fails the step with that status; LK_ERR_CALLBACK is there
     * for a failure of its own. It runs on the step's thread, and must not change the
     * sampler or use the step's workspace. A trace or a wide beam step runs it twice,
     * and needs the same result both times. */
    lk_status (*run)(void *context, lk_survivor_list *survivors);

    /** With a `context_size` of 0, the sampler and its copies all pass this pointer.
     * Otherwise each keeps so many bytes from it, and passes a pointer to its own. */
    void *context;
    size_t context_size;

    /** The lk_stage_name that it follows, wherever the order puts that stage and
     * whether or not it is on. With NULL it comes before them all, as a last edit
     * that lk_edited shows. Stages at one place run in the order of their first setting. */
    const char *after;

    size_t top_k; /**< if not 0, all but the best top_k survivors are dropped first */
} lk_custom_stage;

/** Adds a stage, or replaces the one of the same name. A NULL `run` removes it, as
 * lk_sampler_reset does. The name and the context must last as long as this
 * sampler, or any clone or copy, uses them. */
LK_CHECKED lk_status lk_sampler_set_stage(lk_sampler *s, const lk_custom_stage *stage);

#ifdef __cplusplus
}
#endif

#endif
