/* A call on split rows, and what one machine makes of it. A seed gives the same in any process. */
#ifndef TESTS_C_SHARD_CASES_H
#define TESTS_C_SHARD_CASES_H

#include <logitkit/shard.h>

#include "support/rows.h"

enum { MOST_RANKS = 64, MOST_ROWS = 4 };

typedef struct {
    size_t ranks, rows;
    size_t cuts[MOST_RANKS + 1]; /* rank r has the logits from cuts[r] to cuts[r + 1] */
    uint64_t widened;            /* a bit for each rank that has them as float32 */
    bool accept;
    struct {
        lk_sampler *sampler;
        test_row row, bias;
        lk_logprobs logprobs; /* none while its size is 0 */
    } each[MOST_ROWS];
} split_case;

/* Any settings, rows and slices, with about `vocab` tokens. */
split_case case_random(rng *r, size_t ranks, size_t vocab);

/* One row in even slices, under a new sampler. The case owns the row. */
split_case case_even(test_row row, size_t ranks);

void case_free(split_case *c);

/* One rank's arguments and results, in memory of exactly their size. It points into itself. */
typedef struct {
    lk_shards call;
    lk_sampler *samplers[MOST_ROWS];
    lk_row slices[MOST_ROWS];
    lk_logprobs requests[MOST_ROWS], *logprobs[MOST_ROWS];
    int32_t tokens[MOST_ROWS];
    lk_status statuses[MOST_ROWS], status;
    void *memory[MOST_ROWS];
} share;

/* Each has clones of the case's samplers. */
share *share_of_rank(const split_case *c, size_t rank);
share *share_on_one_machine(const split_case *c); /* with its results */
void share_free(share *s);

void expect_same_sampler(const lk_sampler *got, const lk_sampler *want);

/* The statuses, tokens, logprobs and samplers must be the same to the bit. */
void expect_same_results(const share *got, const share *want);

#endif
