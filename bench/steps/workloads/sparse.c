/* A step on a row's best 256 tokens, as a GPU would send them, beside one on a dense row of those
 * 256 logits. And a step with a stage of the caller's, beside one without. */
#include "bench.h"

#include <logitkit/kernels.h>
#include <logitkit/stages.h>
#include <math.h>

enum { LISTED = 256 };

typedef struct {
    int32_t *ids; /* LISTED ids and logits for each row */
    float *logits;
    size_t *counts; /* fewer, where a row allows fewer tokens */
    lk_sparse sparse;
    lk_row row;
} lists;

static bool make_lists(bench_job *j, bool sorted)
{
    lists *l = j->state = bench_alloc(j, 1, sizeof *l);
    l->ids = bench_alloc(j, j->rows->count * LISTED, sizeof *l->ids);
    l->logits = bench_alloc(j, j->rows->count * LISTED, sizeof *l->logits);
    l->counts = bench_alloc(j, j->rows->count, sizeof *l->counts);
    for (size_t i = 0; i < j->rows->count * LISTED; i++)
        l->logits[i] = -INFINITY;
    for (size_t i = 0; i < j->rows->count; i++) {
        const lk_row row = {j->rows->floats + i * j->vocab, j->vocab};
        BENCH_MUST(lk_top_k(&row, j->workspace, LISTED, sorted, l->ids + i * LISTED,
                            l->logits + i * LISTED, &l->counts[i]));
    }
    return true;
}

static bool open_sparse(bench_job *j)
{
    return make_lists(j, true);
}

/* The logits are in id order, as a model would write them. */
static bool open_dense(bench_job *j)
{
    lk_sampler_destroy(j->sampler);
    j->sampler = bench_sampler(j, LISTED);
    for (size_t i = 0; i < j->history + j->turns; i++)
        j->text[i] %= LISTED;
    BENCH_MUST(lk_sampler_reserve(j->sampler, j->history + j->turns));
    BENCH_MUST(lk_sampler_accept_n(j->sampler, j->text, j->history));
    return make_lists(j, false);
}

static void choose_list(bench_job *j)
{
    lists *l = j->state;
    const size_t start = j->turn % j->rows->count * LISTED;
    const size_t n = l->counts[start / LISTED];
    l->sparse =
        (lk_sparse){sizeof l->sparse, l->ids + start, l->logits + start, n, .top = n == LISTED};
    l->row = j->code->open == open_dense ? (lk_row){l->logits + start, LISTED}
                                         : (lk_row){&l->sparse, j->vocab, LK_SPARSE};
}

static lk_status step_on_list(bench_job *j)
{
    const lists *l = j->state;
    const lk_status status = lk_sample(j->sampler, &l->row, j->workspace, &j->token);
    return status == LK_OK ? lk_sampler_accept(j->sampler, j->text[j->history + j->turn]) : status;
}

static lk_status do_nothing(void *context, lk_survivor_list *survivors)
{
    (void)context;
    (void)survivors;
    return LK_OK;
}

static bool add_stage(bench_job *j)
{
    static const lk_custom_stage idle = {sizeof idle, "idle", do_nothing, .after = "top_k"};
    return lk_sampler_set_stage(j->sampler, &idle) == LK_OK;
}

/* clang-format off */
static const bench_workload sparse[] = {
    {{"dense_256", step_on_list, open_dense, choose_list}, "medium", BENCH_CHAT BENCH_PENALTIES, 64},
    {{"sparse_256", step_on_list, open_sparse, choose_list}, "medium", BENCH_CHAT BENCH_PENALTIES, 64, "a sparse row of 256, with penalties", .twin = "dense_256"},
    {{"stage_40", bench_step, add_stage}, "medium", BENCH_CHAT, 0, "chat with an empty custom stage", .twin = "chat"},
};
/* clang-format on */
BENCH_WORKLOADS(sparse)
