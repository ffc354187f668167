#include "threads.h"

#include <ggml-cpu.h>

enum { GRAPH_SIZE = 4, SPARE_BYTES = 256 };

static void run_share(struct ggml_tensor *result, const struct ggml_tensor *input, int thread,
                      int count, void *context)
{
    (void)result, (void)input;
    const lk_llama_threads *threads = context;
    for (size_t i = (size_t)thread; i < threads->tasks; i += (size_t)count)
        threads->task(threads->argument, i);
}

/* All threads are used, however few the tasks are. If an OpenMP region asked for fewer, libgomp
 * would end the others, and the next llama_decode would have to start them again. */
static void run(void *context, size_t tasks, void (*task)(void *argument, size_t i), void *argument)
{
    lk_llama_threads *threads = context;
    threads->tasks = tasks;
    threads->task = task;
    threads->argument = argument;
    struct ggml_cplan plan = ggml_graph_plan(threads->graph, threads->count, NULL);
    ggml_graph_compute(threads->graph, &plan); /* logitkit checks that every task ran */
}

lk_status lk_llama_threads_open(lk_llama_threads *threads)
{
    size_t size =
        ggml_graph_overhead_custom(GRAPH_SIZE, false) + 2 * ggml_tensor_overhead() + SPARE_BYTES;
    threads->memory = ggml_init((struct ggml_init_params){.mem_size = size});
    if (!threads->memory)
        return LK_ERR_MEMORY;
    struct ggml_tensor *unused = ggml_new_tensor_1d(threads->memory, GGML_TYPE_F32, 1);
    threads->graph = ggml_new_graph_custom(threads->memory, GRAPH_SIZE, false);
    ggml_build_forward_expand(threads->graph, ggml_map_custom1(threads->memory, unused, run_share,
                                                               GGML_N_TASKS_MAX, threads));
    return LK_OK;
}

void lk_llama_threads_close(lk_llama_threads *threads)
{
    ggml_free(threads->memory);
}

lk_head_threads lk_llama_threads_of(lk_llama_threads *threads, int count)
{
    threads->count = count > 0 ? count : GGML_DEFAULT_N_THREADS; /* as ggml does */
    return (lk_head_threads){(size_t)threads->count, run, threads};
}
