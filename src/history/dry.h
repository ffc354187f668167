/* DRY: which tokens would extend a repeat of the history's end, and how long each repeat is. */
#ifndef LK_HISTORY_DRY_H
#define LK_HISTORY_DRY_H

#include "history/history.h"
#include "history/trie.h"

typedef struct {
    size_t window;
    size_t shortest;         /* a shorter repeat is free */
    size_t longest;          /* a longer one costs no more, and is reported as this long */
    const lk_trie *breakers; /* or NULL */
    const uint32_t *exempt;  /* a bitmap, or NULL */
} lk_dry_rules;

/* Each array has room for the vocabulary, and may hold anything. */
typedef struct {
    int32_t *ids;
    uint32_t *lengths;
    uint32_t *index_of; /* scratch */
} lk_dry_matches;

/* Lists each token once, with its longest repeat, and returns their number. It visits the earlier
 * places of the last token, and at worst is linear in the window and the longest breaker. Of a loop
 * that is longer than `longest` it visits the two ends, and compares the rest as memory. */
size_t lk_find_dry_matches(lk_history *history, const lk_dry_rules *rules,
                           const lk_dry_matches *out);

#endif
