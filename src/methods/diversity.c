/* The penalty on tokens that resemble recent output, as a sampler's edit and as a kernel. */
#include "base/sized.h"
#include "kernels/open.h"
#include "methods/cosines.h"
#include "methods/rows.h"
#include "sampler/step.h"

static bool diversity_valid(const lk_diversity *diversity, size_t vocab)
{
    return lk_vectors_valid(&diversity->embeddings) && diversity->embeddings.count >= vocab &&
           diversity->strength >= 0 && diversity->strength <= 1e6 && diversity->candidates > 0;
}

/* The window's tokens, each once. It takes over the arrays of the view's edits. */
static lk_subset recent_of(const lk_run *run, const lk_diversity *diversity, const lk_text *output,
                           size_t n)
{
    lk_workspace *ws = run->ws;
    uint32_t *seen = memset(ws->shown, 0, lk_words(run->view->vocab) * sizeof *seen);
    int32_t *ids = (void *)ws->patch;
    size_t distinct = 0;
    for (size_t i = output->length - lk_least(n, diversity->window); i < output->length; i++) {
        if (!lk_bit(seen, (size_t)lk_token_at(output, i)))
            ids[distinct++] = lk_token_at(output, i);
        lk_set_bit(seen, (size_t)lk_token_at(output, i));
    }
    return (lk_subset){&diversity->embeddings, ids, distinct};
}

/* Lists a run's survivors, penalised, in ws->candidates. The run's view is of no use afterwards. */
static lk_status penalize(const lk_run *run, const lk_diversity *diversity, const lk_text *output,
                          size_t n, lk_list *list)
{
    *list = lk_run_gather(run, -FLT_MAX, SIZE_MAX);
    if (run->view->forced) {
        for (size_t i = 0; i < list->n; i++)
            list->logits[i] = INFINITY;
        return LK_OK;
    }
    lk_subset candidates = {&diversity->embeddings, list->ids, list->n};
    lk_subset recent = recent_of(run, diversity, output, n);
    if (recent.n == 0 || diversity->strength == 0)
        return LK_OK;
    float *measures = run->ws->keys, *cosines = memset(run->ws->e, 0, list->n * sizeof *cosines);
    lk_status status = lk_measure(&candidates, measures);
    if (status == LK_OK)
        status = lk_raise_cosines(&candidates, measures, &recent, cosines);
    for (size_t i = 0; i < list->n; i++)
        list->logits[i] = lk_saturate(list->logits[i] - (float)diversity->strength * cosines[i]);
    return status;
}

/* Bans all but the listed tokens, and gives those the list's logits. */
static void replace_view(lk_view *view, lk_workspace *ws, const lk_list *list)
{
    uint32_t *live = memset(ws->live, 0, lk_words(view->vocab) * sizeof *live);
    for (size_t i = 0; i < list->n; i++)
        lk_set_bit(live, (size_t)list->ids[i]);
    *view = lk_view_raw(view);
    lk_view_allow_only(view, ws, live);
    lk_view_patch(view, ws, list->ids, list->logits, list->n);
}

static lk_status diversify_step(lk_step *step)
{
    lk_diversity diversity;
    memcpy(&diversity, step->s->state.last_edit.settings, sizeof diversity);
    const lk_history *history = &step->s->history;
    lk_run_list_if_short(&step->run);
    lk_cut_top_k(&step->run, diversity.candidates);
    lk_step_report(step, LK_PHASE_STAGE, "diversity");

    lk_list list;
    lk_status status = penalize(&step->run, &diversity, &history->text,
                                history->text.length - history->prompt_length, &list);
    if (status != LK_OK)
        return status;
    replace_view(&step->view, step->ws, &list);
    lk_step_report(step, LK_PHASE_SEQUEL, "diversity");
    return lk_step_scan(step);
}

lk_status lk_sampler_set_diversity(lk_sampler *s, const lk_diversity *diversity)
{
    lk_status status = !s          ? LK_ERR_ARGUMENT
                       : diversity ? LK_SIZED_CHECK(diversity, diversity_valid(diversity, s->vocab))
                                   : LK_OK;
    if (status != LK_OK)
        return status;
    lk_last_edit *edit = &s->state.last_edit;
    _Static_assert(sizeof *diversity <= sizeof edit->settings, "the sampler must have room");
    edit->apply = diversity ? diversify_step : NULL;
    if (diversity)
        memcpy(edit->settings, diversity, sizeof *diversity);
    return LK_OK;
}

lk_status lk_diversify(const lk_row *row, lk_workspace *ws, const lk_diversity *diversity,
                       const int32_t *output, size_t n, float *out)
{
    lk_view view;
    lk_run run;
    lk_list list;
    lk_status status = LK_SIZED_CHECK(
        diversity, row && (out || row->count == 0) && diversity_valid(diversity, row->count) &&
                       n <= LK_MAX_HISTORY && lk_ids_valid(output, n, row->count));
    if (status == LK_OK)
        status = lk_open_run(&run, &view, row, ws, true);
    if (status != LK_OK)
        return status;
    lk_cut_top_k(&run, diversity->candidates);
    status =
        penalize(&run, diversity, &(lk_text){.slots = (int32_t *)output, .length = n}, n, &list);
    if (status != LK_OK)
        return status;
    lk_write_list(&list, row->count, out);
    return LK_OK;
}
