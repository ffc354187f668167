/* The step from end to end, and the calls that return its token. */
#include "step/step.h"

#include "base/sized.h"
#include "cpu/backend.h"
#include "select/draw.h"

static bool sparse_valid(const lk_sparse *sparse, size_t vocab)
{
    return sparse->n <= vocab && ((sparse->ids && sparse->logits) || sparse->n == 0) &&
           (unsigned)sparse->dtype <= LK_BF16 &&
           (!sparse->has_logsumexp || (sparse->top && !isnan(sparse->logsumexp)));
}

static lk_status open_row(lk_step *step, const lk_row *row, size_t vocab)
{
    if (!row)
        return LK_ERR_ARGUMENT;
    step->sparse = row->dtype == LK_SPARSE ? row->logits : NULL;
    step->lazy = lk_lazy_row_of(row);
    if (row->dtype == LK_SOURCE && !lk_lazy_row_is_current(step->lazy, row))
        return LK_ERR_ARGUMENT;
    lk_row dense = *row;
    if (step->sparse || step->lazy)
        dense.dtype = LK_F32; /* the type of its logits, once they are decoded or computed */
    lk_status status = lk_view_open(&step->row, lk_active_kernels(), &dense, vocab);
    if (status == LK_OK && step->sparse)
        status = LK_SIZED_CHECK(step->sparse, sparse_valid(step->sparse, vocab));
    return step->lazy && step->lazy->count < vocab ? LK_ERR_ARGUMENT : status;
}

lk_status lk_row_check(const lk_row *row, size_t vocab)
{
    lk_step step;
    return open_row(&step, row, vocab);
}

lk_status lk_step_begin(lk_step *step, lk_sampler *s, const lk_row *row, lk_workspace *ws,
                        lk_step_options options)
{
    if (!s || (ws && ws->vocab < s->vocab))
        return LK_ERR_ARGUMENT;
    lk_status status = open_row(step, row, s->vocab);
    if (status == LK_OK && !ws && !s->own_workspace)
        status = lk_workspace_create(s->vocab, &s->own_workspace);
    step->s = s;
    step->ws = ws ? ws : s->own_workspace;
    step->options = options;
    step->greedy = step->yielded = step->holds_bounds = false;
    step->raw_best = NAN;
    step->forcing = lk_forcing_of(s);
    lk_plan_make(s, &step->plan);
    return status;
}

/* Computes all logits of a lazy row, which makes it a dense one. */
static lk_status compute_row(lk_step *step)
{
    const float *logits;
    if (!step->lazy)
        return LK_OK;
    lk_status status = step->lazy->whole(step->lazy, &logits);
    if (status == LK_OK) {
        step->row.logits = logits;
        step->lazy = NULL;
    }
    return status;
}

static lk_status load_and_prepare(lk_step *step)
{
    lk_status status = lk_step_load(step, step->ws->scratch);
    return status == LK_OK ? lk_step_prepare(step, step->ws->scratch) : status;
}

static lk_status prepare_whole_row(lk_step *step)
{
    if (step->forcing.cause)
        return lk_step_force(step, step->ws->scratch);
    lk_status status = compute_row(step);
    if (status == LK_OK)
        status = load_and_prepare(step);
    if (status == LK_ERR_EMPTY && lk_param_of(step->s, LK_BANS_YIELD) != 0) {
        step->yielded = true;
        status = load_and_prepare(step);
    }
    return status;
}

lk_status lk_step_run_edits(lk_step *step)
{
    lk_status status = prepare_whole_row(step);
    return status == LK_OK ? lk_step_run_first_stages(step, step->ws->scratch) : status;
}

lk_status lk_step_settle(lk_step *step)
{
    const lk_scratch scratch = step->ws->scratch;
    lk_status status;
    if (!step->options.as_row && !step->forcing.cause && lk_step_shortlist(step, &status, scratch))
        return status;
    status = prepare_whole_row(step);
    return status != LK_OK || lk_step_try(step, &status, scratch) ? status : LK_ERR_INCOMPLETE;
}

lk_status lk_step_run(lk_step *step, lk_sampler *s, const lk_row *row, lk_workspace *ws,
                      lk_step_options options)
{
    lk_status status = lk_step_begin(step, s, row, ws, options);
    if (status == LK_OK && options.needs_raw_row)
        status = compute_row(step);
    return status == LK_OK ? lk_step_settle(step) : status;
}

lk_status lk_step_load_raw(lk_step *step)
{
    lk_status status = compute_row(step);
    if (status == LK_OK)
        status = lk_step_load(step, step->ws->scratch);
    if (status == LK_OK && !step->in_list)
        step->view = lk_view_raw(&step->view);
    return status;
}

lk_status lk_step_switch_to_raw(lk_step *step)
{
    lk_status status = lk_step_load_raw(step);
    if (status != LK_OK)
        return status;
    if (isnan(step->raw_best)) {
        status = lk_step_scan(step, true);
    } else {
        step->view.maxima = step->ws->view.maxima;
        step->view.best = step->raw_best;
        step->run = lk_run_of_view(&step->view, step->ws->run);
    }
    if (status == LK_OK)
        lk_run_list_if_short(&step->run, step->ws->scratch);
    return status;
}

int32_t lk_step_draw(lk_step *step, lk_feedback *feedback)
{
    const double *u = step->options.u;
    int32_t token = u ? -1 : lk_step_marked(step);
    if (token < 0)
        token =
            lk_run_draw(&step->run, u ? *u : lk_uniform(step->s, LK_FOR_DRAW), step->ws->scratch);
    *feedback = lk_feedback_of(step->s, &step->run, token, step->ws->scratch);
    return token;
}

static lk_status sample(lk_sampler *s, const lk_row *row, lk_workspace *ws, const double *u,
                        int32_t *token)
{
    lk_step step;
    const lk_step_options options = {.only_draws = s && !lk_draw_reads_survivors(s), .u = u};
    const lk_status status = token ? lk_step_run(&step, s, row, ws, options) : LK_ERR_ARGUMENT;
    if (status != LK_OK)
        return status;
    *token = lk_step_draw(&step, &s->state.learnt.drawn);
    s->state.draws += !u; /* the caller's own number uses up none of the sampler's */
    return LK_OK;
}

lk_status lk_sample(lk_sampler *s, const lk_row *row, lk_workspace *ws, int32_t *token)
{
    return sample(s, row, ws, NULL, token);
}

lk_status lk_sample_at(lk_sampler *s, const lk_row *row, lk_workspace *ws, double u, int32_t *token)
{
    return u >= 0 && u < 1 ? sample(s, row, ws, &u, token) : LK_ERR_ARGUMENT;
}
