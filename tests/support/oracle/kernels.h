/* Every public kernel on one row, held against float64. */
#ifndef TESTS_SUPPORT_ORACLE_KERNELS_H
#define TESTS_SUPPORT_ORACLE_KERNELS_H

#include "support/oracle/step.h"

/* Returns a digest of the outputs' bits, on which all backends must agree. It leaves
 * out lk_exp and lk_log, which not every build has. */
uint64_t compare_kernels(const test_row *row, rng *r, tally *count);

/* The same for lk_exp and lk_log, or 0 in a build without them. */
uint64_t compare_exp_and_log(const test_row *row);

#endif
