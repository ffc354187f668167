#include "select/list.h"

void lk_list_between(const lk_kernels *kernels, const lk_list *from, lk_rank first, lk_rank last,
                     lk_list *to, lk_scratch scratch)
{
    const lk_items items = lk_list_items(from);
    float *trimmed = lk_take(&scratch, items.n);
    kernels->trim(&items, first, last, trimmed);
    to->n = 0;
    lk_list_append(kernels, to, trimmed, &items, -FLT_MAX, FLT_MAX);
}

lk_status lk_list_scan(const lk_kernels *kernels, lk_list *list, bool skip_nan, float *best,
                       bool *forced)
{
    const lk_items all = lk_list_items(list);
    *best = kernels->maximum(all.values, all.n);
    if (isnan(*best) && !skip_nan)
        return LK_ERR_NAN;
    *forced = kernels->count(all.values, all.n, INFINITY) > 0;
    list->n = 0;
    lk_list_append(kernels, list, all.values, &all, *forced ? INFINITY : -FLT_MAX, INFINITY);
    if (*forced)
        memset(list->logits, 0, list->n * sizeof *list->logits);
    if (!isfinite(*best))
        *best = kernels->maximum(list->logits, list->n);
    return list->n ? LK_OK : LK_ERR_EMPTY;
}

void lk_list_write(const lk_kernels *kernels, const lk_list *list, size_t vocab, float others,
                   float *out)
{
    kernels->fill(others, vocab, out);
    for (size_t i = 0; i < list->n; i++)
        out[list->ids[i]] = list->logits[i];
}
