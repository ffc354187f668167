/* Work on a context's own CPU backend, and so on its threads, with or without OpenMP. Threads of
 * ours would share their cores with ggml's, which spin while they wait. */
#ifndef LOGITKIT_PLUGIN_BACKEND_H
#define LOGITKIT_PLUGIN_BACKEND_H

#include "tail.h"

#include <logitkit/head.h>

typedef struct {
    ggml_backend *cpu;
    ggml_context *memory;
    ggml_graph *task_graph, *node_graph; /* each of one node */

    ggml_tensor *state, *nodes[LKP_LONGEST_TAIL]; /* copies of the tail's */
    size_t length;

    size_t tasks; /* of the parallel-for that is running */
    void (*task)(void *argument, size_t i);
    void *argument;
} lkp_backend;

/* Do not move the struct afterwards. Close it after a failure too. */
bool lkp_backend_open(lkp_backend *backend, const lkp_tail *tail);
void lkp_backend_close(lkp_backend *backend);

/* A parallel-for. */
lk_head_threads lkp_backend_threads(lkp_backend *backend, int32_t count);

/* Runs a tail that was skipped. These are llama.cpp's own nodes, on its own weights and in its own
 * batch, so the logits are bit for bit those that it would have computed. */
void lkp_backend_run_tail(lkp_backend *backend, float *states, size_t outputs, float *logits);

#endif
