/* A row, fully sorted, and float64 probabilities over runs of it. */
#ifndef TESTS_SUPPORT_ORACLE_RANKING_H
#define TESTS_SUPPORT_ORACLE_RANKING_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    double logit;
    int32_t id;
} ranked;

/* The tokens that are not banned, best first. */
typedef struct {
    ranked *at;
    size_t count;
} ranking;

/* Survivors: places first to end - 1 of a ranking. */
typedef struct {
    size_t first, end;
    double temperature; /* above 0 */
} run;

/* NaN counts as a ban. If there is +inf, only those tokens stay, as 0. The caller frees `at`. */
ranking rank_row(const float *logits, size_t count);

run whole_run(const ranking *r, double temperature);

/* (z - best) / T for the token at a place. */
double run_exponent(const ranking *r, run survivors, size_t place);

/* The sum of exp over the survivors' exponents. */
double run_total(const ranking *r, run survivors);

double run_entropy(const ranking *r, run survivors);

#endif
