/* The public kernels. Their names here start with "lk_", as in the header. */
#include "bench.h"

#include <logitkit/kernels.h>
#include <logitkit/score.h>

static float *whole_row(bench_job *j)
{
    return bench_values(j, j->vocab);
}

static lk_status argmax(bench_job *j)
{
    return lk_argmax(&j->row, &j->token);
}

static lk_status exponentials(bench_job *j)
{
    return lk_exp(&j->row, whole_row(j));
}

static lk_status logarithms(bench_job *j)
{
    return lk_log(&j->row, whole_row(j));
}

static lk_status softmax(bench_job *j)
{
    return lk_softmax(&j->row, 1, whole_row(j));
}

static lk_status log_softmax(bench_job *j)
{
    return lk_log_softmax(&j->row, 1, whole_row(j));
}

static lk_status logsumexp(bench_job *j)
{
    return lk_logsumexp(&j->row, 1, &j->value);
}

/* Token 0 is seldom a likely one, so that its rank must be counted in every part of the row. */
static lk_status score(bench_job *j)
{
    const lk_scores scores = {sizeof scores,      LK_LOGPROBS_RAW,
                              &(int32_t){0},      1,
                              bench_values(j, 1), .ranks = (uint32_t *)bench_ids(j, 1)};
    return lk_score(NULL, &j->row, j->workspace, &scores);
}

static lk_status apply_bitmask(bench_job *j)
{
    return lk_apply_bitmask(&j->row, whole_row(j));
}

static lk_status top_k(bench_job *j)
{
    const size_t k = j->workload->size; /* 0 for the better half, unsorted */
    lk_status status = lk_top_k(&j->row, j->workspace, k ? k : j->vocab / 2, k, bench_ids(j, 0),
                                bench_values(j, 0), &j->id_count);
    j->value_count = j->id_count;
    return status;
}

static lk_status top_p(bench_job *j)
{
    return lk_top_p(&j->row, j->workspace, 0.9, 1, bench_ids(j, 0), j->vocab, &j->id_count);
}

static lk_status min_p(bench_job *j)
{
    return lk_min_p(&j->row, j->workspace, 0.05, 1, bench_ids(j, 0), j->vocab, &j->id_count);
}

/* ---- Penalties ---- */

static const lk_penalties penalties = {1.1f, 0.2f, 0.2f};

typedef struct {
    uint32_t *by_token, *of_seen;
    int32_t *seen; /* the history's distinct tokens */
    size_t distinct;
} counts;

static bool count_history(bench_job *j)
{
    counts *c = j->state = bench_alloc(j, 1, sizeof *c);
    c->by_token = bench_alloc(j, j->vocab, sizeof *c->by_token);
    c->of_seen = bench_alloc(j, j->history, sizeof *c->of_seen);
    c->seen = bench_alloc(j, j->history, sizeof *c->seen);
    for (size_t i = 0; i < j->history; i++)
        if (!c->by_token[j->text[i]]++)
            c->seen[c->distinct++] = j->text[i];
    for (size_t i = 0; i < c->distinct; i++)
        c->of_seen[i] = c->by_token[c->seen[i]];
    return true;
}

static lk_status penalize_dense(bench_job *j)
{
    const counts *c = j->state;
    return lk_penalize_dense(&j->row, c->by_token, &penalties, whole_row(j));
}

static lk_status penalize(bench_job *j)
{
    const counts *c = j->state;
    return lk_penalize(&j->row, c->seen, c->of_seen, c->distinct, &penalties, whole_row(j));
}

static const bench_workload kernels[] = {
    {{"lk_argmax", argmax}, "medium"},
    {{"lk_exp", exponentials}, "medium"},
    {{"lk_log", logarithms}, "flat"},
    {{"lk_softmax", softmax}, "broad", .title = "softmax"},
    {{"lk_log_softmax", log_softmax}, "broad", .title = "log-softmax"},
    {{"lk_logsumexp", logsumexp}, "broad", .title = "logsumexp"},
    {{"lk_score", score}, "medium", .title = "a token's logprob and rank"},
    {{"lk_apply_bitmask", apply_bitmask}, "medium", .allowed = 0.5},
    {{"lk_penalize_dense", penalize_dense, count_history}, "medium", .history = 8192},
    {{"lk_penalize", penalize, count_history}, "medium", .history = 8192},
    {{"lk_top_k_40", top_k}, "medium", .title = "the top 40, sorted", .size = 40},
    {{"lk_top_k_1000", top_k}, "medium", .title = "the top 1,000, sorted", .size = 1000},
    {{"lk_top_k_half", top_k}, "medium"},
    {{"lk_top_p", top_p}, "broad"},
    {{"lk_min_p", min_p}, "medium"},
};
BENCH_WORKLOADS(kernels)
