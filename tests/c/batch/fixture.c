#include "c/batch/fixture.h"

#include "support/rows.h"

#include <stdlib.h>

/* LLVM's OpenMP runtime loses some memory of its own when a team grows. */
const char *__lsan_default_suppressions(void)
{
    return "leak:libomp";
}

fixture fixture_make(size_t rows, size_t vocab)
{
    fixture f = {.samplers = allocate(rows, sizeof(lk_sampler *)),
                 .logits = allocate(rows * vocab, sizeof(float))};
    rng r = rng_seeded(1);
    for (size_t i = 0; i < rows; i++) {
        fill_logits(&r, SHAPE_BROAD, f.logits + i * vocab, vocab);
        OK(lk_sampler_create(vocab, i, &f.samplers[i]));
    }
    f.batch = (lk_batch){.size = sizeof(lk_batch),
                         .rows = rows,
                         .samplers = f.samplers,
                         .logits = f.logits,
                         .count = vocab,
                         .stride = vocab,
                         .tokens = allocate(rows, sizeof(int32_t)),
                         .statuses = allocate(rows, sizeof(lk_status))};
    return f;
}

void fixture_free(fixture *f)
{
    for (size_t i = 0; i < f->batch.rows; i++)
        lk_sampler_destroy(f->samplers[i]);
    free(f->samplers);
    free(f->logits);
    free(f->batch.tokens);
    free(f->batch.statuses);
}

lk_pool *pool_make(size_t vocab, size_t threads)
{
    lk_pool *pool = NULL;
    OK(lk_pool_create(vocab, threads, &pool));
    return pool;
}

bool samples_like_single_rows(lk_pool *pool, const fixture *f)
{
    const lk_batch *batch = &f->batch;
    int32_t *wanted = calloc(batch->rows, sizeof *wanted);
    bool alike = wanted;
    for (size_t i = 0; alike && i < batch->rows; i++) {
        lk_row row = {.logits = f->logits + i * batch->stride, .count = batch->count};
        lk_sampler *clone = NULL;
        alike = lk_sampler_clone(f->samplers[i], &clone) == LK_OK &&
                lk_sample(clone, &row, NULL, &wanted[i]) == LK_OK;
        lk_sampler_destroy(clone);
    }
    alike = alike && lk_sample_batch(pool, batch) == LK_OK;
    for (size_t i = 0; alike && i < batch->rows; i++)
        alike = batch->statuses[i] == LK_OK && batch->tokens[i] == wanted[i];
    free(wanted);
    return alike;
}
