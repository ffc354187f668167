/* A step on a row's best 256 tokens, as a GPU would send them: in rank order. Its rivals are the
 * library itself, on a dense row of those 256 logits and without the caller's stage. */
#include "bench.h"

#include <stdlib.h>

enum { LISTED = 256 };

typedef struct {
    const bench_case *c;
    bool dense;
    lk_sampler *sampler;
    lk_workspace *workspace;
    int32_t *ids, next_in_text, token; /* LISTED ids and logits for each row */
    float *logits;
    lk_sparse sparse;
    lk_row row;
} listed_step;

static lk_status do_nothing(void *context, lk_survivor_list *survivors)
{
    (void)context;
    (void)survivors;
    return LK_OK;
}

static const lk_custom_stage idle = {sizeof idle, "idle", do_nothing, .after = "top_k"};

static int32_t text_at(const listed_step *s, size_t position)
{
    return s->dense ? bench_token(s->c, position) % LISTED : bench_token(s->c, position);
}

/* The dense rival gets the logits in id order, as a model would write them. */
static listed_step *open_listed(const bench_case *c, bool dense)
{
    listed_step *s = bench_alloc(1, sizeof *s);
    *s = (listed_step){c, dense, .ids = bench_alloc(c->rows->count * LISTED, sizeof(int32_t))};
    s->logits = bench_alloc(c->rows->count * LISTED, sizeof(float));
    BENCH_MUST(lk_workspace_create(c->vocab, &s->workspace));
    for (size_t i = 0, n; i < c->rows->count; i++) {
        lk_row row = {.logits = c->rows->floats + i * c->vocab, .count = c->vocab};
        BENCH_MUST(lk_top_k(&row, s->workspace, LISTED, !dense, s->ids + i * LISTED,
                            s->logits + i * LISTED, &n));
    }
    bench_case small = *c;
    small.vocab = LISTED;
    s->sampler = bench_sampler(dense ? &small : c);
    BENCH_MUST(lk_sampler_reserve(s->sampler, c->workload->history + c->turns));
    for (size_t i = 0; i < c->workload->history; i++)
        BENCH_MUST(lk_sampler_accept(s->sampler, text_at(s, i)));
    return s;
}

static void *open_subject(const bench_case *c)
{
    listed_step *s = open_listed(c, false);
    if (c->workload->detail)
        BENCH_MUST(lk_sampler_set_stage(s->sampler, c->workload->detail));
    return s;
}

static void *open_dense(const bench_case *c)
{
    return open_listed(c, true);
}

static void *open_without_stage(const bench_case *c)
{
    return open_listed(c, false);
}

static void prepare_listed(void *state, size_t turn)
{
    listed_step *s = state;
    const size_t history = s->c->workload->history, start = turn % s->c->rows->count * LISTED;
    if (turn == 0)
        BENCH_MUST(lk_sampler_rewind(s->sampler, lk_sampler_length(s->sampler) - history));
    s->next_in_text = text_at(s, history + turn);
    s->sparse =
        (lk_sparse){sizeof s->sparse, s->ids + start, s->logits + start, LISTED, .top = true};
    s->row = s->dense ? (lk_row){.logits = s->logits + start, .count = LISTED}
                      : (lk_row){.logits = &s->sparse, .count = s->c->vocab, .dtype = LK_SPARSE};
}

static lk_status run_listed(void *state)
{
    listed_step *s = state;
    lk_status status = lk_sample(s->sampler, &s->row, s->workspace, &s->token);
    return status == LK_OK ? lk_sampler_accept(s->sampler, s->next_in_text) : status;
}

static uint64_t digest_listed(void *state)
{
    return (uint64_t)((const listed_step *)state)->token;
}

static void close_listed(void *state)
{
    listed_step *s = state;
    lk_sampler_destroy(s->sampler);
    lk_workspace_destroy(s->workspace);
    free(s->ids);
    free(s->logits);
    free(s);
}

#define CONTESTANT(name, open)                                                    \
    {                                                                             \
        name, open, prepare_listed, run_listed, digest_listed, NULL, close_listed \
    }

static const bench_contestant subject = CONTESTANT("logitkit", open_subject),
                              dense_256 = CONTESTANT("dense-256", open_dense),
                              no_stage = CONTESTANT("no-stage", open_without_stage);
BENCH_RIVAL(dense_256)
BENCH_RIVAL(no_stage)

static const bench_workload sparse[] = {
    {"sparse_256", "medium", BENCH_CHAT BENCH_PENALTIES, "dense-256", 64, .subject = &subject},
    {"stage_40", "medium", BENCH_CHAT, "no-stage", .detail = &idle, .subject = &subject},
};
BENCH_WORKLOADS(sparse)
