/* Steps from hidden states, by ggml's product or by the LM head's index. __main__.py times these.
 * The scorer for ggml's types is the one that ships with the llama.cpp integration. */
#include <ggml-alloc.h>
#include <ggml-cpu.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "head/matmul.h"

enum { MOST_STATES = 64 };

static void must(lk_status status)
{
    if (status != LK_OK) {
        (void)fprintf(stderr, "bench-head: %s\n", lk_status_string(status));
        exit(1);
    }
}

static void *allocate(size_t size)
{
    void *memory = calloc(size + 1, 1);
    must(memory ? LK_OK : LK_ERR_MEMORY);
    return memory;
}

/* Reads memory on every thread, as the model's other layers would. */
unsigned evict(const unsigned char *bytes, size_t size, int threads)
{
    unsigned sum = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : sum)
    for (size_t i = 0; i < size; i += 64)
        sum += bytes[i];
    return sum;
}

/* `settings` is like "top_k=40 min_p=0.05". */
lk_sampler *sampler_create(size_t vocab, const char *preset, const char *settings)
{
    lk_sampler *sampler;
    must(lk_sampler_create(vocab, 1, &sampler));
    must(lk_sampler_preset(sampler, preset));
    char name[32], value[32];
    for (int used; sscanf(settings, " %31[^=]=%31s%n", name, value, &used) == 2; settings += used) {
        lk_param param;
        must(lk_param_find(name, &param));
        must(lk_sampler_set(sampler, param, strtod(value, NULL)));
    }
    return sampler;
}

/* Draws a token from each of n dense rows, at its own point of `draws`. */
void step_on_rows(lk_sampler *sampler, const float *logits, size_t n, const double *draws,
                  int32_t *tokens)
{
    const size_t vocab = lk_sampler_vocab(sampler);
    for (size_t i = 0; i < n; i++) {
        const lk_row row = {.logits = logits + i * vocab, .count = vocab};
        must(lk_sample_at(sampler, &row, NULL, draws[i], &tokens[i]));
    }
}

/* ---- An LM head in one of ggml's types ---- */

typedef struct {
    struct ggml_context *context, *repacked_context;
    ggml_backend_buffer_t repacked_buffer;
    struct ggml_tensor *multiplied; /* the weights, or their repacked copy */
    lk_llama_formula recipe;
    size_t vocab, width;
} matrix;

static enum ggml_type type_named(const char *name)
{
    return !strcmp(name, "Q8_0")   ? GGML_TYPE_Q8_0
           : !strcmp(name, "Q6_K") ? GGML_TYPE_Q6_K
           : !strcmp(name, "Q4_0") ? GGML_TYPE_Q4_0
           : !strcmp(name, "f16")  ? GGML_TYPE_F16
                                   : GGML_TYPE_F32;
}

