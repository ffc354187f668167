#include "history/document.h"

#include <stdlib.h>

void lk_document_free(lk_document *document)
{
    free(document->text.slots);
}

lk_status lk_document_reserve(lk_document *document, size_t capacity)
{
    if (capacity <= document->capacity)
        return LK_OK;
    lk_document larger = {.capacity = capacity};
    lk_arena arena = {0};
    while (lk_arena_next_pass(&arena)) {
        larger.text.slots = lk_carve(&arena, capacity, sizeof *larger.text.slots);
        lk_ngrams_carve(&larger.ngrams, &arena, capacity);
    }
    if (!arena.memory)
        return LK_ERR_MEMORY;
    lk_document_assign(&larger, document->text.slots, document->text.length, LK_MAX_VOCAB,
                       document->ngrams.n);
    lk_document_free(document);
    *document = larger;
    return LK_OK;
}

void lk_document_assign(lk_document *document, const int32_t *tokens, size_t length, size_t vocab,
                        size_t ngram_size)
{
    bool same = length == document->text.length;
    for (size_t i = 0; i < length; i++) {
        /* Far below the history's own placeholders, so that those match none of these. */
        int32_t token =
            tokens[i] >= 0 && (size_t)tokens[i] < vocab ? tokens[i] : INT32_MIN + (int32_t)i;
        same = same && document->text.slots[i] == token;
        document->text.slots[i] = token;
    }
    document->text.length = length;
    if (!same)
        document->ngrams.n = 0;
    lk_document_set_ngram_size(document, ngram_size);
}

void lk_document_set_ngram_size(lk_document *document, size_t ngram_size)
{
    if (document->text.length && document->ngrams.n != ngram_size)
        lk_ngrams_build(&document->ngrams, ngram_size, document->text.slots, document->text.length);
}
