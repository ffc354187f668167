/* The stages: one table of all that each is, and the order in which a sampler runs them. */
#include "step/state.h"

#include "base/doubles.h"
#include "base/sized.h"

static size_t min_keep(const lk_step *step)
{
    return lk_greatest(lk_size_of(step->s, LK_MIN_KEEP), 1);
}

/* The run, ready for a cut from the bottom that must leave min_keep tokens. */
static lk_run *guarded(lk_step *step, lk_scratch scratch)
{
    lk_run *run = &step->run;
    run->reach = min_keep(step) > 1 ? lk_run_nth(run, min_keep(step), scratch) : LK_RANK_TOP;
    return run;
}

static bool is_open(const lk_step *step)
{
    return lk_rest_is_open(&step->rest, &step->run);
}

/* ---- Each stage returns false if it needs tokens that the step does not hold. ---- */

static bool top_k(lk_step *step, double value, lk_scratch scratch)
{
    size_t k = (size_t)fmin(value, (double)LK_MAX_VOCAB);
    if (is_open(step))
        lk_rest_cut_top_k(&step->rest, &step->run, k, scratch);
    else
        lk_cut_top_k(&step->run, k, scratch);
    return true;
}

static double dynamic_temperature(lk_step *step, double temperature, lk_scratch scratch)
{
    double range = lk_param_of(step->s, LK_DYNATEMP_RANGE);
    size_t count = lk_run_count(&step->run, scratch);
    if (count <= 1)
        return temperature;
    double flatness = lk_run_entropy(&step->run, scratch) / lk_double_log((double)count);
    double exponent = lk_param_of(step->s, LK_DYNATEMP_EXPONENT);
    double share = exponent == 0 ? 1 : lk_double_exp(exponent * lk_double_log(fmin(flatness, 1)));
    double low = fmax(0, temperature - range);
    return low + (temperature + range - low) * share;
}

static bool is_dynamic(const lk_sampler *s)
{
    return lk_param_of(s, LK_DYNATEMP_RANGE) > 0;
}

static bool temperature(lk_step *step, double value, lk_scratch scratch)
{
    if (is_dynamic(step->s)) {
        if (is_open(step))
            return false;
        value = dynamic_temperature(step, value, scratch);
    }
    step->greedy = value == 0;
    if (step->greedy)
        return top_k(step, 1, scratch);
    lk_run_rescale(&step->run, step->run.best, value);
    return true;
}

static size_t top_h_needs(const lk_sampler *s, double value)
{
    (void)value;
    return lk_greatest(lk_size_of(s, LK_MIN_KEEP), LK_TOP_H_TOKENS);
}

static bool top_h(lk_step *step, double value, lk_scratch scratch)
{
    top_k(step, (double)top_h_needs(step->s, value), scratch);
    if (is_open(step))
        return false;
    lk_cut_top_h(guarded(step, scratch), value, scratch);
    return true;
}

static bool top_n_sigma(lk_step *step, double value, lk_scratch scratch)
{
    lk_cut_sigma(guarded(step, scratch), value, scratch);
    return true;
}

static bool is_joint(const lk_sampler *s)
{
    return lk_param_of(s, LK_TOP_P_JOINT) != 0;
}

static bool top_p(lk_step *step, double value, lk_scratch scratch)
{
    lk_run *run = guarded(step, scratch);
    const lk_run *whole = is_joint(step->s) ? &step->whole : NULL;
    if (lk_rest_is_open(&step->rest, whole ? whole : run))
        return lk_rest_cut_by_total(&step->rest, run, whole, lk_end_of_top_p, value, scratch);
    if (whole)
        lk_cut_joint_top_p(run, value, whole, scratch);
    else
        lk_cut_top_p(run, value, scratch);
    return true;
}

static bool min_p(lk_step *step, double value, lk_scratch scratch)
{
    lk_cut_min_p(guarded(step, scratch), value, scratch);
    lk_rest_note_cut(&step->rest, &step->run);
    return true;
}

static bool typical(lk_step *step, double value, lk_scratch scratch)
{
    lk_cut_typical(&step->run, value, min_keep(step), scratch);
    return true;
}

