/* The distinct n-grams of a token array, by their first n - 1 tokens (the context). A repeat adds
 * nothing to the chains, so a look-up costs what it finds however long the array is.
 *
 * An n-gram goes by the slot of its last token. The index covers the array as it lies, gap and all,
 * so forgetting costs it nothing: a look-up skips the n-grams that have no copy outside the gap. */
#ifndef LK_HISTORY_NGRAMS_H
#define LK_HISTORY_NGRAMS_H

#include "history/chains.h"
#include "history/text.h"

typedef struct {
    size_t n;                      /* 0: off */
    lk_chains by_context, by_gram; /* of each n-gram's first copy */

    /* By slot. A first copy has the slot of its latest copy, which may be its own. Any other copy
     * has the slot of the first, and in `by_gram.next` that of the copy before it. */
    uint32_t *copies;

    /* The rolling hash of the last n - 1 tokens, and what rolls it forwards and backwards. */
    uint32_t context, base, base_inverse, oldest_factor;

    size_t last_copy; /* an earlier copy of the last n-gram, as a slot plus 1; or 0 */
} lk_ngrams;

/* 16 bytes a slot. */
void lk_ngrams_carve(lk_ngrams *ngrams, lk_arena *arena, size_t slots);

/* Indexes `count` slots afresh. */
void lk_ngrams_build(lk_ngrams *ngrams, size_t n, const int32_t *tokens, size_t count);

/* The token in `slot` has become the last, or is about to be taken back. */
void lk_ngrams_push(lk_ngrams *ngrams, const int32_t *tokens, size_t slot);
void lk_ngrams_pop(lk_ngrams *ngrams, const int32_t *tokens, size_t slot);

/* Calls `found` for each token that would make the end of `text` an n-gram of `indexed`, perhaps
 * more than once. n is at least 1. A gap in `indexed` costs up to n * n comparisons. */
void lk_ngrams_complete(const lk_ngrams *ngrams, const lk_text *indexed, const lk_text *text,
                        lk_token_visitor *found, void *context);

#endif
