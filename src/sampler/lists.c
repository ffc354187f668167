#include "sampler/lists.h"

#include "select/list.h"

#include <stdlib.h>

typedef enum {
    SET,
    DOCUMENT,
    QUEUE,
    MARKER,
    MARKERS,
    BIAS,
    FRAGMENTS,
    BANS,
    BREAKERS,
    BIASED_SEQUENCES
} shape;

static const shape shapes[LK_LISTS] = {
    [LK_LIST_BIAS] = BIAS,
    [LK_LIST_ALLOWED_IDS] = SET,
    [LK_LIST_STOP_TOKENS] = SET,
    [LK_LIST_SOURCE] = DOCUMENT,
    [LK_LIST_BANNED_SEQUENCES] = BANS,
    [LK_LIST_DRY_BREAKERS] = BREAKERS,
    [LK_LIST_SEQUENCE_BIAS] = BIASED_SEQUENCES,
    [LK_LIST_EXEMPT_TOKENS] = SET,
    [LK_LIST_BEGIN_SUPPRESS_TOKENS] = SET,
    [LK_LIST_FORCED_TOKENS] = QUEUE,
    [LK_LIST_LAST_TOKENS] = QUEUE,
    [LK_LIST_REASONING_START] = MARKER,
    [LK_LIST_REASONING_END] = MARKER,
    [LK_LIST_REASONING_OTHER_ENDS] = MARKERS,
    [LK_LIST_REASONING_MESSAGE] = MARKER,
    [LK_LIST_UTF8_FRAGMENTS] = FRAGMENTS,
};

bool lk_list_has_lengths(lk_list_name name)
{
    const shape how = shapes[name];
    return how == MARKERS || how == BANS || how == BREAKERS || how == BIASED_SEQUENCES;
}

bool lk_list_has_values(lk_list_name name)
{
    return shapes[name] == BIAS || shapes[name] == FRAGMENTS || shapes[name] == BIASED_SEQUENCES;
}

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

/* Makes room for so many bytes in each of a list's buffers. */
static bool reserve(lk_stored_list *list, size_t tokens, size_t lengths, size_t values,
                    size_t index)
{
    return lk_buffer_reserve(&list->tokens, tokens) == LK_OK &&
           lk_buffer_reserve(&list->lengths, lengths) == LK_OK &&
           lk_buffer_reserve(&list->values, values) == LK_OK &&
           lk_buffer_reserve(&list->index, index) == LK_OK;
}

static void assign(lk_buffer *buffer, const void *data, size_t size)
{
    if (size)
        memmove(buffer->data, data, size);
    buffer->size = size;
}

static bool is_valid_value(shape how, float value)
{
    return how == FRAGMENTS ? fabsf(value) <= LK_MOST_CONTINUED && value == floorf(value)
                            : !isnan(value);
}

/* Also finds the number of tokens in all. */
static bool is_valid(lk_list_name name, const lk_token_list *given, size_t vocab, size_t *total)
{
    const bool has_lengths = lk_list_has_lengths(name), has_values = lk_list_has_values(name);
    const shape how = shapes[name];
    const size_t most = how == MARKER || how == MARKERS ? LK_MAX_MARKER : LK_MAX_HISTORY;
    if (given->n > most || !given->tokens || has_lengths != (given->lengths != NULL) ||
        has_values != (given->values != NULL))
        return false;
    *total = has_lengths ? 0 : given->n;
    for (size_t i = 0; has_lengths && i < given->n; *total += given->lengths[i++])
        if (given->lengths[i] == 0 || given->lengths[i] > most - *total)
            return false;
    for (size_t i = 0; has_values && i < given->n; i++)
        if (!is_valid_value(how, given->values[i]))
            return false;
    return how == DOCUMENT || lk_ids_valid(given->tokens, *total, vocab);
}

static lk_status store_set(lk_stored_list *list, const lk_token_list *given, size_t vocab)
{
    const size_t bitmap_size = lk_words(vocab) * sizeof(uint32_t);
    if (!reserve(list, lk_least(given->n, vocab) * sizeof(int32_t), 0, 0, bitmap_size))
        return LK_ERR_MEMORY;
    uint32_t *bitmap = memset(list->index.data, 0, bitmap_size);
    int32_t *distinct = list->tokens.data;
    list->n = 0;
    for (size_t i = 0; i < given->n; i++) {
        size_t id = (uint32_t)given->tokens[i];
        if (id < vocab && !lk_bit(bitmap, id)) {
            lk_set_bit(bitmap, id);
            distinct[list->n++] = (int32_t)id;
        }
    }
    list->tokens.size = list->n * sizeof *distinct;
    list->index.size = bitmap_size;
    return LK_OK;
}

/* The sort is stable, so a repeated id's biases add up in the caller's order, and of its fragments
 * the last holds. */
