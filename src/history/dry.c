#include "history/dry.h"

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

/* How many of the last tokens, from position `begin` on and after any gap, have this period. */
static size_t periodic_end(const lk_text *text, size_t begin, size_t period)
{
    const int32_t *end = text->slots + lk_slots_used(text);
    const size_t most = text->length - lk_greatest(begin, text->seam);
    size_t n = period;
    for (size_t step = LK_BLOCK; step > 0;) {
        bool same = n + step <= most &&
                    memcmp(end - n - step, end - n - step + period, step * sizeof *end) == 0;
        n += same ? step : 0;
        step = same ? 2 * step : step > LK_BLOCK ? step / 4 : 0;
    }
    return n;
}

/* The Z algorithm, run backwards and only at the distances where the last token recurs. Inside
 * the furthest-reaching match so far, the text equals the history's end, so the match at a distance
 * starts from the one already found at the same offset from the end. */
SPECIALIZED size_t match_places(lk_history *history, const lk_text text, size_t begin,
                                const lk_dry_rules rules, const lk_dry_matches *out)
{
    const size_t last = text.length - 1, first_slot = lk_slot_of(&text, begin);
    const int32_t last_token = lk_token_at(&text, last);
    const uint32_t *next = history->places.next;
    uint32_t *matches = history->matches;
    size_t n = 0, box_start = 0, box_end = 0, period = 0;
    bool leapt = false;
    for (size_t link = next[lk_slot_of(&text, last)]; link > first_slot; link = next[link - 1]) {
        if (text.slots[link - 1] != last_token || lk_in_gap(&text, link - 1))
            continue;
        size_t place = lk_position_of(&text, link - 1), distance = last - place;
        size_t length =
            distance < box_end ? lk_least(matches[distance - box_start], box_end - distance) : 1;
        for (size_t most = lk_least(place - begin + 1, rules.longest); length < most; length++)
            if (lk_token_at(&text, place - length) != lk_token_at(&text, last - length))
                break;
        matches[distance] = (uint32_t)length;
        if (distance + length > box_end) {
            box_start = distance;
            box_end = distance + length;
        }
        if (length >= rules.shortest && lk_token_at(&text, place + 1) >= 0)
            n = note(out, n, lk_token_at(&text, place + 1), length);

        /* In a loop, each further place finds what the place one period later found. Once the
         * penalty has saturated, all that is left to look at is where the loop began. */
        period = !period && length == rules.longest ? distance : period;
        if (period && !leapt && distance >= rules.longest) {
            size_t span = periodic_end(&text, begin, period);
            size_t leap = span > rules.longest ? (span - rules.longest) / period * period : 0;
            link = leap > distance ? lk_slot_of(&text, last - leap) + 1 : link;
            leapt = true;
        }
    }
    return n;
}

size_t lk_find_dry_matches(lk_history *history, const lk_dry_rules *rules,
                           const lk_dry_matches *out)
{
    const lk_text *text = &history->text;
    const size_t window = lk_least(rules->window, text->length), begin = text->length - window;
    if (window <= rules->shortest)
        return 0;
    /* A copy of the loop that knows there is no gap is the quicker. */
    const lk_text plain = {.slots = text->slots, .length = text->length};
    size_t n = text->gap ? match_places(history, *text, begin, *rules, out)
                         : match_places(history, plain, begin, *rules, out);
    if (!rules->breakers && !rules->exempt)
        return n;

    /* Breakers further back than the longest repeat cannot matter. */
    size_t longest = 0, kept = 0;
    for (size_t i = 0; i < n; i++)
        longest = lk_greatest(longest, out->lengths[i]);
    size_t unbroken =
        rules->breakers ? lk_trie_tokens_since(rules->breakers, text, longest) : longest;
    for (size_t i = 0; i < n && unbroken >= rules->shortest; i++) {
        if ((rules->breakers && lk_trie_has_single(rules->breakers, out->ids[i])) ||
            (rules->exempt && lk_bit(rules->exempt, (size_t)out->ids[i])))
            continue;
        out->ids[kept] = out->ids[i];
        out->lengths[kept++] = (uint32_t)lk_least(out->lengths[i], unbroken);
    }
    return kept;
}
