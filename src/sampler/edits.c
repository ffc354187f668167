/* Laying a sampler's edits over the row. Each gathers a few logits, changes them and patches the
 * view with them. */
#include "sampler/step.h"

#include "base/doubles.h"

/* NaN and -inf stay for the scan to judge, unless the bias bans the token. */
static float biased(float logit, float bias)
{
    if (bias == -INFINITY)
        return bias;
    if (!isfinite(logit))
        return logit;
    return bias == INFINITY ? bias : lk_saturate(logit + bias);
}

static void add_bias(lk_step *step)
{
    const lk_buffer *lists = step->s->lists;
    const int32_t *ids = lists[LK_BIAS_IDS].data;
    const float *bias = lists[LK_BIAS_VALUES].data;
    size_t n = lists[LK_BIAS_IDS].size / sizeof *ids;
    if (n == 0)
        return;
    float *logits = step->ws->keys;
    lk_view_gather(&step->view, ids, n, logits);
    for (size_t i = 0; i < n; i++)
        logits[i] = biased(logits[i], bias[i]);
    lk_view_patch(&step->view, step->ws, ids, logits, n);
    lk_step_report(step, LK_PHASE_BAN, "bias");
}

static void penalize(lk_step *step, lk_penalties penalties)
{
    const lk_counts *counts = &step->s->history.counts;
    float *logits = step->ws->keys;
    if (counts->n == 0)
        return;
    lk_view_gather(&step->view, counts->ids, counts->n, logits);
    step->view.kernels->penalize(logits, counts->times[LK_REPEATS], counts->times[LK_FREQUENCIES],
                                 counts->n, &penalties, logits);
    lk_view_patch(&step->view, step->ws, counts->ids, logits, counts->n);
}

static void apply_penalties(lk_step *step)
{
    const lk_sampler *s = step->s;
    lk_penalties all = {(float)lk_param_of(s, LK_REPETITION_PENALTY),
                        (float)lk_param_of(s, LK_FREQUENCY_PENALTY),
                        (float)lk_param_of(s, LK_PRESENCE_PENALTY)};
    if (!step->observer) {
        penalize(step, all);
        return;
    }
    /* The same kernel in two halves, to show what lies between them. */
    if (s->history.settings.counted[LK_REPEATS]) {
        penalize(step, (lk_penalties){all.repetition, 0, 0});
        lk_step_report(step, LK_PHASE_PENALTY, "repetition_penalty");
    }
    if (s->history.settings.counted[LK_FREQUENCIES]) {
        penalize(step, (lk_penalties){1, all.frequency, all.presence});
        lk_step_report(step, LK_PHASE_PENALTY, "frequency_presence");
    }
}

/* From this many tokens past the allowed length on, DRY's penalty grows no more. It is rounded well
 * up, as a greater number costs only time. */
static size_t saturating_excess(const lk_sampler *s)
{
    double base = lk_param_of(s, LK_DRY_BASE);
    if (base == 1)
        return 0;
    double room = FLT_MAX_EXP * LK_LN2 - lk_double_log(lk_param_of(s, LK_DRY_MULTIPLIER));
    return (size_t)fmin(fmax(room, 0) / lk_double_log(base) * 1.01 + 2, (double)LK_MAX_HISTORY);
}

static void apply_dry(lk_step *step)
{
    lk_sampler *s = step->s;
    lk_workspace *ws = step->ws;
    if (!s->history.settings.dry)
        return;
    size_t allowed = lk_size_of(s, LK_DRY_ALLOWED_LENGTH);
    lk_dry_rules rules = {lk_size_of(s, LK_DRY_WINDOW), allowed, allowed + saturating_excess(s),
                          lk_list_of(s, LK_BREAKERS)};
    lk_dry_matches repeats = {.ids = (void *)ws->keys,
                              .lengths = (void *)ws->e,
                              .index_of = (void *)ws->candidates.logits};
    size_t n = lk_find_dry_matches(&s->history, &rules, &repeats);

    float *logits = ws->candidates.logits;
    lk_view_gather(&step->view, repeats.ids, n, logits);
    for (size_t i = 0; i < n; i++) {
        double growth = lk_double_power(lk_param_of(s, LK_DRY_BASE), repeats.lengths[i] - allowed);
        if (isfinite(logits[i]))
            logits[i] =
                lk_saturate(logits[i] - lk_narrow(lk_param_of(s, LK_DRY_MULTIPLIER) * growth));
    }
    lk_view_patch(&step->view, ws, repeats.ids, logits, n);
    lk_step_report(step, LK_PHASE_PENALTY, "dry");
}

/* Moves the logits that the repetition penalty is about to see, or has seen. */
static void shift_repeated(lk_step *step, float by)
{
    const lk_history *history = &step->s->history;
    if (by == 0 || !history->settings.counted[LK_REPEATS])
        return;
    float *logits = step->ws->keys;
    lk_view_gather(&step->view, history->counts.ids, history->counts.n, logits);
    for (size_t i = 0; i < history->counts.n; i++)
        logits[i] = biased(logits[i], by);
    lk_view_patch(&step->view, step->ws, history->counts.ids, logits, history->counts.n);
}

void lk_step_edit(lk_step *step)
{
    add_bias(step);
    shift_repeated(step, -step->origin);
    apply_penalties(step);
    shift_repeated(step, step->origin);
    apply_dry(step);
}
