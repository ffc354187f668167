#include "history/ngrams.h"

#include "history/sequences.h"

/* The hash is a polynomial modulo 2^64. Its base is odd, and so has an inverse to roll back by.
 * Every match is confirmed on the tokens, so a collision costs time only. */
#define BASE 0xd1342543de82ef95U
#define BASE_INVERSE 0x572b5ee77a54e3bdU
_Static_assert((uint64_t)(BASE *BASE_INVERSE) == 1, "rewinding must undo a push");

static uint64_t extend(uint64_t hash, int32_t token)
{
    return hash * BASE + (uint32_t)token;
}

void lk_ngrams_carve(lk_ngrams *ngrams, lk_arena *arena, size_t positions)
{
    *ngrams = (lk_ngrams){0};
    lk_chains_carve(&ngrams->by_context, arena, positions);
    lk_chains_carve(&ngrams->by_gram, arena, positions);
}

void lk_ngrams_build(lk_ngrams *ngrams, size_t n, const int32_t *tokens, size_t length)
{
    ngrams->n = n;
    if (n == 0)
        return;
    lk_chains_clear(&ngrams->by_context);
    lk_chains_clear(&ngrams->by_gram);
    ngrams->context = ngrams->echo = ngrams->last_link = 0;
    ngrams->oldest_factor = 1;
    for (uint64_t square = BASE, exponent = n - 1; exponent; square *= square, exponent >>= 1)
        ngrams->oldest_factor *= exponent & 1 ? square : 1;
    for (size_t position = 0; position < length; position++)
        lk_ngrams_push(ngrams, tokens, position);
}

/* The position just after an earlier copy of the n-gram that ends at `position`, or 0. A repeat
 * costs up to n comparisons where it starts, and then one a token, by following the echo. */
static size_t find_copy(lk_ngrams *ngrams, const int32_t *tokens, size_t position, uint64_t hash)
{
    if (ngrams->echo && tokens[ngrams->echo] == tokens[position])
        return ngrams->echo + 1;
    uint32_t link = *lk_chains_head(&ngrams->by_gram, hash);
    while (link && !lk_ends_with(tokens, link, tokens + position + 1 - ngrams->n, ngrams->n))
        link = ngrams->by_gram.next[link - 1];
    /* Back at the same first copy, the text is in a cycle which that copy does not follow. */
    size_t copy = link && link == ngrams->last_link ? ngrams->last_found : link;
    ngrams->last_link = link;
    ngrams->last_found = position + 1;
    return copy;
}

/* What the oldest token adds to the hash of the n-gram that ends at `position`. */
static uint64_t oldest_term(const lk_ngrams *ngrams, const int32_t *tokens, size_t position)
{
    return position + 1 < ngrams->n
               ? 0
               : (uint32_t)tokens[position + 1 - ngrams->n] * ngrams->oldest_factor;
}

void lk_ngrams_push(lk_ngrams *ngrams, const int32_t *tokens, size_t position)
{
    uint64_t hash = extend(ngrams->context, tokens[position]);
    if (position + 1 >= ngrams->n) {
        ngrams->echo = find_copy(ngrams, tokens, position, hash);
        if (!ngrams->echo && tokens[position] >= 0) {
            lk_chains_link(&ngrams->by_context, ngrams->context, position);
            lk_chains_link(&ngrams->by_gram, hash, position);
        }
    }
    ngrams->context = hash - oldest_term(ngrams, tokens, position);
}

void lk_ngrams_pop(lk_ngrams *ngrams, const int32_t *tokens, size_t position)
{
    uint64_t hash = ngrams->context + oldest_term(ngrams, tokens, position);
    ngrams->context = (hash - (uint32_t)tokens[position]) * BASE_INVERSE;
    ngrams->echo = ngrams->last_link = 0;
    lk_chains_unlink(&ngrams->by_context, ngrams->context, position);
    lk_chains_unlink(&ngrams->by_gram, hash, position);
}

void lk_ngrams_complete(const lk_ngrams *ngrams, const int32_t *tokens, const int32_t *text,
                        size_t text_length, lk_token_visitor *found, void *context)
{
    if (text_length < ngrams->n - 1)
        return;
    uint64_t hash = 0;
    for (size_t i = text_length - (ngrams->n - 1); i < text_length; i++)
        hash = extend(hash, text[i]);
    const lk_chains *chains = &ngrams->by_context;
    for (uint32_t link = *lk_chains_head(chains, hash); link; link = chains->next[link - 1])
        if (lk_ends_with(text, text_length, tokens + link - ngrams->n, ngrams->n - 1))
            found(context, tokens[link - 1]);
}
