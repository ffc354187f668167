/* Holds each result of a step against the oracle's. */
#ifndef TESTS_SUPPORT_ORACLE_COMPARE_H
#define TESTS_SUPPORT_ORACLE_COMPARE_H

#include "support/oracle/step.h"

/* The promised relative error of a probability whose exponent is (z - best) / T. */
double softmax_tolerance(double exponent);

/* Judges the logprob of the token at a place. `total` is run_total of `over`. */
bool logprob_is_right(const ranking *ranks, run over, double total, size_t place, float got);

/* Survivors, distribution, entropy, draws at chosen u, and one seeded draw with
 * logprobs, whose token it returns. If the step fails, they must all fail alike,
 * and it returns -1. */
int32_t compare_results(const oracle_step *step, rng *r);

void compare_trace(const oracle_step *step, rng *r);

/* oracle_step_run, then compare_results. */
int32_t compare_step(twin *t, const test_row *row, lk_workspace *ws, rng *r, tally *count);

#endif
