/* The public kernels. Their names here start with "lk_", as in the header. */
#include "bench.h"

#include <logitkit/score.h>
#include <stdlib.h>

typedef struct {
    const bench_case *c;
    const lk_row *row;
    lk_workspace *workspace;
    uint32_t *counts; /* of the history, by token */
    int32_t *seen;    /* its distinct tokens */
    uint32_t *seen_counts;
    size_t distinct;

    /* Outputs, and how much of each the call wrote. */
    float *floats;
    int32_t *ids;
    size_t float_count, id_count;
    double value;
} kernel;

typedef struct {
    lk_status (*call)(kernel *k);
} kernel_kind;

static const lk_penalties penalties = {1.1f, 0.2f, 0.2f};

static float *whole_row(kernel *k)
{
    k->float_count = k->c->vocab;
    return k->floats;
}

static lk_status call_argmax(kernel *k)
{
    k->id_count = 1;
    return lk_argmax(k->row, k->ids);
}

static lk_status call_exp(kernel *k)
{
    return lk_exp(k->row, whole_row(k));
}

static lk_status call_log(kernel *k)
{
    return lk_log(k->row, whole_row(k));
}

static lk_status call_softmax(kernel *k)
{
    return lk_softmax(k->row, 1, whole_row(k));
}

static lk_status call_log_softmax(kernel *k)
{
    return lk_log_softmax(k->row, 1, whole_row(k));
}

static lk_status call_logsumexp(kernel *k)
{
    return lk_logsumexp(k->row, 1, &k->value);
}

/* Token 0 is seldom a likely one, so that its rank must be counted in every part of the row. */
static lk_status call_score(kernel *k)
{
    k->float_count = k->id_count = 1;
    const lk_scores scores = {
        sizeof scores, LK_LOGPROBS_RAW, &(int32_t){0}, 1, k->floats, .ranks = (uint32_t *)k->ids};
    return lk_score(NULL, k->row, k->workspace, &scores);
}

static lk_status call_apply_bitmask(kernel *k)
{
    return lk_apply_bitmask(k->row, whole_row(k));
}

static lk_status call_penalize_dense(kernel *k)
{
    return lk_penalize_dense(k->row, k->counts, &penalties, whole_row(k));
}

static lk_status call_penalize(kernel *k)
{
    return lk_penalize(k->row, k->seen, k->seen_counts, k->distinct, &penalties, whole_row(k));
}

static lk_status top_k(kernel *k, size_t n, bool sorted)
{
    lk_status status = lk_top_k(k->row, k->workspace, n, sorted, k->ids, k->floats, &k->id_count);
    k->float_count = k->id_count;
    return status;
}

static lk_status call_top_40(kernel *k)
{
    return top_k(k, 40, true);
}

static lk_status call_top_1000(kernel *k)
{
    return top_k(k, 1000, true);
}

static lk_status call_top_half(kernel *k)
{
    return top_k(k, k->c->vocab / 2, false);
}

static lk_status call_top_p(kernel *k)
{
    return lk_top_p(k->row, k->workspace, 0.9, 1, k->ids, k->c->vocab, &k->id_count);
}

static lk_status call_min_p(kernel *k)
{
    return lk_min_p(k->row, k->workspace, 0.05, 1, k->ids, k->c->vocab, &k->id_count);
}

static void count_history(kernel *k)
{
    size_t history = k->c->workload->history;
    k->counts = bench_alloc(history ? k->c->vocab : 0, sizeof *k->counts);
    k->seen = bench_alloc(history, sizeof *k->seen);
    k->seen_counts = bench_alloc(history, sizeof *k->seen_counts);
    for (size_t i = 0; i < history; i++) {
        int32_t token = bench_token(k->c, i);
        if (!k->counts[token]++)
            k->seen[k->distinct++] = token;
    }
    for (size_t i = 0; i < k->distinct; i++)
        k->seen_counts[i] = k->counts[k->seen[i]];
}

static void *open_kernel(const bench_case *c)
{
    kernel *k = bench_alloc(1, sizeof *k);
    k->c = c;
    k->row = &c->row;
    k->floats = bench_alloc(c->vocab, sizeof *k->floats);
    k->ids = bench_alloc(c->vocab, sizeof *k->ids);
    BENCH_MUST(lk_workspace_create(c->vocab, &k->workspace));
    count_history(k);
    return k;
}

static lk_status run_kernel(void *state)
{
    kernel *k = state;
    const kernel_kind *kind = k->c->workload->detail;
    return kind->call(k);
}

static uint64_t digest_kernel(void *state)
{
    const kernel *k = state;
    uint64_t digest = bench_digest(0, &k->value, sizeof k->value);
    digest = bench_digest(digest, k->floats, k->float_count * sizeof *k->floats);
    return bench_digest(digest, k->ids, k->id_count * sizeof *k->ids);
}

static void close_kernel(void *state)
{
    kernel *k = state;
    lk_workspace_destroy(k->workspace);
    free(k->counts);
    free(k->seen);
    free(k->seen_counts);
    free(k->floats);
    free(k->ids);
    free(k);
}

static const bench_contestant subject = {"logitkit",    open_kernel, NULL,        run_kernel,
                                         digest_kernel, NULL,        close_kernel};

#define CALLS(function) .detail = &(const kernel_kind){function}, .subject = &subject

static const bench_workload kernels[] = {
    {"lk_argmax", "medium", .rivals = "numpy torch", CALLS(call_argmax)},
    {"lk_exp", "medium", CALLS(call_exp)},
    {"lk_log", "flat", CALLS(call_log)},
    {"lk_softmax", "broad", .rivals = "torch", CALLS(call_softmax)},
    {"lk_log_softmax", "broad", .rivals = "torch", CALLS(call_log_softmax)},
    {"lk_logsumexp", "broad", .rivals = "sleef torch", CALLS(call_logsumexp)},
    {"lk_score", "medium", .rivals = "torch", CALLS(call_score)},
    {"lk_apply_bitmask", "medium", .rivals = "xgrammar", .allowed = 0.5, CALLS(call_apply_bitmask)},
    {"lk_penalize_dense", "medium", .history = 8192, CALLS(call_penalize_dense)},
    {"lk_penalize", "medium", .history = 8192, CALLS(call_penalize)},
    {"lk_top_k_40", "medium", .rivals = "numpy torch highway", CALLS(call_top_40)},
    {"lk_top_k_1000", "medium", .rivals = "numpy torch highway", CALLS(call_top_1000)},
    {"lk_top_k_half", "medium", CALLS(call_top_half)},
    {"lk_top_p", "broad", CALLS(call_top_p)},
    {"lk_min_p", "medium", CALLS(call_min_p)},
};
BENCH_WORKLOADS(kernels)