static void merge_values(lk_stored_list *list, shape how, const lk_token_list *given,
                         lk_scratch scratch)
{
    lk_list sorted = lk_take_list(&scratch, given->n);
    sorted.n = given->n;
    memcpy(sorted.ids, given->tokens, sorted.n * sizeof *sorted.ids);
    memcpy(sorted.logits, given->values, sorted.n * sizeof *sorted.logits);
    lk_list_sort_by_id(&sorted, scratch);
    int32_t *ids = list->tokens.data;
    float *merged = list->values.data;
    size_t n = 0;
    for (size_t i = 0; i < sorted.n; i++) {
        if (n && ids[n - 1] == sorted.ids[i]) {
            merged[n - 1] =
                how == BIAS ? lk_biased(merged[n - 1], sorted.logits[i]) : sorted.logits[i];
        } else {
            ids[n] = sorted.ids[i];
            merged[n++] = sorted.logits[i];
        }
    }
    list->n = n;
    list->tokens.size = list->values.size = n * sizeof *merged;
}

static lk_status store_values(lk_stored_list *list, shape how, const lk_token_list *given,
                              size_t vocab)
{
    const size_t size = lk_least(given->n, vocab) * sizeof(float),
                 two_lists = 4 * lk_bytes_for(given->n);
    char *memory = malloc(two_lists);
    const bool room = memory && reserve(list, size, 0, size, 0);
    if (room)
        merge_values(list, how, given, (lk_scratch){memory, memory + two_lists});
    free(memory);
    return room ? LK_OK : LK_ERR_MEMORY;
}

/* Keeps the list as it was given, and sequences that a step looks up as a trie too. */
static lk_status store_as_given(lk_stored_list *list, shape how, const lk_token_list *given,
                                size_t total)
{
    const size_t tokens = total * sizeof *given->tokens;
    const size_t lengths = given->lengths ? given->n * sizeof *given->lengths : 0;
    const size_t values = given->values ? given->n * sizeof *given->values : 0;
    if (!reserve(list, tokens, lengths, values, 0))
        return LK_ERR_MEMORY;
    if (given->lengths && how != MARKERS) {
        size_t size;
        lk_trie *trie = lk_trie_create(
            given, total, how == BREAKERS ? LK_TRIE_OF_BREAKERS : LK_TRIE_OF_ENDINGS, &size);
        if (!trie)
            return LK_ERR_MEMORY;
        free(list->index.data);
        list->index = (lk_buffer){trie, size, size};
    }
    assign(&list->tokens, given->tokens, tokens);
    assign(&list->lengths, given->lengths, lengths);
    assign(&list->values, given->values, values);
    list->n = given->n;
    return LK_OK;
}

lk_status lk_stored_set(lk_stored_list *list, lk_list_name name, const lk_token_list *given,
                        size_t vocab)
{
    size_t total;
    /* Every other empty list does nothing, but to allow no token is to ban them all. */
    if (given->n == 0 && (name != LK_LIST_ALLOWED_IDS || !given->tokens)) {
        lk_stored_clear(list);
        return LK_OK;
    }
    if (!is_valid(name, given, vocab, &total))
        return LK_ERR_ARGUMENT;
    const shape how = shapes[name];
    lk_status status = how == SET || how == DOCUMENT     ? store_set(list, given, vocab)
                       : how == BIAS || how == FRAGMENTS ? store_values(list, how, given, vocab)
                                                         : store_as_given(list, how, given, total);
    list->raises = false;
    list->digest = 0;
    for (size_t i = 0; i < list->values.size / sizeof(float); i++)
        list->raises |= ((const float *)list->values.data)[i] > 0;
    return status;
}

void lk_stored_clear(lk_stored_list *list)
{
    list->n = list->tokens.size = list->lengths.size = list->values.size = list->index.size = 0;
    list->raises = false;
    list->digest = 0;
}

void lk_stored_free(lk_stored_list *list)
{
    free(list->tokens.data);
    free(list->lengths.data);
    free(list->values.data);
    free(list->index.data);
}

lk_status lk_stored_reserve(lk_stored_list *to, const lk_stored_list *from)
{
    return reserve(to, from->tokens.size, from->lengths.size, from->values.size, from->index.size)
               ? LK_OK
               : LK_ERR_MEMORY;
}

void lk_stored_copy(lk_stored_list *to, const lk_stored_list *from)
{
    assign(&to->tokens, from->tokens.data, from->tokens.size);
    assign(&to->lengths, from->lengths.data, from->lengths.size);
    assign(&to->values, from->values.data, from->values.size);
    assign(&to->index, from->index.data, from->index.size);
    to->n = from->n;
    to->raises = from->raises;
    to->digest = from->digest;
}
