/* A parallel-for on ggml's threads. Threads of our own would share their cores with ggml's, which
 * spin while they wait. */
#ifndef LOGITKIT_LLAMA_THREADS_H
#define LOGITKIT_LLAMA_THREADS_H

#include <ggml.h>
#include <logitkit/head.h>

typedef struct {
    struct ggml_context *memory;
    struct ggml_cgraph *graph; /* of one node, which runs the tasks */
    int count;
    size_t tasks;
    void (*task)(void *argument, size_t i);
    void *argument;
} lk_llama_threads;

/* The graph points to the struct, which therefore must not be moved afterwards. */
lk_status lk_llama_threads_open(lk_llama_threads *threads);
void lk_llama_threads_close(lk_llama_threads *threads);

/* Sets the number of threads, and returns the parallel-for in the form that logitkit takes. */
lk_head_threads lk_llama_threads_of(lk_llama_threads *threads, int count);

#endif
