/* A sampler's edits, on the tokens that a step holds. In a view, an edit gathers its own tokens'
 * logits, changes them and patches the view. In a list, each listed token looks up its edit, so the
 * cost follows the list however many tokens are edited.
 *
 * Every edit keeps order: a greater logit never ends up less. So editing a bound gives a bound. */
#include "step/state.h"

#include "base/doubles.h"

static size_t bias_count(const lk_sampler *s)
{
    return s->lists[LK_BIAS_IDS].size / sizeof(int32_t);
}

static void add_listed_bias(lk_step *step, lk_scratch scratch)
{
    const int32_t *ids = step->s->lists[LK_BIAS_IDS].data;
    const float *bias = step->s->lists[LK_BIAS_VALUES].data;
    const size_t n = bias_count(step->s);
    step->rest.touched += n;
    if (!step->in_list) {
        float *logits = lk_take(&scratch, n);
        lk_view_gather(&step->view, ids, n, logits);
        step->row.kernels->add_bias(logits, bias, n, logits);
        lk_view_patch(&step->view, &step->ws->view, ids, logits, n);
        return;
    }
    for (size_t i = 0; i < step->list.n; i++) {
        size_t index = lk_find_id(ids, n, step->list.ids[i]);
        if (index < n) {
            step->list.logits[i] = lk_biased(step->list.logits[i], bias[index]);
            step->rest.touched--;
        }
    }
}

static void map_dense_bias(const void *context, const float *logits, size_t start, size_t n,
                           float *out)
{
    const lk_step *step = context;
    step->row.kernels->add_bias(logits, step->s->state.dense_bias + start, n, out);
}

static void add_dense_bias(lk_step *step)
{
    step->rest.touched += step->s->vocab;
    if (step->in_list) {
        for (size_t i = 0; i < step->list.n; i++)
            step->list.logits[i] =
                lk_biased(step->list.logits[i], step->s->state.dense_bias[step->list.ids[i]]);
        return;
    }
    lk_view_write(&step->view, map_dense_bias, step, -INFINITY, step->ws->view.patch);
    lk_view_take_patch_as_row(&step->view, &step->ws->view);
}

static void add_biases(lk_step *step, lk_scratch scratch)
{
    if (bias_count(step->s))
        add_listed_bias(step, scratch);
    if (step->s->state.dense_bias)
        add_dense_bias(step);
    if (bias_count(step->s) || step->s->state.dense_bias)
        lk_step_report(step, LK_PHASE_BAN, "bias", scratch);
}

static lk_penalties penalties_of(const lk_sampler *s)
{
    return (lk_penalties){(float)lk_param_of(s, LK_REPETITION_PENALTY),
                          (float)lk_param_of(s, LK_FREQUENCY_PENALTY),
                          (float)lk_param_of(s, LK_PRESENCE_PENALTY)};
}

/* For the logits of the counted tokens, in the counts' own order. */
static void penalize_counted(const lk_step *step, const lk_penalties *penalties, float *logits)
{
    const lk_history *history = &step->s->history;
    const lk_counts *counts = &history->counts;
    const float origin = history->settings.counted[LK_REPEATS] ? step->options.origin : 0;
    for (size_t i = 0; origin != 0 && i < counts->n; i++)
        logits[i] = lk_biased(logits[i], -origin);
    step->row.kernels->penalize(logits, counts->times[LK_REPEATS], counts->times[LK_FREQUENCIES],
                                counts->n, penalties, logits);
    for (size_t i = 0; origin != 0 && i < counts->n; i++)
        logits[i] = lk_biased(logits[i], origin);
}

static void penalize(lk_step *step, lk_penalties penalties, lk_scratch scratch)
{
    const lk_counts *counts = &step->s->history.counts;
    if (counts->n == 0)
        return;
    step->rest.touched += counts->n;
    if (!step->in_list) {
        float *logits = lk_take(&scratch, counts->n);
        lk_view_gather(&step->view, counts->ids, counts->n, logits);
        penalize_counted(step, &penalties, logits);
        lk_view_patch(&step->view, &step->ws->view, counts->ids, logits, counts->n);
        return;
    }
    const lk_list *list = &step->list;
    uint32_t *times[LK_TALLIES];
    for (int tally = 0; tally < LK_TALLIES; tally++)
        times[tally] = lk_take(&scratch, list->n);
    step->rest.touched -= lk_counts_find(counts, list->ids, list->n, times);
    step->row.kernels->penalize(list->logits, times[LK_REPEATS], times[LK_FREQUENCIES], list->n,
                                &penalties, list->logits);
}

