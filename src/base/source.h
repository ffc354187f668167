/* A row that is computed on demand: what an lk_row of type LK_SOURCE stands for. A step asks it for
 * a bound on every logit, and then for the exact logits of the few tokens that can matter. */
#ifndef LK_BASE_SOURCE_H
#define LK_BASE_SOURCE_H

#include <logitkit/logitkit.h>

typedef struct lk_source lk_source;
struct lk_source {
    size_t count; /* tokens in the row */

    /* For each token, a float that its logit does not exceed; or NULL, to be asked for the whole
     * row. The floats stay as they are while tokens are scored.
     *
     * The step's first cut keeps no more than `deciding` tokens; 0 if that is unknown. Only their
     * bounds can spoil the step, so a risk is shared among so many. */
    const float *(*bounds)(lk_source *source, size_t deciding);

    /* The exact logits of some tokens, whose ids ascend. A step may ask again for more. False
     * means that the bounds are not to be trusted, and that the whole row is needed. */
    bool (*score)(lk_source *source, const int32_t *ids, size_t n, float *logits);

    /* Every exact logit. */
    lk_status (*whole)(lk_source *source, const float **logits);

    /* Optional. Lowers the bounds of some tokens in place, for far less than scoring them costs.
     * The ids ascend. A token that was asked for before costs nothing, and keeps its bound. */
    void (*tighten)(lk_source *source, const int32_t *ids, size_t n);

    lk_source *const *handle; /* what the rows of its present state point to */
};

/* A row for a source's new state. It points to `handle`, which points to the source. A source that
 * takes another handle for each state so makes the rows of earlier states stale. */
static inline lk_row lk_source_row(lk_source *source, lk_source **handle)
{
    *handle = source;
    source->handle = handle;
    return (lk_row){.logits = handle, .count = source->count, .dtype = LK_SOURCE};
}

/* NULL for a row of another kind. */
static inline lk_source *lk_source_of(const lk_row *row)
{
    return row->dtype == LK_SOURCE && row->logits ? *(lk_source *const *)row->logits : NULL;
}

/* Whether a row stands for a state that its source has not replaced. */
static inline bool lk_source_serves(const lk_source *source, const lk_row *row)
{
    return source && source->handle == row->logits;
}

/* A source has one state and serves one thread. Calls that take several rows refuse two of it. */
static inline bool lk_rows_share_source(const lk_row *a, const lk_row *b)
{
    return lk_source_of(a) && lk_source_of(a) == lk_source_of(b);
}

#endif
