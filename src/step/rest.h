/* The *rest* of a row: the tokens for which a step has only an upper bound, and no logit. A GPU's
 * top 256, or the few tokens that the LM head's index lets through, often hold all that the cuts
 * would keep, and then the rest is never needed.
 *
 * The run keeps every held token that might survive. Down to the place `sure` it is certain to be
 * the true ranking of the true survivors, and later tokens are *in doubt*. Once a cut ends the run
 * at `sure` or sooner, the rest no longer matters. docs/internals/lm-head-index.md has the
 * proofs. */
#ifndef LK_STEP_REST_H
#define LK_STEP_REST_H

#include "select/cuts.h"

/* Under tensor parallelism other processes have the rest's logits, and so can make
 * lk_rest_cut_by_total's cut exactly. False if that needs another exchange first. */
typedef struct lk_rest_owner lk_rest_owner;
struct lk_rest_owner {
    bool (*cut_by_total)(lk_rest_owner *owner, lk_run *run, const lk_run *whole,
                         lk_end_finder *end_of, double value, lk_scratch scratch);
};

/* Which tokens to list for the next try. A wrong guess costs time, and never changes the token. */
typedef struct {
    float floor; /* the tokens that reach this would probably settle the step; or -FLT_MAX */

    /* Not 0 if the step depends on the sum of the rest's bounds. Tightening those that lie up to
     * this far below the floor then pays too. */
    float band;
} lk_advice;

/* All zero is no rest. */
typedef struct {
    size_t count;
    float bound; /* no token of the rest is above it */

    /* The range of the sum of exp(z - bound) over the rest, before bans and edits. */
    double least_sum, most_sum;
    double logsumexp; /* of the whole raw row, or NaN */

    /* After the bans and edits. */
    float edited_bound;
    size_t touched; /* at most so many of its tokens were banned or edited */

    /* Optional: a bound for each token, after bans and edits. Those up to `bound` are the rest's.
     * Summing them takes a pass, but limits the rest's weight far better than their number. */
    const lk_view *bounds;

    /* What the cuts have done. */
    lk_rank sure;
    bool cut;          /* a cut fell somewhere past `sure` */
    bool cut_by_total; /* and one such cut depended on the total weight */
    size_t most_left;  /* at most so many of its tokens can have passed a top-k */
    lk_advice advice;

    lk_rest_owner *owner; /* or NULL */
} lk_rest;

/* `count` tokens that bans and edits leave at `bound` or below. */
lk_rest lk_rest_below(float bound, size_t count);

/* The rest of a row whose best tokens are listed, and were given in `dtype`. The logsumexp may be
 * NaN for none, and is refused if no row with these tokens could have it. */
lk_status lk_rest_of_top(lk_rest *rest, const lk_kernels *kernels, const lk_list *top, size_t vocab,
                         double logsumexp, lk_dtype dtype, lk_scratch scratch);

/* Call once the held tokens are banned and edited. */
static inline void lk_rest_edit(lk_rest *rest)
{
    rest->touched = lk_least(rest->touched, rest->count);
    rest->sure = (lk_rank){rest->edited_bound, -1};
}

/* Turns the status of scanning the held tokens into that of the whole row. */
lk_status lk_rest_row_status(lk_rest *rest, lk_status status, const lk_run *run);

/* Whether all of the rest ranks after a place of the run, so that the place is not in doubt. */
static inline bool lk_rest_is_after(const lk_rest *rest, lk_rank place)
{
    return rest->count == 0 || !lk_rank_before(rest->sure, place);
}

/* Whether the true survivors may be others than the run's. */
static inline bool lk_rest_may_matter(const lk_rest *rest, const lk_run *run)
{
    return !lk_rest_is_after(rest, run->last);
}

/* Whether they are the same but for tokens of weight 0, which no draw and no sum can notice. */
bool lk_rest_is_weightless(const lk_rest *rest, const lk_run *run);

/* Whether a list from lk_run_ranked, for k tokens, is what the whole row would give. */
bool lk_rest_confirms_ranked(const lk_rest *rest, const lk_run *run, const lk_list *ranked,
                             size_t k);

/* The lk_log_total of a whole raw row, from the run of its held tokens. */
lk_status lk_rest_raw_log_total(const lk_rest *rest, lk_run *raw, double *log_total,
                                lk_scratch scratch);

/* ---- Cuts while the rest may matter. It may afterwards too, until a later cut ends that. ---- */

/* After any cut that goes by the best logit alone, such as min-p. */
void lk_rest_note_cut(lk_rest *rest, const lk_run *run);

void lk_rest_cut_top_k(lk_rest *rest, lk_run *run, size_t k, lk_scratch scratch);

/* Top-p or epsilon, which depend on a total weight: that of the survivors, or of all unbanned
 * tokens if `whole` is given. The cut is found for the least and the greatest total that the rest
 * allows, and tokens between the two are in doubt. False if the total cannot be bounded. */
bool lk_rest_cut_by_total(lk_rest *rest, lk_run *run, const lk_run *whole, lk_end_finder *end_of,
                          double value, lk_scratch scratch);

/* After the stages: whether the whole row draws the same token at `u`, despite the doubt. */
bool lk_rest_confirms_draw(lk_rest *rest, lk_run *run, double u, lk_scratch scratch);

#endif
