/* Verifying a draft. Both samplers walk along it together, so that each row meets the history that
 * it was made under. */
#include "base/assert.h"
#include "base/sized.h"
#include "cpu/backend.h"
#include "methods/rows.h"
#include "select/draw.h"
#include "step/step.h"

#include <logitkit/methods.h>

typedef struct {
    const lk_run *q;
    float ratio; /* turns Q's weights into P's */
} difference;

static void subtract_run(const void *context, const lk_span *span, float *e, lk_scratch scratch)
{
    const difference *d = context;
    float *others = lk_take(&scratch, span->n);
    lk_read_run_beside(d->q, span, others);
    d->q->kernels->weigh(others, span->n, &d->q->scale, others);
    lk_active_methods()->mix(e, others, span->n, 1, -d->ratio, e);
}

static void subtract_token(const void *context, const lk_span *span, float *e, lk_scratch scratch)
{
    const int32_t token = *(const int32_t *)context;
    (void)scratch;
    size_t place =
        span->tags ? lk_find_id(span->tags, span->n, token) : (size_t)token - (size_t)span->first;
    if (place < span->n)
        e[place] = 0;
}

/* Draws from the residual max(P - Q, 0), or from P if that is empty. The residual is 0 outside P's
 * survivors, so only those are visited. A NULL `q` has all its probability on `drafted`. */
static int32_t draw_residual(lk_run *p, lk_run *q, int32_t drafted, double u, lk_scratch scratch)
{
    int32_t token;
    if (q) {
        double ratio = (double)lk_run_total(p, scratch) / (double)lk_run_total(q, scratch);
        token = lk_run_draw_reweighed(p, subtract_run, &(difference){q, (float)ratio}, u, scratch);
    } else {
        token = lk_run_draw_reweighed(p, subtract_token, &drafted, u, scratch);
    }
    return token < 0 ? lk_run_draw(p, u, scratch) : token;
}

typedef struct {
    lk_sampler *target;
    const lk_row *rows;
    lk_workspace *ws;
    const lk_draft *draft;
} verifier;

static double probability_of(lk_step *step, int32_t token)
{
    lk_run *run = &step->run;
    return (double)lk_weight_of(&run->scale, lk_run_at(run, token)) /
           (double)lk_run_total(run, step->ws->scratch);
}

/* Finds the token for the place of draft token i, and whether that is by accepting it. */
static lk_status test_token(const verifier *v, lk_step *p, size_t i, int32_t *token, bool *accepted)
{
    const lk_draft *draft = v->draft;
    *token = draft->tokens[i];
    double u = lk_uniform(v->target, LK_FOR_DRAFT_TEST), wanted = probability_of(p, *token);
    /* Q(t) is at most 1, so this often settles it with the draft's row unread. */
    *accepted = u < wanted;
    lk_step q;
    if (!*accepted && draft->rows) {
        lk_sampler *drafter = draft->sampler ? draft->sampler : v->target;
        const lk_status status = lk_step_run(&q, drafter, &draft->rows[i], draft->ws,
                                             (lk_step_options){.is_draft = true});
        if (status != LK_OK)
            return status;
        *accepted = u * probability_of(&q, *token) < wanted;
    }
    if (!*accepted)
        *token = draw_residual(&p->run, draft->rows ? &q.run : NULL, *token,
                               lk_uniform(v->target, LK_FOR_RESIDUAL), p->ws->scratch);
    return LK_OK;
}

/* Finds the token for the place of row i, and whether the walk goes on after it. */
static lk_status verify_position(const verifier *v, size_t i, int32_t *token, bool *accepted)
{
    lk_logprobs *logprobs = v->draft->logprobs ? v->draft->logprobs[i] : NULL;
    lk_step p;
    const lk_step_options options = {.needs_raw_row =
                                         logprobs && logprobs->mode == LK_LOGPROBS_RAW};
    lk_status status = lk_step_run(&p, v->target, &v->rows[i], v->ws, options);
    if (status != LK_OK)
        return status;
    *accepted = false;
    /* A watermark fixes the token whatever the draft was, which passes only by being that token. */
    if ((*token = lk_step_marked(&p)) >= 0)
        *accepted = i < v->draft->n && *token == v->draft->tokens[i];
    else if (i == v->draft->n)
        *token = lk_run_draw(&p.run, lk_uniform(v->target, LK_FOR_BONUS), p.ws->scratch);
    else if ((status = test_token(v, &p, i, token, accepted)) != LK_OK)
        return status;
    v->target->state.learnt.drawn = lk_feedback_of(v->target, &p.run, *token, p.ws->scratch);
    *accepted = *accepted && !(v->draft->ends_at_stop &&
                               lk_set_has(&v->target->lists[LK_LIST_STOP_TOKENS], *token));
    return logprobs ? lk_step_logprobs(&p, *token, logprobs) : LK_OK;
}

