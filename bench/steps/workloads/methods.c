/* The methods with several rows. A turn takes a group of rows, as tools/method_rows.py saves them:
 * five of a target model, four of a draft model, and six of the target's early layers. With any
 * other rows a group is the next fifteen. peers/methods.py mirrors the constants here. */
#include "bench.h"

#include <logitkit/methods.h>
#include <string.h>

enum { DRAFTED = 4, DRAFTS = DRAFTED + 1, LAYERS = DRAFTS + DRAFTED, GROUP = 15 };
enum { BEAMS = 4, OFFERS = 2 * BEAMS };
enum { DIMENSION = 768, CANDIDATES = 50, WINDOW = 32, DOCUMENTS = 1000, PICKS = 10, CONTEXT = 512 };

typedef struct {
    lk_row rows[GROUP];
    lk_vectors vectors;
    lk_sampler *drafter;
    lk_workspace *drafters_workspace;
    int32_t drafted[DRAFTED];
} method;

static const lk_row *row(const bench_job *j, size_t member)
{
    return ((const method *)j->state)->rows + member;
}

static const lk_vectors *vectors(const bench_job *j)
{
    return &((const method *)j->state)->vectors;
}

static lk_status contrast(bench_job *j)
{
    return lk_contrast(row(j, 0), row(j, DRAFTS), j->workspace, 0.1, 0.5,
                       bench_values(j, j->vocab));
}

static lk_status contrast_logits(bench_job *j)
{
    return lk_contrast_logits(row(j, 0), row(j, DRAFTS), j->workspace, 0.1, 0.5,
                              bench_values(j, j->vocab));
}

static lk_status guidance(bench_job *j)
{
    return lk_guidance(row(j, 0), row(j, DRAFTS), j->workspace, 1.5, bench_values(j, j->vocab));
}

static lk_status dola(bench_job *j)
{
    return lk_dola(row(j, 0), row(j, LAYERS), GROUP - LAYERS, j->workspace, 0.1,
                   bench_values(j, j->vocab), NULL, NULL);
}

static lk_status diversify(bench_job *j)
{
    lk_diversity diversity = {sizeof diversity, *vectors(j), 2, CANDIDATES, WINDOW};
    return lk_diversify(row(j, 0), j->workspace, &diversity, j->text, WINDOW,
                        bench_values(j, j->vocab));
}

/* The vectors' own elements serve as relevance. */
static lk_status mmr(bench_job *j)
{
    int32_t picks[PICKS];
    return lk_mmr(vectors(j), vectors(j)->values, NULL, j->workspace, 0.5, PICKS, picks,
                  bench_values(j, 0), &j->value_count);
}

static lk_status contrastive_search(bench_job *j)
{
    lk_vectors candidates = *vectors(j), context = candidates;
    candidates.count = BEAMS;
    context.values = (const float *)context.values + BEAMS * DIMENSION;
    context.count = CONTEXT;
    return lk_contrastive_search(&candidates, candidates.values, &context, j->workspace, 0.6,
                                 &j->token, bench_values(j, BEAMS));
}

static lk_status beam_step(bench_job *j)
{
    static const double scores[BEAMS] = {0, -0.5, -1, -1.5};
    lk_sampler *samplers[BEAMS] = {j->sampler, j->sampler, j->sampler, j->sampler};
    lk_continuation best[OFFERS];
    float *values = bench_values(j, 0);
    lk_status status = lk_beam_step(samplers, row(j, 0), scores, BEAMS, j->workspace, OFFERS, best,
                                    &j->value_count);
    for (size_t i = 0; i < j->value_count; i++)
        values[i] = (float)best[i].score;
    return status;
}

static lk_status verify(bench_job *j)
{
    method *m = j->state;
    lk_draft draft = {sizeof draft,   m->drafted, DRAFTED,
                      row(j, DRAFTS), m->drafter, .ws = m->drafters_workspace};
    size_t accepted = 0;
    lk_status status =
        lk_verify_draft(j->sampler, row(j, 0), j->workspace, &draft, &accepted, &j->token);
    j->value = (double)accepted;
    return status;
}

static void make_draft(bench_job *j, method *m)
{
    BENCH_MUST(lk_sampler_rewind(j->sampler, lk_sampler_length(j->sampler)));
    BENCH_MUST(lk_sampler_seed(j->sampler, j->turn, 0));
    BENCH_MUST(lk_sampler_copy(m->drafter, j->sampler));
    for (size_t i = 0; i < DRAFTED; i++) {
        BENCH_MUST(
            lk_sample(m->drafter, row(j, DRAFTS + i), m->drafters_workspace, m->drafted + i));
        BENCH_MUST(lk_sampler_accept(m->drafter, m->drafted[i]));
    }
}

