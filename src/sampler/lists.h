/* The caller's lists, each as it can be given back and in the form that a step reads. */
#ifndef LK_SAMPLER_LISTS_H
#define LK_SAMPLER_LISTS_H

#include "history/trie.h"

#define LK_LISTS (LK_LIST_UTF8_FRAGMENTS + 1)

#define LK_MOST_CONTINUED 3 /* bytes of a UTF-8 character after its first */

/* Bytes that keep their memory when they shrink. */
typedef struct {
    void *data;
    size_t size, capacity;
} lk_buffer;

/* Makes room, and changes nothing else. */
lk_status lk_buffer_reserve(lk_buffer *buffer, size_t size);

typedef struct {
    size_t n;    /* tokens or sequences; 0 while the list is not set, or allows no token */
    bool raises; /* one of its values is above 0 */

    uint64_t digest; /* 0 until lk_sampler_digest needs it */

    /* A set has each token once, and a bias or the fragments have them ascending too. */
    lk_buffer tokens, lengths, values;
    lk_buffer index; /* a set's bitmap, or the trie of some sequences */
} lk_stored_list;

static inline const int32_t *lk_tokens_in(const lk_stored_list *list)
{
    return list->tokens.data;
}

/* NULL while the list is not set. */
static inline const void *lk_index_of(const lk_stored_list *list)
{
    return list->index.size ? list->index.data : NULL;
}

static inline bool lk_set_has(const lk_stored_list *set, int32_t token)
{
    return set->n && lk_bit(set->index.data, (size_t)token);
}

/* Which of an lk_token_list's optional arrays a list has. */
bool lk_list_has_lengths(lk_list_name name);
bool lk_list_has_values(lk_list_name name);

/* Checks and stores a list. Of the source document it stores only the set of its tokens. */
lk_status lk_stored_set(lk_stored_list *list, lk_list_name name, const lk_token_list *given,
                        size_t vocab);

void lk_stored_clear(lk_stored_list *list);
void lk_stored_free(lk_stored_list *list);

/* The first makes room, and changes nothing else. */
lk_status lk_stored_reserve(lk_stored_list *to, const lk_stored_list *from);
void lk_stored_copy(lk_stored_list *to, const lk_stored_list *from);

#endif
