/* One step of beam search. No row of log-probabilities is ever written: they differ from the logits
 * by a constant, so each beam ranks its logits in place and only its best few get a score. */
#include "methods/beam_step.h"

#include "base/doubles.h"
#include "cpu/backend.h"
#include "sampler/step.h"

#define ON_STACK ((size_t)256) /* continuations */

/* A log-probability is (logit - best) - log_total. */
typedef struct {
    float best;
    double log_total;
    bool forced;
} normaliser;

/* NaN counts as -inf here. The step judges it, since it knows the bans. */
static normaliser normaliser_of(const lk_view *row, lk_workspace *ws)
{
    lk_view raw = lk_view_raw(row);
    float best;
    if (lk_view_scan(&raw, true, ws->maxima, &best) != LK_OK)
        return (normaliser){0};
    lk_run run = lk_run_whole(&raw, ws, best);
    return (normaliser){best, lk_log_total(lk_run_total(&run)), raw.forced};
}

/* One beam's best tokens, in rank order. */
typedef struct {
    int32_t beam;
    double score;
    normaliser normaliser;
    lk_list tokens;
} offer;

static lk_continuation continuation_of(const offer *o, size_t i)
{
    double logprob = ((double)o->tokens.logits[i] - o->normaliser.best) - o->normaliser.log_total;
    return (lk_continuation){o->beam, o->tokens.ids[i], o->score + logprob};
}

static lk_status make_offer(offer *o, lk_sampler *s, const lk_row *row, lk_workspace *ws, size_t n)
{
    lk_view view;
    lk_status status = lk_view_open(&view, lk_active_kernels(), row, s->vocab);
    if (status != LK_OK)
        return status;
    o->normaliser = normaliser_of(&view, ws);

    lk_step step;
    status = lk_step_open_about(&step, s, row, ws,
                                lk_narrow(o->normaliser.best + o->normaliser.log_total));
    if (status != LK_OK)
        return status;
    if (step.view.forced)
        o->normaliser = (normaliser){0, lk_double_log((double)lk_run_count(&step.run)), true};
    else if (o->normaliser.forced) /* the tokens that held all the probability are banned */
        return LK_ERR_EMPTY;
    lk_step_run_stages(&step);
    o->tokens = lk_run_ranked(&step.run, n);
    return LK_OK;
}

/* In place: counts what stays of each side, then merges from the back. Ties keep the older. */
static void merge(lk_continuations *best, const offer *o)
{
    lk_continuation *items = best->items;
    size_t old = 0, offered = 0, n = lk_least(best->capacity, best->n + o->tokens.n);
    while (old + offered < n) {
        if (offered < o->tokens.n &&
            (old == best->n || continuation_of(o, offered).score > items[old].score))
            offered++;
        else
            old++;
    }
    best->n = n;
    while (offered > 0) {
        lk_continuation last = continuation_of(o, offered - 1);
        if (old > 0 && items[old - 1].score < last.score)
            last = items[--old];
        else
            offered--;
        items[--n] = last;
    }
}

lk_status lk_continue_beams(lk_sampler *const *samplers, const lk_row *rows, const double *scores,
                            size_t beams, lk_workspace *ws, lk_continuations *best)
{
    if (!rows || !ws || ws->vocab < samplers[0]->vocab)
        return LK_ERR_ARGUMENT;
    lk_status overall = LK_ERR_EMPTY;
    best->n = 0;
    for (size_t beam = 0; beam < beams; beam++) {
        if (scores[beam] == -INFINITY)
            continue;
        offer o = {.beam = (int32_t)beam, .score = scores[beam]};
        lk_status status = make_offer(&o, samplers[beam], &rows[beam], ws, best->capacity);
        if (status == LK_ERR_EMPTY)
            continue;
        if (status != LK_OK)
            return status;
        merge(best, &o);
        overall = LK_OK;
    }
    return overall;
}

static bool beams_valid(lk_sampler *const *samplers, const double *scores, size_t beams)
{
    if (!samplers || !scores || beams < 1 || beams > LK_MAX_BEAMS)
        return false;
    for (size_t beam = 0; beam < beams; beam++)
        if (!samplers[beam] || samplers[beam]->vocab != samplers[0]->vocab ||
            !(scores[beam] < INFINITY))
            return false;
    return true;
}

lk_status lk_beam_step(lk_sampler *const *samplers, const lk_row *rows, const double *scores,
                       size_t beams, lk_workspace *ws, size_t n, lk_continuation *best,
                       size_t *count)
{
    if (!beams_valid(samplers, scores, beams) || n > LK_MAX_VOCAB || (!best && n) || !count)
        return LK_ERR_ARGUMENT;
    /* A later beam may fail, so few go by way of the stack, and many after a trial with none. */
    lk_continuation few[ON_STACK];
    lk_continuations found = {few, 0, n <= ON_STACK ? n : 0};
    lk_status status = lk_continue_beams(samplers, rows, scores, beams, ws, &found);
    if (status != LK_OK)
        return status;
    if (n > ON_STACK) {
        found = (lk_continuations){best, 0, n};
        lk_continue_beams(samplers, rows, scores, beams, ws, &found);
    } else if (n > 0) {
        memcpy(best, few, found.n * sizeof *best);
    }
    *count = found.n;
    return LK_OK;
}
