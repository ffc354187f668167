/* The fast path: running a step on a few candidate tokens. A provider lists those that reach some
 * logit, the *floor*. If the stages find that other tokens could change the result, it lists
 * more. */
#include "step/providers.h"

/* Each round asks for this many times the tokens of the last. */
#define GROWTH ((size_t)3)
#define MOST_ROUNDS 12

/* Some candidates will be lowered by a penalty, or turn out lower than their bounds. */
static size_t with_spares(size_t needed)
{
    return needed + needed / 4 + 2;
}

static bool hold_candidates(lk_provider *provide, lk_step *step, const lk_ask *ask,
                            lk_scratch scratch)
{
    lk_candidates found = {0};
    if (!provide(step, ask, &found, &scratch))
        return false;
    const float bound = found.floor == -FLT_MAX ? -INFINITY : lk_below(found.floor);
    lk_step_hold(step, &found.list, lk_rest_below(bound, step->s->vocab - found.list.n));
    if (found.as_row)
        lk_step_lay_out(step, &found.list);
    if (step->lazy && step->in_list && ask->advice.band > 0)
        step->rest.bounds = &step->view;
    return true;
}

static bool is_settled(lk_step *step, lk_status *status, lk_scratch scratch)
{
    if (lk_step_try(step, status, scratch) && !lk_rest_may_matter(&step->rest, &step->run))
        return true;
    /* If the logits are already in memory, listing more of them costs less than this proof. */
    if (*status != LK_OK || !step->options.only_draws || !step->lazy)
        return false;
    const double u = step->options.u ? *step->options.u : lk_uniform(step->s, LK_FOR_DRAW);
    return lk_rest_confirms_draw(&step->rest, &step->run, u, scratch);
}

static bool settle_with(lk_provider *provide, lk_step *step, lk_status *status, lk_scratch scratch)
{
    lk_ask ask = {0, with_spares(step->plan.needed), {-FLT_MAX, 0}};
    while (ask.round < MOST_ROUNDS && hold_candidates(provide, step, &ask, scratch)) {
        /* Laying a long list out as a row overwrites the provider's bounds, so no round can
         * follow. */
        const bool is_last = step->rest.count == 0 || !step->in_list;
        *status = lk_step_prepare(step, scratch);
        if (*status == LK_OK && is_settled(step, status, scratch))
            return true;
        /* Only the whole row can tell whether bans_yield applies, or which error to report. */
        if (is_last || *status == LK_ERR_EMPTY || *status == LK_ERR_NAN)
            return false;
        ask = (lk_ask){ask.round + 1, GROWTH * ask.count, step->rest.advice};
    }
    return false;
}

bool lk_step_shortlist(lk_step *step, lk_status *status, lk_scratch scratch)
{
    static lk_provider *const providers[] = {lk_provide_sparse, lk_provide_masked, lk_provide_dense,
                                             lk_provide_scored};
    for (size_t i = 0; i < LK_COUNT(providers); i++)
        if (settle_with(providers[i], step, status, scratch))
            return true;
    return false;
}