static void apply_penalties(lk_step *step, lk_scratch scratch)
{
    const lk_sampler *s = step->s;
    lk_penalties all = penalties_of(s);
    if (!step->options.observer) {
        penalize(step, all, scratch);
        return;
    }
    /* The same kernel in two halves, to show what lies between them. */
    if (s->history.settings.counted[LK_REPEATS]) {
        penalize(step, (lk_penalties){all.repetition, 0, 0}, scratch);
        lk_step_report(step, LK_PHASE_PENALTY, "repetition_penalty", scratch);
    }
    if (s->history.settings.counted[LK_FREQUENCIES]) {
        penalize(step, (lk_penalties){1, all.frequency, all.presence}, scratch);
        lk_step_report(step, LK_PHASE_PENALTY, "frequency_presence", scratch);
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

static float less_dry(const lk_sampler *s, float logit, size_t excess)
{
    double growth = lk_double_power(lk_param_of(s, LK_DRY_BASE), excess);
    float penalty = lk_narrow(lk_param_of(s, LK_DRY_MULTIPLIER) * growth);
    return isfinite(logit) ? lk_saturate(logit - penalty) : logit;
}

static void apply_dry(lk_step *step, lk_scratch scratch)
{
    lk_sampler *s = step->s;
    const size_t allowed = lk_size_of(s, LK_DRY_ALLOWED_LENGTH);
    const lk_dry_rules rules = {lk_size_of(s, LK_DRY_WINDOW), allowed,
                                allowed + saturating_excess(s), lk_list_of(s, LK_BREAKERS)};
    const size_t most = lk_least(s->vocab, s->history.text.length);
    lk_dry_matches repeats = {.ids = lk_take(&scratch, most)};
    repeats.lengths = lk_take(&scratch, most);
    lk_scratch while_finding = scratch;
    repeats.index_of = lk_take(&while_finding, s->vocab);
    size_t n = lk_find_dry_matches(&s->history, &rules, &repeats);
    step->rest.touched += n;

    if (!step->in_list) {
        float *logits = lk_take(&scratch, n);
        lk_view_gather(&step->view, repeats.ids, n, logits);
        for (size_t i = 0; i < n; i++)
            logits[i] = less_dry(s, logits[i], repeats.lengths[i] - allowed);
        lk_view_patch(&step->view, &step->ws->view, repeats.ids, logits, n);
        return;
    }
    const lk_list *list = &step->list;
    for (size_t i = 0; i < n; i++) {
        size_t index = lk_find_id(list->ids, list->n, repeats.ids[i]);
        if (index < list->n) {
            list->logits[index] = less_dry(s, list->logits[index], repeats.lengths[i] - allowed);
            step->rest.touched--;
        }
    }
}

void lk_step_edit(lk_step *step, lk_scratch scratch)
{
    LK_ASSERT(!step->in_list || (step->options.origin == 0 && !step->options.observer));
    add_biases(step, scratch);
    apply_penalties(step, scratch);
    if (step->s->history.settings.dry) {
        apply_dry(step, scratch);
        lk_step_report(step, LK_PHASE_PENALTY, "dry", scratch);
    }
}

/* ---- What the edits can do to tokens that a step does not hold ---- */

static bool penalties_may_raise(const lk_step *step)
{
    lk_penalties all = penalties_of(step->s);
    /* Moving to the origin and back may round upwards. */
    return all.repetition < 1 || all.frequency < 0 || all.presence < 0 || step->options.origin != 0;
}

size_t lk_step_lowered_tokens(const lk_step *step)
{
    const lk_sampler *s = step->s;
    bool may_raise = s->state.bias_raises || s->state.dense_bias || penalties_may_raise(step);
    return may_raise ? SIZE_MAX : bias_count(s) + s->history.counts.n;
}

/* The greatest of `bound` and of the values whose ids are not listed. */
static float unlisted_maximum(const lk_list *listed, const int32_t *ids, const float *values,
                              size_t n, float bound)
{
    for (size_t i = 0; i < n; i++)
        if (values[i] > bound && lk_find_id(listed->ids, listed->n, ids[i]) == listed->n)
            bound = values[i];
    return bound;
}

static float greatest_dense_bias(const lk_step *step, const lk_list *listed, lk_scratch scratch)
{
    const size_t vocab = step->s->vocab;
    uint32_t *unlisted = lk_take(&scratch, lk_words(vocab));
    memset(unlisted, 0xff, lk_words(vocab) * sizeof *unlisted);
    for (size_t i = 0; i < listed->n; i++)
        lk_clear_bit(unlisted, (size_t)listed->ids[i]);
    return step->row.kernels->scan(step->s->state.dense_bias, LK_F32, unlisted, vocab,
                                   lk_take(&scratch, lk_div_up(vocab, LK_BLOCK)));
}

/* Each edit in turn is given the bound so far, for each of its tokens. DRY only lowers. */
float lk_step_edited_bound(const lk_step *step, const lk_list *listed, float bound,
                           lk_scratch scratch)
{
    const lk_sampler *s = step->s;
    const lk_kernels *kernels = step->row.kernels;
    const lk_counts *counts = &s->history.counts;
    float *edited = lk_take(&scratch, lk_greatest(bias_count(s), counts->n));
    if (s->state.bias_raises) {
        kernels->fill(bound, bias_count(s), edited);
        kernels->add_bias(edited, s->lists[LK_BIAS_VALUES].data, bias_count(s), edited);
        bound = unlisted_maximum(listed, s->lists[LK_BIAS_IDS].data, edited, bias_count(s), bound);
    }
    if (s->state.dense_bias)
        bound = lk_biased(bound, greatest_dense_bias(step, listed, scratch));
    if (penalties_may_raise(step)) {
        lk_penalties all = penalties_of(s);
        kernels->fill(bound, counts->n, edited);
        penalize_counted(step, &all, edited);
        bound = unlisted_maximum(listed, counts->ids, edited, counts->n, bound);
    }
    return bound;
}