/* As llama.cpp does when it loads a model. The kernels take eight rows at a time, so this pads. */
static void repack(matrix *m)
{
    ggml_backend_reg_t cpu = ggml_backend_cpu_reg();
    const ggml_backend_dev_get_extra_bufts_t extra_types =
        (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(
            cpu, "ggml_backend_dev_get_extra_bufts");
    ggml_backend_buffer_type_t *type = extra_types(ggml_backend_reg_dev_get(cpu, 0));
    while (*type && strcmp(ggml_backend_buft_name(*type), "CPU_REPACK") != 0)
        type++;
    must(*type ? LK_OK : LK_ERR_UNSUPPORTED);
    m->repacked_context = ggml_init((struct ggml_init_params){1 << 16, NULL, true});
    m->multiplied = ggml_new_tensor_2d(m->repacked_context, GGML_TYPE_Q4_0, (int64_t)m->width,
                                       (int64_t)GGML_PAD(m->vocab, 8));
    m->repacked_buffer = ggml_backend_alloc_ctx_tensors_from_buft(m->repacked_context, *type);
    must(m->multiplied->extra ? LK_OK : LK_ERR_UNSUPPORTED);
    void *padded = allocate(ggml_nbytes(m->multiplied));
    memcpy(padded, m->recipe.weights->data, ggml_nbytes(m->recipe.weights));
    ggml_backend_tensor_set(m->multiplied, padded, 0, ggml_nbytes(m->multiplied));
    free(padded);
}

/* NULL if the type's blocks do not divide the width. Q4_0 is multiplied repacked. */
matrix *matrix_create(const char *name, const float *values, const float *bias, size_t vocab,
                      size_t width)
{
    const enum ggml_type type = type_named(name);
    if (width % (size_t)ggml_blck_size(type) != 0)
        return NULL;
    ggml_cpu_init();
    matrix *m = allocate(sizeof *m);
    *m = (matrix){.recipe.scale = 1, .vocab = vocab, .width = width};
    const size_t size = vocab * (ggml_row_size(type, (int64_t)width) + 4) + (1 << 16);
    m->context = ggml_init((struct ggml_init_params){.mem_size = size});
    m->recipe.weights = m->multiplied =
        ggml_new_tensor_2d(m->context, type, (int64_t)width, (int64_t)vocab);
#pragma omp parallel for
    for (size_t i = 0; i < vocab; i++)
        ggml_quantize_chunk(type, values, m->multiplied->data, (int64_t)(i * width), 1,
                            (int64_t)width, NULL);
    if (bias) {
        m->recipe.bias = ggml_new_tensor_1d(m->context, GGML_TYPE_F32, (int64_t)vocab);
        memcpy(m->recipe.bias->data, bias, vocab * sizeof *bias);
    }
    if (type == GGML_TYPE_Q4_0)
        repack(m);
    return m;
}

void matrix_destroy(matrix *m)
{
    ggml_backend_buffer_free(m->repacked_buffer);
    ggml_free(m->repacked_context);
    ggml_free(m->context);
    free(m);
}

/* ---- Its product with some states ---- */

typedef struct {
    struct ggml_context *context;
    struct ggml_tensor *states, *logits;
    struct ggml_cgraph *graph;
    struct ggml_cplan plan;
} product;

product *product_open(const matrix *m, size_t n, int threads)
{
    product *p = allocate(sizeof *p);
    const size_t size = n * (m->vocab + m->width + 64) * sizeof(float) + (1 << 20);
    p->context = ggml_init((struct ggml_init_params){.mem_size = size});
    p->states = ggml_new_tensor_2d(p->context, GGML_TYPE_F32, (int64_t)m->width, (int64_t)n);
    struct ggml_tensor *padded = ggml_mul_mat(p->context, m->multiplied, p->states);
    p->logits = ggml_view_2d(p->context, padded, (int64_t)m->vocab, (int64_t)n, padded->nb[1], 0);
    if (m->recipe.bias)
        p->logits = ggml_add_inplace(p->context, p->logits, (struct ggml_tensor *)m->recipe.bias);
    p->graph = ggml_new_graph(p->context);
    ggml_build_forward_expand(p->graph, p->logits);
    p->plan = ggml_graph_plan(p->graph, threads, NULL);
    p->plan.work_data = allocate(p->plan.work_size);
    return p;
}

void product_close(product *p)
{
    free(p->plan.work_data);
    ggml_free(p->context);
    free(p);
}

void step_by_product(product *p, lk_sampler *sampler, const float *states, const double *draws,
                     int32_t *tokens)
{
    memcpy(p->states->data, states, ggml_nbytes(p->states));
    must(ggml_graph_compute(p->graph, &p->plan) == GGML_STATUS_SUCCESS ? LK_OK : LK_ERR_CALLBACK);
    for (size_t i = 0; i < (size_t)p->logits->ne[1]; i++)
        step_on_rows(sampler, (const float *)p->logits->data + i * p->logits->nb[1] / sizeof(float),
                     1, draws + i, tokens + i);
}

/* ---- The same LM head, with an index ---- */

/* float32 goes to the library's scorer, and the other types to ggml's. */
static lk_head_weights weights_of(lk_llama_matmul *scorer)
{
    lk_head_weights weights = lk_llama_scorer_weights(&scorer->scorer);
    if (scorer->formula.weights->type == GGML_TYPE_F32) {
        weights.values = scorer->formula.weights->data;
        weights.read_row = NULL;
    }
    return weights;
}

void save_index(const matrix *m, const float *states, size_t count, double risk, const char *path)
{
    lk_llama_matmul scorer;
    must(lk_llama_matmul_open(&scorer, &m->recipe));
    const lk_head_weights weights = weights_of(&scorer);
    lk_head *head;
    lk_head_info info = {.size = sizeof info};
    must(lk_head_build(&weights, states, count, risk, NULL, &head));
    must(lk_head_describe(head, &info));
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(info.bytes, info.byte_count, 1, file) != 1 || fclose(file) != 0) {
        perror(path);
        exit(1);
    }
    lk_head_destroy(head);
    lk_llama_matmul_close(&scorer);
}

