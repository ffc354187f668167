/* DRY: which tokens would extend a repeat of the history's end, and how long each repeat is. */
#ifndef LK_HISTORY_DRY_H
#define LK_HISTORY_DRY_H

#include "history/history.h"
#include "history/sequences.h"

typedef struct {
    const uint32_t *single; /* bitmap of the one-token breakers; NULL if there are no breakers */
    const uint32_t *ending; /* bitmap of the last tokens of the longer ones */
    lk_sequences longer;
} lk_breakers;

/* Each array has room for the vocabulary, and may hold anything. */
typedef struct {
    int32_t *ids;
    uint32_t *lengths;
    uint32_t *index_of; /* scratch */
} lk_dry_matches;

/* Lists each token once, with its longest repeat, if that has at least `shortest` tokens. Returns
 * their number. It visits the earlier places of the last token, and is linear in the history
 * at worst. Each token of the longest repeat that ends a longer breaker costs a look at them all.
 */
size_t lk_find_dry_matches(lk_history *history, size_t window, size_t shortest,
                           const lk_breakers *breakers, const lk_dry_matches *out);

#endif
