/* A few tokens with their logits. Unless a function says otherwise they are in id order, which is
 * how ties are broken and how the draw walks. */
#ifndef LK_SELECT_LIST_H
#define LK_SELECT_LIST_H

#include "base/kernels.h"
#include "select/scratch.h"

typedef struct {
    float *logits;
    int32_t *ids;
    size_t n;
} lk_list;

/* An empty list with room for `capacity` tokens. */
static inline lk_list lk_take_list(lk_scratch *scratch, size_t capacity)
{
    float *logits = lk_take(scratch, capacity);
    return (lk_list){logits, lk_take(scratch, capacity), 0};
}

static inline lk_items lk_list_items(const lk_list *list)
{
    return (lk_items){.values = list->logits, .tags = list->ids, .n = list->n};
}

/* How many of n ascending ids are below `id`. It has no branch to mispredict. */
static inline size_t lk_ids_below(const int32_t *ids, size_t n, int32_t id)
{
    size_t below = 0;
    for (; n > 1; n -= n / 2)
        below += ids[below + n / 2 - 1] < id ? n / 2 : 0;
    return below + (n && ids[below] < id);
}

/* The index of an id among n ascending ones, or n. */
static inline size_t lk_find_id(const int32_t *ids, size_t n, int32_t id)
{
    size_t index = lk_ids_below(ids, n, id);
    return index < n && ids[index] == id ? index : n;
}

/* The floor for appending to a list, in id order, of which only the best `enough` are wanted. Once
 * it has that many, a later tie with the floor ranks behind them all, and need not be listed. */
static inline float lk_floor_for_more(const lk_list *list, float floor, size_t enough)
{
    return list->n < enough ? floor : lk_above(floor);
}

/* Appends the items whose keys lie in low..high. */
static inline void lk_list_append(const lk_kernels *kernels, lk_list *list, const float *keys,
                                  const lk_items *items, float low, float high)
{
    if (items->n && low <= high)
        list->n +=
            kernels->collect(keys, items, low, high, list->logits + list->n, list->ids + list->n);
}

/* Makes `to` the tokens of `from` that are finite and rank from `first` to `last`. The two may be
 * one list. */
void lk_list_between(const lk_kernels *kernels, const lk_list *from, lk_rank first, lk_rank last,
                     lk_list *to, lk_scratch scratch);

/* Does for a list of any logits what a scan does for a row. It takes out the tokens that are
 * banned, or that a +inf displaces, and writes 0 for +inf. */
lk_status lk_list_scan(const lk_kernels *kernels, lk_list *list, bool skip_nan, float *best,
                       bool *forced);

/* Writes `vocab` floats: a list's logits, and `others` for every other token. */
void lk_list_write(const lk_kernels *kernels, const lk_list *list, size_t vocab, float others,
                   float *out);

/* From id order to rank order. */
void lk_list_sort_by_rank(const lk_list *list, lk_scratch scratch);

/* From any order to id order. Tokens with one id keep their order. */
void lk_list_sort_by_id(const lk_list *list, lk_scratch scratch);

#endif
