#include "support/oracle/model.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "support/runner.h"

const param_spec param_specs[PARAM_COUNT] = {
    [LK_TEMPERATURE] = {"temperature", 1, 0, 1e6, false},
    [LK_TOP_K] = {"top_k", 0, -1, DBL_MAX, true},
    [LK_TOP_P] = {"top_p", 1, 0, 1, false},
    [LK_TOP_P_JOINT] = {"top_p_joint", 0, 0, 1, true},
    [LK_MIN_P] = {"min_p", 0, 0, 1, false},
    [LK_MIN_KEEP] = {"min_keep", 1, 0, DBL_MAX, true},
    [LK_REPETITION_PENALTY] = {"repetition_penalty", 1, FLT_MIN, FLT_MAX, false},
    [LK_FREQUENCY_PENALTY] = {"frequency_penalty", 0, -FLT_MAX, FLT_MAX, false},
    [LK_PRESENCE_PENALTY] = {"presence_penalty", 0, -FLT_MAX, FLT_MAX, false},
    [LK_PENALTY_WINDOW] = {"penalty_window", -1, -1, DBL_MAX, true},
    [LK_REPETITION_COUNTS_PROMPT] = {"repetition_counts_prompt", 1, 0, 1, true},
    [LK_FREQUENCY_COUNTS_PROMPT] = {"frequency_counts_prompt", 0, 0, 1, true},
    [LK_PROMPT_IGNORE_LENGTH] = {"prompt_ignore_length", 0, 0, DBL_MAX, true},
    [LK_SKIP_NAN] = {"skip_nan", 0, 0, 1, true},
    [LK_NO_REPEAT_NGRAM_SIZE] = {"no_repeat_ngram_size", 0, 0, DBL_MAX, true},
    [LK_SOURCE_NGRAM_SIZE] = {"source_ngram_size", 0, 0, DBL_MAX, true},
    [LK_MIN_TOKENS] = {"min_tokens", 0, 0, DBL_MAX, true},
    [LK_BANS_YIELD] = {"bans_yield", 0, 0, 1, true},
    [LK_DRY_MULTIPLIER] = {"dry_multiplier", 0, 0, DBL_MAX, false},
    [LK_DRY_BASE] = {"dry_base", 1.75, 1, DBL_MAX, false},
    [LK_DRY_ALLOWED_LENGTH] = {"dry_allowed_length", 2, 1, DBL_MAX, true},
    [LK_DRY_WINDOW] = {"dry_window", -1, -1, DBL_MAX, true},
    [LK_TYPICAL_P] = {"typical_p", 1, 0, 1, false},
    [LK_TOP_N_SIGMA] = {"top_n_sigma", 0, -DBL_MAX, DBL_MAX, false},
    [LK_EPSILON_CUTOFF] = {"epsilon_cutoff", 0, 0, 1, false},
    [LK_ETA_CUTOFF] = {"eta_cutoff", 0, 0, 1, false},
    [LK_XTC_PROBABILITY] = {"xtc_probability", 0, 0, 1, false},
    [LK_XTC_THRESHOLD] = {"xtc_threshold", 0.1, 0, 1, false},
    [LK_DYNATEMP_RANGE] = {"dynatemp_range", 0, 0, 1e6, false},
    [LK_DYNATEMP_EXPONENT] = {"dynatemp_exponent", 1, 0, 1e6, false},
    [LK_MIROSTAT] = {"mirostat", 0, 0, 2, true},
    [LK_MIROSTAT_TAU] = {"mirostat_tau", 5, DBL_MIN, DBL_MAX, false},
    [LK_MIROSTAT_ETA] = {"mirostat_eta", 0.1, 0, DBL_MAX, false},
};

const char *const stage_names[STAGE_COUNT] = {
    "temperature", "top_n_sigma",    "top_k",      "top_p", "min_p",
    "typical_p",   "epsilon_cutoff", "eta_cutoff", "xtc",
};

void model_reset(model *m)
{
    for (int param = 0; param < PARAM_COUNT; param++)
        m->param[param] = param_specs[param].initial;
    model_set_order(m, NULL, 0);
    m->biased.count = m->allowed.count = m->stops.count = m->source.count = 0;
    m->restricted = false;
    m->banned.count = m->breakers.count = 0;
    m->length = m->prompt_length = m->draws = 0;
    m->forgotten = m->output = m->backtracks = 0;
}

bool model_has_id(const model *m, int32_t id)
{
    return id >= 0 && (size_t)id < m->vocab;
}

lk_status model_set(model *m, lk_param param, double value)
{
    if ((unsigned)param >= PARAM_COUNT)
        return LK_ERR_ARGUMENT;
    if (param == LK_REPETITION_PENALTY || param == LK_FREQUENCY_PENALTY ||
        param == LK_PRESENCE_PENALTY)
        value = (float)value;
    const param_spec *spec = &param_specs[param];
    if (isnan(value) || value < spec->least || value > spec->greatest ||
        (spec->whole && value != floor(value)))
        return LK_ERR_ARGUMENT;
    m->param[param] = value;
    return LK_OK;
}

