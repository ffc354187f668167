#include "team.h"

#include <ggml-cpu.h>

enum { GRAPH_SIZE = 4, SPARE_BYTES = 256 };

static void run_share(struct ggml_tensor *result, const struct ggml_tensor *input, int thread,
                      int threads, void *context)
{
    (void)result, (void)input;
    const lk_llama_team *team = context;
    for (size_t i = (size_t)thread; i < team->tasks; i += (size_t)threads)
        team->task(team->argument, i);
}

/* Every thread starts however few the tasks are: libgomp ends those that a team leaves out. */
static void run(void *context, size_t tasks, void (*task)(void *argument, size_t i), void *argument)
{
    lk_llama_team *team = context;
    team->tasks = tasks;
    team->task = task;
    team->argument = argument;
    struct ggml_cplan plan = ggml_graph_plan(team->graph, team->threads, NULL);
    ggml_graph_compute(team->graph, &plan); /* logitkit notices a task that did not run */
}

lk_status lk_llama_team_open(lk_llama_team *team)
{
    size_t size =
        ggml_graph_overhead_custom(GRAPH_SIZE, false) + 2 * ggml_tensor_overhead() + SPARE_BYTES;
    team->memory = ggml_init((struct ggml_init_params){.mem_size = size});
    if (!team->memory)
        return LK_ERR_MEMORY;
    struct ggml_tensor *unused = ggml_new_tensor_1d(team->memory, GGML_TYPE_F32, 1);
    team->graph = ggml_new_graph_custom(team->memory, GRAPH_SIZE, false);
    ggml_build_forward_expand(
        team->graph, ggml_map_custom1(team->memory, unused, run_share, GGML_N_TASKS_MAX, team));
    return LK_OK;
}

void lk_llama_team_close(lk_llama_team *team)
{
    ggml_free(team->memory);
}

lk_head_threads lk_llama_team_of(lk_llama_team *team, int threads)
{
    team->threads = threads > 0 ? threads : GGML_DEFAULT_N_THREADS; /* as ggml reads it */
    return (lk_head_threads){(size_t)team->threads, run, team};
}
