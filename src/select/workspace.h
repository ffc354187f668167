/* One thread's scratch arrays, each with LK_SLACK spare items. What an earlier call left in them
 * may be read, and never affects a result. */
#ifndef LK_SELECT_WORKSPACE_H
#define LK_SELECT_WORKSPACE_H

#include "base/kernels.h"

#define LK_SHORT_ROW ((size_t)2048) /* rows up to this long become a list at once */
#define LK_SAMPLES ((size_t)4096)   /* the most tokens that stand for a row in an estimate */

/* Tokens in id order, with finite logits. */
typedef struct {
    float *logits;
    int32_t *ids;
    size_t n;
} lk_list;

struct lk_workspace {
    size_t vocab;

    /* The bans and edits of a view. */
    uint32_t *live, *shown; /* bitmaps */
    float *patch;           /* by id; only the patched entries are touched */

    /* By block. */
    float *maxima;
    lk_list blocks; /* some of the maxima, tagged with their blocks' numbers */

    /* By chunk. */
    uint64_t *chunk_mass;
    uint32_t *chunk_end; /* where a chunk's tokens end among the candidates */

    /* Room for a whole row each. Any function in this folder may overwrite them. */
    lk_list candidates;
    float *keys, *e;

    lk_list survivors; /* room for lk_list_limit */

    struct {
        float *logits, *keys, *e;
    } chunk;
};

/* More survivors than this stay in the row. */
static inline size_t lk_list_limit(size_t vocab)
{
    return lk_greatest(LK_SHORT_ROW, vocab / 4);
}

static inline lk_items lk_list_items(const lk_list *list)
{
    return (lk_items){.values = list->logits, .tags = list->ids, .n = list->n};
}

#endif
