/* A caller's token sequences, as a trie that is walked backwards from the end of the history. So a
 * step meets only the sequences that can match, however many there are.
 *
 * A trie is one block of memory with no pointer in it, and can be copied as bytes. */
#ifndef LK_HISTORY_TRIE_H
#define LK_HISTORY_TRIE_H

#include "history/text.h"

#include <logitkit/logitkit.h>

typedef struct lk_trie lk_trie;

typedef enum { LK_TRIE_OF_ENDINGS, LK_TRIE_OF_BREAKERS } lk_trie_kind;

/* Allocates a trie, which the caller frees, in time linear in the `total` tokens. NULL if memory
 * runs out. `size` gets the bytes that a copy needs. */
lk_trie *lk_trie_create(const lk_token_list *sequences, size_t total, lk_trie_kind kind,
                        size_t *size);

/* Of endings: calls `found` with the last token of each sequence whose other tokens end the text,
 * from the shortest, and with its value. Equal sequences come once, with their values added up. */
typedef void lk_ending_visitor(void *context, int32_t token, float value);
void lk_trie_complete(const lk_trie *endings, const lk_text *text, lk_ending_visitor *found,
                      void *context);

/* Of breakers: the tokens since the last one ended, up to `limit`. It reads at most that many and
 * the longest breaker's length. */
size_t lk_trie_tokens_since(const lk_trie *breakers, const lk_text *text, size_t limit);

/* Of breakers: whether this token is one by itself. */
bool lk_trie_has_single(const lk_trie *breakers, int32_t token);

#endif
