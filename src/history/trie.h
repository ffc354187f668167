/* A caller's token sequences, as a trie that is walked backwards from the end of the history. So a
 * step meets only the sequences that can match, however many there are.
 *
 * A trie is one block of memory with no pointer in it, and can be copied as bytes. */
#ifndef LK_HISTORY_TRIE_H
#define LK_HISTORY_TRIE_H

#include "history/text.h"

#include <logitkit/logitkit.h>

typedef struct lk_trie lk_trie;

/* n sequences end to end, with `total` tokens in all. None is empty. */
typedef struct {
    const int32_t *tokens;
    const size_t *lengths;
    size_t n, total;
} lk_sequences;

typedef enum { LK_TRIE_OF_BANS, LK_TRIE_OF_BREAKERS } lk_trie_kind;

/* Allocates a trie, which the caller frees, in time linear in the tokens. NULL if memory runs out.
 * `size` gets the bytes that a copy needs. */
lk_trie *lk_trie_create(const lk_sequences *sequences, lk_trie_kind kind, size_t *size);

/* Of bans: calls `found` with the last token of each sequence whose other tokens end the text. */
void lk_trie_complete(const lk_trie *bans, const lk_text *text, lk_token_visitor *found,
                      void *context);

/* Of breakers: the tokens since the last one ended, up to `limit`. It reads at most that many and
 * the longest breaker's length. */
size_t lk_trie_tokens_since(const lk_trie *breakers, const lk_text *text, size_t limit);

/* Of breakers: whether this token is one by itself. */
bool lk_trie_has_single(const lk_trie *breakers, int32_t token);

#endif
