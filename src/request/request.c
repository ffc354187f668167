/* Applies a request to a sampler. It is tried on a scratch one, so a refusal changes nothing. */
#include "base/sized.h"
#include "request/reading.h"

/* Parameters that only tune a stage. Clients send every field, often as 0, and an engine does not
 * look at these while that stage is off. */
static const struct {
    lk_param param, stage_switch;
} tunings[] = {{LK_MIROSTAT_TAU, LK_MIROSTAT},
               {LK_MIROSTAT_ETA, LK_MIROSTAT},
               {LK_DRY_ALLOWED_LENGTH, LK_DRY_MULTIPLIER},
               {LK_DRY_WINDOW, LK_DRY_MULTIPLIER},
               {LK_DYNATEMP_EXPONENT, LK_DYNATEMP_RANGE},
               {LK_REPETITION_PENALTY, LK_PENALTY_WINDOW}};

/* Parameters that turn others off: mirostat while it is on, and a window while it is 0. */
static const struct {
    lk_param param;
    bool at_zero;
    lk_param_set others;
} overriders[] = {
    {LK_MIROSTAT, false,
     LK_ONLY(LK_TOP_K) | LK_ONLY(LK_TOP_P) | LK_ONLY(LK_MIN_P) | LK_ONLY(LK_TYPICAL_P) |
         LK_ONLY(LK_TOP_N_SIGMA) | LK_ONLY(LK_XTC_PROBABILITY) | LK_ONLY(LK_ADAPTIVE_TARGET)},
    {LK_PENALTY_WINDOW, true,
     LK_ONLY(LK_REPETITION_PENALTY) | LK_ONLY(LK_FREQUENCY_PENALTY) | LK_ONLY(LK_PRESENCE_PENALTY)},
    {LK_DRY_WINDOW, true, LK_ONLY(LK_DRY_MULTIPLIER)},
};

typedef struct {
    lk_sampler *staged;
    uint32_t engine;
    lk_choice chosen[LK_CHOICES];
    double unasked[LK_PARAMS]; /* what the engine uses for an empty request */
    lk_param_set of_engine;    /* this engine has a field for these, */
    lk_param_set of_any;       /* and some engine for these */
    lk_param_set named;        /* by the request or its defaults */
    lk_param_set out_of_range; /* tunings, to refuse only if their stage is on */
    const lk_choice *samplers; /* or NULL */
    bool seeded;
    const char *refused, *rule; /* of the field that was read last */
} reading;

static bool has_form(const lk_field_info *info, const char *form)
{
    return strcmp(info->form, form) == 0;
}

static lk_status read_engine(reading *r)
{
    lk_status status = lk_sampler_preset(r->staged, r->engine & LK_LLAMAS  ? "llama.cpp"
                                                    : r->engine == LK_VLLM ? "vllm"
                                                                           : "transformers");
    r->of_any = LK_ONLY(LK_REPETITION_COUNTS_PROMPT) | LK_ONLY(LK_FREQUENCY_COUNTS_PROMPT);
    const lk_field_info *info;
    for (size_t i = 0; status == LK_OK && (info = lk_field_describe(i)); i++) {
        lk_param param;
        if (lk_param_find(info->setting, &param) != LK_OK)
            continue;
        r->of_any |= LK_ONLY(param);
        if (info->engines & r->engine) {
            r->of_engine |= LK_ONLY(param);
            status = lk_sampler_set(r->staged, param, info->initial);
        }
    }
    memcpy(r->unasked, r->staged->state.params, sizeof r->unasked);
    return status;
}

/* What the engine makes of a number. */
static double as_read(const reading *r, const lk_field_info *info, lk_param param, double value)
{
    if (value == info->off)
        return info->initial;
    if (param == LK_TEMPERATURE && r->engine == LK_VLLM && value > 0 && value < 0.01)
        return 0.01;
    return value < info->least ? info->least : value > info->greatest ? info->greatest : value;
}

static lk_status read_number(reading *r, lk_param param)
{
    const lk_field_info *info = r->chosen[param].info;
    const double value = r->chosen[param].field->number;
    r->named |= LK_ONLY(param);
    r->rule = lk_param_describe(param)->range;
    lk_status status =
        lk_sampler_set(r->staged, param, info ? as_read(r, info, param, value) : value);
    for (size_t i = 0; i < LK_COUNT(tunings) && isfinite(value) && status == LK_ERR_ARGUMENT; i++) {
        if (tunings[i].param == param) {
            r->out_of_range |= LK_ONLY(param);
            return LK_OK;
        }
    }
    return status;
}

/* Once it is known which stages are on. */
static lk_status refuse_out_of_range(reading *r)
{
    for (size_t i = 0; i < LK_COUNT(tunings); i++) {
        const lk_param param = tunings[i].param;
        if (r->out_of_range & LK_ONLY(param) &&
            lk_param_of(r->staged, tunings[i].stage_switch) != 0) {
            r->refused = r->chosen[param].field->name;
            r->rule = lk_param_describe(param)->range;
            return LK_ERR_ARGUMENT;
        }
    }
    return LK_OK;
}

