/* Control of long generations, top-h, adaptive-p and saving, against a plain model of them. */
#ifndef TESTS_SUPPORT_ORACLE_CONTROL_H
#define TESTS_SUPPORT_ORACLE_CONTROL_H

#include "support/rng.h"

#include <logitkit/logitkit.h>

/* How often each case was met. */
typedef struct {
    size_t steps, loops, forced[4];
    size_t messages, waits, nudges; /* a message under way, an open character, a soft budget */
} control_tally;

/* A random sequence of calls, which ends early with a fuzzer's bytes. */
void play_control(rng *r, size_t calls, control_tally *count);

/* A sampler's saved bytes, for the caller to free. */
uint8_t *saved_bytes(const lk_sampler *s, size_t *size);

#endif
