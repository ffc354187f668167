/* The edits: one table of all that change a logit before the stages. To add one, write its two
 * functions and its row. The fast paths know of it from there, and need no other change.
 *
 * An edit must keep order: a greater logit never ends up less, so editing a bound gives a bound.
 * One that does not needs other arithmetic for bounds, as the stop decay has. */
#include "step/editor.h"

#include "base/doubles.h"

typedef enum { OFF, LOWERS, MAY_RAISE } effect;

static effect effect_if(bool on, bool may_raise)
{
    return !on ? OFF : may_raise ? MAY_RAISE : LOWERS;
}

/* An edit that multiplies acts on logit - origin. Shifting there and back may round up, so with an
 * origin such an edit counts as MAY_RAISE. */
static void shift(float *logits, size_t n, float by)
{
    for (size_t i = 0; by != 0 && i < n; i++)
        logits[i] = lk_biased(logits[i], by);
}

/* ---- Biases ---- */

static void add_operands(const lk_editor *editor, const lk_targets *targets, float *logits)
{
    editor->step->row.kernels->add_bias(logits, targets->operands[0], targets->n, logits);
}

static void bias_one(void *editor, int32_t token, float value)
{
    lk_edit_tokens(*(lk_editor *)editor,
                   &(lk_targets){&token, 1, {&value}, .change = add_operands});
}

static size_t look_up_bias(const lk_targets *targets, const lk_list *list,
                           uint32_t *const operands[2])
{
    const float *values = targets->operands[0];
    float *listed = (float *)operands[0];
    size_t found = 0;
    for (size_t i = 0; i < list->n; i++) {
        const size_t index = lk_find_id(targets->ids, targets->n, list->ids[i]);
        listed[i] = index < targets->n ? values[index] : -0.0f; /* 0 would change a logit of -0 */
        found += index < targets->n;
    }
    return found;
}

static effect bias_effect(const lk_step *step)
{
    return effect_if(step->s->lists[LK_LIST_BIAS].n, step->s->lists[LK_LIST_BIAS].raises);
}

static void bias(lk_editor editor)
{
    const lk_stored_list *list = &editor.s->lists[LK_LIST_BIAS];
    lk_edit_tokens(editor, &(lk_targets){lk_tokens_in(list),
                                         list->n,
                                         {list->values.data},
                                         add_operands,
                                         .look_up = look_up_bias});
}

static effect sequence_bias_effect(const lk_step *step)
{
    const lk_stored_list *list = &step->s->lists[LK_LIST_SEQUENCE_BIAS];
    return effect_if(list->n, list->raises);
}

/* One token at a time, since it may be the ending of several sequences. */
static void sequence_bias(lk_editor editor)
{
    lk_trie_complete(lk_index_of(&editor.s->lists[LK_LIST_SEQUENCE_BIAS]), &editor.s->history.text,
                     bias_one, &editor);
}

static effect dense_bias_effect(const lk_step *step)
{
    return effect_if(step->s->state.dense_bias, true);
}

static effect soft_budget_effect(const lk_step *step)
{
    return effect_if(lk_reasoning_bias(step->s).bias != 0, true);
}

static void soft_budget(lk_editor editor)
{
    const lk_token_bias raised = lk_reasoning_bias(editor.s);
    bias_one(&editor, raised.token, raised.bias);
}

/* ---- One function of the logit, for all tokens of a set ---- */

typedef struct {
    const lk_stored_list *set;
    float (*map)(float logit, float parameter); /* for a finite logit */
    float parameter;
} set_edit;

static void map_set(const lk_editor *editor, const lk_targets *targets, float *logits)
{
    const set_edit *edit = targets->context;
    shift(logits, targets->n, -editor->step->options.origin);
    for (size_t i = 0; i < targets->n; i++)
        if (isfinite(logits[i]) && lk_set_has(edit->set, targets->ids[i]))
            logits[i] = edit->map(logits[i], edit->parameter);
    shift(logits, targets->n, editor->step->options.origin);
}

static size_t count_in_set(const lk_targets *targets, const lk_list *list,
                           uint32_t *const operands[2])
{
    (void)operands;
    size_t found = 0;
    for (size_t i = 0; i < list->n; i++)
        found += lk_set_has(((const set_edit *)targets->context)->set, list->ids[i]);
    return found;
}

static void edit_set(lk_editor editor, set_edit edit)
{
    lk_edit_tokens(
        editor,
        &(lk_targets){lk_tokens_in(edit.set), edit.set->n, {0}, map_set, &edit, count_in_set});
}

/* The repetition penalty for the tokens of the source document. */
static float source_factor(const lk_sampler *s)
{
    return (float)(1 / lk_param_of(s, LK_SOURCE_REPETITION_PENALTY));
}

static effect source_penalty_effect(const lk_step *step)
{
    const float factor = step->s->lists[LK_LIST_SOURCE].n ? source_factor(step->s) : 1;
    return effect_if(factor != 1, factor < 1 || step->options.origin != 0);
}

