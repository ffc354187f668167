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

lk_status lk_sampler_preset(lk_sampler *s, const char *name)
{
    for (size_t i = 0; s && name && i < LK_COUNT(engines); i++) {
        if (strcmp(name, engines[i].name) != 0)
            continue;
        LK_CANNOT_FAIL(lk_sampler_set_order(s, engines[i].stages, engines[i].stage_count));
        s->state.params[LK_PENALTY_WINDOW] = engines[i].window;
        s->state.params[LK_REPETITION_COUNTS_PROMPT] = 1;
        s->state.params[LK_FREQUENCY_COUNTS_PROMPT] = engines[i].frequency_counts_prompt;
        return lk_settings_apply(s);
    }
    for (size_t i = 0; s && name && i < LK_COUNT(tasks); i++) {
        if (strcmp(name, tasks[i].name) != 0)
            continue;
        s->state.params[LK_TEMPERATURE] = tasks[i].temperature;
        s->state.params[LK_TOP_P] = tasks[i].top_p;
        s->state.params[LK_REPETITION_PENALTY] = 1;
        s->state.params[LK_FREQUENCY_PENALTY] = tasks[i].frequency;
        s->state.params[LK_PRESENCE_PENALTY] = tasks[i].presence;
        return lk_settings_apply(s);
    }
    return LK_ERR_ARGUMENT;
}