lk_status model_set_order(model *m, const lk_stage *stages, size_t n)
{
    bool listed[STAGE_COUNT] = {false};
    for (size_t i = 0; i < n; i++) {
        if ((unsigned)stages[i] >= STAGE_COUNT || listed[stages[i]])
            return LK_ERR_ARGUMENT;
        listed[stages[i]] = true;
    }
    for (size_t i = 0; i < n; i++)
        m->order[i] = stages[i];
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        if (!listed[stage])
            m->order[n++] = (lk_stage)stage;
    return LK_OK;
}

static lk_status apply_engine_preset(model *m, const lk_stage *order, size_t n, double window,
                                     bool frequency_counts_prompt)
{
    m->param[LK_PENALTY_WINDOW] = window;
    m->param[LK_REPETITION_COUNTS_PROMPT] = 1;
    m->param[LK_FREQUENCY_COUNTS_PROMPT] = frequency_counts_prompt;
    return model_set_order(m, order, n);
}

lk_status model_preset(model *m, const char *name)
{
    static const lk_stage vllm[] = {LK_STAGE_TEMPERATURE, LK_STAGE_MIN_P, LK_STAGE_TOP_K,
                                    LK_STAGE_TOP_P};
    static const lk_stage llama[] = {LK_STAGE_TOP_N_SIGMA, LK_STAGE_TOP_K, LK_STAGE_TYPICAL,
                                     LK_STAGE_TOP_P,       LK_STAGE_MIN_P, LK_STAGE_XTC,
                                     LK_STAGE_TEMPERATURE};
    static const struct {
        const char *name;
        double temperature, top_p;
        float frequency, presence;
    } tasks[] = {
        {"tool-call", 0, 1, 0, 0},     {"json", 0, 1, 0, 0},
        {"code", 0.2, 1, 0, 0},        {"query-rewrite", 0.2, 1, 0, 0},
        {"support", 0.4, 1, 0, 0},     {"brainstorm", 0.9, 0.9, 0, 0.4F},
        {"story", 0.9, 0.95, 0.3F, 0},
    };
    if (strcmp(name, "transformers") == 0)
        return apply_engine_preset(m, NULL, 0, -1, false);
    if (strcmp(name, "vllm") == 0)
        return apply_engine_preset(m, vllm, COUNT(vllm), -1, false);
    if (strcmp(name, "llama.cpp") == 0)
        return apply_engine_preset(m, llama, COUNT(llama), 64, true);
    for (size_t i = 0; i < COUNT(tasks); i++) {
        if (strcmp(name, tasks[i].name) != 0)
            continue;
        m->param[LK_TEMPERATURE] = tasks[i].temperature;
        m->param[LK_TOP_P] = tasks[i].top_p;
        m->param[LK_REPETITION_PENALTY] = 1;
        m->param[LK_FREQUENCY_PENALTY] = tasks[i].frequency;
        m->param[LK_PRESENCE_PENALTY] = tasks[i].presence;
        return LK_OK;
    }
    return LK_ERR_ARGUMENT;
}

static void append(model *m, const int32_t *tokens, size_t n)
{
    EXPECT(n <= MODEL_HISTORY - m->length, "the model's history is full");
    for (size_t i = 0; i < n; i++) {
        m->history[m->length++] = tokens[i];
        m->draws = 0;
    }
}

lk_status model_prompt(model *m, const int32_t *tokens, size_t n)
{
    append(m, tokens, n);
    m->prompt_length = m->length;
    m->output = 0;
    return LK_OK;
}

lk_status model_accept(model *m, const int32_t *tokens, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (!model_has_id(m, tokens[i]))
            return LK_ERR_ARGUMENT;
    append(m, tokens, n);
    m->output += n;
    return LK_OK;
}

lk_status model_rewind(model *m, size_t n)
{
    if (n > m->length)
        return LK_ERR_ARGUMENT;
    m->length -= n;
    m->output -= n < m->output ? n : m->output;
    if (m->prompt_length > m->length)
        m->prompt_length = m->length;
    if (n > 0)
        m->draws = 0;
    return LK_OK;
}

lk_status model_forget(model *m, size_t keep, size_t n)
{
    if (keep > m->length || n > m->length - keep)
        return LK_ERR_ARGUMENT;
    for (; n > 0; n--) {
        memmove(m->history + keep, m->history + keep + 1, (--m->length - keep) * sizeof(int32_t));
        m->prompt_length -= m->prompt_length > keep;
        m->forgotten++;
    }
    return LK_OK;
}
