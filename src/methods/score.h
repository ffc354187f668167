/* Logprobs of a token that a step has chosen by other means than its draw. */
#ifndef LK_METHODS_SCORE_H
#define LK_METHODS_SCORE_H

#include "step/step.h"

/* For a settled step, whose run is of no more use afterwards. */
lk_status lk_score_chosen(lk_step *step, int32_t token, lk_logprobs *logprobs);

#endif
