/* A batch on two cores, beside the same batch on one. The rival "a bare read" is R over the whole
 * matrix on two cores: a batch that takes no longer is at the limit of the memory. */
#include "bench.h"
#include "floors/floors.h"

#include <logitkit/batch.h>
#include <string.h>

enum { MOST_ROWS = 64, CORES = 2 };

typedef struct {
    const char *source;
    char *matrix;
    size_t row_bytes;
    lk_pool *pool;
    lk_batch batch;
    lk_sampler *samplers[MOST_ROWS];
    lk_status statuses[MOST_ROWS];
} batch;

static lk_status sample_batch(bench_job *j)
{
    batch *b = j->state;
    return lk_sample_batch(b->pool, &b->batch);
}

static bool open_matrix(bench_job *j, size_t threads, const void *rows, size_t element_size)
{
    const size_t n = j->workload->size;
    if (j->workload->code.call != sample_batch)
        return false;
    batch *b = j->state = bench_alloc(j, 1, sizeof *b);
    b->source = rows;
    b->row_bytes = j->vocab * element_size;
    b->matrix = bench_alloc(j, n, b->row_bytes);
    b->batch = (lk_batch){.size = sizeof(lk_batch),
                          .rows = n,
                          .samplers = b->samplers,
                          .logits = b->matrix,
                          .count = j->vocab,
                          .stride = j->vocab,
                          .dtype = j->row.dtype,
                          .accept = true,
                          .tokens = bench_ids(j, n),
                          .statuses = b->statuses};
    BENCH_MUST(lk_pool_create(j->vocab, threads, &b->pool));
    for (size_t i = 0; i < n; i++) {
        b->samplers[i] = bench_sampler(j, j->vocab);
        BENCH_MUST(lk_sampler_seed(b->samplers[i], 1, (uint32_t)i));
        if (i >= n / 4 && !strcmp(j->name, "batch_uneven"))
            BENCH_MUST(lk_sampler_set(b->samplers[i], LK_TEMPERATURE, 0));
    }
    return true;
}

static bool open_two_cores(bench_job *j)
{
    return open_matrix(j, CORES, j->rows->typed, j->rows->element_size);
}

static bool open_one_core(bench_job *j)
{
    return open_matrix(j, 1, j->rows->typed, j->rows->element_size);
}

static bool open_floats(bench_job *j)
{
    return open_matrix(j, 1, j->rows->floats, sizeof(float));
}

/* Before every call and on both cores, as a model would. Otherwise the faster contestant, which
 * makes more calls in a burst, would more often find its matrix in the cache. */
static void write_matrix(bench_job *j)
{
    batch *b = j->state;
#pragma omp parallel for num_threads(CORES)
    for (size_t i = 0; i < b->batch.rows; i++)
        memcpy(b->matrix + i * b->row_bytes, b->source + i % j->rows->count * b->row_bytes,
               b->row_bytes);
    for (size_t i = 0; i < b->batch.rows; i++) {
        BENCH_MUST(b->statuses[i]);
        BENCH_MUST(lk_sampler_rewind(b->samplers[i], lk_sampler_length(b->samplers[i])));
    }
}

static void close_batch(bench_job *j)
{
    batch *b = j->state;
    for (size_t i = 0; i < b->batch.rows; i++)
        lk_sampler_destroy(b->samplers[i]);
    lk_pool_destroy(b->pool);
}

static lk_status read_matrix(bench_job *j)
{
    const batch *b = j->state;
    const floor_passes *passes = floor_passes_now();
    float *maxima = bench_values(j, b->batch.rows);
#pragma omp parallel for num_threads(CORES) schedule(dynamic)
    for (size_t i = 0; i < b->batch.rows; i++)
        maxima[i] = passes->maximum((const float *)b->batch.logits + i * j->vocab, j->vocab);
    return LK_OK;
}

static const bench_contestant one_core = {"one core", sample_batch, open_one_core, write_matrix,
                                          .close = close_batch};
BENCH_RIVAL(one_core)

static const bench_contestant bare_read = {"a bare read", read_matrix, open_floats, write_matrix,
                                           .close = close_batch};
BENCH_RIVAL(bare_read)

#define BATCH(name, rows)                                                     \
    {name, sample_batch, open_two_cores, write_matrix, .close = close_batch}, \
        .size = (rows), .threads = true, .one_turn = true

/* clang-format off */
static const bench_workload batches[] = {
    {BATCH("batch_chat", 64), .rows = "medium", BENCH_CHAT, 0, "chat, 64 rows"},
    {BATCH("batch_of_8", 8), .rows = "medium", BENCH_CHAT, 0, "chat, 8 rows"},
    {BATCH("batch_top_p", 64), .rows = "broad", "top_p=0.9", 0, "top-p 0.9, 64 broad rows"},
    {BATCH("batch_uneven", 64), .rows = "broad", "top_p=0.9", 0, "16 such rows and 48 greedy ones"},
};
/* clang-format on */
BENCH_WORKLOADS(batches)
