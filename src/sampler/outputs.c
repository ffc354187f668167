/* The calls that describe a step's distribution. */
#include "sampler/step.h"

#include "base/sized.h"

lk_status lk_edited(lk_sampler *s, const lk_row *row, lk_workspace *ws, float *logits)
{
    lk_step step;
    lk_status status = logits ? lk_step_open(&step, s, row, ws, NULL) : LK_ERR_ARGUMENT;
    if (status != LK_OK)
        return status;
    step.view.forced = false; /* that is how the stages see +inf, not an edit */
    lk_view_write(&step.view, NULL, NULL, -INFINITY, logits);
    return LK_OK;
}

/* Weight over total, for survivors' logits. The run has been weighed. */
static void to_probabilities(const lk_run *run, const float *logits, size_t n, float *probs)
{
    lk_weigh(run->kernels, logits, n, &run->scale, probs);
    run->kernels->quantize(probs, n, probs);
    run->kernels->normalize(probs, n, 0, (float)(LK_WEIGHT_ONE / (double)run->total), probs);
}

static void map_probabilities(const void *context, const float *logits, size_t start, size_t n,
                              float *out)
{
    const lk_run *run = context;
    run->kernels->trim(&(lk_items){.values = logits, .first = (int32_t)start, .n = n}, run->first,
                       run->last, out);
    to_probabilities(run, out, n, out);
}

lk_status lk_distribution(lk_sampler *s, const lk_row *row, lk_workspace *ws, float *probs)
{
    lk_step step;
    lk_status status = probs ? lk_step_run(&step, s, row, ws) : LK_ERR_ARGUMENT;
    if (status != LK_OK)
        return status;
    const lk_list *list = &step.run.list;
    lk_run_total(&step.run);
    if (!lk_run_is_list(&step.run)) {
        lk_view_write(&step.view, map_probabilities, &step.run, 0, probs);
        return LK_OK;
    }
    to_probabilities(&step.run, list->logits, list->n, step.ws->e);
    memset(probs, 0, s->vocab * sizeof *probs);
    for (size_t i = 0; i < list->n; i++)
        probs[list->ids[i]] = step.ws->e[i];
    return LK_OK;
}

lk_status lk_survivors(lk_sampler *s, const lk_row *row, lk_workspace *ws, int32_t *ids,
                       float *probs, size_t capacity, size_t *count)
{
    lk_step step;
    lk_status status =
        count && (ids || !capacity) ? lk_step_run(&step, s, row, ws) : LK_ERR_ARGUMENT;
    if (status != LK_OK)
        return status;
    *count = lk_run_count(&step.run);
    if (capacity == 0)
        return LK_OK;
    lk_list best = lk_run_ranked(&step.run, capacity);
    memcpy(ids, best.ids, best.n * sizeof *ids);
    if (probs) {
        lk_run_total(&step.run);
        to_probabilities(&step.run, best.logits, best.n, best.logits);
        memcpy(probs, best.logits, best.n * sizeof *probs);
    }
    return LK_OK;
}

lk_status lk_entropy(lk_sampler *s, const lk_row *row, lk_workspace *ws, double *entropy)
{
    lk_step step;
    lk_status status = entropy ? lk_step_run(&step, s, row, ws) : LK_ERR_ARGUMENT;
    if (status == LK_OK)
        *entropy = lk_run_entropy(&step.run);
    return status;
}

static void report_logprobs(lk_run *run, int32_t token, lk_logprobs *out)
{
    double inverse = lk_inverse_temperature(run->temperature),
           log_total = lk_log_total(lk_run_total(run));
    lk_rank drawn = {lk_run_at(run, token), token};
    lk_list best = lk_run_ranked(run, out->top_n);
    out->rank = 0;
    for (size_t i = 0; i < best.n; i++) {
        out->top_ids[i] = best.ids[i];
        out->top_logprobs[i] = lk_logprob(best.logits[i], run->best, inverse, log_total);
        if (best.ids[i] == token)
            out->rank = i + 1;
    }
    out->top_count = best.n;
    out->logprob = lk_logprob(drawn.logit, run->best, inverse, log_total);
    /* A raw +inf that a ban hides leaves the drawn token no probability: it follows them all. */
    if (out->rank == 0)
        out->rank = lk_run_rank_of(run, drawn) + (drawn.logit == -INFINITY);
}

static bool logprobs_valid(const lk_logprobs *logprobs)
{
    return (unsigned)logprobs->mode <= LK_LOGPROBS_PROCESSED &&
           (logprobs->top_n == 0 || (logprobs->top_ids && logprobs->top_logprobs));
}

lk_status lk_sample_logprobs(lk_sampler *s, const lk_row *row, lk_workspace *ws, int32_t *token,
                             lk_logprobs *logprobs)
{
    lk_step step;
    lk_status status = LK_SIZED_CHECK(logprobs, token && logprobs_valid(logprobs));
    if (status == LK_OK)
        status = lk_step_run(&step, s, row, ws);
    if (status != LK_OK)
        return status;
    *token = lk_step_sample(&step);
    if (logprobs->mode == LK_LOGPROBS_PROCESSED) {
        report_logprobs(&step.run, *token, logprobs);
        return LK_OK;
    }
    /* With no ban and no edit, the step's own scan was of the raw row. */
    float best = step.whole.best;
    if (step.view.shown) {
        step.view = lk_view_raw(&step.view);
        lk_view_scan(&step.view, true, step.ws->maxima, &best);
    }
    lk_run raw = lk_run_whole(&step.view, step.ws, best);
    lk_run_list_if_short(&raw);
    report_logprobs(&raw, *token, logprobs);
    return LK_OK;
}