static bool cut_at_probability(lk_step *step, double log_threshold, lk_scratch scratch)
{
    lk_run *run = guarded(step, scratch);
    if (is_open(step))
        return lk_rest_cut_by_total(&step->rest, run, NULL, lk_end_of_probability, log_threshold,
                                    scratch);
    lk_cut_probability(run, log_threshold, scratch);
    return true;
}

static bool epsilon(lk_step *step, double value, lk_scratch scratch)
{
    return cut_at_probability(step, lk_double_log(value), scratch);
}

static bool eta(lk_step *step, double value, lk_scratch scratch)
{
    double log_eta = lk_double_log(value), entropy = lk_run_entropy(&step->run, scratch);
    return cut_at_probability(step, fmin(log_eta, log_eta / 2 - entropy), scratch);
}

static bool xtc(lk_step *step, double value, lk_scratch scratch)
{
    if (lk_uniform(step->s, LK_FOR_XTC) >= value)
        return true;
    if (is_open(step))
        return false;
    lk_cut_xtc(&step->run, lk_param_of(step->s, LK_XTC_THRESHOLD), min_keep(step),
               lk_index_of(&step->s->lists[LK_LIST_EXEMPT_TOKENS]), scratch);
    return true;
}

static bool mirostat(lk_step *step, double version, lk_scratch scratch)
{
    if (version == 2)
        return cut_at_probability(step, lk_mirostat_log_threshold(step->s), scratch);
    lk_scratch rest = scratch;
    lk_list fitted = lk_run_ranked(&step->run, LK_MIROSTAT_FIT, &rest);
    return lk_rest_leaves_ranked(&step->rest, &step->run, &fitted, LK_MIROSTAT_FIT) &&
           top_k(step, (double)lk_mirostat_k(step->s, &fitted, step->run.temperature), scratch);
}

static bool adaptive_p(lk_step *step, double target, lk_scratch scratch)
{
    (void)target;
    lk_list list = lk_run_listed(&step->run, &scratch);
    lk_adaptive_transform(step->s, &step->run, &list,
                          step->options.aside ? NULL : step->s->probabilities.data, scratch);
    step->rest = (lk_rest){0};
    return lk_step_replace(step, &list, 1) == LK_OK;
}

/* ---- How many of the best tokens a stage needs, if it comes first ---- */

#define WHOLE_ROW ((size_t)0)
#define NO_CUT SIZE_MAX /* it leaves that to the next stage */

static size_t temperature_needs(const lk_sampler *s, double value)
{
    return is_dynamic(s) ? WHOLE_ROW : value == 0 ? 1 : NO_CUT;
}

static size_t top_k_needs(const lk_sampler *s, double value)
{
    return value < (double)s->vocab ? (size_t)value : NO_CUT;
}

/* Only a first guess: min-p keeps about ten tokens of a usual row. */
static size_t min_p_needs(const lk_sampler *s, double value)
{
    (void)value;
    return lk_greatest(lk_size_of(s, LK_MIN_KEEP), 16);
}

/* ---- The table ---- */

enum {
    DROPS_BEST = 1, /* it may drop the best token, so greedy cannot skip it */
    NEEDS_ALL = 2,  /* it must not run while the rest is open */
    REPLACED = 4,   /* by mirostat */
    MOVES = 8 /* it gives the survivors new logits or a new temperature, even if they are one */
};

/* A stage is off while its parameter is `off`, or less than 0. */
typedef struct {
    int id; /* an lk_stage, or one of the two below */
    const char *name;
    bool (*run)(lk_step *step, double value, lk_scratch scratch);
    lk_param param;
    unsigned traits;
    double off;
    size_t (*needs)(const lk_sampler *s, double value); /* NULL for the whole row */
} stage;

/* These come last, and no order can list them. Their numbers are in saved samplers. */
enum { MIROSTAT = 100, ADAPTIVE_P };
#define ROWS (LK_STAGES + 2)

