/* The caller's lists: checked, then stored in the form that a step reads. */
#include "sampler/sampler.h"

#include "base/floats.h"

#include <stdlib.h>

lk_status lk_buffer_reserve(lk_buffer *buffer, size_t size)
{
    if (size <= buffer->capacity)
        return LK_OK;
    void *data = realloc(buffer->data, size);
    if (!data)
        return LK_ERR_MEMORY;
    buffer->data = data;
    buffer->capacity = size;
    return LK_OK;
}

/* Replaces a list by `items` zeroed 32-bit items. */
static lk_status clear_for(lk_buffer *list, size_t items)
{
    lk_status status = lk_buffer_reserve(list, items * sizeof(int32_t));
    if (status != LK_OK)
        return status;
    list->size = items * sizeof(int32_t);
    if (items)
        memset(list->data, 0, list->size);
    return LK_OK;
}

static bool list_valid(const lk_sampler *s, const int32_t *ids, size_t n)
{
    return s && n <= LK_MAX_HISTORY && lk_ids_valid(ids, n, s->vocab);
}

static float add_biases(float a, float b)
{
    if (a == -INFINITY || b == -INFINITY)
        return -INFINITY;
    return a == INFINITY || b == INFINITY ? INFINITY : lk_saturate(a + b);
}

/* The sort is stable, so a repeated id's biases add up in the caller's order. */
static void merge_biases(lk_sampler *s, const int32_t *ids, const float *bias, size_t n,
                         lk_scratch scratch)
{
    lk_list sorted = lk_take_list(&scratch, n);
    sorted.n = n;
    memcpy(sorted.ids, ids, n * sizeof *ids);
    memcpy(sorted.logits, bias, n * sizeof *bias);
    lk_list_sort_by_id(&sorted, scratch);
    int32_t *merged_ids = s->lists[LK_BIAS_IDS].data;
    float *merged = s->lists[LK_BIAS_VALUES].data;
    size_t distinct = 0;
    for (size_t i = 0; i < n; i++) {
        if (distinct && merged_ids[distinct - 1] == sorted.ids[i]) {
            merged[distinct - 1] = add_biases(merged[distinct - 1], sorted.logits[i]);
        } else {
            merged_ids[distinct] = sorted.ids[i];
            merged[distinct++] = sorted.logits[i];
        }
    }
    s->lists[LK_BIAS_IDS].size = s->lists[LK_BIAS_VALUES].size = distinct * sizeof *merged;
    s->state.bias_raises = false;
    for (size_t i = 0; i < distinct; i++)
        s->state.bias_raises |= merged[i] > 0;
}

lk_status lk_sampler_set_bias(lk_sampler *s, const int32_t *ids, const float *bias, size_t n)
{
    if (!list_valid(s, ids, n))
        return LK_ERR_ARGUMENT;
    for (size_t i = 0; i < n; i++)
        if (!bias || isnan(bias[i]))
            return LK_ERR_ARGUMENT;
    if (n == 0) {
        s->lists[LK_BIAS_IDS].size = s->lists[LK_BIAS_VALUES].size = 0;
        s->state.bias_raises = false;
        return LK_OK;
    }
    const size_t size = lk_least(n, s->vocab) * sizeof *bias, two_lists = 4 * lk_bytes_for(n);
    char *memory = malloc(two_lists);
    bool room = memory && lk_buffer_reserve(&s->lists[LK_BIAS_IDS], size) == LK_OK &&
                lk_buffer_reserve(&s->lists[LK_BIAS_VALUES], size) == LK_OK;
    if (room)
        merge_biases(s, ids, bias, n, (lk_scratch){memory, memory + two_lists});
    free(memory);
    return room ? LK_OK : LK_ERR_MEMORY;
}

lk_status lk_sampler_set_dense_bias(lk_sampler *s, const float *bias)
{
    if (!s)
        return LK_ERR_ARGUMENT;
    s->state.dense_bias = bias;
    return LK_OK;
}

