/* Contrastive decoding and guidance: a weighted sum of two rows, over the first one's plausible
 * tokens. The other row is reduced to a few numbers first, so one workspace serves both. */
#include "kernels/open.h"
#include "methods/rows.h"
#include "select/cuts.h"

#define LOG_FLT_MIN (-126 * LK_LN2)
#define LOG_MAX_VOCAB (22 * LK_LN2)

static lk_term logprob_term(lk_run *run, double clamp, double weight, lk_scratch scratch)
{
    return (lk_term){.gain = run->scale.gain,
                     .shift = run->scale.shift,
                     .slope = (float)(run->scale.factor * LK_LN2),
                     .offset = (float)-lk_log_total(lk_run_total(run, scratch)),
                     .clamp = (float)clamp,
                     .weight = (float)weight};
}

static lk_term logit_term(double clamp, double weight)
{
    return (lk_term){.gain = 1, .slope = 1, .clamp = lk_to_float(clamp), .weight = (float)weight};
}

/* Every score is known before `out` is touched, since it may be one of the rows. */
static void write_listed(const lk_run *run, const lk_view *other, const lk_term terms[2],
                         float *out, lk_scratch scratch)
{
    const lk_method_kernels *methods = lk_active_methods();
    lk_span list = lk_list_items(&run->list);
    float *scores = lk_take(&scratch, list.n);
    methods->contrast(list.values, lk_read_beside(other, &list, scores), list.n, terms, scores);
    lk_list_write(run->kernels, &(lk_list){scores, run->list.ids, list.n}, run->vocab, -INFINITY,
                  out);
}

static void write_chunks(const lk_run *run, const lk_view *other, const lk_term terms[2],
                         float *out, lk_scratch scratch)
{
    const lk_method_kernels *methods = lk_active_methods();
    float *buffer = lk_take_chunk(&scratch, run), *other_buffer = lk_take_chunk(&scratch, run);
    size_t written = 0;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, -FLT_MAX, buffer);
        if (span.n == 0)
            continue;
        float *place = out + span.first;
        float *scores = span.n % LK_SLACK ? buffer : place; /* `out` has no slack */
        const float *others = lk_read_beside(other, &span, other_buffer);
        methods->contrast(span.values, others, span.n, terms, scores);
        if (scores != place)
            memcpy(place, scores, span.n * sizeof *out);
        run->kernels->fill(-INFINITY, (size_t)span.first - written, out + written);
        written = (size_t)span.first + span.n;
    }
    run->kernels->fill(-INFINITY, run->view->vocab - written, out + written);
}

static void write_row(const lk_run *run, const lk_view *other, const lk_term terms[2], float *out,
                      lk_scratch scratch)
{
    (lk_run_is_list(run) ? write_listed : write_chunks)(run, other, terms, out, scratch);
}

/* weights[0] * ln P + weights[1] * ln Q. */
static lk_status contrast_logprobs(const lk_row *row, const lk_row *other, lk_workspace *ws,
                                   double alpha, double other_temperature, const double weights[2],
                                   float *out)
{
    lk_view p_view, q_view;
    lk_run p, q;
    lk_term terms[2];
    lk_status status =
        lk_open_run(&q, &q_view, other, ws, lk_contrast_valid(row, other, alpha, out));
    if (status != LK_OK)
        return status;
    lk_run_rescale(&q, q.best, other_temperature);
    terms[1] = logprob_term(&q, LOG_FLT_MIN, weights[1], ws->scratch);

    status = lk_open_run(&p, &p_view, row, ws, true);
    if (status != LK_OK)
        return status;
    terms[0] = logprob_term(&p, -FLT_MAX, weights[0], ws->scratch);
    lk_cut_min_p(&p, alpha, ws->scratch);
    write_row(&p, &q_view, terms, out, ws->scratch);
    return LK_OK;
}

lk_status lk_contrast(const lk_row *expert, const lk_row *amateur, lk_workspace *ws, double alpha,
                      double amateur_temperature, float *out)
{
    if (!lk_temperature_valid(amateur_temperature))
        return LK_ERR_ARGUMENT;
    return contrast_logprobs(expert, amateur, ws, alpha, amateur_temperature,
                             (const double[]){1, -1}, out);
}

lk_status lk_guidance(const lk_row *conditional, const lk_row *unconditional, lk_workspace *ws,
                      double scale, float *out)
{
    if (!(fabs(scale) <= 1e6))
        return LK_ERR_ARGUMENT;
    return contrast_logprobs(conditional, unconditional, ws, 0, 1,
                             (const double[]){scale, 1 - scale}, out);
}

/* True only if the other row reaches `clamp` at every survivor. */
static bool all_reach(const lk_run *run, const lk_view *other, float clamp, lk_scratch scratch)
{
    float *buffer = lk_take_chunk(&scratch, run), *other_buffer = lk_take_chunk(&scratch, run);
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, -FLT_MAX, buffer);
        const float *others = lk_read_beside(other, &span, other_buffer);
        if (run->kernels->count(others, span.n, clamp) < span.n)
            return false;
    }
    return true;
}

static lk_status scan_plausible(lk_run *p, lk_view *view, const lk_row *row, lk_workspace *ws,
                                double alpha)
{
    lk_status status = lk_open_run(p, view, row, ws, true);
    if (status == LK_OK)
        lk_cut_min_p(p, alpha, ws->scratch);
    return status;
}

lk_status lk_contrast_logits(const lk_row *expert, const lk_row *amateur, lk_workspace *ws,
                             double alpha, double beta, float *out)
{
    lk_view p_view, q_view;
    lk_run p, q;
    bool valid = lk_contrast_valid(expert, amateur, alpha, out) && beta >= 0 && beta <= 1e6;
    lk_status status = lk_open_run(&q, &q_view, amateur, ws, valid);
    if (status == LK_OK)
        status = scan_plausible(&p, &p_view, expert, ws, alpha);
    if (status != LK_OK)
        return status;

    /* Only the clamp on ln Q needs the amateur's normaliser, and a token is seldom near it. */
    double clamp = q.best + LOG_FLT_MIN;
    if (!all_reach(&p, &q_view, lk_to_float(clamp + LOG_MAX_VOCAB + 1), ws->scratch)) {
        if ((status = lk_open_run(&q, &q_view, amateur, ws, true)) != LK_OK)
            return status;
        clamp += lk_log_total(lk_run_total(&q, ws->scratch));
        if ((status = scan_plausible(&p, &p_view, expert, ws, alpha)) != LK_OK)
            return status;
    }
    const lk_term terms[2] = {logit_term(-FLT_MAX, 1 + beta), logit_term(clamp, -beta)};
    write_row(&p, &q_view, terms, out, ws->scratch);
    return LK_OK;
}
