/* Providers of candidates: each kind of row has a way to list its best few tokens without working
 * on all of them. shortlist.c tries the step on such a list, and asks for a longer one. */
#ifndef LK_STEP_PROVIDERS_H
#define LK_STEP_PROVIDERS_H

#include "step/state.h"

/* What a provider is asked for. */
typedef struct {
    size_t round;     /* from 0 */
    size_t count;     /* about so many tokens are thought to be needed */
    lk_advice advice; /* from the last round */
} lk_ask;

typedef struct {
    lk_list list; /* in id order, with raw logits */
    float floor;  /* every other token ends up below this; -FLT_MAX if all of them are banned */
    bool as_row;  /* the list is to be laid out as a row */
} lk_candidates;

/* The list lives in the scratch. Between rounds a provider may keep its bounds in the step's view.
 * False if the row is not of its kind, or if the whole row would be quicker. */
typedef bool lk_provider(lk_step *step, const lk_ask *ask, lk_candidates *out, lk_scratch *scratch);

lk_provider lk_provide_sparse; /* the best of a sparse row's tokens */
lk_provider lk_provide_masked; /* all that a tight bitmask, or a short list of ids, allows */
lk_provider lk_provide_dense;  /* the best by their raw logits, while no edit can raise one */
lk_provider lk_provide_scored; /* the best by a lazy row's upper bounds: screen.c */

#endif
