/* A sampler's edits, on the tokens that a step holds. In a view, an edit gathers its own tokens'
 * logits, changes them and patches the view. In a list, each listed token looks up its edit, so the
 * cost follows the list however many tokens are edited.
 *
 * Every edit but the stop decay keeps order: a greater logit never ends up less. So editing a bound
 * gives a bound. */
#include "step/edits.h"

#include "base/doubles.h"

static void add_listed_bias(lk_step *step, lk_scratch scratch)
{
    const int32_t *ids = step->s->lists[LK_LIST_BIAS].tokens.data;
    const float *bias = step->s->lists[LK_LIST_BIAS].values.data;
    const size_t n = step->s->lists[LK_LIST_BIAS].n;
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

static void bias_ending(void *context, int32_t token, float bias)
{
    lk_step *step = context;
    size_t index = step->in_list ? lk_find_id(step->list.ids, step->list.n, token) : 0;
    if (step->in_list && index < step->list.n) {
        step->list.logits[index] = lk_biased(step->list.logits[index], bias);
        return;
    }
    step->rest.touched++;
    if (!step->in_list) {
        float logit[LK_SLACK] = {0};
        lk_view_gather(&step->view, &token, 1, logit);
        logit[0] = lk_biased(logit[0], bias);
        lk_view_patch(&step->view, &step->ws->view, &token, logit, 1);
    }
}

static void add_biases(lk_step *step, lk_scratch scratch)
{
    const lk_trie *endings = lk_index_of(&step->s->lists[LK_LIST_SEQUENCE_BIAS]);
    if (step->s->lists[LK_LIST_BIAS].n)
        add_listed_bias(step, scratch);
    if (endings)
        lk_trie_complete(endings, &step->s->history.text, bias_ending, step);
    if (step->s->state.dense_bias)
        add_dense_bias(step);
    if (step->s->lists[LK_LIST_BIAS].n || endings || step->s->state.dense_bias)
        lk_step_report(step, LK_PHASE_BAN, "bias", scratch);
}

float lk_map_about_origin(const lk_step *step, lk_logit_map *map, float parameter, float logit)
{
    const float origin = step->options.origin;
    if (!isfinite(logit))
        return logit;
    return origin == 0 ? map(logit, parameter)
                       : lk_biased(map(lk_biased(logit, -origin), parameter), origin);
}

static void edit_set(lk_step *step, lk_list_name name, lk_logit_map *map, float parameter,
                     const char *phase, lk_scratch scratch)
{
    const lk_stored_list *set = &step->s->lists[name];
    step->rest.touched += set->n;
    if (step->in_list) {
        for (size_t i = 0; i < step->list.n; i++) {
            if (lk_set_has(set, step->list.ids[i])) {
                step->list.logits[i] =
                    lk_map_about_origin(step, map, parameter, step->list.logits[i]);
                step->rest.touched--;
            }
        }
        return;
    }
    float *logits = lk_take(&scratch, set->n);
    lk_view_gather(&step->view, lk_tokens_in(set), set->n, logits);
    for (size_t i = 0; i < set->n; i++)
        logits[i] = lk_map_about_origin(step, map, parameter, logits[i]);
    lk_view_patch(&step->view, &step->ws->view, lk_tokens_in(set), logits, set->n);
    lk_step_report(step, LK_PHASE_PENALTY, phase, scratch);
}

float lk_source_penalty(const lk_sampler *s)
{
    return s->lists[LK_LIST_SOURCE].n ? (float)(1 / lk_param_of(s, LK_SOURCE_REPETITION_PENALTY))
                                      : 1;
}

float lk_stop_decay(const lk_sampler *s)
{
    const double factor = lk_param_of(s, LK_STOP_DECAY_FACTOR);
    const double past = (double)lk_output_length(s) - lk_param_of(s, LK_STOP_DECAY_START);
    if (factor == 1 || past <= 0 || s->lists[LK_LIST_STOP_TOKENS].n == 0)
        return 0;
    return lk_narrow(lk_double_power(factor, (uint64_t)past) - 1);
}

float lk_decayed(float logit, float share)
{
    return lk_saturate(logit + lk_saturate(fabsf(logit) * share));
}

lk_penalties lk_penalties_of(const lk_sampler *s)
{
    return (lk_penalties){(float)lk_param_of(s, LK_REPETITION_PENALTY),
                          (float)lk_param_of(s, LK_FREQUENCY_PENALTY),
                          (float)lk_param_of(s, LK_PRESENCE_PENALTY)};
}

void lk_penalize_counted(const lk_step *step, const lk_penalties *penalties, float *logits)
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
    const lk_stored_list *exempt = &step->s->lists[LK_LIST_EXEMPT_TOKENS];
    if (counts->n == 0)
        return;
    step->rest.touched += counts->n;
    if (!step->in_list) {
        float *logits = lk_take(&scratch, counts->n);
        lk_view_gather(&step->view, counts->ids, counts->n, logits);
        lk_penalize_counted(step, &penalties, logits);
        for (size_t i = 0; exempt->n && i < counts->n; i++)
            if (lk_set_has(exempt, counts->ids[i]))
                lk_view_gather(&step->view, counts->ids + i, 1, logits + i);
        lk_view_patch(&step->view, &step->ws->view, counts->ids, logits, counts->n);
        return;
    }
    const lk_list *list = &step->list;
    uint32_t *times[LK_TALLIES];
    for (int tally = 0; tally < LK_TALLIES; tally++)
        times[tally] = lk_take(&scratch, list->n);
    step->rest.touched -= lk_counts_find(counts, list->ids, list->n, times);
    for (size_t i = 0; exempt->n && i < list->n; i++)
        if (lk_set_has(exempt, list->ids[i]))
            times[LK_REPEATS][i] = times[LK_FREQUENCIES][i] = 0;
    step->row.kernels->penalize(list->logits, times[LK_REPEATS], times[LK_FREQUENCIES], list->n,
                                &penalties, list->logits);
}

static void apply_penalties(lk_step *step, lk_scratch scratch)
{
    const lk_sampler *s = step->s;
    lk_penalties all = lk_penalties_of(s);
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
                                allowed + saturating_excess(s),
                                lk_index_of(&s->lists[LK_LIST_DRY_BREAKERS]),
                                lk_index_of(&s->lists[LK_LIST_EXEMPT_TOKENS])};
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
    const float favour = lk_source_penalty(step->s), decay = lk_stop_decay(step->s);
    add_biases(step, scratch);
    if (favour != 1)
        edit_set(step, LK_LIST_SOURCE, lk_repeated, favour, "source_repetition_penalty", scratch);
    apply_penalties(step, scratch);
    if (step->s->history.settings.dry) {
        apply_dry(step, scratch);
        lk_step_report(step, LK_PHASE_PENALTY, "dry", scratch);
    }
    if (decay != 0)
        edit_set(step, LK_LIST_STOP_TOKENS, lk_decayed, decay, "stop_decay", scratch);
}
