#include "history/history.h"

#include "base/assert.h"

#include <stdlib.h>

#define FIRST_CAPACITY ((size_t)192)

/* A full array is closed up, and not enlarged, if its gap is one slot in this many. That bounds the
 * slots that are indexed again for each token. */
#define WORTHWHILE_GAP ((size_t)16)

enum { NGRAMS = 1, DRY = 2, FIRST_LOG = 4 };

static unsigned parts_for(const lk_history_settings *settings)
{
    unsigned parts = (settings->ngram_size ? NGRAMS : 0U) | (settings->dry ? DRY : 0U);
    for (int log = 0; log < LK_LOGS; log++)
        parts |= settings->logged[log] ? (unsigned)FIRST_LOG << log : 0U;
    return parts;
}

/* At most 48 bytes a slot, and 8 for each log. */
static void lay_out(lk_history *history, lk_arena *arena)
{
    size_t capacity = history->capacity;
    history->text.slots = lk_carve(arena, capacity, sizeof *history->text.slots);
    lk_counts_carve(&history->counts, arena, lk_least(capacity, history->vocab));
    if (history->parts & NGRAMS)
        lk_ngrams_carve(&history->ngrams, arena, capacity);
    if (history->parts & DRY) {
        lk_chains_carve(&history->places, arena, capacity);
        history->matches = lk_carve(arena, capacity, sizeof *history->matches);
    }
    for (int log = 0; log < LK_LOGS; log++)
        if (history->parts & (unsigned)FIRST_LOG << log)
            history->logs[log] = lk_carve(arena, capacity, sizeof(double));
}

static lk_status create(lk_history *history, size_t vocab, size_t capacity, unsigned parts)
{
    *history = (lk_history){.vocab = vocab, .capacity = capacity, .parts = parts};
    lk_arena arena = {0};
    while (lk_arena_next_pass(&arena))
        lay_out(history, &arena);
    return arena.memory ? LK_OK : LK_ERR_MEMORY;
}

lk_status lk_history_init(lk_history *history, size_t vocab)
{
    return create(history, vocab, FIRST_CAPACITY, 0);
}

