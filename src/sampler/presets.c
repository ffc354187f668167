/* The named sets of settings. */
#include "base/assert.h"
#include "sampler/sampler.h"

static const struct {
    const char *name;
    double window, frequency_counts_prompt;
    size_t stage_count;
    lk_stage stages[LK_STAGES];
} engines[] = {
    {"transformers", -1, 0, 0, {0}},
    {"vllm", -1, 0, 4, {LK_STAGE_TEMPERATURE, LK_STAGE_MIN_P, LK_STAGE_TOP_K, LK_STAGE_TOP_P}},
    {"llama.cpp",
     64,
     1,
     8,
     {LK_STAGE_TOP_N_SIGMA, LK_STAGE_TOP_K, LK_STAGE_TOP_H, LK_STAGE_TYPICAL, LK_STAGE_TOP_P,
      LK_STAGE_MIN_P, LK_STAGE_XTC, LK_STAGE_TEMPERATURE}},
};

/* Structured output gets no penalty, as one would break repeated keys. */
static const struct {
    const char *name;
    double temperature, top_p;
    float frequency, presence;
} tasks[] = {
    {"tool-call", 0, 1, 0, 0},       {"json", 0, 1, 0, 0},      {"code", 0.2, 1, 0, 0},
    {"query-rewrite", 0.2, 1, 0, 0}, {"support", 0.4, 1, 0, 0}, {"brainstorm", 0.9, 0.9, 0, 0.4f},
    {"story", 0.9, 0.95, 0.3f, 0},
};

const char *lk_preset_name(size_t index)
{
    if (index < LK_COUNT(engines))
        return engines[index].name;
    return index - LK_COUNT(engines) < LK_COUNT(tasks) ? tasks[index - LK_COUNT(engines)].name
                                                       : NULL;
}

static void apply_engine_preset(lk_sampler *s, size_t engine)
{
    LK_CANNOT_FAIL(lk_sampler_set_order(s, engines[engine].stages, engines[engine].stage_count));
    s->state.params[LK_PENALTY_WINDOW] = engines[engine].window;
    s->state.params[LK_REPETITION_COUNTS_PROMPT] = 1;
    s->state.params[LK_FREQUENCY_COUNTS_PROMPT] = engines[engine].frequency_counts_prompt;
}

static void apply_task_preset(lk_sampler *s, size_t task)
{
    s->state.params[LK_TEMPERATURE] = tasks[task].temperature;
    s->state.params[LK_TOP_P] = tasks[task].top_p;
    s->state.params[LK_REPETITION_PENALTY] = 1;
    s->state.params[LK_FREQUENCY_PENALTY] = tasks[task].frequency;
    s->state.params[LK_PRESENCE_PENALTY] = tasks[task].presence;
}

lk_status lk_sampler_preset(lk_sampler *s, const char *name)
{
    for (size_t index = 0; s && name && lk_preset_name(index); index++) {
        if (strcmp(name, lk_preset_name(index)) != 0)
            continue;
        if (index < LK_COUNT(engines))
            apply_engine_preset(s, index);
        else
            apply_task_preset(s, index - LK_COUNT(engines));
        return lk_settings_apply(s);
    }
    return LK_ERR_ARGUMENT;
}
