/* The best continuations of some beams. */
#ifndef LK_METHODS_BEAM_STEP_H
#define LK_METHODS_BEAM_STEP_H

#include <logitkit/methods.h>

/* From the highest score. */
typedef struct {
    lk_continuation *items;
    size_t n, capacity;
} lk_continuations;

/* lk_beam_step, for samplers and scores that are valid. A failure leaves junk in `best`. */
lk_status lk_continue_beams(lk_sampler *const *samplers, const lk_row *rows, const double *scores,
                            size_t beams, lk_workspace *ws, lk_continuations *best);

#endif
