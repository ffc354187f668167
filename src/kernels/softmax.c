/* The public kernels that normalise a row. Their sums are the step's integer weights. */
#include "kernels/open.h"
#include "select/sums.h"

typedef struct {
    lk_view view;
    float best;
    lk_scale scale;
    uint64_t *total;
    double inverse_temperature, log_total;
} softmax_job;

static lk_status open_job(softmax_job *job, const lk_row *row, double temperature, float depth,
                          const void *out)
{
    lk_rank peak;
    lk_status status = lk_open_row(
        &job->view, row, lk_temperature_valid(temperature) && row && (out || row->count == 0));
    if (status == LK_OK)
        status = lk_view_peak(&job->view, &peak);
    if (status != LK_OK)
        return status;
    job->best = peak.logit;
    job->scale = lk_scale_of(peak.logit, temperature, depth);
    job->inverse_temperature = lk_inverse_temperature(temperature);
    return LK_OK;
}

static void map_exp(const void *context, const float *logits, size_t start, size_t n, float *out)
{
    const softmax_job *job = context;
    (void)start;
    *job->total += job->view.kernels->weigh(logits, n, &job->scale, out);
}

lk_status lk_softmax(const lk_row *row, double temperature, float *probs)
{
    uint64_t total = 0;
    softmax_job job = {.total = &total};
    lk_status status = open_job(&job, row, temperature, LK_DEPTH_FLOATS, probs);
    if (status != LK_OK)
        return status;
    lk_view_write(&job.view, map_exp, &job, 0, probs);

    double sum = (double)total / LK_WEIGHT_ONE;
    float factor = (float)(1 / sum);
    float least = (float)(FLT_MIN * sum * (1 + 0x1p-22)); /* below this, e * factor is subnormal */
    const lk_kernels *kernels = job.view.kernels;
    size_t n = job.view.count, whole = n - n % LK_SLACK;
    /* Backwards, since the end of the row is what the cache still holds. */
    lk_scalar_kernels.normalize(probs + whole, n - whole, least, factor, probs + whole);
    for (size_t end = whole; end > 0; end -= lk_least(end, 8 * LK_CHUNK)) {
        size_t some = lk_least(end, 8 * LK_CHUNK);
        kernels->normalize(probs + end - some, some, least, factor, probs + end - some);
    }
    return LK_OK;
}

static double log_total_of(const softmax_job *job)
{
    lk_chunk scratch;
    uint64_t total = 0;
    for (size_t start = 0; start < job->view.count; start += LK_CHUNK) {
        size_t n = lk_least(LK_CHUNK, job->view.count - start);
        const float *logits = lk_view_read(&job->view, start, n, scratch.values);
        total += job->view.kernels->weigh(logits, n, &job->scale, scratch.values);
    }
    return lk_log_total(total);
}

static void map_logprobs(const void *context, const float *logits, size_t start, size_t n,
                         float *out)
{
    const softmax_job *job = context;
    (void)start;
    job->view.kernels->logprobs(logits, n, job->best, job->inverse_temperature, job->log_total,
                                out);
}

lk_status lk_log_softmax(const lk_row *row, double temperature, float *logprobs)
{
    softmax_job job;
    lk_status status = open_job(&job, row, temperature, LK_DEPTH_WEIGHTS, logprobs);
    if (status != LK_OK)
        return status;
    job.log_total = log_total_of(&job);
    lk_view_write(&job.view, map_logprobs, &job, -INFINITY, logprobs);
    return LK_OK;
}

lk_status lk_logsumexp(const lk_row *row, double temperature, double *out)
{
    softmax_job job;
    lk_status status =
        out ? open_job(&job, row, temperature, LK_DEPTH_WEIGHTS, out) : LK_ERR_ARGUMENT;
    if (status == LK_OK)
        *out = job.view.forced ? INFINITY : job.best / temperature + log_total_of(&job);
    return status;
}
