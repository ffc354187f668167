/* The logprobs and ranks of named tokens. */
#include "base/scores.h"
#include "cpu/backend.h"
#include "step/step.h"

/* Up to this many tokens are ranked by counting. Sorting a row costs about as many counts. */
#define MOST_COUNTED ((size_t)256)

static lk_rank place_of(const lk_run *run, int32_t id)
{
    return (lk_rank){lk_run_at(run, id), id};
}

/* Whether the tokens that are not known could change what is asked of this one. */
static bool in_doubt(const lk_run *run, const lk_rest *rest, const lk_scores *scores, int32_t id)
{
    const lk_rank place = place_of(run, id);
    if (place.logit == -INFINITY)
        return lk_rest_may_matter(rest, run);
    return !lk_rest_is_after(rest, place) && (scores->ranks || scores->mode != LK_LOGPROBS_RAW);
}

/* The tokens of a span up to a place in rank. Ids matter only in the span that holds the place. */
static size_t count_through(const lk_kernels *kernels, const lk_span *span, lk_rank place,
                            float *buffer)
{
    if (lk_span_id(span, span->n - 1) <= place.id)
        return kernels->count(span->values, span->n, place.logit);
    if (lk_span_id(span, 0) > place.id)
        return kernels->count(span->values, span->n, lk_above(place.logit));
    kernels->trim(span, LK_RANK_TOP, place, buffer);
    return kernels->count(buffer, span->n, -FLT_MAX);
}

/* No token of a chunk is above this. */
static float ceiling_of(const lk_run *run, const lk_span *span)
{
    if (lk_run_is_list(run))
        return run->best;
    return run->kernels->maximum(run->view->maxima + (size_t)span->first / LK_BLOCK,
                                 lk_div_up(span->n, LK_BLOCK));
}

/* Gives lk_run_total, and ranks n tokens in each chunk while the cache holds it. */
static uint64_t weigh_and_count(const lk_run *run, const int32_t *ids, const float *logits,
                                size_t n, uint32_t *ranks, lk_scratch scratch)
{
    float *buffer = lk_take_chunk(&scratch, run), *spare = lk_take_chunk(&scratch, run);
    float floor = run->weighed ? INFINITY : lk_run_weightless(run);
    for (size_t i = 0; i < n; i++) {
        ranks[i] = 0;
        floor = logits[i] > -INFINITY && logits[i] < floor ? logits[i] : floor;
    }
    uint64_t total = run->weighed ? run->total : 0;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        const lk_span span = lk_run_read(run, chunk, floor, buffer);
        if (span.n == 0)
            continue;
        if (!run->weighed)
            total += run->kernels->weigh(span.values, span.n, &run->scale, spare);
        const float ceiling = ceiling_of(run, &span);
        for (size_t i = 0; i < n; i++)
            if (logits[i] > -INFINITY && logits[i] <= ceiling)
                ranks[i] += (uint32_t)count_through(run->kernels, &span,
                                                    (lk_rank){logits[i], ids[i]}, spare);
    }
    return total;
}

/* Sorts the survivors down to the last that is named, and looks each token up there. */
static void rank_by_sorting(lk_run *run, const int32_t *ids, const float *logits, size_t n,
                            uint32_t *ranks, lk_scratch scratch)
{
    float lowest = run->best;
    for (size_t i = 0; i < n; i++)
        lowest = logits[i] > -INFINITY && logits[i] < lowest ? logits[i] : lowest;
    const lk_list ranked = lk_run_ranked(run, lk_run_count_from(run, lowest, scratch), &scratch);
    for (size_t i = 0; i < n; i++) {
        const lk_rank place = {logits[i], ids[i]};
        size_t before = 0;
        for (size_t end = ranked.n; before < end;) {
            size_t middle = (before + end) / 2;
            if (lk_rank_before((lk_rank){ranked.logits[middle], ranked.ids[middle]}, place))
                before = middle + 1;
            else
                end = middle;
        }
        ranks[i] = place.logit > -INFINITY ? (uint32_t)before + 1 : 0;
    }
}

/* Writes the best tokens, with their logits in place of logprobs, and gives their number. */
static lk_status write_best(lk_run *run, const lk_rest *rest, const lk_scores *scores,
                            size_t *count, lk_scratch scratch)
{
    const lk_list best = lk_run_ranked(run, scores->top_n, &scratch);
    if (!lk_rest_confirms_ranked(rest, run, &best, scores->top_n))
        return LK_ERR_INCOMPLETE;
    for (size_t i = 0; i < best.n; i++) {
        scores->top_ids[i] = best.ids[i];
        scores->top_logprobs[i] = best.logits[i];
    }
    *count = best.n;
    return LK_OK;
}

