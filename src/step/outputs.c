/* The calls that describe a step's distribution. */
#include "step/step.h"

#include "base/scores.h"
#include "base/sized.h"

static bool has_first_stages(const lk_sampler *s)
{
    for (size_t i = 0; i < s->custom_count; i++)
        if (s->custom[i].after == LK_BEFORE_ALL)
            return true;
    return false;
}

lk_status lk_edited(lk_sampler *s, const lk_row *row, lk_workspace *ws, float *logits)
{
    lk_step step;
    lk_status status = logits ? lk_step_begin(&step, s, row, ws, (lk_step_options){.as_row = true})
                              : LK_ERR_ARGUMENT;
    if (status == LK_OK)
        status = lk_step_run_edits(&step);
    if (status != LK_OK)
        return status;
    /* A +inf logit settles a step without the rest, but this call must write the rest's logits
     * too. */
    if (step.rest.count || (step.rest.most_left && step.rest.edited_bound > -INFINITY))
        return LK_ERR_INCOMPLETE;
    step.view.forced = false; /* that is how the stages see +inf, not an edit */
    lk_view_write(&step.view, NULL, NULL, -INFINITY, logits);
    if (step.run.forced && has_first_stages(s)) /* they were shown 0 in place of +inf */
        for (size_t id = 0; id < s->vocab; id++)
            logits[id] = logits[id] == -INFINITY ? -INFINITY : INFINITY;
    return LK_OK;
}

static void map_probabilities(const void *context, const float *logits, size_t start, size_t n,
                              float *out)
{
    const lk_run *run = context;
    run->kernels->trim(&(lk_items){.values = logits, .first = (int32_t)start, .n = n}, run->first,
                       run->last, out);
    lk_to_probabilities(run, out, n, out);
}

lk_status lk_distribution(lk_sampler *s, const lk_row *row, lk_workspace *ws, float *probs)
{
    lk_step step;
    lk_status status = probs ? lk_step_run(&step, s, row, ws, LK_PLAIN_STEP) : LK_ERR_ARGUMENT;
    if (status != LK_OK)
        return status;
    lk_scratch scratch = step.ws->scratch;
    lk_run_total(&step.run, scratch);
    if (!lk_run_is_list(&step.run)) {
        lk_view_write(&step.view, map_probabilities, &step.run, 0, probs);
        return LK_OK;
    }
    lk_list list = step.run.list;
    list.logits = lk_take(&scratch, list.n);
    lk_to_probabilities(&step.run, step.run.list.logits, list.n, list.logits);
    lk_list_write(step.run.kernels, &list, s->vocab, 0, probs);
    return LK_OK;
}

lk_status lk_survivors(lk_sampler *s, const lk_row *row, lk_workspace *ws, int32_t *ids,
                       float *probs, size_t capacity, size_t *count)
{
    lk_step step;
    lk_status status = count && (ids || !capacity) ? lk_step_run(&step, s, row, ws, LK_PLAIN_STEP)
                                                   : LK_ERR_ARGUMENT;
    if (status != LK_OK)
        return status;
    if (lk_rest_may_matter(&step.rest, &step.run))
        return LK_ERR_INCOMPLETE;
    lk_scratch scratch = step.ws->scratch;
    *count = lk_run_count(&step.run, scratch);
    if (capacity == 0)
        return LK_OK;
    lk_list best = lk_run_ranked(&step.run, capacity, &scratch);
    memcpy(ids, best.ids, best.n * sizeof *ids);
    if (probs) {
        lk_run_total(&step.run, scratch);
        lk_to_probabilities(&step.run, best.logits, best.n, best.logits);
        memcpy(probs, best.logits, best.n * sizeof *probs);
    }
    *count = best.n < capacity ? best.n : *count; /* the same, unless the row has changed */
    return LK_OK;
}

