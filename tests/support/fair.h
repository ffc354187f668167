/* The chi-square test of counts against their probabilities. */
#ifndef TESTS_SUPPORT_FAIR_H
#define TESTS_SUPPORT_FAIR_H

#include <stddef.h>

/* Fails about once in a million fair runs, by the Wilson-Hilferty approximation. */
void expect_fair(const size_t *seen, const double *probs, size_t bins, size_t draws);

#endif
