/* A document whose n-grams the output must not copy. */
#ifndef LK_HISTORY_DOCUMENT_H
#define LK_HISTORY_DOCUMENT_H

#include "history/ngrams.h"

#include <logitkit/logitkit.h>

/* All zero is an empty document. */
typedef struct {
    lk_text text; /* its slots are the start of the one allocation; it has no gap */
    size_t capacity;
    lk_ngrams ngrams; /* off while the document is empty */
} lk_document;

void lk_document_free(lk_document *document);

/* Makes room, and changes nothing else. */
lk_status lk_document_reserve(lk_document *document, size_t capacity);

/* Needs its room. Costs one comparison a token if nothing changes. */
void lk_document_assign(lk_document *document, const int32_t *tokens, size_t length, size_t vocab,
                        size_t ngram_size);

void lk_document_set_ngram_size(lk_document *document, size_t ngram_size);

#endif