/* The workload's size has a bit for each row of the group that it reads. */
static void write_group(bench_job *j)
{
    const bench_rows *all = j->rows;
    for (size_t i = 0, bytes = j->vocab * all->element_size; i < GROUP; i++)
        if (j->workload->size >> i & 1)
            memcpy((void *)row(j, i)->logits,
                   (const char *)all->typed + (j->turn * GROUP + i) % all->count * bytes, bytes);
    if (j->code->call == verify)
        make_draft(j, j->state);
}

static bench_job *opened;

static bool open_method(bench_job *j)
{
    method *m = j->state = bench_alloc(j, 1, sizeof *m);
    const size_t stride = (j->vocab * j->rows->element_size + 63) / 64 * 64;
    const char *matrix = bench_alloc(j, GROUP, stride);
    for (size_t i = 0; i < GROUP; i++)
        m->rows[i] = (lk_row){matrix + i * stride, j->vocab, j->row.dtype};
    BENCH_MUST(lk_workspace_create(j->vocab, &m->drafters_workspace));
    BENCH_MUST(lk_sampler_clone(j->sampler, &m->drafter));

    /* No kernel's time depends on the vectors' values. */
    const size_t count = j->code->call == diversify ? j->vocab
                         : j->code->call == mmr     ? DOCUMENTS
                                                    : BEAMS + CONTEXT;
    float *values = bench_alloc(j, count * DIMENSION, sizeof *values);
    uint64_t random = 3;
    for (size_t i = 0; i < count * DIMENSION; i++)
        values[i] = (float)(int32_t)(bench_random(&random) >> 40) * 0x1p-24f - 0.4f;
    m->vectors = (lk_vectors){.values = values, .count = count, .dimension = DIMENSION};
    opened = j;
    return true;
}

static void close_method(bench_job *j)
{
    method *m = j->state;
    lk_workspace_destroy(m->drafters_workspace);
    lk_sampler_destroy(m->drafter);
}

/* For peers/methods.py: a turn's inputs in the open case, and the library's answer to them. */
typedef struct {
    const float *rows, *vectors, *answer;
    const int32_t *drafted;
    size_t row_count, vector_count, answer_count;
} method_turn;

method_turn bench_method_turn(size_t turn)
{
    bench_job j = *opened;
    const method *m = j.state;
    j.turn = turn;
    write_group(&j);
    BENCH_MUST(j.code->call(&j));
    return (method_turn){j.rows->floats, m->vectors.values, j.values,     m->drafted,
                         j.rows->count,  m->vectors.count,  j.value_count};
}

#define RANGE(first, end) ((1U << (end)) - (1U << (first)))
#define PAIR (1U | 1U << DRAFTS)
#define METHOD(name, call) \
    {"method_" name, call, open_method, write_group, .close = close_method}, "medium"

/* clang-format off */
static const bench_workload methods[] = {
    {METHOD("speculation", verify), BENCH_CHAT, 0, "speculative decoding: verify 4 tokens", .size = RANGE(0, LAYERS)},
    {METHOD("beams", beam_step), .title = "beam search: 4 beams", .size = RANGE(0, BEAMS)},
    {METHOD("beams_penalty", beam_step), "repetition_penalty=1.2", 64, "the same, with a repetition penalty", .size = RANGE(0, BEAMS)},
    {METHOD("contrast", contrast), .title = "contrastive decoding", .size = PAIR},
    {METHOD("contrast_logits", contrast_logits), .title = "the same, on raw logits", .size = PAIR},
    {METHOD("guidance", guidance), .title = "classifier-free guidance", .size = PAIR},
    {METHOD("dola", dola), .title = "DoLa: 6 early layers", .size = 1 | RANGE(LAYERS, GROUP)},
    {METHOD("diversity", diversify), "", WINDOW, "diversity: 50 candidates, a window of 32", .size = 1},
    {METHOD("mmr", mmr), .title = "MMR: 10 of 1,000", .one_turn = true},
    {METHOD("contrastive_search", contrastive_search), .title = "contrastive search: 4 candidates, 512 states", .one_turn = true},
};
/* clang-format on */
BENCH_WORKLOADS(methods)
