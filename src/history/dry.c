#include "history/dry.h"

static bool breaker_ends_at(const lk_breakers *breakers, const int32_t *tokens, size_t end)
{
    int32_t last = tokens[end - 1];
    if (!breakers->single || last < 0)
        return false;
    if (lk_bit(breakers->single, (size_t)last))
        return true;
    if (!lk_bit(breakers->ending, (size_t)last))
        return false;
    lk_sequence breaker;
    for (lk_sequences list = breakers->longer; lk_sequences_next(&list, &breaker);)
        if (lk_ends_with(tokens, end, breaker.tokens, breaker.length))
            return true;
    return false;
}

/* A sparse set: `index_of` is believed only where `ids` agrees, so it needs no clearing. */
static size_t note(const lk_dry_matches *out, size_t n, int32_t token, size_t length)
{
    size_t index = out->index_of[token];
    if (index >= n || out->ids[index] != token) {
        index = n++;
        out->index_of[token] = (uint32_t)index;
        out->ids[index] = token;
        out->lengths[index] = 0;
    }
    out->lengths[index] = (uint32_t)lk_greatest(out->lengths[index], length);
    return n;
}

/* The Z algorithm, run backwards and only at the distances where the last token recurs. Inside
 * the furthest-reaching match so far, the text equals the history's end, so the match at a distance
 * starts from the one already found at the same offset from the end. */
static size_t match_places(lk_history *history, size_t begin, size_t shortest,
                           const lk_dry_matches *out)
{
    const int32_t *tokens = history->tokens;
    const size_t last = history->length - 1;
    size_t n = 0, box_start = 0, box_end = 0;
    for (size_t link = history->places.next[last]; link > begin;
         link = history->places.next[link - 1]) {
        size_t place = link - 1, distance = last - place;
        if (tokens[place] != tokens[last])
            continue;
        size_t length = distance < box_end
                            ? lk_least(history->matches[distance - box_start], box_end - distance)
                            : 1;
        while (length <= place - begin && tokens[place - length] == tokens[last - length])
            length++;
        history->matches[distance] = (uint32_t)length;
        if (distance + length > box_end) {
            box_start = distance;
            box_end = distance + length;
        }
        if (length >= shortest && tokens[place + 1] >= 0)
            n = note(out, n, tokens[place + 1], length);
    }
    return n;
}

size_t lk_find_dry_matches(lk_history *history, size_t window, size_t shortest,
                           const lk_breakers *breakers, const lk_dry_matches *out)
{
    window = lk_least(window, history->length);
    if (window <= shortest)
        return 0;
    size_t n = match_places(history, history->length - window, shortest, out);

    /* Breakers further back than the longest repeat cannot matter. */
    size_t longest = 0, unbroken = 0, kept = 0;
    for (size_t i = 0; i < n; i++)
        longest = lk_greatest(longest, out->lengths[i]);
    while (unbroken < longest &&
           !breaker_ends_at(breakers, history->tokens, history->length - unbroken))
        unbroken++;
    if (unbroken < shortest)
        return 0;

    for (size_t i = 0; i < n; i++) {
        if (breakers->single && lk_bit(breakers->single, (size_t)out->ids[i]))
            continue;
        out->ids[kept] = out->ids[i];
        out->lengths[kept++] = (uint32_t)lk_least(out->lengths[i], unbroken);
    }
    return kept;
}
