/* A request is worked out on a sampler of its own, so that a refusal changes nothing. */
#include "base/sized.h"
#include "request/chain.h"
#include "request/fields.h"
#include "sampler/sampler.h"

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
#define TUNINGS (sizeof tunings / sizeof *tunings)

typedef struct {
    lk_sampler *draft;
    uint32_t engine;
    bool seeded;
    bool needs_period, has_period; /* of vLLM's loops */
    const lk_field *samplers;      /* or NULL */
    const char *rule;              /* that the last field was held to */
    const char *doubted[TUNINGS];  /* the name of a field that is out of range, or NULL */
} reading;

static bool has_form(const lk_field_info *info, const char *form)
{
    return strcmp(info->form, form) == 0;
}

static bool goes_to(const lk_field_info *info, const char *setting)
{
    return info && info->setting && strcmp(info->setting, setting) == 0;
}

/* What the engine makes of a number. */
static double as_read(const reading *r, const lk_field_info *info, lk_param param, double value)
{
    if (value == info->off || (param == LK_DRY_BASE && value < 1))
        return info->initial;
    if (param == LK_TEMPERATURE && r->engine == LK_VLLM && value > 0 && value < 0.01)
        return 0.01;
    return value < info->least ? info->least : value > info->greatest ? info->greatest : value;
}

/* Without `info`, the name may still be a parameter's. */
static lk_status read_number(reading *r, const lk_field_info *info, const char *name, double value)
{
    lk_param param;
    if (lk_param_find(info ? info->setting : name, &param) != LK_OK)
        return LK_OK;
    r->rule = lk_param_describe(param)->range;
    lk_status status =
        lk_sampler_set(r->draft, param, info ? as_read(r, info, param, value) : value);
    for (size_t i = 0; i < TUNINGS && isfinite(value) && status != LK_ERR_MEMORY; i++) {
        if (tunings[i].param == param) {
            r->doubted[i] = status == LK_OK ? NULL : name;
            return LK_OK;
        }
    }
    return status;
}

/* Once it is known which stages are on. */
static lk_status refuse_doubted(reading *r, lk_request *request)
{
    for (size_t i = 0; i < TUNINGS; i++) {
        if (r->doubted[i] && lk_param_of(r->draft, tunings[i].stage_switch) != 0) {
            request->refused = r->doubted[i];
            r->rule = lk_param_describe(tunings[i].param)->range;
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
    r->draft->state.seed = value < 0 ? 0 - (uint64_t)-value : value < 0x1p64 ? (uint64_t)value : 0;
    return LK_OK;
}

static lk_status read_field(reading *r, const lk_field_info *info, const lk_field *field)
{
    if (goes_to(info, "loop_count"))
        r->needs_period = true;
    if (goes_to(info, "loop_max_period"))
        r->has_period = field->number != 0;
    if (!info || has_form(info, "number"))
        return read_number(r, info, field->name, field->number);
    if (has_form(info, "seed"))
        return read_seed(r, info, field->number);
    if (has_form(info, "stages"))
        r->samplers = field;
    r->rule = "left out or off, as logitkit lacks it";
    return has_form(info, "lacking") && field->number != info->initial ? LK_ERR_UNSUPPORTED : LK_OK;
}

static lk_status read_defaults(reading *r)
{
    static const lk_field usual_chain = {"samplers", .text = "edskypmxt"};
    r->samplers = r->engine == LK_LLAMA_CPP ? &usual_chain : NULL;
    lk_status status = lk_sampler_preset(r->draft, r->engine & LK_LLAMAS  ? "llama.cpp"
                                                   : r->engine == LK_VLLM ? "vllm"
                                                                          : "transformers");
    const lk_field_info *info;
    for (size_t i = 0; status == LK_OK && (info = lk_field_describe(i)); i++)
        if (info->engines & r->engine && has_form(info, "number"))
            status = read_number(r, info, info->name, info->initial);
    return status;
}

/* Reads the engine's own fields, or all others. */
static lk_status read_fields(reading *r, lk_request *request, bool own)
{
    for (size_t i = 0; i < request->n; i++) {
        const lk_field *field = &request->fields[i];
        const lk_field_info *info = lk_field_find(request->engine, field->name);
        lk_status status =
            own == (info && info->engines & r->engine) ? read_field(r, info, field) : LK_OK;
        if (status != LK_OK) {
            request->refused = field->name;
            return status;
        }
    }
    return LK_OK;
}

static lk_status read_request(reading *r, lk_request *request)
{
    lk_status status = read_defaults(r);
    /* Some clients send a setting under every name that they know. The engine's own wins. */
    if (status == LK_OK)
        status = read_fields(r, request, false);
    if (status == LK_OK)
        status = read_fields(r, request, true);
    if (status != LK_OK)
        return status;
    if (r->needs_period && !r->has_period)
        r->draft->state.params[LK_LOOP_COUNT] = 0;
    if (r->engine & LK_LLAMAS && lk_param_of(r->draft, LK_MIROSTAT) != 0) {
        lk_chain_for_mirostat(r->draft);
    } else if (r->samplers) {
        status = lk_chain_follow(r->draft, r->samplers, &r->rule);
        request->refused = r->samplers->name;
    }
    return status == LK_OK ? refuse_doubted(r, request) : status;
}

static lk_status adopt(lk_sampler *s, const reading *r)
{
    const lk_sampler_state before = s->state, *read = &r->draft->state;
    memcpy(s->state.params, read->params, sizeof read->params);
    memcpy(s->state.listed_place, read->listed_place, sizeof read->listed_place);
    lk_status status = lk_settings_apply(s);
    if (status != LK_OK)
        s->state = before;
    return status == LK_OK && r->seeded ? lk_sampler_seed(s, read->seed, before.stream) : status;
}

static bool request_valid(const lk_request *request)
{
    for (size_t i = 0; i < request->n; i++)
        if (!request->fields || !request->fields[i].name)
            return false;
    return lk_engine_find(request->engine) != 0;
}

lk_status lk_sampler_set_request(lk_sampler *s, lk_request *request)
{
    lk_status status = lk_sized_check(request, sizeof *request);
    if (!request || status != LK_OK)
        return status;
    request->refused = request->rule = NULL;
    if (!s || !request_valid(request))
        return LK_ERR_ARGUMENT;
    reading r = {.engine = lk_engine_find(request->engine)};
    status = lk_sampler_create(1, 0, &r.draft);
    if (status == LK_OK)
        status = read_request(&r, request);
    if (status == LK_OK)
        status = adopt(s, &r);
    lk_sampler_destroy(r.draft);
    if (status == LK_OK || status == LK_ERR_MEMORY)
        request->refused = NULL;
    request->rule = request->refused ? r.rule : NULL;
    return status;
}
