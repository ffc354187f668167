/* Made-up heads with the structure of real ones: a mean, a few strong directions, and noise. A
 * seed gives the same on every platform. */
#ifndef TESTS_C_HEAD_TOY_H
#define TESTS_C_HEAD_TOY_H

#include <logitkit/head.h>

#include "base/lazy_row.h"
#include "head/code.h"
#include "support/runner.h"

enum { TOY_TOPICS = 6, TOY_SAMPLES = 24 };

typedef struct {
    size_t vocab, width;
    float *topics; /* and the mean after them */
    float *values, *bias;
    float *samples; /* TOY_SAMPLES states */
    lk_head_weights weights;
} toy;

toy *toy_create(rng *r, size_t vocab, size_t width);
void toy_destroy(toy *t);

/* About normal, with a variance of 1. */
float toy_noise(rng *r);

void toy_state(const toy *t, rng *r, float *state);

/* Tuned on the toy's samples. */
lk_head *toy_head(const toy *t, double risk, uint64_t seed);

/* Every code that an index can have: those of the default risk, and last the proof's. */
enum { TOY_CODES = LK_CODES_WITH_RISK + 1, TOY_PROOF = TOY_CODES - 1 };
lk_head *toy_head_in_code(const toy *t, size_t sample_count, size_t code, uint64_t seed);

/* A parallel-for of up to TOY_THREADS tasks, which runs them last to first and counts its calls. */
enum { TOY_THREADS = 3 };
lk_head_threads toy_threads(size_t *calls);

/* `size` is filled in. */
lk_head_query *query_with(const lk_head *head, lk_head_query_options options);
lk_head_query *query_of(const lk_head *head);
lk_head_info info_of(const lk_head *head);
lk_head_report report_of(const lk_head_query *query);

/* Gives the query a state. */
lk_lazy_row *lazy_row_of(lk_head_query *query, const float *state);

/* Every token's bound, after tightening if asked; NULL if the source has none. */
const float *all_bounds(lk_lazy_row *lazy, bool tightened);

/* Holds both bounds of every token against its logit. False if the state has no bounds. */
bool expect_bounds_hold(lk_head_query *query, const float *state);

#endif