static lk_status read_seed(reading *r, const lk_field_info *info, double value)
{
    r->rule = "a whole number of 64 bits";
    if (!(value >= -0x1p63 && value <= 0x1p64) || value != floor(value))
        return LK_ERR_ARGUMENT;
    r->seeded = value != info->initial && value != info->off;
    /* The greatest seeds round up to 2^64 as doubles. */
    r->staged->state.seed = value < 0 ? 0 - (uint64_t)-value : value < 0x1p64 ? (uint64_t)value : 0;
    return LK_OK;
}

static lk_status read_other(reading *r, const lk_choice *choice)
{
    const lk_field_info *info = choice->info;
    const double number = choice->field->number;
    if (has_form(info, "seed"))
        return read_seed(r, info, number);
    if (has_form(info, "stages"))
        r->samplers = choice;
    r->rule = "left out or off, as logitkit lacks it";
    return has_form(info, "lacking") && number != info->initial ? LK_ERR_UNSUPPORTED : LK_OK;
}

static lk_status read_chain(reading *r)
{
    static const lk_field usual = {"samplers", .text = "edskypmxt"};
    if (r->chosen[LK_MIROSTAT].own && lk_param_of(r->staged, LK_MIROSTAT) != 0) {
        lk_chain_for_mirostat(r->staged);
        return LK_OK;
    }
    const bool own = r->engine == LK_LLAMA_CPP;
    const lk_field *samplers = r->samplers ? r->samplers->field : own ? &usual : NULL;
    if (!samplers)
        return LK_OK;
    r->refused = samplers->name;
    return lk_chain_apply(r->staged, samplers, own ? 0 : r->of_engine, &r->rule);
}

/* The engine would have ignored a foreign field, so one that turns off what the request has asked
 * of the engine is ignored here too. */
static void drop_foreign_overriders(reading *r)
{
    double *params = r->staged->state.params;
    for (size_t i = 0; i < LK_COUNT(overriders); i++) {
        const lk_param param = overriders[i].param;
        if (r->chosen[param].own || (params[param] == 0) != overriders[i].at_zero)
            continue;
        for (int other = 0; other < LK_PARAMS; other++)
            if (overriders[i].others & LK_ONLY(other) && r->chosen[other].own &&
                r->chosen[other].precedence > r->chosen[param].precedence &&
                params[other] != lk_param_describe((lk_param)other)->initial)
                params[param] = r->unasked[param];
    }
}

static lk_status read_request(reading *r)
{
    lk_status status = read_engine(r);
    for (size_t i = 0; i < LK_CHOICES && status == LK_OK; i++) {
        if (r->chosen[i].field) {
            r->refused = r->chosen[i].field->name;
            status = i < LK_PARAMS ? read_number(r, (lk_param)i) : read_other(r, &r->chosen[i]);
        }
    }
    if (status != LK_OK)
        return status;
    /* vLLM looks for no loop without a max_pattern_size. */
    const lk_field *period = r->chosen[LK_LOOP_MAX_PERIOD].field;
    if (r->chosen[LK_LOOP_COUNT].info && (!period || period->number == 0))
        r->staged->state.params[LK_LOOP_COUNT] = 0;
    status = read_chain(r);
    drop_foreign_overriders(r);
    return status == LK_OK ? refuse_out_of_range(r) : status;
}

/* A parameter that no engine has a field for is the server's, and stays. But what the last request
 * named must not reach this one. */
static lk_status adopt(lk_sampler *s, const reading *r)
{
    const lk_sampler_state before = s->state, *read = &r->staged->state;
    for (int param = 0; param < LK_PARAMS; param++)
        if ((r->of_any | r->named | before.requested) & LK_ONLY(param))
            s->state.params[param] = read->params[param];
    s->state.requested = r->named;
    memcpy(s->state.listed_place, read->listed_place, sizeof read->listed_place);
    lk_status status = lk_settings_apply(s);
    if (status != LK_OK)
        s->state = before;
    return status == LK_OK && r->seeded ? lk_sampler_seed(s, read->seed, before.stream) : status;
}

static bool all_named(const lk_field *fields, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (!fields || !fields[i].name)
            return false;
    return true;
}

lk_status lk_sampler_set_request(lk_sampler *s, lk_request *request)
{
    if (!LK_IS_SIZED(request))
        return LK_ERR_ARGUMENT;
    request->refused = request->rule = NULL;
    reading r = {.engine = lk_engine_find(request->engine)};
    if (!s || !r.engine || !all_named(request->fields, request->n) ||
        !all_named(request->defaults, request->default_count))
        return LK_ERR_ARGUMENT;
    lk_choose_fields(request, r.chosen);
    lk_status status = lk_sampler_create(1, 0, &r.staged);
    if (status == LK_OK)
        status = read_request(&r);
    if (status == LK_OK)
        status = adopt(s, &r);
    lk_sampler_destroy(r.staged);
    if (status != LK_OK && status != LK_ERR_MEMORY) {
        request->refused = r.refused;
        request->rule = r.rule;
    }
    return status;
}
