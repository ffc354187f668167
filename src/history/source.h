/* A document whose n-grams the output must not copy. */
#ifndef LK_HISTORY_SOURCE_H
#define LK_HISTORY_SOURCE_H

#include "history/ngrams.h"

#include <logitkit/logitkit.h>

/* All zero is an empty source. */
typedef struct {
    int32_t *tokens; /* the start of its one allocation */
    size_t length, capacity;
    lk_ngrams ngrams; /* off while the source is empty */
} lk_source;

void lk_source_free(lk_source *source);

/* Makes room, and changes nothing else. */
lk_status lk_source_reserve(lk_source *source, size_t capacity);

/* Needs its room. Costs one comparison a token if nothing changes. */
void lk_source_assign(lk_source *source, const int32_t *tokens, size_t length, size_t vocab,
                      size_t ngram_size);

void lk_source_set_ngram_size(lk_source *source, size_t ngram_size);

#endif
