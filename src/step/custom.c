/* Running a stage of the caller's. */
#include "step/state.h"

static lk_status call(const lk_step *step, lk_custom *stage, const lk_list *list,
                      lk_scratch scratch)
{
    lk_survivor_list shown = {.size = sizeof shown,
                              .sampler = step->s,
                              .n = list->n,
                              .ids = list->ids,
                              .logits = list->logits,
                              .best = step->run.best,
                              .temperature = step->run.temperature,
                              .forced = step->run.forced,
                              .scratch = lk_take(&scratch, 2 * step->s->vocab)};
    return stage->run(stage->keeps_context ? stage->own_context : stage->context, &shown);
}

lk_status lk_step_replace(lk_step *step, lk_list *list, double temperature)
{
    lk_run *run = &step->run;
    const bool was_forced = run->forced, skip_nan = lk_param_of(step->s, LK_SKIP_NAN) != 0;
    float best;
    bool forced;
    lk_status status = lk_list_judge(run->kernels, list, skip_nan, &best, &forced);
    if (status != LK_OK)
        return status;
    if (step->options.observer)
        step->options.observer->announce(step->options.observer, step, list);
    lk_step_hold(step, list);
    status = lk_step_judge(step, false);
    if (status != LK_OK)
        return status;
    run->forced = was_forced || forced;
    lk_run_rescale(run, run->best, temperature);
    return LK_OK;
}

lk_status lk_step_run_custom(lk_step *step, lk_custom *stage, lk_scratch scratch)
{
    lk_run *run = &step->run;
    if (stage->top_k && lk_rest_is_open(&step->rest, run))
        lk_rest_cut_top_k(&step->rest, run, stage->top_k, scratch);
    else if (stage->top_k)
        lk_cut_top_k(run, stage->top_k, scratch);
    if (lk_rest_is_open(&step->rest, run))
        return LK_ERR_INCOMPLETE;

    /* From here on the stage's result is the whole row, and no failure is for want of tokens. */
    step->rest = (lk_rest){0};
    lk_scratch rest = scratch;
    lk_list list = lk_run_listed(run, &rest);
    lk_status status = list.n ? call(step, stage, &list, rest) : LK_ERR_EMPTY;
    if (status == LK_OK)
        status = lk_step_replace(step, &list, run->temperature);
    if (status != LK_OK)
        return status;
    lk_run_list_if_short(run, scratch);
    lk_step_report(step, LK_PHASE_CUSTOM, stage->name, scratch);
    return LK_OK;
}
