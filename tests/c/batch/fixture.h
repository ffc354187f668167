/* A batch that owns its arrays. */
#ifndef TESTS_C_BATCH_FIXTURE_H
#define TESTS_C_BATCH_FIXTURE_H

#include <logitkit/batch.h>

#include "support/runner.h"

/* Rows of this length, this many, are work enough for threads. */
#define WIDE ((size_t)32000)
#define MANY ((size_t)24)

typedef struct {
    lk_batch batch;
    lk_sampler **samplers;
    float *logits;
} fixture;

/* Broad float32 rows, each with a sampler of its own seed. Equal calls give equal batches. */
fixture fixture_make(size_t rows, size_t vocab);
void fixture_free(fixture *f);

lk_pool *pool_make(size_t vocab, size_t threads);

/* Runs the batch. Whether each row gave the token that lk_sample gives a clone. It makes no
 * assertion, so that a forked child or another thread may call it. */
bool samples_like_single_rows(lk_pool *pool, const fixture *f);

#endif
