/* A parallel-for on ggml's threads. Threads of our own would share their cores with ggml's, which
 * spin while they wait. */
#ifndef LOGITKIT_LLAMA_TEAM_H
#define LOGITKIT_LLAMA_TEAM_H

#include <ggml.h>
#include <logitkit/head.h>

typedef struct {
    struct ggml_context *memory;
    struct ggml_cgraph *graph; /* of one node, which runs the tasks */
    int threads;
    size_t tasks;
    void (*task)(void *argument, size_t i);
    void *argument;
} lk_llama_team;

/* The team must stay where it is. */
lk_status lk_llama_team_open(lk_llama_team *team);
void lk_llama_team_close(lk_llama_team *team);

/* Sets the team's size, and describes it to logitkit. */
lk_head_threads lk_llama_team_of(lk_llama_team *team, int threads);

#endif
