#include "support/loaded.h"

#include <stdlib.h>

#include "support/runner.h"

lk_sampler *indexed_sampler(size_t vocab)
{
    lk_sampler *s;
    OK(lk_sampler_create(vocab, 1, &s));
    OK(lk_sampler_set(s, LK_REPETITION_PENALTY, 1.25));
    OK(lk_sampler_set(s, LK_FREQUENCY_PENALTY, 0.001));
    OK(lk_sampler_set(s, LK_NO_REPEAT_NGRAM_SIZE, 4));
    OK(lk_sampler_set(s, LK_DRY_MULTIPLIER, 0.8));
    OK(lk_sampler_set(s, LK_MIROSTAT, 2));
    return s;
}

void set_every_plain_list(lk_sampler *s, const int32_t *ids, size_t n)
{
    float *bias = allocate(n, sizeof *bias);
    for (size_t i = 0; i < n; i++)
        bias[i] = 0.5F;
    OK(lk_sampler_set_bias(s, ids, bias, n));
    OK(lk_sampler_set_allowed(s, ids, n));
    OK(lk_sampler_set_stop_tokens(s, ids, n));
    OK(lk_sampler_set_source(s, ids, n));
    free(bias);
}

void set_every_list(lk_sampler *s, const int32_t *ids, size_t n)
{
    set_every_plain_list(s, ids, n);
    OK(lk_sampler_set_banned_sequences(s, ids, &n, 1));
    OK(lk_sampler_set_dry_breakers(s, ids, &n, 1));
}

int32_t *counting_ids(size_t n, size_t vocab)
{
    int32_t *ids = allocate(n, sizeof *ids);
    for (size_t i = 0; i < n; i++)
        ids[i] = (int32_t)(i % vocab);
    return ids;
}
