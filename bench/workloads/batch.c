/* A batch on two cores, beside the same batch on one. The rival "bandwidth" is R over the whole
 * matrix on two cores: a batch that takes no longer is at the limit of the memory. */
#include "bench.h"
#include "floors/floors.h"

#include <logitkit/batch.h>

#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 64, CORES = 2 };

typedef struct {
    size_t rows;
    size_t first_greedy; /* the rows from here on cost far less than those before */
} shape;

typedef struct {
    const bench_case *c;
    const char *source;
    char *matrix;
    size_t row_bytes;
    lk_pool *pool;
    lk_batch batch;
    lk_sampler *samplers[MOST_ROWS];
    int32_t tokens[MOST_ROWS];
    lk_status statuses[MOST_ROWS];
    uint64_t right_digest;
    float maxima[MOST_ROWS];
} batch_state;

static batch_state *open_matrix(const bench_case *c, const void *rows, size_t element_size)
{
    const shape *wanted = c->workload->detail;
    batch_state *b = bench_alloc(1, sizeof *b);
    b->c = c;
    b->source = rows;
    b->row_bytes = c->vocab * element_size;
    b->matrix = bench_alloc(wanted->rows, b->row_bytes);
    b->batch = (lk_batch){.size = sizeof(lk_batch),
                          .rows = wanted->rows,
                          .samplers = b->samplers,
                          .logits = b->matrix,
                          .count = c->vocab,
                          .stride = c->vocab,
                          .dtype = c->row.dtype,
                          .accept = true,
                          .tokens = b->tokens,
                          .statuses = b->statuses};
    return b;
}

/* Before every call and on both cores, as a model would. Otherwise the faster contestant, which
 * makes more calls in a burst, would more often find its matrix in the cache. */
static void write_matrix(void *state, size_t turn)
{
    (void)turn;
    batch_state *b = state;
#pragma omp parallel for num_threads(CORES)
    for (size_t i = 0; i < b->batch.rows; i++)
        memcpy(b->matrix + i * b->row_bytes, b->source + i % b->c->rows->count * b->row_bytes,
               b->row_bytes);
}

static void prepare_batch(void *state, size_t turn)
{
    batch_state *b = state;
    write_matrix(b, turn);
    for (size_t i = 0; i < b->batch.rows; i++)
        BENCH_MUST(lk_sampler_rewind(b->samplers[i], lk_sampler_length(b->samplers[i])));
}

static lk_status run_batch(void *state)
{
    batch_state *b = state;
    return lk_sample_batch(b->pool, &b->batch);
}

static uint64_t digest_of(const batch_state *b)
{
    return bench_digest(0, b->tokens, sizeof b->tokens);
}

/* A batch holds all of the case's rows, so every turn has the same answer. */
static bool check_batch(void *state, size_t turn)
{
    (void)turn;
    const batch_state *b = state;
    for (size_t i = 0; i < b->batch.rows; i++)
        if (b->statuses[i] != LK_OK)
            return false;
    return digest_of(b) == b->right_digest;
}

static void *open_on(const bench_case *c, size_t threads)
{
    const shape *wanted = c->workload->detail;
    size_t element_size = c->row.dtype == LK_F32 ? sizeof(float) : sizeof(uint16_t);
    batch_state *b = open_matrix(c, c->rows->typed, element_size);
    BENCH_MUST(lk_pool_create(c->vocab, threads, &b->pool));
    for (size_t i = 0; i < wanted->rows; i++) {
        b->samplers[i] = bench_sampler(c);
        BENCH_MUST(lk_sampler_seed(b->samplers[i], 1, (uint32_t)i));
        if (i >= wanted->first_greedy)
            BENCH_MUST(lk_sampler_set(b->samplers[i], LK_TEMPERATURE, 0));
    }
    write_matrix(b, 0);
    BENCH_MUST(lk_backend_select("scalar"));
    BENCH_MUST(run_batch(b));
    b->right_digest = digest_of(b);
    BENCH_MUST(lk_backend_select(c->backend));
    return b;
}

static void *open_team(const bench_case *c)
{
    return open_on(c, CORES);
}

static void *open_one_core(const bench_case *c)
{
    return open_on(c, 1);
}

static void close_batch(void *state)
{
    batch_state *b = state;
    for (size_t i = 0; i < b->batch.rows; i++)
        lk_sampler_destroy(b->samplers[i]);
    lk_pool_destroy(b->pool);
    free(b->matrix);
    free(b);
}

static void *open_bandwidth(const bench_case *c)
{
    return open_matrix(c, c->rows->floats, sizeof(float));
}

static lk_status run_bandwidth(void *state)
{
    batch_state *b = state;
    const floor_passes *passes = floor_passes_for(b->c->backend);
    const float *matrix = b->batch.logits;
#pragma omp parallel for num_threads(CORES) schedule(dynamic)
    for (size_t i = 0; i < b->batch.rows; i++)
        b->maxima[i] = passes->maximum(matrix + i * b->batch.stride, b->batch.count);
    return LK_OK;
}

static bool check_maxima(void *state, size_t turn)
{
    (void)turn;
    const batch_state *b = state;
    for (size_t i = 0; i < b->batch.rows; i++)
        if (b->maxima[i] != b->c->rows->best[i % b->c->rows->count])
            return false;
    return true;
}

static const bench_contestant team = {"logitkit", open_team,   prepare_batch, run_batch,
                                      NULL,       check_batch, close_batch};

static const bench_contestant one_core = {"one-core", open_one_core, prepare_batch, run_batch,
                                          NULL,       check_batch,   close_batch};
BENCH_RIVAL(one_core)

static const bench_contestant bandwidth = {"bandwidth", open_bandwidth, write_matrix, run_bandwidth,
                                           NULL,        check_maxima,   close_batch};
BENCH_RIVAL(bandwidth)

#define BATCH(rows, first_greedy)                                                     \
    "one-core bandwidth", .threads = true, .subject = &team, .detail = &(const shape) \
    {                                                                                 \
        rows, first_greedy                                                            \
    }

static const bench_workload batches[] = {
    {"batch_chat", "medium", BENCH_CHAT, BATCH(64, 64)},
    {"batch_top_p", "broad", "top_p=0.9", BATCH(64, 64)},
    {"batch_uneven", "broad", "top_p=0.9", BATCH(64, 16)},
    {"batch_of_8", "medium", BENCH_CHAT, BATCH(8, 8)},
};
BENCH_WORKLOADS(batches)
