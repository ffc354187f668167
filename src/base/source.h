/* A row that is computed on demand: what an lk_row of type LK_SOURCE points to. A step asks it for
 * a bound on every logit, and then for the exact logits of the few tokens that can matter. */
#ifndef LK_BASE_SOURCE_H
#define LK_BASE_SOURCE_H

#include <logitkit/logitkit.h>

/* What a step will do with the bounds. It depends on the sampler's settings alone. */
typedef struct {
    /* Its first cut keeps no more tokens than this; or 0 if that is unknown. Only their bounds can
     * spoil the step, so a risk is shared among so many. */
    size_t deciding;

    /* Tokens that are further than this below the best logit seldom matter; or INFINITY. Only
     * speed may depend on it. */
    float depth;
} lk_demand;

typedef struct lk_source lk_source;
struct lk_source {
    size_t count; /* tokens in the row */

    /* For each token, a float that its logit does not exceed; or NULL, to be asked for the whole
     * row. The floats stay as they are while tokens are scored. */
    const float *(*bounds)(lk_source *source, lk_demand demand);

    /* The exact logits of some tokens, whose ids ascend. A step may ask again for more. False
     * means that the bounds are not to be trusted, and that the whole row is needed. */
    bool (*score)(lk_source *source, const int32_t *ids, size_t n, float *logits);

    /* Every exact logit. */
    lk_status (*whole)(lk_source *source, const float **logits);

    /* Optional. Lowers the bounds of some tokens in place, for far less than scoring them costs.
     * The ids ascend. A token that was asked for before costs nothing, and keeps its bound. */
    void (*tighten)(lk_source *source, const int32_t *ids, size_t n);
};

/* A source has one state and serves one thread. Two rows of it in a call would both stand for the
 * state that it was given last, so calls that take several rows refuse that. */
static inline bool lk_rows_share_source(const lk_row *a, const lk_row *b)
{
    return a->dtype == LK_SOURCE && b->dtype == LK_SOURCE && a->logits == b->logits;
}

#endif
