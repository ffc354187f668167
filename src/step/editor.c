#include "step/editor.h"

static void edit_view(lk_editor editor, const lk_targets *targets)
{
    lk_step *step = editor.step;
    float *logits = lk_take(&editor.scratch, targets->n);
    lk_view_gather(&step->view, targets->ids, targets->n, logits);
    targets->change(&editor, targets, logits);
    lk_view_patch(&step->view, &step->ws->view, targets->ids, logits, targets->n);
}

static void edit_listed(const lk_editor *editor, lk_targets one, size_t target, size_t place)
{
    lk_step *step = editor->step;
    float logit[LK_SLACK] = {step->list.logits[place]};
    one.ids = step->list.ids + place;
    one.n = 1;
    for (size_t i = 0; i < 2 && one.operands[i]; i++)
        one.operands[i] = (const uint32_t *)one.operands[i] + target;
    one.change(editor, &one, logit);
    /* The fast paths trust the table, and would give a wrong token if it were wrong. */
    LK_ASSERT(editor->may_raise || !(logit[0] > step->list.logits[place]));
    step->list.logits[place] = logit[0];
    step->rest.touched--;
}

static void edit_list(const lk_editor *editor, const lk_targets *targets)
{
    const lk_list *list = &editor->step->list;
    for (size_t i = 0; i < (targets->find ? list->n : targets->n); i++) {
        const size_t target = targets->find ? targets->find(targets, list->ids[i]) : i;
        const size_t place = targets->find ? i : lk_find_id(list->ids, list->n, targets->ids[i]);
        if (target < targets->n && place < list->n)
            edit_listed(editor, *targets, target, place);
    }
}

/* Any token that is not listed may be at the bound, so each is given that for its logit. */
static void edit_bound(lk_editor editor, lk_targets targets)
{
    const lk_list *listed = editor.listed;
    if (!targets.operands[0] && targets.n > listed->n) /* all fare alike, and one is enough */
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
        edit_list(&editor, targets);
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