lk_head *head_open(const matrix *m, const void *bytes, size_t size)
{
    lk_llama_matmul scorer;
    lk_head *head;
    must(lk_llama_matmul_open(&scorer, &m->recipe));
    const lk_head_weights weights = weights_of(&scorer);
    must(lk_head_open(&weights, bytes, size, &head));
    lk_llama_matmul_close(&scorer);
    return head;
}

typedef struct {
    size_t n, width;
    lk_llama_matmul scorers[MOST_STATES];
    lk_head_query *queries[MOST_STATES];
    float *rounded;        /* the states, as ggml multiplies them */
    double shared_seconds; /* that the last step spent in the parallel-for */
} screened;

static void run_tasks(void *context, size_t tasks, void (*task)(void *, size_t), void *argument)
{
    const double start = omp_get_wtime();
#pragma omp parallel for num_threads(tasks)
    for (size_t i = 0; i < tasks; i++)
        task(argument, i);
    ((screened *)context)->shared_seconds += omp_get_wtime() - start;
}

screened *screened_open(const matrix *m, const lk_head *head, size_t n, int threads)
{
    must(n <= MOST_STATES ? LK_OK : LK_ERR_ARGUMENT);
    screened *s = allocate(sizeof *s);
    *s = (screened){n, m->width, .rounded = allocate(n * m->width * sizeof(float))};
    for (size_t i = 0; i < n; i++) {
        must(lk_llama_matmul_open(&s->scorers[i], &m->recipe));
        const lk_head_query_options options = {
            .size = sizeof options,
            .threads = {(size_t)threads, run_tasks, s},
            .score = weights_of(&s->scorers[i]).values ? NULL : lk_llama_matmul_score,
            .context = &s->scorers[i]};
        must(lk_head_query_create(head, &options, &s->queries[i]));
    }
    return s;
}

void screened_close(screened *s)
{
    for (size_t i = 0; i < s->n; i++) {
        lk_head_query_destroy(s->queries[i]);
        lk_llama_matmul_close(&s->scorers[i]);
    }
    free(s->rounded);
    free(s);
}

void step_by_head(screened *s, lk_sampler *sampler, const float *states, const double *draws,
                  int32_t *tokens)
{
    s->shared_seconds = 0;
    for (size_t i = 0; i < s->n; i++) {
        memcpy(s->scorers[i].state, states + i * s->width, s->width * sizeof *states);
        lk_llama_matmul_round_state(&s->scorers[i]);
        memcpy(s->rounded + i * s->width, s->scorers[i].state, s->width * sizeof *states);
    }
    lk_row rows[MOST_STATES];
    must(lk_head_rows(s->queries, s->rounded, s->n, rows));
    for (size_t i = 0; i < s->n; i++)
        must(lk_sample_at(sampler, &rows[i], NULL, draws[i], &tokens[i]));
}

/* Of the last step: the tokens scored for each state, and the time on several threads. */
double tokens_scored(const screened *s)
{
    size_t scored = 0;
    for (size_t i = 0; i < s->n; i++) {
        lk_head_report report = {.size = sizeof report};
        must(lk_head_query_report(s->queries[i], &report));
        must(report.breaches == 0 ? LK_OK : LK_ERR_MISMATCH);
        scored += report.scored;
    }
    return (double)scored / (double)s->n;
}

double shared_seconds(const screened *s)
{
    return s->shared_seconds;
}

/* The scorer's whole row for one state of the last step. */
void whole_row(screened *s, size_t i, float *logits)
{
    must(lk_head_logits(s->queries[i], s->rounded + i * s->width, logits));
}
