/* What the methods' tests share: a workspace, vectors, and float64 formulas over whole rows. */
#ifndef TESTS_C_METHODS_INPUTS_H
#define TESTS_C_METHODS_INPUTS_H

#include <logitkit/methods.h>

#include "support/rows.h"
#include "support/runner.h"

#define LONGEST_ROW ((size_t)131101)

/* Workspace 0 or 1, for up to LONGEST_ROW tokens. They last as long as the program. */
lk_workspace *workspace(size_t which);

/* Mostly short, at times long enough that the survivors stay in the row. */
size_t choose_vocab(rng *r);

/* Finite logits of a model's magnitudes, in any type. */
test_row row_ordinary(rng *r, size_t count);

#define FLOATS(...) ((const float[]){__VA_ARGS__})
#define ROW(...) \
    ((lk_row){.logits = FLOATS(__VA_ARGS__), .count = sizeof FLOATS(__VA_ARGS__) / sizeof(float)})

typedef struct {
    lk_vectors vectors;
    test_row elements; /* with NaN between the vectors, where the stride leaves room */
} test_vectors;

/* Some are zero, some repeat or oppose another, and some are tiny or huge. */
test_vectors vectors_random(rng *r, size_t count, size_t dimension);
size_t choose_dimension(rng *r);

double oracle_cosine(const test_vectors *a, size_t i, const test_vectors *b, size_t j);

/* A row as the stages see it, and its log-softmax. The arrays are the caller's to free. */
typedef struct {
    lk_status status;
    double *logits, *logprobs;
    double best, log_sum;
} oracle_row;

oracle_row oracle_read(const test_row *t, double temperature);
void oracle_row_free(oracle_row *row);

#endif