static void source_penalty(lk_editor editor)
{
    edit_set(editor,
             (set_edit){&editor.s->lists[LK_LIST_SOURCE], lk_repeated, source_factor(editor.s)});
}

/* The share of its own size that a stop token's logit rises by. */
static float decay_share(const lk_sampler *s)
{
    const double factor = lk_param_of(s, LK_STOP_DECAY_FACTOR);
    const double past = (double)lk_output_length(s) - lk_param_of(s, LK_STOP_DECAY_START);
    if (factor == 1 || past <= 0 || s->lists[LK_LIST_STOP_TOKENS].n == 0)
        return 0;
    return lk_to_float(lk_double_power(factor, (uint64_t)past) - 1);
}

static float decayed(float logit, float share)
{
    return lk_saturate(logit + lk_saturate(fabsf(logit) * share));
}

/* With a share above 1, a lower negative logit ends up higher, so no bound holds. A small share
 * keeps the order, apart from rounding. */
static float decayed_bound(float bound, float share)
{
    return share > 0.5f ? FLT_MAX : lk_saturate(decayed(bound, share) + fabsf(bound) * 0x1p-20f);
}

static effect stop_decay_effect(const lk_step *step)
{
    const float share = decay_share(step->s);
    return effect_if(share != 0, share > 0 || step->options.origin != 0);
}

static void stop_decay(lk_editor editor)
{
    const bool of_bounds = editor.bound || editor.step->holds_bounds;
    edit_set(editor, (set_edit){&editor.s->lists[LK_LIST_STOP_TOKENS],
                                of_bounds ? decayed_bound : decayed, decay_share(editor.s)});
}

/* ---- Repetition, frequency and presence ---- */

typedef struct {
    const lk_counts *counts;
    lk_penalties penalties;
} counted_edit;

static void penalize_counted(const lk_editor *editor, const lk_targets *targets, float *logits)
{
    const counted_edit *edit = targets->context;
    const lk_stored_list *exempt = &editor->s->lists[LK_LIST_EXEMPT_TOKENS];
    const size_t n = targets->n;
    const float origin =
        editor->s->history.settings.counted[LK_REPEATS] ? editor->step->options.origin : 0;
    lk_scratch scratch = editor->scratch;
    const float *before =
        exempt->n ? memcpy(lk_take(&scratch, n), logits, n * sizeof *logits) : NULL;
    shift(logits, n, -origin);
    editor->step->row.kernels->penalize(logits, targets->operands[0], targets->operands[1], n,
                                        &edit->penalties, logits);
    shift(logits, n, origin);
    for (size_t i = 0; before && i < n; i++)
        logits[i] = lk_set_has(exempt, targets->ids[i]) ? before[i] : logits[i];
}

static size_t look_up_counts(const lk_targets *targets, const lk_list *list,
                             uint32_t *const operands[2])
{
    return lk_counts_find(((const counted_edit *)targets->context)->counts, list->ids, list->n,
                          operands);
}

static void penalize(lk_editor editor, bool repetition, bool frequency)
{
    const lk_counts *counts = &editor.s->history.counts;
    const counted_edit edit = {
        counts,
        {repetition ? (float)lk_param_of(editor.s, LK_REPETITION_PENALTY) : 1,
         frequency ? (float)lk_param_of(editor.s, LK_FREQUENCY_PENALTY) : 0,
         frequency ? (float)lk_param_of(editor.s, LK_PRESENCE_PENALTY) : 0}};
    const lk_targets targets = {
        counts->ids,      counts->n, {counts->times[LK_REPEATS], counts->times[LK_FREQUENCIES]},
        penalize_counted, &edit,     look_up_counts};
    lk_edit_tokens(editor, &targets);
}

static bool penalties_may_raise(const lk_step *step)
{
    return lk_param_of(step->s, LK_REPETITION_PENALTY) < 1 || step->options.origin != 0 ||
           lk_param_of(step->s, LK_FREQUENCY_PENALTY) < 0 ||
           lk_param_of(step->s, LK_PRESENCE_PENALTY) < 0;
}

static effect repetition_effect(const lk_step *step)
{
    return effect_if(step->s->history.settings.counted[LK_REPEATS], penalties_may_raise(step));
}

/* One pass does all three penalties, unless an observer must see what lies between them. */
static void repetition(lk_editor editor)
{
    penalize(editor, true, !editor.step->options.observer);
}

static effect frequency_effect(const lk_step *step)
{
    const bool *counted = step->s->history.settings.counted;
    const bool is_done = counted[LK_REPEATS] && !step->options.observer;
    return effect_if(counted[LK_FREQUENCIES] && !is_done, penalties_may_raise(step));
}

static void frequency(lk_editor editor)
{
    penalize(editor, false, true);
}

/* ---- DRY ---- */

/* From this many tokens past the allowed length on, the penalty grows no more. It is rounded well
 * up, as a greater number costs only time. */
