/* Holds the other kinds of row against the dense row that they stand for. */
#ifndef TESTS_SUPPORT_ORACLE_KINDS_H
#define TESTS_SUPPORT_ORACLE_KINDS_H

#include "support/rows.h"

/* Some tokens of a row, in any order, with memory of exactly their size. It points into itself. */
typedef struct {
    lk_row row;
    lk_sparse sparse;
    int32_t *ids;
    void *logits;
} test_sparse;

/* The best n of a row, with any NaN counted as best, and with or without its logsumexp. */
test_sparse *sparse_top(rng *r, const test_row *dense, size_t n, bool with_logsumexp);
void sparse_free(test_sparse *s);

/* At times adds stages that drop and move tokens. With `wild`, they may fail or write NaN. */
void choose_own_stages(rng *r, lk_sampler *s, bool wild);

typedef struct {
    size_t settled, incomplete; /* draws from a row's best tokens */
    size_t screened, computed;  /* draws from a source */
} kind_tally;

/* Every call of a step must give on each kind what it gives on the dense row. The sampler, which
 * stays as it is, is at times given a dense bias and stages of the caller's. */
void compare_kinds(rng *r, const lk_sampler *s, const test_row *dense, bool wild,
                   kind_tally *count);

#endif
