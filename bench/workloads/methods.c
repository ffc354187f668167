/* The methods with several rows. A turn takes a group of rows, as tools/method_rows.py saves them:
 * five of a target model, four of a draft model, and six of the target's early layers. With any
 * other rows a group is the next fifteen. peers/methods.py mirrors the constants here. */
#include "bench.h"

#include <logitkit/methods.h>
#include <stdlib.h>
#include <string.h>

enum { DRAFTED = 4, DRAFTS = DRAFTED + 1, LAYERS = DRAFTS + DRAFTED, GROUP = 15 };
enum { BEAMS = 4, OFFERS = 2 * BEAMS };
enum { DIMENSION = 768, CANDIDATES = 50, WINDOW = 32, DOCUMENTS = 1000, PICKS = 10, CONTEXT = 512 };

typedef struct {
    const bench_case *c;
    lk_row rows[GROUP];
    lk_workspace *workspaces[2];
    lk_sampler *sampler, *drafter;
    int32_t drafted[DRAFTED], *history;
    lk_vectors vectors;

    float *answer; /* room for a row */
    size_t answer_count;
} method;

typedef struct {
    lk_status (*call)(method *m);
    unsigned rows;  /* a bit for each of the group's that it reads */
    size_t vectors; /* SIZE_MAX for one a token */
} method_kind;

static float *answer_of(method *m, size_t count)
{
    m->answer_count = count;
    return m->answer;
}

static lk_status call_contrast(method *m)
{
    return lk_contrast(m->rows, m->rows + DRAFTS, m->workspaces[0], 0.1, 0.5,
                       answer_of(m, m->c->vocab));
}

static lk_status call_contrast_logits(method *m)
{
    return lk_contrast_logits(m->rows, m->rows + DRAFTS, m->workspaces[0], 0.1, 0.5,
                              answer_of(m, m->c->vocab));
}

static lk_status call_guidance(method *m)
{
    return lk_guidance(m->rows, m->rows + DRAFTS, m->workspaces[0], 1.5, answer_of(m, m->c->vocab));
}

static lk_status call_dola(method *m)
{
    return lk_dola(m->rows, m->rows + LAYERS, GROUP - LAYERS, m->workspaces[0], 0.1,
                   answer_of(m, m->c->vocab), NULL, NULL);
}

static lk_status call_diversify(method *m)
{
    lk_diversity diversity = {sizeof diversity, m->vectors, 2, CANDIDATES, WINDOW};
    return lk_diversify(m->rows, m->workspaces[0], &diversity, m->history, WINDOW,
                        answer_of(m, m->c->vocab));
}

/* The vectors' own elements serve as relevance. */
static lk_status call_mmr(method *m)
{
    int32_t picks[PICKS];
    return lk_mmr(&m->vectors, m->vectors.values, NULL, m->workspaces[0], 0.5, PICKS, picks,
                  m->answer, &m->answer_count);
}

static lk_status call_contrastive_search(method *m)
{
    lk_vectors candidates = m->vectors, context = m->vectors;
    candidates.count = BEAMS;
    context.values = (const float *)context.values + BEAMS * DIMENSION;
    context.count = CONTEXT;
    return lk_contrastive_search(&candidates, m->vectors.values, &context, m->workspaces[0], 0.6,
                                 &(int32_t){0}, answer_of(m, BEAMS));
}

static lk_status call_beam_step(method *m)
{
    static const double scores[BEAMS] = {0, -0.5, -1, -1.5};
    lk_sampler *samplers[BEAMS] = {m->sampler, m->sampler, m->sampler, m->sampler};
    lk_continuation best[OFFERS];
    lk_status status = lk_beam_step(samplers, m->rows, scores, BEAMS, m->workspaces[0], OFFERS,
                                    best, &m->answer_count);
    for (size_t i = 0; i < m->answer_count; i++)
        m->answer[i] = (float)best[i].score;
    return status;
}

static lk_status call_verify(method *m)
{
    lk_draft draft = {sizeof draft,     m->drafted, DRAFTED,
                      m->rows + DRAFTS, m->drafter, .ws = m->workspaces[1]};
    size_t accepted = 0;
    int32_t token = 0;
    lk_status status =
        lk_verify_draft(m->sampler, m->rows, m->workspaces[0], &draft, &accepted, &token);
    answer_of(m, 2)[0] = (float)accepted;
    m->answer[1] = (float)token;
    return status;
}

static void make_draft(method *m, size_t turn)
{
    BENCH_MUST(lk_sampler_rewind(m->sampler, lk_sampler_length(m->sampler)));
    BENCH_MUST(lk_sampler_seed(m->sampler, turn, 0));
    BENCH_MUST(lk_sampler_copy(m->drafter, m->sampler));
    for (size_t i = 0; i < DRAFTED; i++) {
        BENCH_MUST(lk_sample(m->drafter, m->rows + DRAFTS + i, m->workspaces[1], m->drafted + i));
        BENCH_MUST(lk_sampler_accept(m->drafter, m->drafted[i]));
    }
}

