/* The watermark through any sequence of calls, against a plain model of it. */
#ifndef TESTS_SUPPORT_ORACLE_MARKS_H
#define TESTS_SUPPORT_ORACLE_MARKS_H

#include "support/rng.h"

/* How many draws fell to the key and to the seed. */
typedef struct {
    size_t keyed, seeded;
} mark_tally;

/* A random sequence of calls, which ends early with a fuzzer's bytes. */
void play_marks(rng *r, size_t calls, mark_tally *count);

#endif