static size_t saturating_excess(const lk_sampler *s)
{
    double base = lk_param_of(s, LK_DRY_BASE);
    if (base == 1)
        return 0;
    double room = FLT_MAX_EXP * LK_LN2 - lk_double_log(lk_param_of(s, LK_DRY_MULTIPLIER));
    return (size_t)fmin(fmax(room, 0) / lk_double_log(base) * 1.01 + 2, (double)LK_MAX_HISTORY);
}

static void penalize_repeats(const lk_editor *editor, const lk_targets *targets, float *logits)
{
    const uint32_t *lengths = targets->operands[0];
    const size_t allowed = lk_size_of(editor->s, LK_DRY_ALLOWED_LENGTH);
    for (size_t i = 0; i < targets->n; i++) {
        double growth = lk_double_power(lk_param_of(editor->s, LK_DRY_BASE), lengths[i] - allowed);
        float penalty = lk_to_float(lk_param_of(editor->s, LK_DRY_MULTIPLIER) * growth);
        logits[i] = isfinite(logits[i]) ? lk_saturate(logits[i] - penalty) : logits[i];
    }
}

static effect dry_effect(const lk_step *step)
{
    return effect_if(step->s->history.settings.dry, false);
}

static void dry(lk_editor editor)
{
    lk_sampler *s = editor.step->s;
    const size_t allowed = lk_size_of(s, LK_DRY_ALLOWED_LENGTH);
    const lk_dry_rules rules = {lk_size_of(s, LK_DRY_WINDOW), allowed,
                                allowed + saturating_excess(s),
                                lk_index_of(&s->lists[LK_LIST_DRY_BREAKERS]),
                                lk_index_of(&s->lists[LK_LIST_EXEMPT_TOKENS])};
    const size_t most = lk_least(s->vocab, s->history.text.length);
    lk_dry_matches repeats = {.ids = lk_take(&editor.scratch, most)};
    repeats.lengths = lk_take(&editor.scratch, most);
    lk_scratch while_finding = editor.scratch;
    repeats.index_of = lk_take(&while_finding, s->vocab);
    const size_t n = lk_find_dry_matches(&s->history, &rules, &repeats);
    lk_edit_tokens(editor,
                   &(lk_targets){repeats.ids, n, {repeats.lengths}, .change = penalize_repeats});
}

/* ---- The table ---- */

typedef struct {
    const char *name; /* in the trace, which shows neighbours of one name as one phase */
    lk_phase_kind kind;
    effect (*effect)(const lk_step *step);
    void (*run)(lk_editor editor); /* never while it is OFF */
} edit;

/* In the order that they run. */
/* clang-format off */
static const edit edits[] = {
    {"bias",                      LK_PHASE_BAN,     bias_effect,           bias},
    {"bias",                      LK_PHASE_BAN,     sequence_bias_effect,  sequence_bias},
    {"bias",                      LK_PHASE_BAN,     dense_bias_effect,     lk_edit_densely},
    {"source_repetition_penalty", LK_PHASE_PENALTY, source_penalty_effect, source_penalty},
    {"repetition_penalty",        LK_PHASE_PENALTY, repetition_effect,     repetition},
    {"frequency_presence",        LK_PHASE_PENALTY, frequency_effect,      frequency},
    {"dry",                       LK_PHASE_PENALTY, dry_effect,            dry},
    {"stop_decay",                LK_PHASE_PENALTY, stop_decay_effect,     stop_decay},
    {"reasoning_soft_budget",     LK_PHASE_PENALTY, soft_budget_effect,    soft_budget},
};
/* clang-format on */

void lk_step_edit(lk_step *step, lk_scratch scratch)
{
    LK_ASSERT(!step->in_list || (step->options.origin == 0 && !step->options.observer));
    bool unreported = false;
    for (size_t i = 0; i < LK_COUNT(edits); i++) {
        const effect now = edits[i].effect(step);
        if (now != OFF)
            edits[i].run((lk_editor){step, step->s, scratch, .may_raise = now == MAY_RAISE});
        unreported |= now != OFF && step->options.observer;
        if (unreported &&
            (i + 1 == LK_COUNT(edits) || strcmp(edits[i].name, edits[i + 1].name) != 0)) {
            lk_step_report(step, edits[i].kind, edits[i].name, scratch);
            unreported = false;
        }
    }
}

bool lk_step_edits_may_raise(const lk_step *step)
{
    for (size_t i = 0; i < LK_COUNT(edits); i++)
        if (edits[i].effect(step) == MAY_RAISE)
            return true;
    return false;
}

float lk_step_edited_bound(lk_step *step, const lk_list *listed, float bound, lk_scratch scratch)
{
    for (size_t i = 0; i < LK_COUNT(edits); i++)
        if (edits[i].effect(step) == MAY_RAISE)
            edits[i].run((lk_editor){step, step->s, scratch, true, &bound, listed});
    return bound;
}