/* In the default order. */
/* clang-format off */
static const stage stages[ROWS] = {
    {LK_STAGE_TEMPERATURE, "temperature",    temperature, LK_TEMPERATURE,     MOVES,  1, temperature_needs},
    {LK_STAGE_TOP_H,       "top_h",          top_h,       LK_TOP_H,           REPLACED, 0, top_h_needs},
    {LK_STAGE_TOP_N_SIGMA, "top_n_sigma",    top_n_sigma, LK_TOP_N_SIGMA,     REPLACED | NEEDS_ALL, 0, NULL},
    {LK_STAGE_TOP_K,       "top_k",          top_k,       LK_TOP_K,           REPLACED, 0, top_k_needs},
    {LK_STAGE_TOP_P,       "top_p",          top_p,       LK_TOP_P,           REPLACED, 1, NULL},
    {LK_STAGE_MIN_P,       "min_p",          min_p,       LK_MIN_P,           REPLACED, 0, min_p_needs},
    {LK_STAGE_TYPICAL,     "typical_p",      typical,     LK_TYPICAL_P,       REPLACED | NEEDS_ALL | DROPS_BEST, 1, NULL},
    {LK_STAGE_EPSILON,     "epsilon_cutoff", epsilon,     LK_EPSILON_CUTOFF,  REPLACED, 0, NULL},
    {LK_STAGE_ETA,         "eta_cutoff",     eta,         LK_ETA_CUTOFF,      REPLACED | NEEDS_ALL, 0, NULL},
    {LK_STAGE_XTC,         "xtc",            xtc,         LK_XTC_PROBABILITY, REPLACED | DROPS_BEST, 0, NULL},
    {MIROSTAT,             "mirostat",       mirostat,    LK_MIROSTAT,        0,      0, NULL},
    {ADAPTIVE_P,           "adaptive_p",     adaptive_p,  LK_ADAPTIVE_TARGET, REPLACED | NEEDS_ALL | DROPS_BEST | MOVES, -1, NULL},
};
/* clang-format on */

#define FOR_EACH_STAGE(each) \
    for (const stage *each = stages; each < stages + ROWS; each++) /* NOLINT */

const char *lk_stage_name(lk_stage id)
{
    FOR_EACH_STAGE (each)
        if (each->id == (int)id && each->id < LK_STAGES)
            return each->name;
    return NULL;
}

static bool is_on(const lk_sampler *s, const stage *each)
{
    double value = lk_param_of(s, each->param);
    if (each->traits & REPLACED && lk_param_of(s, LK_MIROSTAT) != 0)
        return false;
    return (value >= 0 && value != each->off) ||
           (each->id == LK_STAGE_TEMPERATURE && is_dynamic(s));
}

/* ---- The order ---- */

/* Stages in the order that they run. */
typedef struct {
    const stage *at[ROWS];
    size_t n;
} plan;

/* The listed stages, and then the others in default order. */
static size_t place_of(const lk_sampler *s, const stage *each)
{
    size_t listed = each->id >= LK_STAGES ? 0 : s->state.listed_place[each->id];
    return listed ? listed : LK_STAGES + 1 + (size_t)(each - stages);
}

static plan plan_of(const lk_sampler *s, bool with_those_off)
{
    plan p;
    p.n = 0;
    FOR_EACH_STAGE (each) {
        if (!with_those_off && !is_on(s, each))
            continue;
        size_t i = p.n++;
        for (; i > 0 && place_of(s, p.at[i - 1]) > place_of(s, each); i--)
            p.at[i] = p.at[i - 1];
        p.at[i] = each;
    }
    return p;
}

lk_status lk_sampler_get_order(const lk_sampler *s, size_t position, lk_stage *out)
{
    if (!s || !out || position >= LK_STAGES)
        return LK_ERR_ARGUMENT;
    *out = (lk_stage)plan_of(s, true).at[position]->id;
    return LK_OK;
}

/* Greedy needs no other stage, unless one may drop the best token or is to be watched. */
static bool is_plainly_greedy(const lk_step *step)
{
    const lk_sampler *s = step->s;
    if (lk_param_of(s, LK_TEMPERATURE) != 0 || is_dynamic(s) || step->options.observer)
        return false;
    for (size_t i = 0; i < s->custom_count; i++)
        if (s->custom[i].after != LK_BEFORE_ALL)
            return false;
    FOR_EACH_STAGE (each)
        if (each->traits & DROPS_BEST && is_on(s, each))
            return false;
    return true;
}

