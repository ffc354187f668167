/* Steps from a hidden state, held against the same steps on its whole row. */
#ifndef TESTS_C_HEAD_TRIALS_H
#define TESTS_C_HEAD_TRIALS_H

#include "c/head/toy.h"
#include "support/oracle/choices.h"

/* Random stages, bans, edits and history, mostly with a first cut that a screen can serve; and at
 * times a bitmask on the row, which is the state's whole row. */
void choose_trial(rng *r, twin *t, const palette *p, test_row *whole);

/* The same status, survivors, probabilities and token from a head's row as from the whole one,
 * whose bitmask it gets. */
void expect_same_step(const twin *t, lk_row row, const test_row *whole, lk_workspace *ws, double u);

#endif
