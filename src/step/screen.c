/* Running a step on the best few tokens alone. A row of bounds says which those can be. They get
 * their exact logits, and then the bans and edits; all others are a rest below the lowest bound
 * taken. If that does not settle the step, it takes more.
 *
 * A source supplies the bounds and the exact logits. A dense row is its own bound while no edit
 * raises a logit, and then a long history or a grammar costs by the candidate, not by the row. */
#include "step/state.h"

#include "select/leaders.h"
#include "select/quickselect.h"

/* Each round takes this many times the tokens of the last. */
#define GROWTH ((size_t)3)

/* To guess a cut, so many tokens are scored for each that is needed, and so many are tightened for
 * each of those. */
#define SCORED_TO_GUESS ((size_t)3)
#define TIGHTENED_TO_GUESS ((size_t)4)

/* It decides only the way, so a wrong answer costs time alone. */
static bool allows_most(const lk_view *row)
{
    return row->live && row->count == row->vocab && row->count > LK_SHORT_ROW &&
           lk_share_set(row->live, row->count) >= 0.75;
}

/* Each of these returns the tokens needed, with the step's view scanned as the bounds; or 0. */

static size_t bound_dense_row(lk_step *step)
{
    const size_t lowered = lk_step_lowered_tokens(step);
    const bool unmasked = allows_most(&step->row);
    if (lowered == SIZE_MAX || step->row.count <= LK_SHORT_ROW || (!unmasked && lowered == 0) ||
        lk_index_of(&step->s->lists[LK_LIST_ALLOWED_IDS]))
        return 0;
    bool guessed;
    const size_t needed = lk_step_tokens_needed(step, &guessed);
    if (needed == 0 || needed > lk_view_blocks(&step->row) / 4 ||
        (!unmasked && lowered < needed)) /* then editing them all is the less work */
        return 0;
    step->view = unmasked ? lk_view_raw(&step->row) : step->row;
    return lk_step_judge(step, false) == LK_OK ? needed : 0;
}

static size_t bound_source(lk_step *step, lk_scratch scratch)
{
    bool guessed;
    const size_t needed = lk_step_tokens_needed(step, &guessed);
    const lk_demand demand = {guessed ? 0 : needed, INFINITY};
    step->in_list = false;
    step->rest = (lk_rest){0};
    step->view = step->row;
    step->view.logits = needed && needed <= step->s->vocab / 4 && lk_step_edits_keep_order(step)
                            ? step->source->bounds(step->source, demand)
                            : NULL;
    return step->view.logits && lk_step_prepare(step, scratch) == LK_OK ? needed : 0;
}

/* Holds the exact logits of the tokens whose bounds reach the floor, unless they are too many. */
static bool hold_down_to(lk_step *step, const lk_run *bounds, float floor, lk_scratch scratch)
{
    const size_t vocab = step->s->vocab;
    lk_list list = lk_take_list(&scratch, bounds->view->count);
    lk_scratch spare = scratch;
    const lk_list blocks = lk_run_blocks(bounds, floor, &spare);
    /* Ties at the floor can fill most blocks. A dense row is then quicker edited than listed. */
    if (!step->source && 2 * blocks.n > lk_view_blocks(bounds->view))
        return false;
    lk_run_gather_in(bounds, &blocks, floor, SIZE_MAX, &list, spare);
    if (list.n > (step->source ? lk_list_limit(vocab) : lk_listed_limit(vocab)) ||
        (step->source && !step->source->score(step->source, list.ids, list.n, list.logits)))
        return false;
    step->rest = lk_rest_below(floor == -FLT_MAX ? -INFINITY : lk_below(floor), vocab - list.n);
    lk_step_hold(step, &list);
    return true;
}

/* Lists the tokens whose bounds reach a floor, and tightens those bounds. */
static lk_list tighten_down_to(lk_step *step, const lk_run *bounds, float floor,
                               lk_scratch *scratch)
{
    lk_list list = lk_take_list(scratch, bounds->view->count);
    lk_run_gather(bounds, floor, SIZE_MAX, &list, *scratch);
    step->source->tighten(step->source, list.ids, list.n);
    return list;
}

