/* One step of beam search. No row of log-probabilities is ever written: they differ from the logits
 * by a constant, so each beam ranks its logits in place and only its best few get a score. */
#include "methods/beam_step.h"

#include "base/doubles.h"
#include "step/step.h"

#define ON_STACK ((size_t)256) /* continuations */

/* A log-probability is (logit - best) - log_total. */
typedef struct {
    float best;
    double log_total;
    bool forced;
} normaliser;

/* NaN counts as -inf here. The step reports it later, unless the token is banned. */
static lk_status find_normaliser(lk_step *step, normaliser *found)
{
    *found = (normaliser){0};
    lk_status status = lk_step_switch_to_raw(step);
    if (status != LK_OK)
        return status == LK_ERR_EMPTY ? LK_OK : status;
    *found = (normaliser){.best = step->run.best, .forced = step->run.forced};
    return lk_rest_raw_log_total(&step->rest, &step->run, &found->log_total, step->ws->scratch);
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
    lk_step step;
    lk_status status = lk_step_begin(&step, s, row, ws, (lk_step_options){.as_row = true});
    if (status == LK_OK)
        status = find_normaliser(&step, &o->normaliser);
    step.options.origin = lk_to_float(o->normaliser.best + o->normaliser.log_total);
    if (status == LK_OK)
        status = lk_step_run_edits(&step);
    if (status != LK_OK)
        return status;
    lk_scratch scratch = ws->scratch;
    if (step.run.forced)
        o->normaliser =
            (normaliser){0, lk_double_log((double)lk_run_count(&step.run, scratch)), true};
    else if (o->normaliser.forced) /* the tokens that held all the probability are banned */
        return LK_ERR_EMPTY;
    status = lk_step_run_stages(&step, scratch);
    if (status != LK_OK)
        return status;
    o->tokens = lk_run_ranked(&step.run, n, &scratch);
    return lk_rest_confirms_ranked(&step.rest, &step.run, &o->tokens, n) ? LK_OK
                                                                         : LK_ERR_INCOMPLETE;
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
        for (size_t before = 0; rows[beam].dtype == LK_SOURCE && before < beam; before++)
            if (scores[before] != -INFINITY && lk_same_lazy_row(&rows[before], &rows[beam]))
                return LK_ERR_ARGUMENT;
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
    /* A failure must leave `best` as it was. So a few results are collected on the stack, and many
     * are written in a second pass, after a first that only looks for errors. */
    lk_continuation few[ON_STACK];
    lk_continuations found = {few, 0, n <= ON_STACK ? n : 0};
    lk_status status = lk_continue_beams(samplers, rows, scores, beams, ws, &found);
    if (status != LK_OK)
        return status;
    if (n > ON_STACK) {
        found = (lk_continuations){best, 0, n};
        status = lk_continue_beams(samplers, rows, scores, beams, ws, &found);
    } else if (n > 0) {
        memcpy(best, few, found.n * sizeof *best);
    }
    if (status == LK_OK)
        *count = found.n;
    return status;
}
