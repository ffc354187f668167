/* Needs both libraries, and so SLEEF, OpenMP and hwloc. It is C99 and C++11 alike. */
#include <logitkit/batch.h>

#include <stdio.h>
#include <string.h>

enum { ROWS = 2, VOCAB = 400000 }; /* work enough for threads */

static float logits[ROWS][VOCAB], exps[VOCAB];

int main(void)
{
    lk_sampler *samplers[ROWS];
    int32_t tokens[ROWS];
    lk_status statuses[ROWS];
    lk_batch batch;
    memset(&batch, 0, sizeof batch);
    batch.size = sizeof batch;
    batch.rows = ROWS;
    batch.samplers = samplers;
    batch.logits = logits;
    batch.count = batch.stride = VOCAB;
    batch.tokens = tokens;
    batch.statuses = statuses;
    logits[0][7] = logits[1][11] = 60;

    lk_row row = {logits[0], VOCAB, LK_F32, NULL, 0};
    lk_pool *pool;
    if (lk_sampler_create(VOCAB, 1, &samplers[0]) || lk_sampler_clone(samplers[0], &samplers[1]) ||
        lk_pool_create(VOCAB, 0, &pool) || lk_sample_batch(pool, &batch) || lk_exp(&row, exps))
        return 1;
    return printf("tokens %d %d, exp %g\n", (int)tokens[0], (int)tokens[1], exps[0]) < 0;
}
