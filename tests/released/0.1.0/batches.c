/* Batches of differing samplers, with idle slots, bitmasks and logprobs, on one to three threads.
 */
#include "inputs.h"

#include <logitkit/batch.h>

enum { CASES = 40, ROWS = 8, STEPS = 3 };

static float logits[ROWS * MOST_VOCAB];
static uint32_t bitmask[MOST_VOCAB / 32];

static void step(lk_pool *pool, lk_sampler *const *samplers, size_t vocab)
{
    int32_t tokens[ROWS];
    lk_status statuses[ROWS];
    const uint32_t *allowed[ROWS] = {NULL, bitmask, NULL, bitmask};
    FENCED(lk_logprobs, l);
    l.it = (lk_logprobs){.size = sizeof l.it};
    lk_logprobs *logprobs[ROWS] = {&l.it};
    FENCED(lk_batch, b);
    b.it = (lk_batch){.size = sizeof b.it,
                      .rows = ROWS,
                      .samplers = samplers,
                      .logits = logits,
                      .count = vocab,
                      .allowed = allowed,
                      .allowed_words = (vocab + 31) / 32,
                      .logprobs = logprobs,
                      .tokens = tokens,
                      .statuses = statuses};
    b.it.stride = vocab;
    const bool repeats_a_row = one_in(5);
    b.it.dtype = (lk_dtype)below(3);
    b.it.accept = !one_in(4);
    choose_bitmask(bitmask, b.it.allowed_words);
    for (size_t row = 0; row < ROWS; row++)
        choose_logits((char *)logits + row * vocab * (b.it.dtype == LK_F32 ? 4 : 2), b.it.dtype,
                      vocab);
    /* The release's stride of 0, which repeated the first row, is now refused. */
    const size_t row_size = vocab * (b.it.dtype == LK_F32 ? 4 : 2);
    for (size_t at = row_size; repeats_a_row && at < ROWS * row_size; at++)
        ((char *)logits)[at] = ((char *)logits)[at - row_size];
    MUST(lk_sample_batch(pool, &b.it));
    check_fence(l.fence);
    check_fence(b.fence);
    for (size_t row = 0; row < ROWS; row++)
        if (worked(statuses[row]))
            printf(" %d", tokens[row]);
    printf(" rank%zu;", l.it.rank);
}

int main(void)
{
    for (size_t number = 0; number < CASES; number++) {
        start_case("batch", number);
        size_t vocab = number % 5 ? choose_vocab() : MOST_VOCAB;
        lk_pool *pool;
        MUST(lk_pool_create(vocab, number % 4, &pool));
        lk_sampler *samplers[ROWS];
        for (size_t row = 0; row < ROWS; row++)
            samplers[row] = one_in(10) ? NULL : choose_sampler(vocab);
        for (size_t i = 0; i < STEPS; i++)
            step(pool, samplers, vocab);
        printf("\n");
        for (size_t row = 0; row < ROWS; row++)
            lk_sampler_destroy(samplers[row]);
        lk_pool_destroy(pool);
    }
    return 0;
}
