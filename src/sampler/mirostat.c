#include "base/doubles.h"
#include "sampler/sampler.h"

static double finite_double(double x)
{
    return fmax(-DBL_MAX, fmin(x, DBL_MAX));
}

static double mu_of(const lk_sampler *s)
{
    double mu = s->state.mirostat.mu;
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
    s->state.mirostat.mu = mu;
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

void lk_mirostat_note(lk_sampler *s, lk_run *run, int32_t token, lk_scratch scratch)
{
    lk_mirostat *m = &s->state.mirostat;
    m->drawn = -1;
    if (lk_param_of(s, LK_MIROSTAT) == 0)
        return;
    double weight = (double)lk_weight_of(&run->scale, lk_run_at(run, token));
    m->drawn = token;
    m->surprise = lk_double_log((double)lk_run_total(run, scratch) / fmax(weight, 1)) * LK_LOG2E;
}

void lk_mirostat_learn(lk_sampler *s, int32_t token, size_t position)
{
    lk_mirostat *m = &s->state.mirostat;
    if (!s->history.settings.mirostat || token != m->drawn)
        return;
    double error = m->surprise - lk_param_of(s, LK_MIROSTAT_TAU);
    s->history.old_mu[lk_slot_of(&s->history.text, position)] = m->mu;
    m->mu = finite_double(mu_of(s) - lk_param_of(s, LK_MIROSTAT_ETA) * error);
}

void lk_mirostat_rewind(lk_sampler *s, size_t n)
{
    const lk_history *history = &s->history;
    for (size_t back = 1; history->old_mu && back <= n; back++) {
        double old = history->old_mu[lk_slot_of(&history->text, history->text.length - back)];
        if (!isnan(old))
            s->state.mirostat.mu = old;
    }
}

/* A rewind leaves the log in place, and the next entry there holds the mu that this token led to.
 */
void lk_mirostat_replay(lk_sampler *s, int32_t token, size_t slots, double mu)
{
    lk_history *history = &s->history;
    size_t slot = lk_slots_used(&history->text);
    double logged = history->old_mu ? history->old_mu[slot] : NAN;
    lk_history_append(history, &token, 1, false);
    if (isnan(logged))
        return;
    history->old_mu[slot++] = logged;
    while (slot < slots && isnan(history->old_mu[slot]))
        slot++;
    s->state.mirostat.mu = slot < slots ? history->old_mu[slot] : mu;
}
