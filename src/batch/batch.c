/* Shares a batch's rows among threads. */
#include "base/distinct.h"
#include "base/floats.h"
#include "base/lazy_row.h"
#include "base/scores.h"
#include "base/sizes.h"
#include "batch/pool.h"
#include "batch/system.h"

#include <omp.h>

/* The cheapest step reads this many logits in about the time that sleeping threads take to wake. */
#define LEAST_PARALLEL_LOGITS ((size_t)1 << 19)

typedef struct {
    const lk_batch *batch;
    const lk_scores *scores; /* NULL to sample */
} job;

static bool is_idle(const lk_batch *batch, size_t index)
{
    return batch->samplers && !batch->samplers[index];
}

/* Comparing every pair costs little beside the steps of so many sources. */
static bool sources_distinct(const lk_batch *batch)
{
    for (size_t i = 0; i < batch->rows; i++) {
        if (is_idle(batch, i) || batch->each[i].dtype != LK_SOURCE)
            continue;
        for (size_t before = 0; before < i; before++)
            if (!is_idle(batch, before) && lk_same_lazy_row(&batch->each[before], &batch->each[i]))
                return false;
    }
    return true;
}

/* Rows may not overlap, or a stride that was left 0 would give every sampler the first. */
static bool matrix_valid(const lk_batch *batch)
{
    return batch->logits && (batch->rows == 1 || batch->stride >= batch->count) &&
           batch->stride <= PTRDIFF_MAX / lk_dtype_size(batch->dtype) / batch->rows;
}

static bool job_valid(const job *j)
{
    const lk_batch *batch = j->batch;
    if (batch->rows > LK_MAX_BATCH || (unsigned)batch->dtype > LK_BF16)
        return false;
    if (batch->rows == 0)
        return true;
    return (j->scores ? !batch->logprobs && !batch->accept : batch->samplers && batch->tokens) &&
           batch->statuses &&
           (batch->each ? !batch->logits && !batch->allowed && sources_distinct(batch)
                        : matrix_valid(batch)) &&
           (batch->allowed || !batch->allowed_words) &&
           (!batch->samplers || lk_samplers_distinct(batch->samplers, batch->rows));
}

static lk_row row_at(const lk_batch *batch, size_t index)
{
    if (batch->each)
        return batch->each[index];
    const uint32_t *allowed = batch->allowed ? batch->allowed[index] : NULL;
    return (lk_row){.logits = lk_advance(batch->logits, batch->dtype, index * batch->stride),
                    .count = batch->count,
                    .dtype = batch->dtype,
                    .allowed = allowed,
                    .allowed_words = allowed ? batch->allowed_words : 0};
}

static lk_status score_row(const job *j, size_t index, lk_workspace *ws)
{
    const lk_row row = row_at(j->batch, index);
    const lk_scores scores = lk_scores_of_row(j->scores, index);
    if (is_idle(j->batch, index))
        return LK_ERR_ARGUMENT;
    return lk_score(j->batch->samplers ? j->batch->samplers[index] : NULL, &row, ws, &scores);
}

static lk_status sample_row(const lk_batch *batch, size_t index, lk_workspace *ws)
{
    lk_sampler *s = batch->samplers[index];
    lk_logprobs *logprobs = batch->logprobs ? batch->logprobs[index] : NULL;
    lk_row row = row_at(batch, index);
    int32_t token;
    lk_status status = logprobs ? lk_sample_logprobs(s, &row, ws, &token, logprobs)
                                : lk_sample(s, &row, ws, &token);
    if (status == LK_OK && batch->accept)
        status = lk_sampler_accept(s, token);
    batch->tokens[index] = status == LK_OK ? token : -1;
    return status;
}

static void run_row(const job *j, size_t index, lk_workspace *ws)
{
    j->batch->statuses[index] =
        j->scores ? score_row(j, index, ws) : sample_row(j->batch, index, ws);
}

/* A listed token costs about as much as this many in a row. */
#define COST_OF_LISTED ((size_t)128)

static size_t logits_in(const lk_batch *batch, size_t index)
{
    if (!batch->samplers)
        return lk_least(row_at(batch, index).count, LK_MAX_VOCAB);
    size_t vocab = lk_sampler_vocab(batch->samplers[index]);
    const lk_row *row = batch->each ? &batch->each[index] : NULL;
    if (row && row->dtype == LK_SOURCE)
        return LEAST_PARALLEL_LOGITS; /* its logits are yet to be computed */
    const lk_sparse *sparse = row && row->dtype == LK_SPARSE ? row->logits : NULL;
    return LK_IS_SIZED(sparse) ? lk_least(sparse->n, vocab) * COST_OF_LISTED : vocab;
}

static bool worth_threads(const lk_batch *batch)
{
    size_t rows = 0, logits = 0;
    for (size_t index = 0; index < batch->rows; index++) {
        rows += !is_idle(batch, index);
        logits += is_idle(batch, index) ? 0 : logits_in(batch, index);
        if (rows > 1 && logits >= LEAST_PARALLEL_LOGITS)
            return true;
    }
    return false;
}

/* The team has the pool's size however few the rows are: libgomp ends the threads that a team
 * leaves out, and allocates to start them again. Rows go out one by one, because a wide top-p
 * takes twenty times as long as a greedy step. */
static void run_on_team(lk_pool *pool, const job *j)
{
#pragma omp parallel num_threads(pool->threads)
    {
        lk_workspace *ws = pool->workspaces[omp_get_thread_num()];
#pragma omp for schedule(monotonic : dynamic) nowait
        for (size_t index = 0; index < j->batch->rows; index++)
            run_row(j, index, ws);
    }
}

static lk_status run_batch(lk_pool *pool, const lk_batch *batch, const lk_scores *scores)
{
    const job j = {batch, scores};
    lk_status status = LK_SIZED_CHECK(batch, pool && job_valid(&j));
    if (status != LK_OK)
        return status;
    if (lk_pool_threads(pool) > 1 && worth_threads(batch) && !omp_in_parallel()) {
        lk_affinity affinity;
        lk_affinity_save(&affinity);
        run_on_team(pool, &j);
        lk_affinity_restore(&affinity);
    } else {
        for (size_t index = 0; index < batch->rows; index++)
            run_row(&j, index, pool->workspaces[0]);
    }
    return LK_OK;
}

lk_status lk_sample_batch(lk_pool *pool, const lk_batch *batch)
{
    return run_batch(pool, batch, NULL);
}

lk_status lk_score_batch(lk_pool *pool, const lk_batch *batch, const lk_scores *scores)
{
    lk_status status = lk_scores_check(scores);
    return status == LK_OK ? run_batch(pool, batch, scores) : status;
}
