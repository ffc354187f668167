/* logitkit: what each ban, edit and stage did to a row.
 *
 * logitkit.h includes this, and the rules at its top hold here too.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_TRACE_H
#define LOGITKIT_TRACE_H

#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LK_TRACE_PHASES 40 /* no step has more */

/** The row after one phase of a step. The first phase is "raw". Then come those
 * in use, in the order that they run:
 * - bans: "bitmask", "allowed_ids", "no_repeat_ngram_size", "source_ngram_size",
 *   "banned_sequences", "min_tokens", "begin_suppress_tokens"
 * - edits: "bias" (of all three kinds), "source_repetition_penalty",
 *   "repetition_penalty", "frequency_presence", "dry", "stop_decay",
 *   "reasoning_soft_budget"
 * - or in place of all those, what forces the token: "length_limit",
 *   "forced_tokens", "reasoning_budget" or "loop"
 * - stages: those of lk_stage_name, "mirostat", "adaptive_p", "diversity" and the
 *   caller's own
 * - "watermark", which keeps the token that its key picks */
typedef struct {
    const char *name; /**< static, or that of a caller's stage */
    size_t survivors;
    double kept;    /**< the survivors' share of the probability that came into this phase */
    double entropy; /**< of the survivors, in nats */
    double temperature;
} lk_trace_phase;

/** One token after one phase. Once dropped, it has logit -inf, probability 0 and rank 0. */
typedef struct {
    float logit; /**< edited, and not divided by the temperature */
    float prob;
    uint32_t rank;
} lk_trace_cell;

typedef struct {
    int32_t id;
    const char *dropped_by; /**< a phase's name, "raw" too; NULL for a survivor */
    lk_trace_cell after[LK_TRACE_PHASES];
} lk_trace_token;

typedef struct {
    size_t size;            /**< set to sizeof(lk_trace) */
    const int32_t *ids;     /**< n tokens to follow, or NULL for the raw row's best n */
    size_t n;               /**< may be 0 */
    lk_trace_token *tokens; /**< room for n */

    size_t token_count; /**< out: n, or fewer when the raw row has fewer that are not banned */
    size_t phase_count; /**< out */
    lk_trace_phase phases[LK_TRACE_PHASES]; /**< out */
    bool bans_yielded; /**< out: bans_yield lifted bans, whose phases are then left out */
} lk_trace;

/** Runs the step, draws nothing, and reports what each ban, edit and stage did.
 * Ranking a followed token takes up to one pass over the row for each phase, and a
 * sparse row costs as a whole one. Its figures are of the listed tokens alone. */
LK_CHECKED lk_status lk_sample_trace(lk_sampler *s, const lk_row *row, lk_workspace *ws,
                                     lk_trace *trace);

#ifdef __cplusplus
}
#endif

#endif
