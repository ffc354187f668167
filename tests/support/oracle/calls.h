/* Any sequence of calls on one sampler, held against the oracle and against a
 * sampler rebuilt from scratch. Seeded tests and the fuzzer share it. */
#ifndef TESTS_SUPPORT_ORACLE_CALLS_H
#define TESTS_SUPPORT_ORACLE_CALLS_H

#include "support/oracle/step.h"

/* Makes `calls` calls, or fewer if a fuzzer's bytes run out, and then one last step.
 * With `wild`, logits, ids and parameters may be any bits. */
void play_calls(rng *r, size_t vocab, size_t calls, bool wild, tally *count);

#endif
