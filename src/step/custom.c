/* A stage of the caller's: placing it, and running it. */
#include "step/state.h"

#include "base/sized.h"

static const lk_stage_info *stage_named(const char *name)
{
    FOR_EACH_STAGE (each)
        if (strcmp(name, each->name) == 0)
            return each;
    return NULL;
}

static bool custom_valid(const lk_custom_stage *given)
{
    return given->name && !stage_named(given->name) &&
           (!given->after || stage_named(given->after)) &&
           given->context_size <= LK_MAX_STAGE_CONTEXT && (given->context || !given->context_size);
}

lk_status lk_sampler_set_stage(lk_sampler *s, const lk_custom_stage *given)
{
    lk_status status = LK_SIZED_CHECK(given, s && custom_valid(given));
    if (status != LK_OK)
        return status;
    const lk_stage_info *after = given->after ? stage_named(given->after) : NULL;
    return lk_store_custom(s, given, after ? after->id : LK_BEFORE_ALL);
}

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

static lk_status run_custom(lk_step *step, lk_custom *stage, lk_scratch scratch)
{
    lk_run *run = &step->run;
    if (stage->top_k)
        lk_step_top_k(step, stage->top_k, scratch);
    if (lk_rest_may_matter(&step->rest, run))
        return LK_ERR_INCOMPLETE;

    /* From here on the stage's result is the whole row, so more tokens could not mend a failure. */
    step->rest = (lk_rest){0};
    lk_scratch inner = scratch;
    lk_list list = lk_run_listed(run, &inner);
    lk_status status = list.n ? call(step, stage, &list, inner) : LK_ERR_EMPTY;
    if (status == LK_OK)
        status = lk_step_replace(step, &list, run->temperature);
    if (status != LK_OK)
        return status;
    lk_run_list_if_short(run, scratch);
    lk_step_report(step, LK_PHASE_CUSTOM, stage->name, scratch);
    return LK_OK;
}

lk_status lk_step_run_custom_after(lk_step *step, int id, lk_scratch scratch)
{
    lk_status status = LK_OK;
    for (size_t i = 0; i < step->s->custom_count && status == LK_OK; i++)
        if (step->s->custom[i].after == id)
            status = run_custom(step, &step->s->custom[i], scratch);
    return status;
}