void lk_history_free(lk_history *history)
{
    free(history->text.slots);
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

size_t lk_history_lasting_capacity(size_t length)
{
    return length + lk_div_up(length, WORTHWHILE_GAP - 1);
}

static size_t grown_capacity(size_t length)
{
    /* An eighth more keeps the memory under 64 bytes a token. */
    return lk_least(length + length / 8 + FIRST_CAPACITY,
                    lk_history_lasting_capacity(LK_MAX_HISTORY));
}

size_t lk_history_capacity_for(const lk_history *history, size_t length)
{
    return length <= history->capacity ? history->capacity : grown_capacity(length);
}

lk_status lk_history_make_room(lk_history *history, size_t n)
{
    const lk_text *text = &history->text;
    if (n > LK_MAX_HISTORY - text->length)
        return LK_ERR_ARGUMENT;
    if (lk_slots_used(text) + n <= history->capacity)
        return LK_OK;
    if (lk_history_lasting_capacity(text->length + n) > history->capacity)
        return lk_history_reserve(history, grown_capacity(text->length + n), &history->settings);
    lk_history_close_gap(history);
    return LK_OK;
}

/* Counts for a history of the first `end` tokens. */
static void recount(lk_history *history, size_t end)
{
    const lk_history_settings *settings = &history->settings;
    size_t begin[LK_TALLIES];
    size_t in_window = end - lk_least(end, settings->window);
    size_t ignored = lk_least(settings->prompt_ignored, history->prompt_length);
    for (int tally = 0; tally < LK_TALLIES; tally++) {
        size_t in_scope = settings->prompt_counted[tally] ? ignored : history->prompt_length;
        begin[tally] = settings->counted[tally] ? lk_greatest(in_window, in_scope) : end;
    }
    lk_counts_move(&history->counts, &history->text, begin, end);
}

static void fill_slot(lk_history *history, size_t slot, int32_t token)
{
    int32_t *slots = history->text.slots;
    slots[slot] = token >= 0 && (size_t)token < history->vocab ? token : -1 - (int32_t)slot;
    if (history->ngrams.n)
        lk_ngrams_push(&history->ngrams, slots, slot);
    if (history->parts & DRY)
        lk_chains_link(&history->places, (uint32_t)slots[slot], slot);
}

/* Takes the slots from `first` on out of the indexes. What they hold stays. */
static void empty_slots(lk_history *history, size_t first)
{
    const int32_t *slots = history->text.slots;
    for (size_t slot = lk_slots_used(&history->text); slot-- > first;) {
        if (history->ngrams.n)
            lk_ngrams_pop(&history->ngrams, slots, slot);
        if (history->parts & DRY)
            lk_chains_unlink(&history->places, (uint32_t)slots[slot], slot);
    }
}

void lk_history_close_gap(lk_history *history)
{
    lk_text *text = &history->text;
    if (text->gap == 0)
        return;
    empty_slots(history, text->seam);
    for (size_t position = text->seam; position < text->length; position++)
        fill_slot(history, position, lk_token_at(text, position));
    for (int log = 0; log < LK_LOGS; log++)
        if (history->logs[log])
            memmove(history->logs[log] + text->seam, history->logs[log] + text->seam + text->gap,
                    (text->length - text->seam) * sizeof(double));
    text->seam = text->gap = 0;
}

/* A gap stays open only while it costs a step less than closing it would: DRY walks through it,
 * and the n-grams across its seam are compared one by one. */
static void close_costly_gap(lk_history *history)
{
    const lk_text *text = &history->text;
    uint64_t after = text->length - text->seam, n = history->ngrams.n;
    if (text->gap > after || n * lk_least(history->ngrams.n, text->seam) > after)
        lk_history_close_gap(history);
}

static void adopt_settings(lk_history *history, const lk_history_settings *settings)
{
    history->settings = *settings;
    if (history->ngrams.n == settings->ngram_size)
        return;
    lk_ngrams_build(&history->ngrams, settings->ngram_size, history->text.slots,
                    lk_slots_used(&history->text));
    close_costly_gap(history);
}

void lk_history_configure(lk_history *history, const lk_history_settings *settings)
{
    adopt_settings(history, settings);
    recount(history, history->text.length);
}

void lk_history_append(lk_history *history, const int32_t *tokens, size_t n, bool as_prompt)
{
    lk_text *text = &history->text;
    LK_ASSERT(lk_slots_used(text) + n <= history->capacity);
    for (size_t i = 0, slot = lk_slots_used(text); i < n; i++)
        fill_slot(history, slot + i, tokens[i]);
    for (int log = 0; log < LK_LOGS; log++)
        for (size_t i = 0; history->logs[log] && i < n; i++)
            history->logs[log][lk_slots_used(text) + i] = NAN;
    text->length += n;
    history->full_length += n;
    if (as_prompt) {
        history->prompt_length = text->length;
        history->full_prompt_length = history->full_length;
    }
    recount(history, text->length);
}

void lk_history_rewind(lk_history *history, size_t n)
{
    lk_text *text = &history->text;
    const size_t length = text->length - n;
    lk_digest_truncate(&history->digest, text, length);
    history->prompt_length = lk_least(history->prompt_length, length);
    recount(history, length);
    empty_slots(history, length > text->seam ? length + text->gap : length);
    text->length = length;
    if (length <= text->seam)
        text->seam = text->gap = 0;
    history->full_length -= n;
    if (history->full_prompt_length > history->full_length)
        history->full_prompt_length = history->full_length;
}

void lk_history_forget(lk_history *history, size_t keep, size_t n)
{
    lk_text *text = &history->text;
    if (n == 0)
        return;
    lk_digest_forget(&history->digest, text, keep, n);
    /* There is one gap, so these tokens must touch it. */
    if (text->seam < keep || text->seam > keep + n)
        lk_history_close_gap(history);
    lk_counts_drop(&history->counts, text, keep, n);
    text->seam = keep;
    text->gap += n;
    text->length -= n;
    if (history->prompt_length > keep)
        history->prompt_length -= lk_least(n, history->prompt_length - keep);
    close_costly_gap(history);
    recount(history, text->length);
}

static size_t shared_start(const lk_text *a, const lk_text *b)
{
    size_t shared = 0, most = lk_least(a->length, b->length);
    if (a->gap == 0 && b->gap == 0)
        while (shared + LK_BLOCK <= most &&
               memcmp(a->slots + shared, b->slots + shared, LK_BLOCK * sizeof *a->slots) == 0)
            shared += LK_BLOCK;
    while (shared < most && lk_token_at(a, shared) == lk_token_at(b, shared))
        shared++;
    return shared;
}

void lk_history_copy(lk_history *to, const lk_history *from)
{
    lk_text *text = &to->text;
    const size_t length = from->text.length;
    lk_history_rewind(to, text->length - shared_start(text, &from->text));
    if (length + text->gap > to->capacity)
        lk_history_close_gap(to);
    adopt_settings(to, &from->settings);
    for (; text->length < length; text->length++)
        fill_slot(to, lk_slots_used(text), lk_token_at(&from->text, text->length));
    to->prompt_length = from->prompt_length;
    to->full_length = from->full_length;
    to->full_prompt_length = from->full_prompt_length;
    recount(to, length);
    for (int log = 0; log < LK_LOGS; log++)
        for (size_t position = 0; to->logs[log] && position < length; position++)
            to->logs[log][lk_slot_of(text, position)] = lk_logged_at(from, log, position);
}
