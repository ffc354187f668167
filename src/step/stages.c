/* The stages: a function for each, and the one table that describes them. */
#include "step/state.h"

#include "base/doubles.h"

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

static bool in_doubt(const lk_step *step)
{
    return lk_rest_may_matter(&step->rest, &step->run);
}

void lk_step_top_k(lk_step *step, size_t k, lk_scratch scratch)
{
    if (in_doubt(step))
        lk_rest_cut_top_k(&step->rest, &step->run, k, scratch);
    else
        lk_cut_top_k(&step->run, k, scratch);
}

/* ---- Each stage returns false if it needs tokens that the step does not hold. ---- */

static bool top_k(lk_step *step, double value, lk_scratch scratch)
{
    lk_step_top_k(step, (size_t)fmin(value, (double)LK_MAX_VOCAB), scratch);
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

static bool temperature(lk_step *step, double value, lk_scratch scratch)
{
    if (lk_temperature_is_dynamic(step->s)) {
        if (in_doubt(step))
            return false;
        value = dynamic_temperature(step, value, scratch);
    }
    step->greedy = value == 0;
    if (step->greedy)
        return top_k(step, 1, scratch);
    lk_run_rescale(&step->run, step->run.best, value);
    return true;
}

static bool top_h(lk_step *step, double value, lk_scratch scratch)
{
    top_k(step, (double)lk_top_h_tokens(step->s), scratch);
    if (in_doubt(step))
        return false;
    lk_cut_top_h(guarded(step, scratch), value, scratch);
    return true;
}

static bool top_n_sigma(lk_step *step, double value, lk_scratch scratch)
{
    lk_cut_sigma(guarded(step, scratch), value, scratch);
    return true;
}

static bool top_p(lk_step *step, double value, lk_scratch scratch)
{
    lk_run *run = guarded(step, scratch);
    const lk_run *whole = lk_param_of(step->s, LK_TOP_P_JOINT) != 0 ? &step->whole : NULL;
    if (lk_rest_may_matter(&step->rest, whole ? whole : run))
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
    if (in_doubt(step))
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
    if (in_doubt(step))
        return false;
    lk_cut_xtc(&step->run, lk_param_of(step->s, LK_XTC_THRESHOLD), min_keep(step),
               lk_index_of(&step->s->lists[LK_LIST_EXEMPT_TOKENS]), scratch);
    return true;
}

static bool mirostat(lk_step *step, double version, lk_scratch scratch)
{
    if (version == 2)
        return cut_at_probability(step, lk_mirostat_log_threshold(step->s), scratch);
    lk_scratch inner = scratch;
    lk_list fitted = lk_run_ranked(&step->run, LK_MIROSTAT_FIT, &inner);
    return lk_rest_confirms_ranked(&step->rest, &step->run, &fitted, LK_MIROSTAT_FIT) &&
           top_k(step, (double)lk_mirostat_k(step->s, &fitted, step->run.temperature), scratch);
}

static bool adaptive_p(lk_step *step, double target, lk_scratch scratch)
{
    (void)target;
    lk_list list = lk_run_listed(&step->run, &scratch);
    lk_adaptive_transform(step->s, &step->run, &list,
                          step->options.is_draft ? NULL : step->s->probabilities.data, scratch);
    return lk_step_replace(step, &list, 1) == LK_OK;
}

/* ---- The table ---- */

/* In the default order. */
/* clang-format off */
const lk_stage_info lk_stage_table[LK_ALL_STAGES] = {
    {LK_STAGE_TEMPERATURE, "temperature",    temperature, LK_TEMPERATURE,      1, LK_BY_NOTHING, LK_MOVES},
    {LK_STAGE_TOP_H,       "top_h",          top_h,       LK_TOP_H,            0, LK_BY_COUNT,   LK_REPLACED},
    {LK_STAGE_TOP_N_SIGMA, "top_n_sigma",    top_n_sigma, LK_TOP_N_SIGMA,      0, LK_BY_ALL,     LK_REPLACED | LK_NEEDS_ALL},
    {LK_STAGE_TOP_K,       "top_k",          top_k,       LK_TOP_K,            0, LK_BY_COUNT,   LK_REPLACED},
    {LK_STAGE_TOP_P,       "top_p",          top_p,       LK_TOP_P,            1, LK_BY_TOTAL,   LK_REPLACED},
    {LK_STAGE_MIN_P,       "min_p",          min_p,       LK_MIN_P,            0, LK_BY_BEST,    LK_REPLACED},
    {LK_STAGE_TYPICAL,     "typical_p",      typical,     LK_TYPICAL_P,        1, LK_BY_ALL,     LK_REPLACED | LK_NEEDS_ALL | LK_DROPS_BEST},
    {LK_STAGE_EPSILON,     "epsilon_cutoff", epsilon,     LK_EPSILON_CUTOFF,   0, LK_BY_TOTAL,   LK_REPLACED},
    {LK_STAGE_ETA,         "eta_cutoff",     eta,         LK_ETA_CUTOFF,       0, LK_BY_ALL,     LK_REPLACED | LK_NEEDS_ALL},
    {LK_STAGE_XTC,         "xtc",            xtc,         LK_XTC_PROBABILITY,  0, LK_BY_ALL,     LK_REPLACED | LK_DROPS_BEST},
    {LK_STAGE_MIROSTAT,    "mirostat",       mirostat,    LK_MIROSTAT,         0, LK_BY_ALL,     0},
    {LK_STAGE_ADAPTIVE_P,  "adaptive_p",     adaptive_p,  LK_ADAPTIVE_TARGET, -1, LK_BY_ALL,     LK_REPLACED | LK_NEEDS_ALL | LK_DROPS_BEST | LK_MOVES},
};
/* clang-format on */

const char *lk_stage_name(lk_stage id)
{
    FOR_EACH_STAGE (each)
        if (each->id == (int)id && each->id < LK_STAGES)
            return each->name;
    return NULL;
}