/* A floor that several times `count` bounds reach. The maxima are quickest, if they suffice. */
static float promising_floor(lk_step *step, size_t count, lk_scratch scratch)
{
    const size_t wide = TIGHTENED_TO_GUESS * count, most = lk_view_blocks(&step->view) / 2;
    return count <= most ? lk_floor_by_maxima(&step->run, lk_least(wide, most), scratch)
                         : lk_max(lk_run_nth(&step->run, wide, scratch).logit, -FLT_MAX);
}

/* Holds the most promising tokens by their tightened bounds. They settle nothing, as the rest has
 * no useful bound. */
static bool hold_promising(lk_step *step, const lk_run *bounds, size_t needed, lk_scratch scratch)
{
    const lk_view *view = bounds->view;
    const size_t limit = lk_listed_limit(step->s->vocab);
    const size_t count = lk_least(SCORED_TO_GUESS * (needed + 2), limit - limit / 8);
    lk_list list = tighten_down_to(step, bounds, promising_floor(step, count, scratch), &scratch);
    lk_view_gather(view, list.ids, list.n, list.logits);
    const float least = lk_cross(view->kernels, list.logits, NULL, list.n, count, scratch).key;
    lk_list_between(view->kernels, &list, (lk_rank){FLT_MAX, 0},
                    lk_rank_through(lk_max(least, -FLT_MAX)), &list, scratch);
    if (list.n == 0 || list.n > limit ||
        !step->source->score(step->source, list.ids, list.n, list.logits))
        return false;
    step->rest = lk_rest_below(FLT_MAX, step->s->vocab);
    lk_step_hold(step, &list);
    return true;
}

/* Tightening costs by the token, and so needs the cut beforehand. The cut among a few tokens is no
 * higher than the true one. Returns it, or -FLT_MAX, with all bounds down to there tightened. */
static float tighten_to_the_cut(lk_step *step, size_t needed, lk_scratch scratch)
{
    const lk_view view = step->view;
    const lk_run bounds = lk_run_of_view(&view, (lk_run_room){0});
    if (hold_promising(step, &bounds, needed, scratch))
        lk_step_try(step, &(lk_status){LK_OK}, scratch);
    const float cut = step->rest.cut ? lk_max(step->rest.wanted, -FLT_MAX) : -FLT_MAX;
    tighten_down_to(step, &bounds, cut, &scratch);
    return cut;
}

/* `wanted` is a floor that is known to settle the first cut, or -FLT_MAX. */
static bool settle_from_bounds(lk_step *step, size_t needed, float wanted, lk_status *status,
                               lk_scratch scratch)
{
    const lk_view view = step->view;
    const lk_run bounds = lk_run_of_view(&view, (lk_run_room){0});
    const bool known = wanted > -FLT_MAX;
    for (size_t count = lk_with_spares(needed);; count *= GROWTH) {
        float floor = known ? wanted : lk_max(lk_floor_by_maxima(&bounds, count, scratch), wanted);
        if (!hold_down_to(step, &bounds, floor, scratch))
            return false;
        /* A list too long for the workspace's has taken the bounds' memory. */
        bool is_last = floor == wanted || !step->in_list;
        if (lk_step_try(step, status, scratch))
            return true;
        if (is_last || *status == LK_ERR_EMPTY || *status == LK_ERR_NAN)
            return false;
        wanted = step->rest.wanted;
    }
}

static bool is_usable(const lk_step *step, size_t needed)
{
    return needed && !step->view.forced && !step->view.has_nan;
}

bool lk_step_screen(lk_step *step, lk_status *status, lk_scratch scratch)
{
    if (step->sparse)
        return false;
    step->in_list = false;
    step->rest = (lk_rest){0};
    size_t needed = step->source ? bound_source(step, scratch) : bound_dense_row(step);
    float wanted = -FLT_MAX;
    if (is_usable(step, needed) && step->source && step->source->tighten) {
        wanted = tighten_to_the_cut(step, needed, scratch);
        needed = bound_source(step, scratch); /* the edits and the maxima, of the new bounds */
    }
    return is_usable(step, needed) && settle_from_bounds(step, needed, wanted, status, scratch);
}
