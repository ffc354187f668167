/* The tokens of a row whose logits a step does not have, but can bound. A step can often be settled
 * without them: a GPU's top 256, or the few tokens that a screen let through, may hold all that the
 * cuts would keep.
 *
 * The run keeps every known token that might survive, and `sure` marks how far down it is the true
 * ranking of the true survivors. Once a cut has ended the run there or sooner, the rest is gone. */
#ifndef LK_STEP_REST_H
#define LK_STEP_REST_H

#include "select/cuts.h"

/* Whoever has the rest's logits, such as other machines, and so can make lk_rest_cut_by_total's cut
 * exactly. False if that cannot be done yet. */
typedef struct lk_rest_owner lk_rest_owner;
struct lk_rest_owner {
    bool (*cut_by_total)(lk_rest_owner *owner, lk_run *run, const lk_run *whole,
                         lk_end_finder *end_of, double value, lk_scratch scratch);
};

/* What to take for the next try. It only picks the way, and proves nothing. */
typedef struct {
    float floor; /* the tokens that reach this would probably settle the step; or -FLT_MAX */

    /* Not 0 if the sum of the rest's bounds will decide. It is then worth tightening those that lie
     * up to this far below the floor. */
    float band;
} lk_advice;

/* All zero is no rest. */
typedef struct {
    size_t count;
    float bound; /* no token of the rest is above it */

    /* The range of the sum of exp(z - bound) over the rest, before bans and edits. */
    double least_sum, most_sum;
    double logsumexp; /* of the whole raw row, or NaN */

    /* What bans and edits do to it. */
    float edited_bound;
    size_t touched; /* no more of its tokens were banned or edited */

    /* Or NULL. It has a bound for each token, banned and edited, and the rest's are those up to
     * `bound`. They limit its weight far better than their number does, for a pass over them. */
    const lk_view *bounds;

    /* What the cuts have done. */
    lk_rank sure;
    bool cut;          /* a cut fell somewhere past `sure` */
    bool cut_by_total; /* one such went by a total */
    size_t most_left;  /* of its tokens, as top-k limits them */
    lk_advice advice;

    lk_rest_owner *owner; /* or NULL */
} lk_rest;

/* `count` tokens that bans and edits leave at `bound` or below. */
lk_rest lk_rest_below(float bound, size_t count);

/* The rest of a row whose best tokens are listed, and were given in `dtype`. The logsumexp may be
 * NaN for none, and is refused if no row with these tokens could have it. */
lk_status lk_rest_of_top(lk_rest *rest, const lk_kernels *kernels, const lk_list *top, size_t vocab,
                         double logsumexp, lk_dtype dtype, lk_scratch scratch);

/* The known tokens have been banned and edited, so the rest counts as that too. */
static inline void lk_rest_edit(lk_rest *rest)
{
    rest->touched = lk_least(rest->touched, rest->count);
    rest->sure = (lk_rank){rest->edited_bound, -1};
}

/* Takes the status of judging the known tokens, and gives that of the whole row. */
lk_status lk_rest_row_status(lk_rest *rest, lk_status status, const lk_run *run);

/* Whether a place of the run is the same in the whole row. */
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

/* The lk_log_total of a whole raw row, from the run of its known tokens. */
lk_status lk_rest_raw_log_total(const lk_rest *rest, lk_run *raw, double *log_total,
                                lk_scratch scratch);

/* ---- Cuts of a run that is open. It may be open afterwards too, for a later cut to close. ---- */

/* After any cut that goes by the best logit alone, such as min-p. */
void lk_rest_note_cut(lk_rest *rest, const lk_run *run);

void lk_rest_cut_top_k(lk_rest *rest, lk_run *run, size_t k, lk_scratch scratch);

/* A cut that depends on a total: that of the survivors, or if `whole` is not NULL that of all
 * unbanned tokens. It is found for the least and the greatest total that the rest allows. False if
 * nothing can be said. */
bool lk_rest_cut_by_total(lk_rest *rest, lk_run *run, const lk_run *whole, lk_end_finder *end_of,
                          double value, lk_scratch scratch);

/* After the stages: whether the whole row draws the same token at `u` as this open run does. */
bool lk_rest_confirms_draw(lk_rest *rest, lk_run *run, double u, lk_scratch scratch);

#endif
