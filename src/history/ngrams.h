/* The distinct n-grams of a token array, by their first n - 1 tokens (the context). A repeat adds
 * nothing, so a look-up costs what it finds however long the array is. */
#ifndef LK_HISTORY_NGRAMS_H
#define LK_HISTORY_NGRAMS_H

#include "history/chains.h"

typedef struct {
    size_t n;                      /* 0: off */
    lk_chains by_context, by_gram; /* of each n-gram's last position, where it first occurs */
    uint64_t context;              /* rolling hash of the last n - 1 tokens */
    uint64_t oldest_factor;        /* what an n-gram's hash multiplies its first token by */
    size_t echo; /* if not 0, the last n-gram also ends just before this position */
    size_t last_link, last_found; /* the last look-up's first copy, and its own end */
} lk_ngrams;

/* 12 bytes a position. */
void lk_ngrams_carve(lk_ngrams *ngrams, lk_arena *arena, size_t positions);

/* Indexes `length` tokens afresh. */
void lk_ngrams_build(lk_ngrams *ngrams, size_t n, const int32_t *tokens, size_t length);

/* The token at `position` has become the last, or is about to be forgotten. */
void lk_ngrams_push(lk_ngrams *ngrams, const int32_t *tokens, size_t position);
void lk_ngrams_pop(lk_ngrams *ngrams, const int32_t *tokens, size_t position);

/* Calls `found` for each token that would make the end of `text` an n-gram of `tokens`.
 * n is at least 1. */
typedef void lk_token_visitor(void *context, int32_t token);
void lk_ngrams_complete(const lk_ngrams *ngrams, const int32_t *tokens, const int32_t *text,
                        size_t text_length, lk_token_visitor *found, void *context);

#endif
