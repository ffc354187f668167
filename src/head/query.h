/* A hidden state as a lazy row of logits. It screens, tightens and scores on demand, each at most
 * once for a token. Each file calls only those before it:
 *
 *   bounds.c     upper bounds from the index, for one state or several
 *   scores.c     exact logits, checked against those bounds
 *   mismatch.c   whether the weights and the scorer still match the index
 *   query.c      the lazy row that a step sees, and the public calls */
#ifndef LK_HEAD_QUERY_H
#define LK_HEAD_QUERY_H

#include "base/lazy_row.h"
#include "head/prepare.h"
#include "head/transform.h"

struct lk_head_query {
    lk_lazy_row lazy; /* first, so that its functions can find the query */
    const lk_head *head;
    lk_head_query_options options;
    void *memory;

    /* What lasts from state to state. */
    lk_lazy_row **handles;
    size_t next_handle;
    size_t expected;    /* `deciding` for lk_head_rows to screen with; 0 not to screen */
    bool scorer_proven; /* an engine's scorer has been checked against every bound */
    size_t next_check;  /* the group of tokens whose turn it is; SIZE_MAX before the first */

    /* The present state. */
    float *state;
    lk_prepare_request request;
    lk_prepared_state prepared;
    size_t asked_for;    /* the most deciding tokens of a step that wanted bounds, or 0 */
    size_t screened_for; /* the deciding tokens that the margins allow for; 0 before a screen */
    bool bounded, checked;
    lk_head_report report;

    /* By token. `prepared.bounds` and `products` are of the matrix multiplication alone, and
     * `bounds` and `logits` include the transform (transform.h). Without one, they are the same
     * arrays. */
    float *products, *bounds, *logits;
    float *bound_table;           /* for lk_transform_bound; NULL without a function */
    uint32_t *tightened, *scored; /* bitmaps */
    int32_t *pending;             /* the tokens that the present call has to work on */
};

static inline bool lk_has_engine_scorer(const lk_head_query_options *options)
{
    return options->score || options->score_state;
}

/* Lists as pending those of the ids that are not yet `done`, and marks them. The ids may be the
 * pending list itself. */
static inline size_t lk_query_claim(lk_head_query *q, const int32_t *ids, size_t n, uint32_t *done)
{
    size_t count = 0;
    for (size_t i = 0; i < n; i++) {
        const size_t id = (size_t)ids[i];
        q->pending[count] = (int32_t)id;
        count += !lk_bit(done, id);
        lk_set_bit(done, id);
    }
    return count;
}

/* Lists a range of tokens as pending, and returns the list. */
static inline const int32_t *lk_query_list(lk_head_query *q, size_t first, size_t n)
{
    for (size_t i = 0; i < n; i++)
        q->pending[i] = (int32_t)(first + i);
    return q->pending;
}

static inline void lk_query_note_breach(lk_head_query *q)
{
    q->report.breaches += !q->report.breached;
    q->report.breached = true;
}

/* ---- bounds.c ---- */

#define LK_STATES_A_PASS ((size_t)32) /* whose lookup tables easily fit in the L2 cache */

/* Sets the margins for a screen, so that `risk` covers the bounds of `deciding` tokens: the most
 * that the step's first cut can keep. */
void lk_query_allow(lk_head_query *q, double risk, size_t deciding);

/* Screens up to LK_STATES_A_PASS queries of one head in one pass. Each says if it is `bounded`. */
void lk_query_screen(lk_head_query *const *queries, size_t count, const lk_head_threads *threads);

void lk_query_tighten(lk_head_query *q, const int32_t *ids, size_t n);

/* ---- scores.c ---- */

/* Each fills `products` for its tokens, and reports a breach: a product above its bound. */
lk_status lk_query_score(lk_head_query *q, const int32_t *ids, size_t n);
lk_status lk_query_score_all(lk_head_query *q);

/* ---- mismatch.c ---- */

/* Looks for a mismatch before a state's bounds are used. False if they must not be. */
bool lk_query_trusts_bounds(lk_head_query *q);

/* After a breach, and once every token is scored, tells a mismatch from bad luck. */
void lk_query_explain_breach(lk_head_query *q);

#endif
