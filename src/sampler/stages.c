/* The stages: from a sampler's parameters to cuts, in its order. */
#include "sampler/step.h"

#include "base/doubles.h"

#define MIROSTAT_FIT ((size_t)100) /* tokens that mirostat 1 fits its slope to */

static size_t min_keep(const lk_step *step)
{
    return lk_greatest(lk_size_of(step->s, LK_MIN_KEEP), 1);
}

/* The run, ready for a cut from the bottom that must leave min_keep tokens. */
static lk_run *guarded(lk_step *step)
{
    lk_run *run = &step->run;
    run->reach = min_keep(step) > 1 ? lk_run_nth(run, min_keep(step)) : LK_RANK_TOP;
    return run;
}

static double dynamic_temperature(lk_step *step, double temperature)
{
    double range = lk_param_of(step->s, LK_DYNATEMP_RANGE);
    if (range == 0 || lk_run_count(&step->run) == 1)
        return temperature;
    double flatness = lk_run_entropy(&step->run) / lk_double_log((double)step->run.count);
    double exponent = lk_param_of(step->s, LK_DYNATEMP_EXPONENT);
    double share = exponent == 0 ? 1 : lk_double_exp(exponent * lk_double_log(fmin(flatness, 1)));
    double low = fmax(0, temperature - range);
    return low + (temperature + range - low) * share;
}

static void temperature(lk_step *step, double value)
{
    value = dynamic_temperature(step, value);
    step->greedy = value == 0;
    if (step->greedy)
        lk_cut_top_k(&step->run, 1);
    else
        lk_run_set_temperature(&step->run, value);
}

static void top_n_sigma(lk_step *step, double value)
{
    lk_cut_sigma(guarded(step), value);
}

static void top_k(lk_step *step, double value)
{
    lk_cut_top_k(&step->run, (size_t)fmin(value, (double)LK_MAX_VOCAB));
}

static void top_p(lk_step *step, double value)
{
    if (lk_param_of(step->s, LK_TOP_P_JOINT) != 0)
        lk_cut_joint_top_p(guarded(step), value, &step->whole);
    else
        lk_cut_top_p(guarded(step), value);
}

static void min_p(lk_step *step, double value)
{
    lk_cut_min_p(guarded(step), value);
}

static void typical(lk_step *step, double value)
{
    lk_cut_typical(&step->run, value, min_keep(step));
}

static void epsilon(lk_step *step, double value)
{
    lk_cut_probability(guarded(step), lk_double_log(value));
}

static void eta(lk_step *step, double value)
{
    double log_eta = lk_double_log(value), entropy = lk_run_entropy(&step->run);
    lk_cut_probability(guarded(step), fmin(log_eta, log_eta / 2 - entropy));
}

static void xtc(lk_step *step, double value)
{
    if (lk_uniform(step->s, LK_FOR_XTC) < value)
        lk_cut_xtc(&step->run, lk_param_of(step->s, LK_XTC_THRESHOLD), min_keep(step));
}

/* A stage is off while its parameter is `off`, or less than 0. */
static const struct {
    const char *name;
    void (*run)(lk_step *step, double value);
    lk_param param;
    double off;
} stages[LK_STAGES] = {
    [LK_STAGE_TEMPERATURE] = {"temperature", temperature, LK_TEMPERATURE, 1},
    [LK_STAGE_TOP_N_SIGMA] = {"top_n_sigma", top_n_sigma, LK_TOP_N_SIGMA, 0},
    [LK_STAGE_TOP_K] = {"top_k", top_k, LK_TOP_K, 0},
    [LK_STAGE_TOP_P] = {"top_p", top_p, LK_TOP_P, 1},
    [LK_STAGE_MIN_P] = {"min_p", min_p, LK_MIN_P, 0},
    [LK_STAGE_TYPICAL] = {"typical_p", typical, LK_TYPICAL_P, 1},
    [LK_STAGE_EPSILON] = {"epsilon_cutoff", epsilon, LK_EPSILON_CUTOFF, 0},
    [LK_STAGE_ETA] = {"eta_cutoff", eta, LK_ETA_CUTOFF, 0},
    [LK_STAGE_XTC] = {"xtc", xtc, LK_XTC_PROBABILITY, 0},
};

const char *lk_stage_name(lk_stage stage)
{
    return (unsigned)stage < LK_STAGES ? stages[stage].name : NULL;
}

static bool is_on(const lk_sampler *s, lk_stage stage)
{
    double value = lk_param_of(s, stages[stage].param);
    return (value >= 0 && value != stages[stage].off) ||
           (stage == LK_STAGE_TEMPERATURE && lk_param_of(s, LK_DYNATEMP_RANGE) > 0);
}

static void run_stage(lk_step *step, lk_stage stage)
{
    if (!is_on(step->s, stage))
        return;
    if (step->run.list.n != 1 || stage == LK_STAGE_TEMPERATURE)
        stages[stage].run(step, lk_param_of(step->s, stages[stage].param));
    lk_step_report(step, LK_PHASE_STAGE, stages[stage].name);
}

/* The exponent of the Zipf law that best fits the leading probabilities. */
static double zipf_exponent(lk_run *run)
{
    lk_list best = lk_run_ranked(run, MIROSTAT_FIT);
    double products = 0, squares = 0;
    for (size_t i = 1; i < best.n; i++) {
        double t = lk_double_log((double)(i + 1) / (double)i);
        products += t * ((double)best.logits[i - 1] - best.logits[i]);
        squares += t * t;
    }
    return best.n > 1 ? products / squares * lk_inverse_temperature(run->temperature) : 0;
}

/* k = ((s - 1) 2^mu / (1 - V^(1 - s)))^(1 / s), in logs, with its limits at s = 1 and s = 0. */
static size_t mirostat_k(lk_run *run, double mu)
{
    double s = zipf_exponent(run), log_vocab = lk_double_log((double)run->view->vocab);
    double ratio =
        fabs(s - 1) < 1e-9 ? 1 / log_vocab : (s - 1) / (1 - lk_double_exp((1 - s) * log_vocab));
    double log_power = lk_double_log(ratio) + mu * LK_LN2;
    if (log_power <= 0)
        return 1;
    return log_power >= s * log_vocab ? run->view->vocab : (size_t)lk_double_exp(log_power / s);
}

static void run_mirostat(lk_step *step)
{
    run_stage(step, LK_STAGE_TEMPERATURE);
    double mu = lk_mu_of(step->s);
    if (step->run.list.n != 1) {
        if (lk_param_of(step->s, LK_MIROSTAT) == 1)
            lk_cut_top_k(&step->run, mirostat_k(&step->run, mu));
        else
            lk_cut_probability(guarded(step), -mu * LK_LN2);
    }
    lk_step_report(step, LK_PHASE_STAGE, "mirostat");
}

/* Only typical and XTC can drop the best token, so without them greedy needs no other stage. */
static bool is_plainly_greedy(const lk_sampler *s)
{
    return lk_param_of(s, LK_TEMPERATURE) == 0 && lk_param_of(s, LK_DYNATEMP_RANGE) == 0 &&
           !is_on(s, LK_STAGE_TYPICAL) && !is_on(s, LK_STAGE_XTC);
}

void lk_step_run_stages(lk_step *step)
{
    lk_run_list_if_short(&step->run);
    if (lk_param_of(step->s, LK_MIROSTAT) != 0)
        run_mirostat(step);
    else if (is_plainly_greedy(step->s) && !step->observer)
        run_stage(step, LK_STAGE_TEMPERATURE);
    else
        for (int position = 0; position < LK_STAGES; position++)
            run_stage(step, step->s->state.order[position]);
}
