#include "cache/states.h"

#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

enum { TOP_K = 100 };

typedef struct {
    const lk_head_setup *setup;
    size_t vocab, width;
    lk_sampler *sampler;
    float *hidden, *logits; /* of one batch */
} writing;

/* Tokens from all over the vocabulary lead the texts to varied languages and subjects. */
static int32_t opening_token(size_t vocab, size_t text, size_t position)
{
    return (int32_t)(vocab * (text * LK_SKIPPED_POSITIONS + position + 1) /
                     (LK_HEAD_MAX_TEXTS * LK_SKIPPED_POSITIONS + 2));
}

static lk_status draw(const writing *w, const float *logits, size_t text, size_t position,
                      int32_t *token)
{
    const lk_row row = {.logits = logits, .count = w->vocab};
    lk_status status = lk_sampler_seed(w->sampler, position, (uint32_t)text);
    return status == LK_OK ? lk_sample(w->sampler, &row, NULL, token) : status;
}

static lk_status write_texts(const writing *w, size_t first, size_t n, float *states)
{
    int32_t tokens[LK_HEAD_MAX_TEXTS];
    for (size_t position = 0; position < LK_HEAD_TEXT_LENGTH; position++) {
        for (size_t i = 0; i < n; i++) {
            tokens[i] = opening_token(w->vocab, first + i, position);
            lk_status status =
                position < LK_SKIPPED_POSITIONS
                    ? LK_OK
                    : draw(w, w->logits + i * w->vocab, first + i, position, &tokens[i]);
            if (status != LK_OK)
                return status;
        }
        if (!w->setup->decode(w->setup->context, tokens, n, position, w->hidden, w->logits))
            return LK_ERR_CALLBACK;
        if (position >= LK_SKIPPED_POSITIONS)
            memcpy(states +
                       ((position - LK_SKIPPED_POSITIONS) * LK_HEAD_MAX_TEXTS + first) * w->width,
                   w->hidden, n * w->width * sizeof *states);
    }
    return LK_OK;
}

lk_status lk_sample_states(const lk_head_setup *setup, size_t vocab, size_t width, float *states)
{
    const size_t batch = lk_least(lk_greatest(setup->batch, 1), LK_HEAD_MAX_TEXTS);
    writing w = {setup, vocab, width, .hidden = calloc(batch * (width + vocab), sizeof(float))};
    if (!w.hidden)
        return LK_ERR_MEMORY;
    w.logits = w.hidden + batch * width;
    lk_status status = lk_sampler_create(vocab, 0, &w.sampler);
    if (status == LK_OK)
        status = lk_sampler_set(w.sampler, LK_TOP_K, TOP_K);
    for (size_t first = 0; first < LK_HEAD_MAX_TEXTS && status == LK_OK; first += batch)
        status = write_texts(&w, first, lk_least(batch, LK_HEAD_MAX_TEXTS - first), states);
    lk_sampler_destroy(w.sampler);
    free(w.hidden);
    return status;
}