lk_status lk_sampler_set_allowed(lk_sampler *s, const int32_t *ids, size_t n)
{
    if (!list_valid(s, ids, n))
        return LK_ERR_ARGUMENT;
    lk_status status = clear_for(&s->lists[LK_ALLOWED], n ? lk_words(s->vocab) : 0);
    for (size_t i = 0; status == LK_OK && i < n; i++)
        lk_set_bit(s->lists[LK_ALLOWED].data, (size_t)ids[i]);
    return status;
}

lk_status lk_sampler_set_stop_tokens(lk_sampler *s, const int32_t *ids, size_t n)
{
    if (!list_valid(s, ids, n))
        return LK_ERR_ARGUMENT;
    lk_status status = clear_for(&s->lists[LK_STOP_TOKENS], n);
    if (status == LK_OK && n)
        memcpy(s->lists[LK_STOP_TOKENS].data, ids, n * sizeof *ids);
    return status;
}

lk_status lk_sampler_set_source(lk_sampler *s, const int32_t *tokens, size_t n)
{
    if (!s || (!tokens && n) || n > LK_MAX_HISTORY)
        return LK_ERR_ARGUMENT;
    lk_status status = lk_document_reserve(&s->source, n);
    if (status == LK_OK)
        lk_document_assign(&s->source, tokens, n, s->vocab, lk_size_of(s, LK_SOURCE_NGRAM_SIZE));
    return status;
}

static lk_status set_sequences(lk_sampler *s, lk_list_id list, lk_trie_kind kind,
                               lk_sequences given)
{
    if ((!given.lengths && given.n) || given.n > LK_MAX_HISTORY)
        return LK_ERR_ARGUMENT;
    for (size_t i = 0; i < given.n; given.total += given.lengths[i++])
        if (given.lengths[i] == 0 || given.lengths[i] > LK_MAX_HISTORY - given.total)
            return LK_ERR_ARGUMENT;
    if (!list_valid(s, given.tokens, given.total))
        return LK_ERR_ARGUMENT;
    if (given.n == 0)
        return clear_for(&s->lists[list], 0);
    size_t size;
    lk_trie *trie = lk_trie_create(&given, kind, &size);
    if (!trie)
        return LK_ERR_MEMORY;
    free(s->lists[list].data);
    s->lists[list] = (lk_buffer){trie, size, size};
    return LK_OK;
}

lk_status lk_sampler_set_banned_sequences(lk_sampler *s, const int32_t *tokens,
                                          const size_t *lengths, size_t n)
{
    return set_sequences(s, LK_BANNED_SEQUENCES, LK_TRIE_OF_BANS,
                         (lk_sequences){tokens, lengths, n, 0});
}

lk_status lk_sampler_set_dry_breakers(lk_sampler *s, const int32_t *tokens, const size_t *lengths,
                                      size_t n)
{
    return set_sequences(s, LK_BREAKERS, LK_TRIE_OF_BREAKERS,
                         (lk_sequences){tokens, lengths, n, 0});
}

lk_status lk_store_custom(lk_sampler *s, const lk_custom_stage *given, int after)
{
    size_t i = 0;
    while (i < s->custom_count && strcmp(s->custom[i].name, given->name) != 0)
        i++;
    if (!given->run) {
        if (i < s->custom_count)
            memmove(s->custom + i, s->custom + i + 1, (--s->custom_count - i) * sizeof *s->custom);
        return LK_OK;
    }
    if (i == LK_MAX_CUSTOM_STAGES)
        return LK_ERR_ARGUMENT;
    lk_custom stage = {given->name,
                       given->run,
                       given->top_k,
                       after,
                       given->context_size > 0,
                       .context = given->context};
    if (stage.keeps_context)
        memcpy(stage.own_context, given->context, given->context_size);
    s->custom[i] = stage;
    s->custom_count = lk_greatest(s->custom_count, i + 1);
    return LK_OK;
}
