/* Token sequences, stored end to end as a length and then its tokens. */
#ifndef LK_HISTORY_SEQUENCES_H
#define LK_HISTORY_SEQUENCES_H

#include "base/sizes.h"

typedef struct {
    const int32_t *data;
    size_t size; /* of `data` */
} lk_sequences;

typedef struct {
    const int32_t *tokens;
    size_t length;
} lk_sequence;

/* Takes the first sequence off the list. */
static inline bool lk_sequences_next(lk_sequences *list, lk_sequence *sequence)
{
    if (list->size == 0)
        return false;
    *sequence = (lk_sequence){list->data + 1, (size_t)list->data[0]};
    list->data += 1 + sequence->length;
    list->size -= 1 + sequence->length;
    return true;
}

/* Whether the last `length` of `text` are `tokens`. Compares from the end, where they differ first.
 */
static inline bool lk_ends_with(const int32_t *text, size_t text_length, const int32_t *tokens,
                                size_t length)
{
    if (length > text_length)
        return false;
    while (length > 0 && text[--text_length] == tokens[length - 1])
        length--;
    return length == 0;
}

#endif
