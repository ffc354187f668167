/* Tokens in an array that may have one gap: a stretch that was forgotten and is not yet closed.
 * A position counts only the tokens that are left. A slot is an index into the array. */
#ifndef LK_HISTORY_TEXT_H
#define LK_HISTORY_TEXT_H

#include "base/sizes.h"

typedef struct {
    int32_t *slots;
    size_t length;
    size_t seam, gap; /* `gap` slots are skipped before position `seam` */
} lk_text;

static inline size_t lk_slot_of(const lk_text *text, size_t position)
{
    return position + (position < text->seam ? 0 : text->gap);
}

/* For a slot outside the gap. */
static inline size_t lk_position_of(const lk_text *text, size_t slot)
{
    return slot - (slot < text->seam ? 0 : text->gap);
}

static inline bool lk_in_gap(const lk_text *text, size_t slot)
{
    return slot - text->seam < text->gap;
}

static inline size_t lk_slots_used(const lk_text *text)
{
    return text->length + text->gap;
}

static inline int32_t lk_token_at(const lk_text *text, size_t position)
{
    return text->slots[lk_slot_of(text, position)];
}

/* Whether the n tokens before position `end` equal those before `other_end` in `other`. */
static inline bool lk_text_matches(const lk_text *text, size_t end, const lk_text *other,
                                   size_t other_end, size_t n)
{
    for (size_t back = 1; back <= n; back++)
        if (lk_token_at(text, end - back) != lk_token_at(other, other_end - back))
            return false;
    return true;
}

/* Whether the n tokens before position `end` are these. */
static inline bool lk_text_has_before(const lk_text *text, size_t end, const int32_t *tokens,
                                      size_t n)
{
    for (size_t back = 1; back <= n; back++)
        if (back > end || lk_token_at(text, end - back) != tokens[n - back])
            return false;
    return true;
}

typedef void lk_token_visitor(void *context, int32_t token);

#endif