/* The draft model's sampler as it was given. It is rewound, and then replays the accepted
 * tokens. */
typedef struct {
    lk_sampler *s; /* or NULL */
    lk_sampler_state state;
    size_t length; /* in slots */
} bookmark;

static void replay(const bookmark *mark, int32_t token)
{
    if (mark->s)
        lk_learning_replay(mark->s, token, mark->length, &mark->state.learnt);
}

static lk_status walk(const verifier *v, size_t *accepted, int32_t *token)
{
    const lk_draft *draft = v->draft;
    const lk_sampler_state before = v->target->state;
    bookmark mark = {.s = draft->sampler};
    if (mark.s) {
        lk_text *text = &mark.s->history.text;
        /* The tokens must come back in the same slots. */
        if (text->length - draft->n <= text->seam)
            lk_history_close_gap(&mark.s->history);
        mark.state = mark.s->state;
        mark.length = lk_slots_used(&mark.s->history.text);
        LK_CANNOT_FAIL(lk_sampler_rewind(mark.s, draft->n));
    }
    size_t i = 0;
    int32_t next = -1;
    bool passed;
    lk_status status;
    for (; (status = verify_position(v, i, &next, &passed)) == LK_OK && passed; i++) {
        LK_CANNOT_FAIL(lk_sampler_accept(v->target, next));
        replay(&mark, next);
    }
    if (status == LK_OK) {
        LK_CANNOT_FAIL(lk_sampler_accept(v->target, next));
        if (mark.s)
            LK_CANNOT_FAIL(lk_sampler_accept(mark.s, next));
        *accepted = i;
        *token = next;
        return LK_OK;
    }
    LK_CANNOT_FAIL(lk_sampler_rewind(v->target, i));
    v->target->state = before;
    for (; i < draft->n; i++)
        replay(&mark, draft->tokens[i]);
    if (mark.s)
        mark.s->state = mark.state;
    return status;
}

/* All are checked, so that a caller's mistake does not depend on a random number to show. */
static bool rows_valid(const lk_row *rows, size_t n, size_t vocab)
{
    for (size_t i = 0; i < n; i++) {
        if (!rows || lk_row_check(&rows[i], vocab) != LK_OK)
            return false;
        for (size_t before = 0; rows[i].dtype == LK_SOURCE && before < i; before++)
            if (lk_same_lazy_row(&rows[before], &rows[i]))
                return false;
    }
    return true;
}

static bool drew(const lk_sampler *s, const lk_draft *draft)
{
    const lk_history *history = &s->history;
    return history->text.length - history->prompt_length >= draft->n &&
           lk_text_has_before(&history->text, history->text.length, draft->tokens, draft->n);
}

static bool draft_valid(const lk_sampler *target, const lk_workspace *ws, const lk_draft *draft)
{
    const size_t vocab = target->vocab;
    if (draft->n >= LK_MAX_HISTORY - target->history.text.length ||
        !lk_ids_valid(draft->tokens, draft->n, vocab))
        return false;
    if (draft->rows && !(draft->ws && draft->ws != ws && draft->ws->vocab >= vocab &&
                         rows_valid(draft->rows, draft->n, vocab)))
        return false;
    const lk_sampler *s = draft->sampler;
    return !s || (s != target && s->vocab == vocab && drew(s, draft));
}

lk_status lk_verify_draft(lk_sampler *target, const lk_row *rows, lk_workspace *ws,
                          const lk_draft *draft, size_t *accepted, int32_t *token)
{
    lk_status status =
        LK_SIZED_CHECK(draft, target && accepted && token && draft_valid(target, ws, draft) &&
                                  rows_valid(rows, draft->n + 1, target->vocab));
    for (size_t i = 0; status == LK_OK && draft->logprobs && i <= draft->n; i++)
        status = draft->logprobs[i] ? lk_logprobs_check(draft->logprobs[i]) : LK_OK;
    /* With this room, no later accept can fail. */
    if (status == LK_OK)
        status = lk_history_make_room(&target->history, draft->n + 1);
    if (status == LK_OK && draft->sampler)
        status = lk_history_make_room(&draft->sampler->history, 1);
    return status == LK_OK ? walk(&(verifier){target, rows, ws, draft}, accepted, token) : status;
}
