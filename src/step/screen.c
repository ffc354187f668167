/* The provider for a lazy row, such as the LM head's. Every token starts with a loose upper bound.
 * Tightening a bound is cheap, and scoring (computing the exact logit) costs several times more, so
 * only tokens whose bounds reach a floor get either. */
#include "step/providers.h"

#include "select/leaders.h"
#include "select/quickselect.h"

/* The first round tightens so many bounds for each token that it scores. */
#define TIGHTENED_FOR_EACH ((size_t)3)

/* Holds the lazy row's present bounds in place of logits, and bans, edits and scans them. */
static bool view_bounds(lk_step *step, lk_scratch scratch)
{
    lk_view view = step->row;
    view.logits = step->lazy->bounds(step->lazy, step->plan.kept);
    if (!view.logits)
        return false;
    lk_step_hold_view(step, view);
    step->holds_bounds = true;
    const lk_status status = lk_step_prepare(step, scratch);
    step->holds_bounds = false;
    return status == LK_OK && !step->view.forced && !step->view.has_nan;
}

/* Lists the tokens whose bounds reach a floor, and tightens those, unless they are too many. */
static bool tighten_down_to(const lk_step *step, float floor, size_t most, lk_list *list,
                            lk_scratch scratch)
{
    const lk_run bounds = lk_run_of_view(&step->view, (lk_run_room){0});
    lk_run_gather(&bounds, floor, SIZE_MAX, list, scratch);
    if (list->n > most)
        return false;
    if (step->lazy->tighten)
        step->lazy->tighten(step->lazy, list->ids, list->n);
    lk_view_gather(&step->view, list->ids, list->n, list->logits);
    return true;
}

static void keep_down_to(const lk_step *step, float floor, lk_list *list, lk_scratch scratch)
{
    lk_list_between(step->row.kernels, list, LK_RANK_TOP, lk_rank_through(floor), list, scratch);
}

/* The first round: the tokens with the highest tightened bounds. They cannot settle the step, but
 * the cuts among them are no higher than the true ones, and so suggest the next round's floor. */
static bool list_promising(lk_step *step, size_t count, lk_candidates *out, lk_scratch *scratch)
{
    if (!view_bounds(step, *scratch))
        return false;
    /* The blocks' maxima give a floor fastest, if there are enough blocks. */
    const size_t wide = TIGHTENED_FOR_EACH * count, most = lk_view_blocks(&step->view) / 2;
    const float floor = count <= most
                            ? lk_floor_by_maxima(&step->run, lk_least(wide, most), *scratch)
                            : lk_max(lk_run_nth(&step->run, wide, *scratch).logit, -FLT_MAX);
    *out = (lk_candidates){lk_take_list(scratch, step->view.count), .floor = FLT_MAX};
    lk_list *list = &out->list;
    tighten_down_to(step, floor, SIZE_MAX, list, *scratch);
    const float least =
        lk_cross(step->row.kernels, list->logits, NULL, list->n, count, *scratch).key;
    keep_down_to(step, lk_max(least, -FLT_MAX), list, *scratch);
    return list->n <= lk_listed_limit(step->s->vocab);
}

/* A later round: the tokens whose tightened bounds reach the floor that the last try suggested. */
static bool list_advised(lk_step *step, lk_advice advice, lk_candidates *out, lk_scratch *scratch)
{
    const size_t vocab = step->s->vocab;
    /* Scoring down to a cut's threshold is certain to settle it, so any number is worth tightening.
     * A sum of bounds that needs half of the row seldom settles anything. */
    const bool will_settle = advice.band == 0 && advice.floor > -FLT_MAX;
    const size_t most = will_settle ? vocab : lk_greatest(LK_SHORT_ROW, vocab / 2);
    const lk_scratch all = *scratch;
    *out = (lk_candidates){lk_take_list(scratch, step->view.count), .floor = advice.floor};
    if (!tighten_down_to(step, lk_max(advice.floor - advice.band, -FLT_MAX), most, &out->list,
                         *scratch))
        return false;
    /* The view sees tightened bounds at once, except where it holds an edited copy. */
    if (!step->view.patch && step->view.logits != step->ws->view.patch)
        keep_down_to(step, advice.floor, &out->list, *scratch);
    else if (view_bounds(step, all))
        lk_run_gather(&step->run, advice.floor, SIZE_MAX, &out->list, *scratch);
    else
        return false;
    return out->list.n <= lk_list_limit(vocab);
}

bool lk_provide_scored(lk_step *step, const lk_ask *ask, lk_candidates *out, lk_scratch *scratch)
{
    if (!step->lazy)
        return false;
    const size_t first = lk_plan_screening(step->s, &step->plan, step->options.only_draws).first;
    const bool listed = ask->round > 0 ? list_advised(step, ask->advice, out, scratch)
                                       : first && list_promising(step, first, out, scratch);
    return listed && step->lazy->score(step->lazy, out->list.ids, out->list.n, out->list.logits);
}
