/* One step from a hidden state, by ggml's product or by the head. __main__.py times these. */
#include <ggml-cpu.h>
#include <logitkit/head.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void must(lk_status status)
{
    if (status != LK_OK) {
        (void)fprintf(stderr, "bench-head: %s\n", lk_status_string(status));
        exit(1);
    }
}

static void *allocate(size_t size)
{
    void *memory = calloc(size, 1);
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

/* ---- A head in one of ggml's types, with the graph of its product ---- */

typedef struct {
    struct ggml_context *context;
    struct ggml_tensor *weights, *state, *logits;
    struct ggml_cgraph *graph;
    const struct ggml_type_traits_cpu *traits;
    size_t vocab, width;
    const float *bias;
    void *work;
} matrix;

static enum ggml_type type_named(const char *name)
{
    return !strcmp(name, "Q8_0")   ? GGML_TYPE_Q8_0
           : !strcmp(name, "Q6_K") ? GGML_TYPE_Q6_K
           : !strcmp(name, "f16")  ? GGML_TYPE_F16
                                   : GGML_TYPE_F32;
}

/* NULL if the type's blocks do not divide the width. */
matrix *matrix_create(const char *name, const float *values, const float *bias, size_t vocab,
                      size_t width)
{
    const enum ggml_type type = type_named(name);
    if (width % (size_t)ggml_blck_size(type) != 0)
        return NULL;
    ggml_cpu_init();
    matrix *m = allocate(sizeof *m);
    *m = (matrix){
        .traits = ggml_get_type_traits_cpu(type), .vocab = vocab, .width = width, .bias = bias};
    const size_t size = vocab * (ggml_row_size(type, (int64_t)width) + 16) + (1 << 20);
    m->context = ggml_init((struct ggml_init_params){.mem_size = size});
    m->weights = ggml_new_tensor_2d(m->context, type, (int64_t)width, (int64_t)vocab);
#pragma omp parallel for
    for (size_t i = 0; i < vocab; i++)
        ggml_quantize_chunk(type, values, m->weights->data, (int64_t)(i * width), 1, (int64_t)width,
                            NULL);
    m->state = ggml_new_tensor_1d(m->context, GGML_TYPE_F32, (int64_t)width);
    m->logits = ggml_mul_mat(m->context, m->weights, m->state);
    if (bias) {
        struct ggml_tensor *added = ggml_new_tensor_1d(m->context, GGML_TYPE_F32, (int64_t)vocab);
        memcpy(added->data, bias, vocab * sizeof *bias);
        m->logits = ggml_add_inplace(m->context, m->logits, added);
    }
    m->graph = ggml_new_graph(m->context);
    ggml_build_forward_expand(m->graph, m->logits);
    m->work = allocate(1 << 20);
    return m;
}

void matrix_destroy(matrix *m)
{
    ggml_free(m->context);
    free(m->work);
    free(m);
}

int32_t step_on_row(lk_sampler *sampler, const float *logits)
{
    const lk_row row = {.logits = logits, .count = lk_sampler_vocab(sampler)};
    int32_t token;
    must(lk_sample(sampler, &row, NULL, &token));
    return token;
}

int32_t step_by_product(matrix *m, lk_sampler *sampler, const float *state, int threads)
{
    memcpy(m->state->data, state, m->width * sizeof *state);
    struct ggml_cplan plan = ggml_graph_plan(m->graph, threads, NULL);
    plan.work_data = m->work;
    must(ggml_graph_compute(m->graph, &plan) == GGML_STATUS_SUCCESS ? LK_OK : LK_ERR_CALLBACK);
    return step_on_row(sampler, m->logits->data);
}

/* ---- The same head, with an index ---- */

static const char *row_of(const matrix *m, size_t token)
{
    return (const char *)m->weights->data + token * m->weights->nb[1];
}

static bool read_row(void *context, size_t token, float *row)
{
    const matrix *m = context;
    ggml_get_type_traits(m->weights->type)->to_float(row_of(m, token), row, (int64_t)m->width);
    return true;
}

/* float32 goes to our scorer, and the other types to ggml's. */
static lk_head_weights weights_of(matrix *m)
{
    const bool own = m->weights->type == GGML_TYPE_F32;
    return (lk_head_weights){.size = sizeof(lk_head_weights),
                             .vocab = m->vocab,
                             .width = m->width,
                             .values = own ? m->weights->data : NULL,
                             .bias = m->bias,
                             .read_row = own ? NULL : read_row,
                             .context = m};
}

void save_index(matrix *m, const float *states, size_t count, double risk, const char *path)
{
    const lk_head_weights weights = weights_of(m);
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
}

typedef struct {
    const matrix *matrix;
    lk_head *head;
    lk_head_query *query;
    void *rounded; /* the state, in the type that ggml multiplies */
    float *values; /* the same, as floats */
} screened;

static void run_tasks(void *context, size_t tasks, void (*task)(void *, size_t), void *argument)
{
    (void)context;
#pragma omp parallel for num_threads(tasks)
    for (size_t i = 0; i < tasks; i++)
        task(argument, i);
}

static bool score(void *context, const int32_t *ids, size_t n, float *logits)
{
    enum { AHEAD = 2, FAR_AHEAD = 8 };
    const screened *s = context;
    const matrix *m = s->matrix;
    for (size_t i = 0; i < n; i++) {
        for (size_t at = 0; i + AHEAD < n && at < m->weights->nb[1] + 63; at += 64)
            __builtin_prefetch(row_of(m, (size_t)ids[i + AHEAD]) + at);
        if (i + FAR_AHEAD < n)
            __builtin_prefetch(row_of(m, (size_t)ids[i + FAR_AHEAD]));
        m->traits->vec_dot((int)m->width, logits + i, 0, row_of(m, (size_t)ids[i]), 0, s->rounded,
                           0, 1);
        logits[i] += m->bias ? m->bias[ids[i]] : 0;
    }
    return true;
}

screened *screened_open(matrix *m, const void *bytes, size_t size, int threads)
{
    screened *s = allocate(sizeof *s);
    *s = (screened){m, .rounded = allocate(4 * m->width), .values = allocate(4 * m->width)};
    const lk_head_weights weights = weights_of(m);
    const lk_head_query_options options = {.size = sizeof options,
                                           .threads = {(size_t)threads, run_tasks, NULL},
                                           .score = weights.values ? NULL : score,
                                           .context = s};
    must(lk_head_open(&weights, bytes, size, &s->head));
    must(lk_head_query_create(s->head, &options, &s->query));
    return s;
}

void screened_close(screened *s)
{
    lk_head_query_destroy(s->query);
    lk_head_destroy(s->head);
    free(s->rounded);
    free(s->values);
    free(s);
}

/* Rounds a state as ggml's product does, and gives its values. */
static const float *round_state(screened *s, const float *state)
{
    const enum ggml_type type = s->matrix->traits->vec_dot_type;
    const size_t width = s->matrix->width;
    ggml_get_type_traits_cpu(type)->from_float(state, s->rounded, (int64_t)width);
    if (type == GGML_TYPE_F32)
        return state;
    if (type != GGML_TYPE_Q8_K) {
        ggml_get_type_traits(type)->to_float(s->rounded, s->values, (int64_t)width);
        return s->values;
    }
    /* ggml exports no way back from this type. A block is a float and then 256 bytes. */
    for (size_t j = 0; j < width; j++) {
        const int8_t *block = (const int8_t *)s->rounded + j / 256 * ggml_type_size(type);
        float scale;
        memcpy(&scale, block, sizeof scale);
        s->values[j] = scale * block[sizeof scale + j % 256];
    }
    return s->values;
}

int32_t step_by_head(screened *s, lk_sampler *sampler, const float *state)
{
    lk_row row;
    int32_t token;
    must(lk_head_row(s->query, round_state(s, state), &row));
    must(lk_sample(sampler, &row, NULL, &token));
    return token;
}

size_t tokens_scored(const screened *s)
{
    lk_head_report report = {.size = sizeof report};
    must(lk_head_query_report(s->query, &report));
    return report.scored;
}

/* `settings` is like "top_k=40 min_p=0.05", over the llama.cpp preset. */
lk_sampler *sampler_create(size_t vocab, const char *settings)
{
    lk_sampler *sampler;
    must(lk_sampler_create(vocab, 1, &sampler));
    must(lk_sampler_preset(sampler, "llama.cpp"));
    char name[32], value[32];
    for (int used; sscanf(settings, " %31[^=]=%31s%n", name, value, &used) == 2; settings += used) {
        lk_param param;
        must(lk_param_find(name, &param));
        must(lk_sampler_set(sampler, param, strtod(value, NULL)));
    }
    return sampler;
}
