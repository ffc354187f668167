/* The provider for a source, such as the LM head: which of its tokens to tighten, and to score. */
#include "step/providers.h"

#include "select/leaders.h"
#include "select/quickselect.h"

/* To guess a cut, so many tokens are scored for each that is needed, and so many are tightened for
 * each of those. */
#define SCORED_TO_GUESS ((size_t)3)
#define TIGHTENED_TO_GUESS ((size_t)4)

/* Makes the step's view and run those of the source's bounds as they are now, banned and edited. */
static bool view_bounds(lk_step *step, lk_scratch scratch)
{
    lk_view view = step->row;
    view.logits = step->source->bounds(step->source, step->plan.kept);
    if (!view.logits)
        return false;
    lk_step_hold_view(step, view);
    step->holds_bounds = true;
    const lk_status status = lk_step_prepare(step, scratch);
    step->holds_bounds = false;
    return status == LK_OK && !step->view.forced && !step->view.has_nan;
}

static void list_bounds(const lk_step *step, float floor, lk_list *list, lk_scratch scratch)
{
    const lk_run bounds = lk_run_of_view(&step->view, (lk_run_room){0});
    lk_run_gather(&bounds, floor, SIZE_MAX, list, scratch);
}

static void tighten_down_to(const lk_step *step, float floor, lk_list *list, lk_scratch scratch)
{
    list_bounds(step, floor, list, scratch);
    if (step->source->tighten)
        step->source->tighten(step->source, list->ids, list->n);
}

/* A floor that several times `count` bounds reach. The maxima are quickest, if they suffice. */
static float promising_floor(lk_step *step, size_t count, lk_scratch scratch)
{
    const size_t wide = TIGHTENED_TO_GUESS * count, most = lk_view_blocks(&step->view) / 2;
    return count <= most ? lk_floor_by_maxima(&step->run, lk_least(wide, most), scratch)
                         : lk_max(lk_run_nth(&step->run, wide, scratch).logit, -FLT_MAX);
}

/* The most promising tokens by their tightened bounds. They settle nothing, as the rest has no
 * useful bound, but the cuts among them are no higher than the true ones. */
static bool list_promising(lk_step *step, lk_candidates *out, lk_scratch *scratch)
{
    const size_t limit = lk_listed_limit(step->s->vocab);
    const size_t count = lk_least(SCORED_TO_GUESS * (step->plan.needed + 2), limit - limit / 8);
    const float floor = promising_floor(step, count, *scratch);
    lk_list *list = &out->list;
    *out = (lk_candidates){lk_take_list(scratch, step->view.count), FLT_MAX};
    tighten_down_to(step, floor, list, *scratch);
    lk_view_gather(&step->view, list->ids, list->n, list->logits);
    const float least =
        lk_cross(step->row.kernels, list->logits, NULL, list->n, count, *scratch).key;
    lk_list_between(step->row.kernels, list, LK_RANK_TOP, lk_rank_through(lk_max(least, -FLT_MAX)),
                    list, *scratch);
    return list->n <= limit;
}

static bool list_down_to(lk_step *step, float floor, lk_candidates *out, lk_scratch *scratch)
{
    lk_scratch spare = *scratch;
    lk_list loose = lk_take_list(&spare, step->view.count);
    tighten_down_to(step, floor, &loose, spare);
    if (!view_bounds(step, *scratch))
        return false;
    *out = (lk_candidates){lk_take_list(scratch, step->view.count), floor};
    list_bounds(step, floor, &out->list, *scratch);
    return out->list.n <= lk_list_limit(step->s->vocab);
}

bool lk_provide_scored(lk_step *step, const lk_ask *ask, lk_candidates *out, lk_scratch *scratch)
{
    const size_t needed = step->plan.needed;
    if (!step->source || needed == 0 || needed > step->s->vocab / 4)
        return false;
    const bool listed = ask->round == 0
                            ? view_bounds(step, *scratch) && list_promising(step, out, scratch)
                            : list_down_to(step, ask->wanted, out, scratch);
    return listed &&
           step->source->score(step->source, out->list.ids, out->list.n, out->list.logits);
}