static size_t bytes_of(const lk_row *row)
{
    return row->count * (row->dtype == LK_F32 ? sizeof(float) : sizeof(uint16_t));
}

static void prepare_method(void *state, size_t turn)
{
    method *m = state;
    const method_kind *kind = m->c->workload->detail;
    const bench_rows *all = m->c->rows;
    for (size_t i = 0, bytes = bytes_of(m->rows); i < GROUP; i++)
        if (kind->rows >> i & 1)
            memcpy((void *)m->rows[i].logits,
                   (const char *)all->typed + (turn * GROUP + i) % all->count * bytes, bytes);
    if (kind->call == call_verify)
        make_draft(m, turn);
}

/* No kernel's time depends on these values. */
static lk_vectors random_vectors(size_t count)
{
    float *values = bench_alloc(count * DIMENSION, sizeof *values);
    uint64_t random = 3;
    for (size_t i = 0; i < count * DIMENSION; i++)
        values[i] = (float)(int32_t)(bench_random(&random) >> 40) * 0x1p-24f - 0.4f;
    return (lk_vectors){.values = values, .count = count, .dimension = DIMENSION};
}

static method *opened;

static void *open_method(const bench_case *c)
{
    const method_kind *kind = c->workload->detail;
    method *m = opened = bench_alloc(1, sizeof *m);
    m->c = c;
    for (size_t i = 0; i < GROUP; i++) {
        m->rows[i] = c->row;
        m->rows[i].logits = bench_alloc(kind->rows >> i & 1, bytes_of(&c->row));
    }
    for (size_t i = 0; i < 2; i++)
        BENCH_MUST(lk_workspace_create(c->vocab, &m->workspaces[i]));
    m->history = bench_tokens(c, c->workload->history);
    m->sampler = bench_sampler(c);
    BENCH_MUST(lk_sampler_accept_n(m->sampler, m->history, c->workload->history));
    BENCH_MUST(lk_sampler_clone(m->sampler, &m->drafter));
    m->vectors = random_vectors(kind->vectors == SIZE_MAX ? c->vocab : kind->vectors);
    m->answer = bench_alloc(c->vocab, sizeof *m->answer);
    return m;
}

static lk_status run_method(void *state)
{
    method *m = state;
    return ((const method_kind *)m->c->workload->detail)->call(m);
}

static uint64_t digest_method(void *state)
{
    const method *m = state;
    return bench_digest(0, m->answer, m->answer_count * sizeof *m->answer);
}

static void close_method(void *state)
{
    method *m = state;
    for (size_t i = 0; i < GROUP; i++)
        free((void *)m->rows[i].logits);
    for (size_t i = 0; i < 2; i++)
        lk_workspace_destroy(m->workspaces[i]);
    lk_sampler_destroy(m->sampler);
    lk_sampler_destroy(m->drafter);
    free(m->history);
    free((void *)m->vectors.values);
    free(m->answer);
    free(m);
    opened = NULL;
}

/* For peers/methods.py: a turn's inputs in the open case, and the library's answer to them. */
typedef struct {
    const float *rows, *vectors, *answer;
    const int32_t *drafted;
    size_t row_count, vector_count, answer_count;
} foreign_turn;

foreign_turn foreign_method_turn(size_t turn)
{
    method *m = opened;
    prepare_method(m, turn);
    BENCH_MUST(run_method(m));
    return (foreign_turn){m->c->rows->floats, m->vectors.values, m->answer,      m->drafted,
                          m->c->rows->count,  m->vectors.count,  m->answer_count};
}

static const bench_contestant subject = {"logitkit",    open_method, prepare_method, run_method,
                                         digest_method, NULL,        close_method};

#define RANGE(first, end) ((1U << (end)) - (1U << (first)))
#define PAIR (1U | 1U << DRAFTS)
#define AS(...) .rivals = "torch", .detail = &(const method_kind){__VA_ARGS__}, .subject = &subject

static const bench_workload methods[] = {
    {"method_contrast", "medium", AS(call_contrast, PAIR, 0)},
    {"method_contrast_logits", "medium", AS(call_contrast_logits, PAIR, 0)},
    {"method_guidance", "medium", AS(call_guidance, PAIR, 0)},
    {"method_dola", "medium", AS(call_dola, 1 | RANGE(LAYERS, GROUP), 0)},
    {"method_diversity", "medium", .history = WINDOW, AS(call_diversify, 1, SIZE_MAX)},
    {"method_mmr", "medium", AS(call_mmr, 0, DOCUMENTS)},
    {"method_contrastive_search", "medium", AS(call_contrastive_search, 0, BEAMS + CONTEXT)},
    {"method_beams", "medium", AS(call_beam_step, RANGE(0, BEAMS), 0)},
    {"method_beams_penalty", "medium", "repetition_penalty=1.2", .history = 64,
     AS(call_beam_step, RANGE(0, BEAMS), 0)},
    {"method_speculation", "medium", "top_k=40 top_p=0.95 min_p=0.05 temperature=0.8",
     AS(call_verify, RANGE(0, LAYERS), 0)},
};
BENCH_WORKLOADS(methods)
