/* Running a step on the best few tokens alone. A provider lists them, and all others are a rest
 * below its floor. If the stages find that the rest could change the result, it lists more. */
#include "step/providers.h"

/* Each round asks for this many times the tokens of the last. */
#define GROWTH ((size_t)3)
#define MOST_ROUNDS 12

/* Some of the best will be edited down, or turn out lower than their bounds. */
static size_t with_spares(size_t needed)
{
    return needed + needed / 4 + 2;
}

static bool hold_candidates(lk_provider *provide, lk_step *step, lk_ask *ask, lk_scratch scratch)
{
    lk_candidates found;
    if (!provide(step, ask, &found, &scratch))
        return false;
    const float bound = found.floor == -FLT_MAX ? -INFINITY : lk_below(found.floor);
    lk_step_hold(step, &found.list, lk_rest_below(bound, step->s->vocab - found.list.n));
    ask->below = found.floor;
    return true;
}

static bool settle_with(lk_provider *provide, lk_step *step, lk_status *status, lk_scratch scratch)
{
    lk_ask ask = {0, with_spares(step->plan.needed), FLT_MAX, -FLT_MAX};
    while (ask.round < MOST_ROUNDS && hold_candidates(provide, step, &ask, scratch)) {
        /* A list too long for the workspace's has taken the memory of the provider's bounds. */
        const bool is_last = step->rest.count == 0 || !step->in_list;
        *status = lk_step_prepare(step, scratch);
        if (*status == LK_OK && lk_step_try(step, status, scratch) &&
            !lk_rest_is_open(&step->rest, &step->run))
            return true;
        /* Whether the bans yield, or a NaN is the row's first fault, is for the whole row to say.
         */
        if (is_last || *status == LK_ERR_EMPTY || *status == LK_ERR_NAN)
            return false;
        ask.round++;
        ask.count *= GROWTH;
        ask.wanted = step->rest.wanted < ask.below ? step->rest.wanted : -FLT_MAX;
    }
    return false;
}

bool lk_step_shortlist(lk_step *step, lk_status *status, lk_scratch scratch)
{
    static lk_provider *const providers[] = {lk_provide_sparse, lk_provide_masked, lk_provide_dense,
                                             lk_provide_scored};
    for (size_t i = 0; i < sizeof providers / sizeof *providers; i++)
        if (settle_with(providers[i], step, status, scratch))
            return true;
    return false;
}
