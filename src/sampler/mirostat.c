#include "base/doubles.h"
#include "sampler/sampler.h"

static double finite_double(double x)
{
    return fmax(-DBL_MAX, fmin(x, DBL_MAX));
}

static double mu_of(const lk_sampler *s)
{
    double mu = s->state.learnt.values[LK_MU];
    return isinf(mu) ? finite_double(2 * lk_param_of(s, LK_MIROSTAT_TAU)) : mu;
}

lk_status lk_sampler_get_mu(const lk_sampler *s, double *mu)
{
    if (!s || !mu)
        return LK_ERR_ARGUMENT;
    *mu = mu_of(s);
    return LK_OK;
}

lk_status lk_sampler_set_mu(lk_sampler *s, double mu)
{
    if (!s || !isfinite(mu))
        return LK_ERR_ARGUMENT;
    s->state.learnt.values[LK_MU] = mu;
    return LK_OK;
}

double lk_mirostat_log_threshold(const lk_sampler *s)
{
    return -mu_of(s) * LK_LN2;
}

/* The exponent of the Zipf law that best fits the leading probabilities. */
static double zipf_exponent(const lk_list *ranked, double temperature)
{
    double products = 0, squares = 0;
    for (size_t i = 1; i < ranked->n; i++) {
        double t = lk_double_log((double)(i + 1) / (double)i);
        products += t * ((double)ranked->logits[i - 1] - ranked->logits[i]);
        squares += t * t;
    }
    return ranked->n > 1 ? products / squares * lk_inverse_temperature(temperature) : 0;
}

/* k = ((z - 1) 2^mu / (1 - V^(1 - z)))^(1 / z), in logs, with its limits at z = 1 and z = 0. */
size_t lk_mirostat_k(const lk_sampler *s, const lk_list *ranked, double temperature)
{
    double z = zipf_exponent(ranked, temperature), log_vocab = lk_double_log((double)s->vocab);
    double ratio =
        fabs(z - 1) < 1e-9 ? 1 / log_vocab : (z - 1) / (1 - lk_double_exp((1 - z) * log_vocab));
    double log_power = lk_double_log(ratio) + mu_of(s) * LK_LN2;
    if (log_power <= 0)
        return 1;
    return log_power < z * log_vocab ? (size_t)lk_double_exp(log_power / z) : s->vocab;
}

double lk_mirostat_surprise(lk_run *run, int32_t token, lk_scratch scratch)
{
    double weight = (double)lk_weight_of(&run->scale, lk_run_at(run, token));
    return lk_double_log((double)lk_run_total(run, scratch) / fmax(weight, 1)) * LK_LOG2E;
}

double lk_mirostat_next_mu(const lk_sampler *s, double surprise)
{
    double error = surprise - lk_param_of(s, LK_MIROSTAT_TAU);
    return finite_double(mu_of(s) - lk_param_of(s, LK_MIROSTAT_ETA) * error);
}
