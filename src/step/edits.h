/* The arithmetic of the edits, which their bounds repeat. */
#ifndef LK_STEP_EDITS_H
#define LK_STEP_EDITS_H

#include "step/state.h"

/* An edit that is one function of the logit, for all tokens of a set. */
typedef float lk_logit_map(float logit, float parameter);

lk_penalties lk_penalties_of(const lk_sampler *s);

/* For the logits of the counted tokens, in the counts' own order. */
void lk_penalize_counted(const lk_step *step, const lk_penalties *penalties, float *logits);

/* The repetition penalty that the source's tokens get; 1 while it is off. */
float lk_source_penalty(const lk_sampler *s);

/* The share of its own size that a stop token's logit rises by; 0 while it is off. */
float lk_stop_decay(const lk_sampler *s);

float lk_map_about_origin(const lk_step *step, lk_logit_map *map, float parameter, float logit);

float lk_decayed(float logit, float share);

#endif
