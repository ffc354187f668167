/* The tokens that a step holds: from a row of any kind, through bans and edits, to a run. */
#include "step/state.h"

void lk_step_hold_view(lk_step *step, lk_view view)
{
    step->in_list = false;
    step->view = view;
    step->rest = (lk_rest){0};
}

void lk_step_lay_out(lk_step *step, const lk_list *list)
{
    lk_list_write(step->row.kernels, list, step->s->vocab, -INFINITY, step->ws->view.patch);
    step->in_list = false;
    step->view = step->row;
    step->view.logits = step->ws->view.patch;
    step->view.dtype = LK_F32;
}

void lk_step_hold(lk_step *step, const lk_list *list, lk_rest rest)
{
    step->rest = rest;
    if (list->n > lk_listed_limit(step->s->vocab) || step->options.as_row) {
        lk_step_lay_out(step, list);
        return;
    }
    step->in_list = true;
    step->list = (lk_list){step->ws->listed.logits, step->ws->listed.ids, list->n};
    if (list->ids != step->list.ids) {
        memcpy(step->list.logits, list->logits, list->n * sizeof *list->logits);
        memcpy(step->list.ids, list->ids, list->n * sizeof *list->ids);
    }
}

/* Whether each id is in the vocabulary and there once. Only the words that it needs of a bitmap are
 * cleared, so the cost follows the list. */
static bool ids_are_distinct(const lk_list *list, size_t vocab, lk_scratch scratch)
{
    uint32_t *seen = lk_take(&scratch, lk_words(vocab)), repeated = 0;
    const uint32_t *ids = (const uint32_t *)list->ids;
    const size_t n = list->n;
    for (size_t i = 0; i < n; i++) {
        if (ids[i] >= vocab)
            return false;
        seen[ids[i] / 32] = 0;
    }
    for (size_t i = 0; i < n; i++) {
        uint32_t id = ids[i], word = seen[id / 32];
        repeated |= word >> id % 32;
        seen[id / 32] = word | 1U << id % 32;
    }
    return !(repeated & 1);
}

lk_status lk_step_read_sparse(const lk_step *step, lk_list *list, lk_rest *rest,
                              lk_scratch *scratch)
{
    const lk_sparse *sparse = step->sparse;
    *list = lk_take_list(scratch, sparse->n);
    list->n = sparse->n;
    if (list->n) {
        memcpy(list->ids, sparse->ids, list->n * sizeof *list->ids);
        step->row.kernels->decode(sparse->logits, sparse->dtype, NULL, list->n, list->logits);
    }
    *rest = (lk_rest){0};
    if (!ids_are_distinct(list, step->s->vocab, *scratch))
        return LK_ERR_ARGUMENT;
    return sparse->top ? lk_rest_of_top(rest, step->row.kernels, list, step->s->vocab,
                                        sparse->has_logsumexp ? sparse->logsumexp : NAN,
                                        sparse->dtype, *scratch)
                       : LK_OK;
}

lk_status lk_step_load(lk_step *step, lk_scratch scratch)
{
    if (!step->sparse) {
        lk_step_hold_view(step, step->row);
        return LK_OK;
    }
    lk_list list;
    lk_rest rest;
    lk_status status = lk_step_read_sparse(step, &list, &rest, &scratch);
    if (status != LK_OK)
        return status;
    lk_list_sort_by_id(&list, scratch);
    if (rest.count)
        rest.edited_bound = lk_step_allows_others(step, &list)
                                ? lk_step_edited_bound(step, &list, rest.bound, scratch)
                                : -INFINITY;
    lk_step_hold(step, &list, rest);
    return LK_OK;
}

lk_status lk_step_scan(lk_step *step, bool skip_nan)
{
    lk_workspace *ws = step->ws;
    lk_status status;
    if (step->in_list) {
        float best;
        bool forced;
        status = lk_list_scan(step->row.kernels, &step->list, skip_nan, &best, &forced);
        if (status == LK_OK)
            step->run = lk_run_of_list(step->row.kernels, step->s->vocab, step->list, best, forced,
                                       ws->run);
    } else {
        const lk_view *view = &step->view;
        status = lk_view_scan(&step->view, skip_nan, ws->view.maxima);
        bool is_raw = status == LK_OK && view->logits == step->row.logits && !view->shown &&
                      !view->has_nan && !view->forced && !step->lazy;
        step->raw_best = is_raw ? view->best : NAN;
        if (status == LK_OK)
            step->run = lk_run_of_view(view, ws->run);
    }
    status = lk_rest_row_status(&step->rest, status, &step->run);
    if (status == LK_OK)
        step->whole = step->run;
    return status;
}

void lk_step_ban_and_edit(lk_step *step, lk_scratch *scratch)
{
    lk_step_ban(step, *scratch);
    if (!step->in_list)
        step->view.patched_ids = lk_take(scratch, step->s->vocab);
    lk_step_edit(step, *scratch);
    lk_rest_edit(&step->rest);
}

lk_status lk_step_prepare(lk_step *step, lk_scratch scratch)
{
    lk_step_ban_and_edit(step, &scratch);
    return lk_step_scan(step, lk_param_of(step->s, LK_SKIP_NAN) != 0);
}

lk_status lk_step_force(lk_step *step, lk_scratch scratch)
{
    const size_t id = (size_t)step->forcing.token;
    if (id >= step->row.count || !lk_view_is_live(&step->row, id))
        return LK_ERR_EMPTY;
    lk_step_hold(step, &(lk_list){&(float){INFINITY}, &step->forcing.token, 1}, (lk_rest){0});
    lk_step_report(step, LK_PHASE_BAN, step->forcing.cause, scratch);
    return lk_step_scan(step, false);
}

lk_status lk_step_replace(lk_step *step, lk_list *list, double temperature)
{
    lk_run *run = &step->run;
    const bool was_forced = run->forced, skip_nan = lk_param_of(step->s, LK_SKIP_NAN) != 0;
    float best;
    bool forced;
    lk_status status = lk_list_scan(run->kernels, list, skip_nan, &best, &forced);
    if (status != LK_OK)
        return status;
    if (step->options.observer)
        step->options.observer->announce(step->options.observer, step, list);
    lk_step_hold(step, list, (lk_rest){0});
    status = lk_step_scan(step, false);
    if (status != LK_OK)
        return status;
    run->forced = was_forced || forced;
    lk_run_rescale(run, run->best, temperature);
    return LK_OK;
}