static lk_status run_custom_after(lk_step *step, int id, lk_scratch scratch)
{
    lk_status status = LK_OK;
    for (size_t i = 0; i < step->s->custom_count && status == LK_OK; i++)
        if (step->s->custom[i].after == id)
            status = lk_step_run_custom(step, &step->s->custom[i], scratch);
    return status;
}

static lk_status run_stage(lk_step *step, const stage *each, lk_scratch scratch)
{
    bool has_work = step->run.list.n != 1 || each->traits & MOVES || is_open(step);
    if (has_work && ((each->traits & NEEDS_ALL && is_open(step)) ||
                     !each->run(step, lk_param_of(step->s, each->param), scratch)))
        return LK_ERR_INCOMPLETE;
    lk_step_report(step, each->id == ADAPTIVE_P ? LK_PHASE_CUSTOM : LK_PHASE_STAGE, each->name,
                   scratch);
    return LK_OK;
}

lk_status lk_step_run_first_stages(lk_step *step, lk_scratch scratch)
{
    lk_run_list_if_short(&step->run, scratch);
    return run_custom_after(step, LK_BEFORE_ALL, scratch);
}

lk_status lk_step_run_stages(lk_step *step, lk_scratch scratch)
{
    const lk_sampler *s = step->s;
    lk_status status = LK_OK;
    if (is_plainly_greedy(step)) {
        temperature(step, 0, scratch);
    } else {
        const plan p = plan_of(s, s->custom_count > 0);
        for (size_t i = 0; i < p.n && status == LK_OK; i++) {
            if (is_on(s, p.at[i]))
                status = run_stage(step, p.at[i], scratch);
            if (status == LK_OK)
                status = run_custom_after(step, p.at[i]->id, scratch);
        }
    }
    return status;
}

bool lk_step_try(lk_step *step, lk_status *status, lk_scratch scratch)
{
    /* Whether the bans yield, or a NaN is the row's first fault, is for the whole row to say. */
    if ((*status = lk_step_prepare(step, scratch)) != LK_OK)
        return false;
    *status = lk_step_run_first_stages(step, scratch);
    if (*status == LK_OK)
        *status = lk_step_run_stages(step, scratch);
    /* With no rest, any failure is the whole row's too. */
    if (step->rest.count == 0 || (*status == LK_OK && !is_open(step)))
        return true;
    step->greedy = false;
    return false;
}

static size_t custom_needs(const lk_sampler *s, int after)
{
    for (size_t i = 0; i < s->custom_count; i++)
        if (s->custom[i].after == after)
            return s->custom[i].top_k < s->vocab ? s->custom[i].top_k : WHOLE_ROW;
    return NO_CUT;
}

size_t lk_step_tokens_needed(const lk_step *step, bool *guessed)
{
    *guessed = false;
    const lk_sampler *s = step->s;
    size_t needed = custom_needs(s, LK_BEFORE_ALL);
    if (needed != NO_CUT)
        return needed;
    if (is_plainly_greedy(step))
        return 1;
    const plan p = plan_of(s, s->custom_count > 0);
    for (size_t i = 0; i < p.n && needed == NO_CUT; i++) {
        const stage *each = p.at[i];
        if (is_on(s, each)) {
            needed = each->needs ? each->needs(s, lk_param_of(s, each->param)) : WHOLE_ROW;
            *guessed = each->needs == min_p_needs;
        }
        if (needed == NO_CUT)
            needed = custom_needs(s, each->id);
    }
    return needed == NO_CUT || (is_joint(s) && lk_param_of(s, LK_TOP_P) < 1) ? WHOLE_ROW : needed;
}

/* ---- Placing the caller's stages ---- */

static const stage *stage_named(const char *name)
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
    const stage *after = given->after ? stage_named(given->after) : NULL;
    return lk_store_custom(s, given, after ? after->id : LK_BEFORE_ALL);
}
