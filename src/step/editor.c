#include "step/editor.h"

static void edit_view(lk_editor editor, const lk_targets *targets)
{
    lk_step *step = editor.step;
    float *logits = lk_take(&editor.scratch, targets->n);
    lk_view_gather(&step->view, targets->ids, targets->n, logits);
    targets->change(&editor, targets, logits);
    lk_view_patch(&step->view, &step->ws->view, targets->ids, logits, targets->n);
}

/* Changes the listed tokens from a place on, for which `targets` has the operands. */
static void change_listed(lk_editor editor, lk_targets targets, size_t place, size_t n)
{
    float *listed = editor.step->list.logits + place;
    float *logits = memcpy(lk_take(&editor.scratch, n), listed, n * sizeof *listed);
    targets.ids = editor.step->list.ids + place;
    targets.n = n;
    targets.change(&editor, &targets, logits);
    for (size_t i = 0; i < n; i++) /* the fast paths trust the table */
        LK_ASSERT(editor.may_raise || !(logits[i] > listed[i]));
    memcpy(listed, logits, n * sizeof *listed);
}

static void edit_list(lk_editor editor, const lk_targets *targets)
{
    const lk_list *list = &editor.step->list;
    lk_targets listed = *targets;
    if (targets->look_up) {
        uint32_t *operands[] = {lk_take(&editor.scratch, list->n),
                                lk_take(&editor.scratch, list->n)};
        editor.step->rest.touched -= targets->look_up(targets, list, operands);
        listed.operands[0] = operands[0];
        listed.operands[1] = operands[1];
        change_listed(editor, listed, 0, list->n);
        return;
    }
    for (size_t i = 0; i < targets->n; i++) {
        const size_t place = lk_find_id(list->ids, list->n, targets->ids[i]);
        if (place == list->n)
            continue;
        for (size_t j = 0; j < 2 && targets->operands[j]; j++)
            listed.operands[j] = (const uint32_t *)targets->operands[j] + i;
        change_listed(editor, listed, place, 1);
        editor.step->rest.touched--;
    }
}

/* Any target that is not listed may have the bound as its logit, so edit that for each of them, and
 * keep the greatest result. */
static void edit_bound(lk_editor editor, lk_targets targets)
{
    const lk_list *listed = editor.listed;
    if (!targets.operands[0] && targets.n > listed->n) /* all change alike: one is enough */
        targets.n = listed->n + 1;
    float *edited = lk_take(&editor.scratch, targets.n);
    editor.step->row.kernels->fill(*editor.bound, targets.n, edited);
    targets.change(&editor, &targets, edited);
    for (size_t i = 0; i < targets.n; i++)
        if (edited[i] > *editor.bound &&
            lk_find_id(listed->ids, listed->n, targets.ids[i]) == listed->n)
            *editor.bound = edited[i];
}

void lk_edit_tokens(lk_editor editor, const lk_targets *targets)
{
    editor.step->rest.touched += editor.bound ? 0 : targets->n;
    if (targets->n == 0)
        return;
    if (editor.bound)
        edit_bound(editor, *targets);
    else if (editor.step->in_list)
        edit_list(editor, targets);
    else
        edit_view(editor, targets);
}

static float greatest_unlisted_bias(lk_editor editor)
{
    const size_t vocab = editor.s->vocab;
    uint32_t *unlisted = lk_take(&editor.scratch, lk_words(vocab));
    memset(unlisted, 0xff, lk_words(vocab) * sizeof *unlisted);
    for (size_t i = 0; i < editor.listed->n; i++)
        lk_clear_bit(unlisted, (size_t)editor.listed->ids[i]);
    return editor.step->row.kernels->scan(editor.s->state.dense_bias, LK_F32, unlisted, vocab,
                                          lk_take(&editor.scratch, lk_div_up(vocab, LK_BLOCK)));
}

static void bias_chunk(const void *context, const float *logits, size_t start, size_t n, float *out)
{
    const lk_step *step = context;
    step->row.kernels->add_bias(logits, step->s->state.dense_bias + start, n, out);
}

void lk_edit_densely(lk_editor editor)
{
    lk_step *step = editor.step;
    const lk_list *list = &step->list;
    step->rest.touched += editor.bound ? 0 : editor.s->vocab;
    if (editor.bound) {
        *editor.bound = lk_biased(*editor.bound, greatest_unlisted_bias(editor));
    } else if (step->in_list) {
        for (size_t i = 0; i < list->n; i++)
            list->logits[i] = lk_biased(list->logits[i], editor.s->state.dense_bias[list->ids[i]]);
    } else {
        lk_view_write(&step->view, bias_chunk, step, -INFINITY, step->ws->view.patch);
        lk_view_take_patch_as_row(&step->view, &step->ws->view);
    }
}
