/* A *lazy row* is computed on demand, and is what an lk_row of type LK_SOURCE stands for. A step
 * asks it for a bound on every logit, and then for the exact logits of the few that can matter. */
#ifndef LK_BASE_LAZY_ROW_H
#define LK_BASE_LAZY_ROW_H

#include <logitkit/logitkit.h>

typedef struct lk_lazy_row lk_lazy_row;
struct lk_lazy_row {
    size_t count; /* tokens in the row */

    /* For each token, a float that its logit does not exceed; or NULL, to be asked for the whole
     * row. The floats stay as they are while tokens are scored.
     *
     * The step's first cut keeps no more than `deciding` tokens; 0 if that is unknown. Only their
     * bounds can spoil the step, so a risk is shared among so many. */
    const float *(*bounds)(lk_lazy_row *lazy, size_t deciding);

    /* The exact logits of some tokens, whose ids ascend. A step may ask again for more. False
     * means that the bounds are not to be trusted, and that the whole row is needed. */
    bool (*score)(lk_lazy_row *lazy, const int32_t *ids, size_t n, float *logits);

    /* Every exact logit. */
    lk_status (*whole)(lk_lazy_row *lazy, const float **logits);

    /* Optional. Lowers the bounds of some tokens in place, for far less than scoring them costs.
     * The ids ascend. A token that was asked for before costs nothing, and keeps its bound. */
    void (*tighten)(lk_lazy_row *lazy, const int32_t *ids, size_t n);

    lk_lazy_row *const *handle; /* what the rows of its present state point to */
};

/* An lk_row for a new hidden state. It points to `handle`, which points to the lazy row. Taking
 * another handle for each state makes the lk_rows of earlier states stale. */
static inline lk_row lk_lazy_row_publish(lk_lazy_row *lazy, lk_lazy_row **handle)
{
    *handle = lazy;
    lazy->handle = handle;
    return (lk_row){.logits = handle, .count = lazy->count, .dtype = LK_SOURCE};
}

/* NULL for a row of another kind. */
static inline lk_lazy_row *lk_lazy_row_of(const lk_row *row)
{
    return row->dtype == LK_SOURCE && row->logits ? *(lk_lazy_row *const *)row->logits : NULL;
}

/* Whether a row stands for the lazy row's present hidden state. */
static inline bool lk_lazy_row_is_current(const lk_lazy_row *lazy, const lk_row *row)
{
    return lazy && lazy->handle == row->logits;
}

/* A lazy row has one state and serves one thread, so calls with several rows refuse it twice. */
static inline bool lk_same_lazy_row(const lk_row *a, const lk_row *b)
{
    return lk_lazy_row_of(a) && lk_lazy_row_of(a) == lk_lazy_row_of(b);
}

#endif
