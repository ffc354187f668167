/* A running hash of results, to compare backends, builds and platforms bit for bit. */
#ifndef TESTS_SUPPORT_DIGEST_H
#define TESTS_SUPPORT_DIGEST_H

#include <stddef.h>
#include <stdint.h>

void digest_add(uint64_t *digest, uint64_t value);
void digest_double(uint64_t *digest, double value);

/* Every NaN counts as the same, since CPUs differ in the payloads that they make. */
void digest_floats(uint64_t *digest, const float *values, size_t count);

#endif
