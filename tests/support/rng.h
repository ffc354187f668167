/* The tests' source of choices: a seeded generator, or a fuzzer's bytes. It uses
 * integer arithmetic alone, so a seed means the same on every platform.
 *
 * C leaves the order of a call's arguments open: make one choice a statement
 * wherever the result must not depend on the compiler. */
#ifndef TESTS_SUPPORT_RNG_H
#define TESTS_SUPPORT_RNG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t state;
    const uint8_t *bytes; /* choices come from here while any are left */
    size_t bytes_left;
} rng;

rng rng_seeded(uint64_t seed);
rng rng_from_bytes(const uint8_t *bytes, size_t size);

/* A seeded generator for bulk data, at the cost of a few of a fuzzer's bytes. */
rng rng_fork(rng *r);

uint64_t rng_u64(rng *r);
uint32_t rng_u32(rng *r);
size_t rng_below(rng *r, size_t bound);                    /* bound is at least 1 */
size_t rng_between(rng *r, size_t least, size_t greatest); /* both possible */
bool rng_one_in(rng *r, size_t n);
double rng_unit(rng *r); /* in [0, 1) */

#define RNG_PICK(r, array) ((array)[rng_below(r, sizeof(array) / sizeof((array)[0]))])

#endif
