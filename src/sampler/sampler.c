/* A sampler's life: from creation, through copies and resets, to destruction. */
#include "sampler/sampler.h"
#include "base/assert.h"

#include <stdlib.h>

lk_status lk_sampler_create(size_t vocab, uint64_t seed, lk_sampler **out)
{
    if (!out || vocab < 1 || vocab > LK_MAX_VOCAB)
        return LK_ERR_ARGUMENT;
    lk_sampler *s = calloc(1, sizeof *s);
    if (!s || lk_history_init(&s->history, vocab) != LK_OK) {
        free(s);
        return LK_ERR_MEMORY;
    }
    s->vocab = vocab;
    s->state.seed = seed;
    LK_CANNOT_FAIL(lk_sampler_reset(s));
    *out = s;
    return LK_OK;
}

void lk_sampler_destroy(lk_sampler *s)
{
    if (!s)
        return;
    for (int list = 0; list < LK_LISTS; list++)
        lk_stored_free(&s->lists[list]);
    free(s->probabilities.data);
    lk_history_free(&s->history);
    lk_document_free(&s->source);
    lk_workspace_destroy(s->own_workspace);
    free(s);
}

lk_status lk_sampler_reset(lk_sampler *s)
{
    if (!s)
        return LK_ERR_ARGUMENT;
    for (int list = 0; list < LK_LISTS; list++)
        lk_stored_clear(&s->lists[list]);
    lk_document_assign(&s->source, NULL, 0, s->vocab, 0);
    lk_history_rewind(&s->history, s->history.text.length);
    s->history.full_length = s->history.full_prompt_length = 0;
    s->custom_count = 0;
    s->state = (lk_sampler_state){
        .seed = s->state.seed, .stream = s->state.stream, .learnt = LK_NOTHING_LEARNT};
    lk_settings_reset(s);
    return lk_settings_apply(s);
}

static lk_status reserve_for_copy(lk_sampler *to, const lk_sampler *from)
{
    /* A log outlives its setting being turned off, for a later rewind. */
    lk_history_settings needs = from->history.settings;
    for (int log = 0; log < LK_LOGS; log++)
        needs.logged[log] = from->history.logs[log] != NULL;
    size_t capacity = lk_history_capacity_for(&to->history, from->history.text.length);
    lk_status status = lk_history_reserve(&to->history, capacity, &needs);
    if (status == LK_OK)
        status = lk_document_reserve(&to->source, from->source.text.length);
    for (int list = 0; list < LK_LISTS && status == LK_OK; list++)
        status = lk_stored_reserve(&to->lists[list], &from->lists[list]);
    return status == LK_OK ? lk_buffer_reserve(&to->probabilities, lk_probabilities_size(from))
                           : status;
}

lk_status lk_sampler_copy(lk_sampler *to, const lk_sampler *from)
{
    if (!to || !from || to->vocab != from->vocab)
        return LK_ERR_ARGUMENT;
    if (to == from)
        return LK_OK;
    lk_status status = reserve_for_copy(to, from);
    if (status != LK_OK)
        return status;
    to->state = from->state;
    to->custom_count = from->custom_count;
    memcpy(to->custom, from->custom, from->custom_count * sizeof *to->custom);
    lk_history_copy(&to->history, &from->history);
    lk_document_assign(&to->source, from->source.text.slots, from->source.text.length, to->vocab,
                       from->source.ngrams.n);
    for (int list = 0; list < LK_LISTS; list++)
        lk_stored_copy(&to->lists[list], &from->lists[list]);
    return LK_OK;
}

lk_status lk_sampler_clone(const lk_sampler *s, lk_sampler **out)
{
    if (!s || !out)
        return LK_ERR_ARGUMENT;
    lk_sampler *clone = NULL;
    lk_status status = lk_sampler_create(s->vocab, 0, &clone);
    if (status == LK_OK)
        status = lk_sampler_copy(clone, s);
    if (status == LK_OK)
        *out = clone;
    else
        lk_sampler_destroy(clone);
    return status;
}

size_t lk_sampler_vocab(const lk_sampler *s)
{
    return s ? s->vocab : 0;
}