lk_status lk_entropy(lk_sampler *s, const lk_row *row, lk_workspace *ws, double *entropy)
{
    lk_step step;
    lk_status status = entropy ? lk_step_run(&step, s, row, ws, LK_PLAIN_STEP) : LK_ERR_ARGUMENT;
    if (status == LK_OK)
        *entropy = lk_run_entropy(&step.run, step.ws->scratch);
    return status;
}

void lk_write_logprobs(const lk_list *ranked, lk_rank drawn, float best, double temperature,
                       double log_total, lk_logprobs *out)
{
    const double inverse = lk_inverse_temperature(temperature);
    out->rank = 0;
    for (size_t i = 0; i < ranked->n; i++) {
        out->top_ids[i] = ranked->ids[i];
        out->top_logprobs[i] = lk_logprob(ranked->logits[i], best, inverse, log_total);
        if (ranked->ids[i] == drawn.id)
            out->rank = i + 1;
    }
    out->top_count = ranked->n;
    out->logprob = lk_logprob(drawn.logit, best, inverse, log_total);
}

static lk_status report_logprobs(lk_step *step, double log_total, int32_t token, lk_logprobs *out)
{
    lk_run *run = &step->run;
    lk_scratch scratch = step->ws->scratch;
    const lk_rank drawn = {lk_run_at(run, token), token};
    lk_list best = lk_run_ranked(run, out->top_n, &scratch);
    if (!lk_rest_confirms_ranked(&step->rest, run, &best, out->top_n) ||
        !lk_rest_is_after(&step->rest, drawn))
        return LK_ERR_INCOMPLETE;
    lk_write_logprobs(&best, drawn, run->best, run->temperature, log_total, out);
    /* A raw +inf that a ban hides leaves the drawn token no probability: it follows them all. */
    if (out->rank == 0)
        out->rank = lk_run_rank_of(run, drawn, scratch) + (drawn.logit == -INFINITY);
    return LK_OK;
}

lk_status lk_step_logprobs(lk_step *step, int32_t token, lk_logprobs *out)
{
    const lk_scratch scratch = step->ws->scratch;
    if (out->mode == LK_LOGPROBS_PROCESSED)
        return report_logprobs(step, lk_log_total(lk_run_total(&step->run, scratch)), token, out);
    double log_total;
    lk_status status = lk_step_switch_to_raw(step);
    if (status == LK_OK)
        status = lk_rest_raw_log_total(&step->rest, &step->run, &log_total, scratch);
    return status == LK_OK ? report_logprobs(step, log_total, token, out) : status;
}

lk_status lk_logprobs_check(const lk_logprobs *logprobs)
{
    return LK_SIZED_CHECK(logprobs,
                          lk_top_request_valid(logprobs->mode, logprobs->top_n, logprobs->top_ids,
                                               logprobs->top_logprobs));
}

lk_status lk_sample_logprobs(lk_sampler *s, const lk_row *row, lk_workspace *ws, int32_t *token,
                             lk_logprobs *logprobs)
{
    lk_step step;
    lk_status status = token ? lk_logprobs_check(logprobs) : LK_ERR_ARGUMENT;
    if (status == LK_OK)
        status = lk_step_run(&step, s, row, ws,
                             (lk_step_options){.needs_raw_row = logprobs->mode == LK_LOGPROBS_RAW});
    if (status != LK_OK)
        return status;

    /* These need the total weight anyway, and with it the draw needs no pass of its own. */
    if (logprobs->mode == LK_LOGPROBS_PROCESSED)
        lk_run_total(&step.run, step.ws->scratch);

    /* A sparse row may settle the token and not its logprobs, which must then change nothing. */
    lk_feedback feedback;
    const int32_t drawn = lk_step_draw(&step, &feedback);
    status = lk_step_logprobs(&step, drawn, logprobs);
    if (status == LK_OK) {
        *token = drawn;
        lk_record_draw(s, feedback);
    }
    return status;
}
