/* What each fuzz target defines, for libFuzzer and for the replay of its corpus.
 * A failed check fails the running test, or ends the fuzzer. */
#ifndef TESTS_FUZZ_TARGET_H
#define TESTS_FUZZ_TARGET_H

#include <stddef.h>
#include <stdint.h>

/* An input up to this size makes few calls on short rows, so thousands of them run each second. */
enum { SMALL_INPUT = 128 };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#endif
