/* The step from end to end, and the calls that return its token. */
#include "sampler/step.h"

#include "base/doubles.h"
#include "cpu/backend.h"

lk_status lk_step_scan(lk_step *step)
{
    float best;
    lk_status status =
        lk_view_scan(&step->view, lk_param_of(step->s, LK_SKIP_NAN) != 0, step->ws->maxima, &best);
    if (status == LK_OK)
        step->run = step->whole = lk_run_whole(&step->view, step->ws, best);
    return status;
}

static lk_status prepare(lk_step *step, bool yielding)
{
    step->yielded = yielding;
    lk_step_ban(step);
    lk_step_edit(step);
    return lk_step_scan(step);
}

static lk_status open_step(lk_step *step, lk_sampler *s, const lk_row *row, lk_workspace *ws,
                           lk_observer *observer, float origin)
{
    if (!s || (ws && ws->vocab < s->vocab))
        return LK_ERR_ARGUMENT;
    lk_status status = lk_view_open(&step->row, lk_active_kernels(), row, s->vocab);
    if (status == LK_OK && !ws && !s->own_workspace)
        status = lk_workspace_create(s->vocab, &s->own_workspace);
    if (status != LK_OK)
        return status;
    step->s = s;
    step->ws = ws ? ws : s->own_workspace;
    step->observer = observer;
    step->greedy = false;
    step->origin = origin;

    status = prepare(step, false);
    if (status == LK_ERR_EMPTY && lk_param_of(s, LK_BANS_YIELD) != 0)
        status = prepare(step, true);
    return status == LK_OK && s->state.last_edit.apply ? s->state.last_edit.apply(step) : status;
}

lk_status lk_step_open(lk_step *step, lk_sampler *s, const lk_row *row, lk_workspace *ws,
                       lk_observer *observer)
{
    return open_step(step, s, row, ws, observer, 0);
}

lk_status lk_step_open_about(lk_step *step, lk_sampler *s, const lk_row *row, lk_workspace *ws,
                             float origin)
{
    return open_step(step, s, row, ws, NULL, origin);
}

lk_status lk_step_run(lk_step *step, lk_sampler *s, const lk_row *row, lk_workspace *ws)
{
    lk_status status = lk_step_open(step, s, row, ws, NULL);
    if (status == LK_OK)
        lk_step_run_stages(step);
    return status;
}

void lk_step_choose(lk_step *step, int32_t token)
{
    lk_run *run = &step->run;
    lk_sampler_state *state = &step->s->state;
    state->drawn = -1;
    if (state->params[LK_MIROSTAT] != 0) {
        double weight = (double)lk_weight_of(&run->scale, lk_run_at(run, token));
        state->drawn = token;
        state->surprise = lk_double_log((double)lk_run_total(run) / weight) * LK_LOG2E;
    }
}

int32_t lk_step_draw(lk_step *step, double u)
{
    int32_t token = lk_run_draw(&step->run, u);
    lk_step_choose(step, token);
    return token;
}

int32_t lk_step_sample(lk_step *step)
{
    int32_t token = lk_step_draw(step, lk_uniform(step->s, LK_FOR_DRAW));
    step->s->state.draws++;
    return token;
}

lk_status lk_sample(lk_sampler *s, const lk_row *row, lk_workspace *ws, int32_t *token)
{
    lk_step step;
    lk_status status = token ? lk_step_run(&step, s, row, ws) : LK_ERR_ARGUMENT;
    if (status == LK_OK)
        *token = lk_step_sample(&step);
    return status;
}

lk_status lk_sample_at(lk_sampler *s, const lk_row *row, lk_workspace *ws, double u, int32_t *token)
{
    lk_step step;
    lk_status status = token && u >= 0 && u < 1 ? lk_step_run(&step, s, row, ws) : LK_ERR_ARGUMENT;
    if (status == LK_OK)
        *token = lk_step_draw(&step, u);
    return status;
}
