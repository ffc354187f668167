/* Made-up heads with the structure of real ones: a mean, a few strong directions, and noise. A
 * seed gives the same on every platform. */
#ifndef TESTS_HEAD_TOY_H
#define TESTS_HEAD_TOY_H

#include <logitkit/head.h>

#include "base/source.h"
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

lk_head_query *query_of(const lk_head *head);
lk_head_info info_of(const lk_head *head);
lk_head_report report_of(const lk_head_query *query);

/* Gives the query a state. */
lk_source *source_of(lk_head_query *query, const float *state);

/* Every token's bound, after tightening if asked; NULL if the source has none. */
const float *all_bounds(lk_source *source, bool tightened);

/* Holds both bounds of every token against its logit. False if the state has no bounds. */
bool expect_bounds_hold(lk_head_query *query, const float *state);

#endif
