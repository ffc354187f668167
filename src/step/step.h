/* One step: a row of any kind, through a sampler's bans, edits and stages, to its survivors. */
#ifndef LK_STEP_STEP_H
#define LK_STEP_STEP_H

#include "step/state.h"

/* Checks a row as far as that is possible without reading its logits. */
lk_status lk_row_check(const lk_row *row, size_t vocab);

/* Checks the arguments, and finds a workspace. */
lk_status lk_step_begin(lk_step *step, lk_sampler *s, const lk_row *row, lk_workspace *ws,
                        lk_step_options options);

/* The bans, the edits and the first stages, on every token that the row has. */
lk_status lk_step_run_edits(lk_step *step);

/* Runs the bans, edits and stages by the fastest path. The survivors are then the whole row's,
 * though some of weight 0 may be missing: see lk_rest_may_matter. */
lk_status lk_step_settle(lk_step *step);

/* lk_step_begin, then lk_step_settle. */
lk_status lk_step_run(lk_step *step, lk_sampler *s, const lk_row *row, lk_workspace *ws,
                      lk_step_options options);

/* Holds every logit that the row has, ignoring its bitmask. They are not scanned yet. */
lk_status lk_step_load_raw(lk_step *step);

/* Makes the step's run that of the raw row, with no ban, no edit and NaN left out. */
lk_status lk_step_switch_to_raw(lk_step *step);

/* The survivor that the watermark picks, or -1 if it leaves this draw to the seed. */
static inline int32_t lk_step_marked(const lk_step *step)
{
    const lk_watermark_state *watermark = &step->s->state.watermark;
    return watermark->choose ? watermark->choose(step->s, &step->run, step->ws->scratch) : -1;
}

/* Draws a token at the options' `u`, or else by the watermark or the sampler's own random number.
 * It leaves the sampler as it was. The caller records `feedback` once nothing else can fail. */
int32_t lk_step_draw(lk_step *step, lk_feedback *feedback);

/* ---- outputs.c ---- */

lk_status lk_logprobs_check(const lk_logprobs *logprobs);

/* The logprobs of a drawn token. Raw ones replace the step's survivors by the raw row. */
lk_status lk_step_logprobs(lk_step *step, int32_t token, lk_logprobs *out);

/* Fills the outputs from the best tokens in rank order. The rank is 0 unless `drawn` is one. */
void lk_write_logprobs(const lk_list *ranked, lk_rank drawn, float best, double temperature,
                       double log_total, lk_logprobs *out);

#endif
