#include "history/source.h"

#include <stdlib.h>

static void lay_out(lk_source *source, lk_arena *arena)
{
    source->tokens = lk_carve(arena, source->capacity, sizeof *source->tokens);
    lk_ngrams_carve(&source->ngrams, arena, source->capacity);
}

void lk_source_free(lk_source *source)
{
    free(source->tokens);
}

lk_status lk_source_reserve(lk_source *source, size_t capacity)
{
    if (capacity <= source->capacity)
        return LK_OK;
    lk_source larger = {.capacity = capacity};
    lk_arena arena = {0};
    lay_out(&larger, &arena);
    char *memory = calloc(1, arena.used);
    if (!memory)
        return LK_ERR_MEMORY;
    lay_out(&larger, &(lk_arena){memory, 0});
    lk_source_assign(&larger, source->tokens, source->length, LK_MAX_VOCAB, source->ngrams.n);
    lk_source_free(source);
    *source = larger;
    return LK_OK;
}

void lk_source_assign(lk_source *source, const int32_t *tokens, size_t length, size_t vocab,
                      size_t ngram_size)
{
    bool same = length == source->length;
    for (size_t i = 0; i < length; i++) {
        /* Far below the history's own placeholders, so that those match none of these. */
        int32_t token =
            tokens[i] >= 0 && (size_t)tokens[i] < vocab ? tokens[i] : INT32_MIN + (int32_t)i;
        same = same && source->tokens[i] == token;
        source->tokens[i] = token;
    }
    source->length = length;
    if (!same)
        source->ngrams.n = 0;
    lk_source_set_ngram_size(source, ngram_size);
}

void lk_source_set_ngram_size(lk_source *source, size_t ngram_size)
{
    if (source->length && source->ngrams.n != ngram_size)
        lk_ngrams_build(&source->ngrams, ngram_size, source->tokens, source->length);
}