static void to_logprobs(const lk_run *run, double log_total, float *logits, size_t n)
{
    const double inverse = lk_inverse_temperature(run->temperature);
    for (size_t i = 0; i < n; i++)
        logits[i] = lk_logprob(logits[i], run->best, inverse, log_total);
}

/* The run is that of the scores' mode. Nothing is written until nothing can fail. */
static lk_status score_run(lk_run *run, const lk_rest *rest, const lk_scores *scores,
                           size_t *top_count, lk_scratch scratch)
{
    for (size_t i = 0; rest->count && i < scores->n; i++)
        if (in_doubt(run, rest, scores, scores->ids[i]))
            return LK_ERR_INCOMPLETE;
    const bool rest_weighs = rest->count && scores->mode == LK_LOGPROBS_RAW;
    double log_total = 0;
    lk_status status = rest_weighs ? lk_rest_raw_log_total(rest, run, &log_total, scratch) : LK_OK;
    if (status == LK_OK)
        status = write_best(run, rest, scores, top_count, scratch);
    if (status != LK_OK)
        return status;

    float *logits = scores->logprobs;
    for (size_t i = 0; i < scores->n; i++)
        logits[i] = lk_run_at(run, scores->ids[i]);
    const size_t ranked = scores->ranks ? scores->n : 0;
    if (ranked > MOST_COUNTED)
        rank_by_sorting(run, scores->ids, logits, ranked, scores->ranks, scratch);
    const uint64_t total = weigh_and_count(
        run, scores->ids, logits, ranked > MOST_COUNTED ? 0 : ranked, scores->ranks, scratch);
    if (!rest_weighs)
        log_total = lk_log_total(total);
    to_logprobs(run, log_total, logits, scores->n);
    to_logprobs(run, log_total, scores->top_logprobs, *top_count);
    return LK_OK;
}

static lk_status score_alone(const lk_row *row, lk_workspace *ws, const lk_scores *scores,
                             size_t *top_count)
{
    if (!row || !ws || ws->vocab < row->count || !lk_ids_valid(scores->ids, scores->n, row->count))
        return LK_ERR_ARGUMENT;
    lk_view view;
    lk_status status = lk_view_open(&view, lk_active_kernels(), row, row->count);
    if (status == LK_OK && scores->mode == LK_LOGPROBS_RAW)
        view = lk_view_raw(&view);
    if (status == LK_OK)
        status = lk_view_scan(&view, false, ws->view.maxima);
    if (status != LK_OK)
        return status;
    lk_run run = lk_run_of_view(&view, ws->run);
    return score_run(&run, &(lk_rest){0}, scores, top_count, ws->scratch);
}

/* Unlike lk_step_switch_to_raw, this has no step before it to have refused a NaN. */
static lk_status scan_raw(lk_step *step)
{
    lk_status status = lk_step_load_raw(step);
    return status == LK_OK ? lk_step_scan(step, lk_param_of(step->s, LK_SKIP_NAN) != 0) : status;
}

static lk_status score_by_sampler(lk_sampler *s, const lk_row *row, lk_workspace *ws,
                                  const lk_scores *scores, size_t *top_count)
{
    lk_step step;
    lk_status status = lk_ids_valid(scores->ids, scores->n, s->vocab)
                           ? lk_step_begin(&step, s, row, ws, LK_PLAIN_STEP)
                           : LK_ERR_ARGUMENT;
    if (status == LK_OK)
        status = scores->mode == LK_LOGPROBS_RAW ? scan_raw(&step) : lk_step_settle(&step);
    if (status == LK_OK)
        status = score_run(&step.run, &step.rest, scores, top_count, step.ws->scratch);
    /* Mirostat and adaptive-p must follow a scored text as they followed it when it was drawn. */
    if (status == LK_OK && scores->mode == LK_LOGPROBS_PROCESSED && scores->n > 0 &&
        scores->logprobs[0] > -INFINITY)
        s->state.learnt.scored = lk_feedback_of(s, &step.run, scores->ids[0], step.ws->scratch);
    return status;
}

lk_status lk_score(lk_sampler *s, const lk_row *row, lk_workspace *ws, const lk_scores *scores)
{
    size_t top_count = 0;
    lk_status status = lk_scores_check(scores);
    if (status == LK_OK)
        status = s ? score_by_sampler(s, row, ws, scores, &top_count)
                   : score_alone(row, ws, scores, &top_count);
    for (size_t i = top_count; status == LK_OK && i < scores->top_n; i++) {
        scores->top_ids[i] = -1;
        scores->top_logprobs[i] = -INFINITY;
    }
    return status;
}
