/* How often each token occurs in two stretches of the history: the one that the repetition penalty
 * counts, and the one that frequency and presence count. The tokens are kept as dense arrays that
 * the penalty kernel reads as they are. */
#ifndef LK_HISTORY_COUNTS_H
#define LK_HISTORY_COUNTS_H

#include "history/text.h"

enum { LK_REPEATS, LK_FREQUENCIES, LK_TALLIES };

typedef struct {
    size_t n; /* tokens that either stretch holds, in no order */
    int32_t *ids;
    uint32_t *times[LK_TALLIES];

    uint32_t *buckets; /* by hash of the id, with linear probing: an index plus 1, or 0 */
    size_t bucket_count;
    uint64_t key;

    size_t begin[LK_TALLIES], end;
} lk_counts;

/* 18 bytes a distinct token. The memory must be zero. */
void lk_counts_carve(lk_counts *counts, lk_arena *arena, size_t distinct);

/* Moves the stretches to begin..end, at a cost of the tokens that enter or leave them. Negative
 * tokens are not counted. */
void lk_counts_move(lk_counts *counts, const lk_text *text, const size_t begin[LK_TALLIES],
                    size_t end);

/* The n tokens from position `start` on are about to be taken out of the text. */
void lk_counts_drop(lk_counts *counts, const lk_text *text, size_t start, size_t n);

/* Writes how often each of these tokens occurs in each stretch. Returns how many occur at all. */
size_t lk_counts_find(const lk_counts *counts, const int32_t *ids, size_t n,
                      uint32_t *const times[LK_TALLIES]);

#endif
