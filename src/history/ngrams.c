#include "history/ngrams.h"

static uint32_t power(uint32_t base, size_t exponent)
{
    uint32_t result = 1;
    for (; exponent; exponent >>= 1, base = lk_hash_mul_add(base, base, 0))
        result = exponent & 1 ? lk_hash_mul_add(result, base, 0) : result;
    return result;
}

/* Below LK_HASH_PRIME, and not the same for a placeholder as for any token. */
static uint32_t digit(int32_t token)
{
    return token < 0 ? (uint32_t)token % (1U << 28) + (1U << 28) : (uint32_t)token;
}

void lk_ngrams_carve(lk_ngrams *ngrams, lk_arena *arena, size_t slots)
{
    *ngrams = (lk_ngrams){0};
    lk_chains_carve(&ngrams->by_context, arena, slots);
    lk_chains_carve(&ngrams->by_gram, arena, slots);
    ngrams->copies = lk_carve(arena, slots, sizeof *ngrams->copies);
}

void lk_ngrams_build(lk_ngrams *ngrams, size_t n, const int32_t *tokens, size_t count)
{
    ngrams->n = n;
    if (n == 0)
        return;
    lk_chains_clear(&ngrams->by_context);
    lk_chains_clear(&ngrams->by_gram);
    ngrams->context = 0;
    ngrams->last_copy = 0;
    ngrams->base = lk_hash_base(ngrams->copies);
    ngrams->base_inverse = power(ngrams->base, LK_HASH_PRIME - 2); /* Fermat's little theorem */
    ngrams->oldest_factor = power(ngrams->base, n - 1);
    for (size_t slot = 0; slot < count; slot++)
        lk_ngrams_push(ngrams, tokens, slot);
}

static bool same_ngram(const lk_ngrams *ngrams, const int32_t *tokens, size_t a, size_t b)
{
    size_t before = ngrams->n - 1;
    return tokens[a] == tokens[b] &&
           memcmp(tokens + a - before, tokens + b - before, before * sizeof *tokens) == 0;
}

/* An earlier copy of the n-gram that ends in `slot`, as a slot plus 1; or 0. Where a repeat starts
 * this compares n tokens. While it goes on, the token after the last copy is all there is to check.
 * The search gives the latest copy, which in a cycle is its last turn. The first copy may leave the
 * cycle, as in "aaab aaaaaa", and the repeat would then start anew at every token. */
static size_t find_copy(const lk_ngrams *ngrams, const int32_t *tokens, size_t slot, uint32_t hash)
{
    if (ngrams->last_copy && tokens[ngrams->last_copy] == tokens[slot])
        return ngrams->last_copy + 1;
    uint32_t link = *lk_chains_first(&ngrams->by_gram, hash);
    while (link && !same_ngram(ngrams, tokens, link - 1, slot))
        link = ngrams->by_gram.next[link - 1];
    return link ? ngrams->copies[link - 1] + 1 : 0;
}

static void add_ngram(lk_ngrams *ngrams, const int32_t *tokens, size_t slot, uint32_t hash)
{
    uint32_t *copies = ngrams->copies;
    ngrams->last_copy = find_copy(ngrams, tokens, slot, hash);
    if (ngrams->last_copy) {
        size_t first = lk_least(copies[ngrams->last_copy - 1], ngrams->last_copy - 1);
        ngrams->by_gram.next[slot] = copies[first];
        copies[first] = (uint32_t)slot;
        copies[slot] = (uint32_t)first;
        return;
    }
    copies[slot] = (uint32_t)slot;
    if (tokens[slot] >= 0) {
        lk_chains_link(&ngrams->by_context, ngrams->context, slot);
        lk_chains_link(&ngrams->by_gram, hash, slot);
    }
}

/* The first token of the n-gram that ends in `slot`; 0 while there are fewer than n. */
static uint32_t oldest_digit(const lk_ngrams *ngrams, const int32_t *tokens, size_t slot)
{
    return slot + 1 < ngrams->n ? 0 : digit(tokens[slot + 1 - ngrams->n]);
}

void lk_ngrams_push(lk_ngrams *ngrams, const int32_t *tokens, size_t slot)
{
    uint32_t hash = lk_hash_mul_add(ngrams->context, ngrams->base, digit(tokens[slot]));
    if (slot + 1 >= ngrams->n)
        add_ngram(ngrams, tokens, slot, hash);
    ngrams->context = lk_hash_mul_add(oldest_digit(ngrams, tokens, slot),
                                      LK_HASH_PRIME - ngrams->oldest_factor, hash);
}

void lk_ngrams_pop(lk_ngrams *ngrams, const int32_t *tokens, size_t slot)
{
    uint32_t hash =
        lk_hash_mul_add(oldest_digit(ngrams, tokens, slot), ngrams->oldest_factor, ngrams->context);
    ngrams->context = lk_hash_mul_add(lk_hash_mul_add(digit(tokens[slot]), LK_HASH_PRIME - 1, hash),
                                      ngrams->base_inverse, 0);
    ngrams->last_copy = 0;
    if (slot + 1 < ngrams->n)
        return;
    if (ngrams->copies[slot] < slot) {
        ngrams->copies[ngrams->copies[slot]] = ngrams->by_gram.next[slot];
    } else {
        lk_chains_unlink(&ngrams->by_context, ngrams->context, slot);
        lk_chains_unlink(&ngrams->by_gram, hash, slot);
    }
}

/* Whether an n-gram has a copy that lies wholly before the gap, or wholly after it. */
static bool is_left(const lk_ngrams *ngrams, const lk_text *indexed, size_t first_copy)
{
    return indexed->gap == 0 || first_copy < indexed->seam ||
           ngrams->copies[first_copy] + 1 - ngrams->n >= indexed->seam + indexed->gap;
}

void lk_ngrams_complete(const lk_ngrams *ngrams, const lk_text *indexed, const lk_text *text,
                        lk_token_visitor *found, void *context)
{
    const size_t before = ngrams->n - 1;
    if (text->length < before)
        return;
    uint32_t hash = 0;
    for (size_t position = text->length - before; position < text->length; position++)
        hash = lk_hash_mul_add(hash, ngrams->base, digit(lk_token_at(text, position)));

    const lk_chains *chains = &ngrams->by_context;
    const lk_text as_it_lies = {.slots = indexed->slots};
    for (uint32_t link = *lk_chains_first(chains, hash); link; link = chains->next[link - 1])
        if (is_left(ngrams, indexed, link - 1) &&
            lk_text_matches(text, text->length, &as_it_lies, link - 1, before))
            found(context, indexed->slots[link - 1]);

    /* Forgetting made new n-grams across the seam, which the index has never seen. */
    size_t end = indexed->gap ? lk_least(indexed->seam + before, indexed->length) : 0;
    for (size_t last = lk_greatest(indexed->seam, before); last < end; last++)
        if (lk_token_at(indexed, last) >= 0 &&
            lk_text_matches(text, text->length, indexed, last, before))
            found(context, lk_token_at(indexed, last));
}
