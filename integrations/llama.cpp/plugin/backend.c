#include "backend.h"

#include <string.h>

enum { MEMORY = 1 << 16, GRAPH_SIZE = 4 };

static void run_share(ggml_tensor *result, const ggml_tensor *input, int thread, int threads,
                      void *context)
{
    (void)result, (void)input;
    const lkp_backend *backend = context;
    for (size_t i = (size_t)thread; i < backend->tasks; i += (size_t)threads)
        backend->task(backend->argument, i);
}

static void run_tasks(void *context, size_t tasks, void (*task)(void *argument, size_t i),
                      void *argument)
{
    lkp_backend *backend = context;
    backend->tasks = tasks;
    backend->task = task;
    backend->argument = argument;
    /* The status can be dropped: logitkit checks that every task ran. */
    lkp_host.ggml_backend_graph_compute(backend->cpu, backend->task_graph);
}

lk_head_threads lkp_backend_threads(lkp_backend *backend, int32_t count)
{
    return count > 1 ? (lk_head_threads){(size_t)count, run_tasks, backend} : (lk_head_threads){0};
}

/* A node that does what `original` does, but in memory of ours. */
static ggml_tensor *copy_of(ggml_context *memory, const ggml_tensor *original)
{
    ggml_tensor *copy = lkp_host.ggml_new_tensor_2d(memory, GGML_F32, 1, 1);
    *copy = *original;
    copy->buffer = NULL;
    copy->view_src = NULL;
    return copy;
}

bool lkp_backend_open(lkp_backend *backend, const lkp_tail *tail)
{
    const struct lkp_host *h = &lkp_host;
    ggml_context *memory = h->ggml_init((ggml_init_params){.size = MEMORY});
    *backend = (lkp_backend){.cpu = tail->backend, .memory = memory, .length = tail->length};
    if (!memory)
        return false;
    backend->node_graph = h->ggml_new_graph_custom(memory, GRAPH_SIZE, false);
    backend->task_graph = h->ggml_new_graph_custom(memory, GRAPH_SIZE, false);
    ggml_tensor *unused = h->ggml_new_tensor_2d(memory, GGML_F32, 1, 1);
    h->ggml_build_forward_expand(
        backend->task_graph,
        h->ggml_map_custom1(memory, unused, run_share, GGML_ALL_THREADS, backend));

    backend->state = copy_of(memory, tail->state);
    backend->state->op = GGML_NO_OP;
    memset(backend->state->src, 0, sizeof backend->state->src);
    for (size_t i = 0; i < tail->length; i++) {
        backend->nodes[i] = copy_of(memory, tail->nodes[i]);
        if (i > 0)
            backend->nodes[i]->src[0] = backend->nodes[i - 1];
    }
    backend->nodes[0]->src[1] = backend->state;
    return true;
}

void lkp_backend_close(lkp_backend *backend)
{
    if (backend->memory)
        lkp_host.ggml_free(backend->memory);
}

static void point_at(ggml_tensor *tensor, float *rows, size_t count)
{
    tensor->data = rows;
    tensor->ne[1] = (int64_t)count;
    tensor->nb[1] = (size_t)tensor->ne[0] * sizeof(float);
    tensor->nb[2] = tensor->nb[3] = count * tensor->nb[1];
}

/* One node at a time: ggml asks a program's abort callback after each, and would drop the rest. */
void lkp_backend_run_tail(lkp_backend *backend, float *states, size_t outputs, float *logits)
{
    point_at(backend->state, states, outputs);
    for (size_t i = 0; i < backend->length; i++) {
        point_at(backend->nodes[i], logits, outputs);
        lkp_host.ggml_graph_clear(backend->node_graph);
        lkp_host.ggml_graph_add_node(backend->node_graph, backend->nodes[i]);
        lkp_host.ggml_backend_graph_compute(backend->cpu, backend->node_graph);
    }
}
