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

static int compare_keys(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static float add_biases(float a, float b)
{
    if (a == -INFINITY || b == -INFINITY)
        return -INFINITY;
    return a == INFINITY || b == INFINITY ? INFINITY : lk_saturate(a + b);
}

/* Sorting by id and then by place adds up a repeated id's biases in the caller's order. */
static void merge_biases(lk_sampler *s, const int32_t *ids, const float *bias, size_t n,
                         uint64_t *keys)
{
    for (size_t i = 0; i < n; i++)
        keys[i] = (uint64_t)ids[i] << 32 | i;
    qsort(keys, n, sizeof *keys, compare_keys);
    int32_t *merged_ids = s->lists[LK_BIAS_IDS].data;
    float *merged = s->lists[LK_BIAS_VALUES].data;
    size_t distinct = 0;
    for (size_t sorted = 0; sorted < n; sorted++) {
        size_t i = (uint32_t)keys[sorted];
        if (distinct && merged_ids[distinct - 1] == ids[i]) {
            merged[distinct - 1] = add_biases(merged[distinct - 1], bias[i]);
        } else {
            merged_ids[distinct] = ids[i];
            merged[distinct++] = bias[i];
        }
    }
    s->lists[LK_BIAS_IDS].size = s->lists[LK_BIAS_VALUES].size = distinct * sizeof *merged;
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
        return LK_OK;
    }
    uint64_t *keys = malloc(n * sizeof *keys);
    size_t size = lk_least(n, s->vocab) * sizeof *bias;
    bool room = keys && lk_buffer_reserve(&s->lists[LK_BIAS_IDS], size) == LK_OK &&
                lk_buffer_reserve(&s->lists[LK_BIAS_VALUES], size) == LK_OK;
    if (room)
        merge_biases(s, ids, bias, n, keys);
    free(keys);
    return room ? LK_OK : LK_ERR_MEMORY;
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
    lk_status status = lk_source_reserve(&s->source, n);
    if (status == LK_OK)
        lk_source_assign(&s->source, tokens, n, s->vocab, lk_size_of(s, LK_SOURCE_NGRAM_SIZE));
    return status;
}

/* Also finds the items that the sequences take up as lk_sequences. */
static bool sequences_valid(const lk_sampler *s, const int32_t *tokens, const size_t *lengths,
                            size_t n, size_t *items)
{
    if ((!lengths && n) || n > LK_MAX_HISTORY)
        return false;
    size_t total = 0;
    for (size_t i = 0; i < n; total += lengths[i++])
        if (lengths[i] == 0 || lengths[i] > LK_MAX_HISTORY - total)
            return false;
    *items = total + n;
    return list_valid(s, tokens, total);
}

static int32_t *store_sequence(int32_t *out, const int32_t *tokens, size_t length)
{
    *out++ = (int32_t)length;
    memcpy(out, tokens, length * sizeof *tokens);
    return out + length;
}

lk_status lk_sampler_set_banned_sequences(lk_sampler *s, const int32_t *tokens,
                                          const size_t *lengths, size_t n)
{
    size_t items;
    if (!sequences_valid(s, tokens, lengths, n, &items))
        return LK_ERR_ARGUMENT;
    lk_status status = clear_for(&s->lists[LK_BANNED_SEQUENCES], items);
    int32_t *out = s->lists[LK_BANNED_SEQUENCES].data;
    for (size_t i = 0; status == LK_OK && i < n; tokens += lengths[i++])
        out = store_sequence(out, tokens, lengths[i]);
    return status;
}

lk_status lk_sampler_set_dry_breakers(lk_sampler *s, const int32_t *tokens, const size_t *lengths,
                                      size_t n)
{
    size_t items;
    if (!sequences_valid(s, tokens, lengths, n, &items))
        return LK_ERR_ARGUMENT;
    lk_buffer *list = &s->lists[LK_BREAKERS];
    size_t words = lk_words(s->vocab);
    lk_status status = clear_for(list, n ? 2 * words + items : 0);
    if (status != LK_OK || n == 0)
        return status;
    uint32_t *single = list->data, *ending = single + words;
    int32_t *out = (int32_t *)(ending + words);
    for (size_t i = 0; i < n; tokens += lengths[i++]) {
        lk_set_bit(lengths[i] == 1 ? single : ending, (size_t)tokens[lengths[i] - 1]);
        if (lengths[i] > 1)
            out = store_sequence(out, tokens, lengths[i]);
    }
    list->size = (size_t)((char *)out - (char *)list->data);
    return LK_OK;
}

lk_breakers lk_breakers_of(const lk_sampler *s)
{
    const lk_buffer *list = &s->lists[LK_BREAKERS];
    if (list->size == 0)
        return (lk_breakers){0};
    const uint32_t *single = list->data;
    size_t words = lk_words(s->vocab);
    lk_sequences longer = {(const int32_t *)(single + 2 * words),
                           list->size / sizeof *single - 2 * words};
    return (lk_breakers){single, single + words, longer};
}
