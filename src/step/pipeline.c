/* Running a plan's stages on the tokens that a step holds. */
#include "step/state.h"

static lk_status run_stage(lk_step *step, const lk_stage_info *stage, lk_scratch scratch)
{
    const bool in_doubt = lk_rest_may_matter(&step->rest, &step->run);
    const bool has_work = step->run.list.n != 1 || stage->traits & LK_MOVES || in_doubt;
    if (has_work && ((stage->traits & LK_NEEDS_ALL && in_doubt) ||
                     !stage->run(step, lk_param_of(step->s, stage->param), scratch)))
        return LK_ERR_INCOMPLETE;
    lk_step_report(step, stage->id == LK_STAGE_ADAPTIVE_P ? LK_PHASE_CUSTOM : LK_PHASE_STAGE,
                   stage->name, scratch);
    return LK_OK;
}

lk_status lk_step_run_first_stages(lk_step *step, lk_scratch scratch)
{
    step->greedy = false;
    lk_run_list_if_short(&step->run, scratch);
    return lk_step_run_custom_after(step, LK_BEFORE_ALL, scratch);
}

lk_status lk_step_run_stages(lk_step *step, lk_scratch scratch)
{
    const lk_plan *plan = &step->plan;
    const bool skips_cuts = plan->plainly_greedy && !step->options.observer;
    lk_status status = LK_OK;
    for (size_t i = 0; i < plan->n && status == LK_OK; i++) {
        const lk_stage_info *stage = plan->stages[i];
        if (skips_cuts ? stage->id == LK_STAGE_TEMPERATURE : lk_stage_is_on(step->s, stage))
            status = run_stage(step, stage, scratch);
        if (status == LK_OK && step->s->custom_count)
            status = lk_step_run_custom_after(step, stage->id, scratch);
    }
    return status;
}

bool lk_step_try(lk_step *step, lk_status *status, lk_scratch scratch)
{
    *status = lk_step_run_first_stages(step, scratch);
    if (*status == LK_OK)
        *status = lk_step_run_stages(step, scratch);
    /* With no rest, any failure is the whole row's too. */
    return *status == LK_OK ? lk_rest_is_weightless(&step->rest, &step->run)
                            : step->rest.count == 0;
}
