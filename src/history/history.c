#include "history/history.h"

#include <math.h>
#include <stdlib.h>

#define FIRST_CAPACITY ((size_t)192)

enum { NGRAMS = 1, DRY = 2, MIROSTAT = 4 };

static unsigned parts_for(const lk_history_settings *settings)
{
    return (settings->ngram_size ? NGRAMS : 0U) | (settings->dry ? DRY : 0U) |
           (settings->mirostat ? MIROSTAT : 0U);
}

/* At most 52 bytes a position. */
static void lay_out(lk_history *history, lk_arena *arena)
{
    size_t capacity = history->capacity;
    history->tokens = lk_carve(arena, capacity, sizeof *history->tokens);
    lk_counts_carve(&history->counts, arena, lk_least(capacity, history->vocab));
    if (history->parts & NGRAMS)
        lk_ngrams_carve(&history->ngrams, arena, capacity);
    if (history->parts & DRY) {
        lk_chains_carve(&history->places, arena, capacity);
        history->matches = lk_carve(arena, capacity, sizeof *history->matches);
    }
    if (history->parts & MIROSTAT)
        history->old_mu = lk_carve(arena, capacity, sizeof *history->old_mu);
}

static lk_status create(lk_history *history, size_t vocab, size_t capacity, unsigned parts)
{
    *history = (lk_history){.vocab = vocab, .capacity = capacity, .parts = parts};
    lk_arena arena = {0};
    lay_out(history, &arena);
    char *memory = calloc(1, arena.used);
    if (!memory)
        return LK_ERR_MEMORY;
    lay_out(history, &(lk_arena){memory, 0});
    return LK_OK;
}

lk_status lk_history_init(lk_history *history, size_t vocab)
{
    return create(history, vocab, FIRST_CAPACITY, 0);
}

void lk_history_free(lk_history *history)
{
    free(history->tokens);
}

/* Builds the larger history beside the old, so that a failure loses nothing. */
lk_status lk_history_reserve(lk_history *history, size_t capacity,
                             const lk_history_settings *settings)
{
    unsigned parts = history->parts | parts_for(settings);
    if (capacity <= history->capacity && parts == history->parts)
        return LK_OK;
    lk_history larger;
    lk_status status =
        create(&larger, history->vocab, lk_greatest(capacity, history->capacity), parts);
    if (status != LK_OK)
        return status;
    lk_history_copy(&larger, history);
    lk_history_free(history);
    *history = larger;
    return LK_OK;
}

size_t lk_history_capacity_for(const lk_history *history, size_t length)
{
    if (length <= history->capacity)
        return history->capacity;
    /* A sixth more keeps the memory under 64 bytes a token. */
    return lk_least(length + length / 6 + FIRST_CAPACITY, LK_MAX_HISTORY);
}

lk_status lk_history_make_room(lk_history *history, size_t n)
{
    if (n > LK_MAX_HISTORY - history->length)
        return LK_ERR_ARGUMENT;
    size_t capacity = lk_history_capacity_for(history, history->length + n);
    return capacity == history->capacity
               ? LK_OK
               : lk_history_reserve(history, capacity, &history->settings);
}

static void recount(lk_history *history)
{
    const lk_history_settings *settings = &history->settings;
    size_t end = history->length, begin[LK_TALLIES];
    size_t in_window = end - lk_least(end, settings->window);
    size_t ignored = lk_least(settings->prompt_ignored, history->prompt_length);
    for (int tally = 0; tally < LK_TALLIES; tally++) {
        size_t in_scope = settings->prompt_counted[tally] ? ignored : history->prompt_length;
        begin[tally] = settings->counted[tally] ? lk_greatest(in_window, in_scope) : end;
    }
    lk_counts_move(&history->counts, history->tokens, begin, end);
}

static void adopt_settings(lk_history *history, const lk_history_settings *settings)
{
    history->settings = *settings;
    if (history->ngrams.n != settings->ngram_size)
        lk_ngrams_build(&history->ngrams, settings->ngram_size, history->tokens, history->length);
}

void lk_history_configure(lk_history *history, const lk_history_settings *settings)
{
    adopt_settings(history, settings);
    recount(history);
}

static void push(lk_history *history, const int32_t *tokens, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        size_t position = history->length++;
        bool known = tokens[i] >= 0 && (size_t)tokens[i] < history->vocab;
        history->tokens[position] = known ? tokens[i] : -1 - (int32_t)position;
        if (history->ngrams.n)
            lk_ngrams_push(&history->ngrams, history->tokens, position);
        if (history->parts & DRY)
            lk_chains_link(&history->places, (uint64_t)history->tokens[position], position);
        if (history->parts & MIROSTAT)
            history->old_mu[position] = NAN;
    }
}

void lk_history_append(lk_history *history, const int32_t *tokens, size_t n, bool as_prompt)
{
    push(history, tokens, n);
    if (as_prompt)
        history->prompt_length = history->length;
    recount(history);
}

void lk_history_rewind(lk_history *history, size_t n)
{
    for (; n > 0; n--) {
        size_t position = --history->length;
        if (history->ngrams.n)
            lk_ngrams_pop(&history->ngrams, history->tokens, position);
        if (history->parts & DRY)
            lk_chains_unlink(&history->places, (uint64_t)history->tokens[position], position);
    }
    history->prompt_length = lk_least(history->prompt_length, history->length);
    recount(history);
}

void lk_history_copy(lk_history *to, const lk_history *from)
{
    size_t shared = 0;
    while (shared < lk_least(to->length, from->length) &&
           to->tokens[shared] == from->tokens[shared])
        shared++;
    lk_history_rewind(to, to->length - shared);
    adopt_settings(to, &from->settings);
    push(to, from->tokens + shared, from->length - shared);
    to->prompt_length = from->prompt_length;
    recount(to);
    if (to->parts & MIROSTAT)
        for (size_t position = 0; position < to->length; position++)
            to->old_mu[position] = from->parts & MIROSTAT ? from->old_mu[position] : NAN;
}
