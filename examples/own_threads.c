/* A batch on an engine's own threads. That takes the core library alone, with no OpenMP and no
 * hwloc: each sequence has a sampler, and each thread a workspace. */
#define _POSIX_C_SOURCE 200809L

#include <logitkit/logitkit.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VOCAB = 32000, ROWS = 16, STEPS = 8, MOST_THREADS = 4 };

static struct {
    float logits[ROWS][VOCAB];
    lk_sampler *samplers[ROWS];
    int32_t tokens[ROWS];
    lk_status statuses[ROWS];

    atomic_size_t next_row;
    pthread_barrier_t begun, ended;
} batch;

static void must(bool succeeded, const char *what)
{
    if (!succeeded) {
        fprintf(stderr, "own_threads: cannot %s\n", what);
        exit(EXIT_FAILURE);
    }
}

/* Threads take rows one by one, because rows differ in cost. */
static void sample_rows(lk_workspace *ws)
{
    for (size_t i; (i = batch.next_row++) < ROWS;) {
        lk_row row = {.logits = batch.logits[i], .count = VOCAB};
        batch.statuses[i] = lk_sample(batch.samplers[i], &row, ws, &batch.tokens[i]);
        if (batch.statuses[i] == LK_OK)
            batch.statuses[i] = lk_sampler_accept(batch.samplers[i], batch.tokens[i]);
    }
}

static void *work(void *unused)
{
    lk_workspace *ws;
    must(lk_workspace_create(VOCAB, &ws) == LK_OK, "make a workspace");
    for (size_t step = 0; step < STEPS; step++) {
        pthread_barrier_wait(&batch.begun);
        sample_rows(ws);
        pthread_barrier_wait(&batch.ended);
    }
    lk_workspace_destroy(ws);
    return unused;
}

/* Stands in for a model. */
static void forward(size_t step)
{
    for (size_t i = 0; i < ROWS; i++)
        for (size_t id = 0; id < VOCAB; id++)
            batch.logits[i][id] = (float)((id + step) * (2 * i + 7919) % 1009) / 50;
}

static void generate(unsigned threads, int32_t tokens[STEPS][ROWS])
{
    for (size_t i = 0; i < ROWS; i++)
        must(lk_sampler_create(VOCAB, i, &batch.samplers[i]) == LK_OK &&
                 lk_sampler_preset(batch.samplers[i], i % 2 ? "story" : "code") == LK_OK,
             "make a sampler");
    must(pthread_barrier_init(&batch.begun, NULL, threads + 1) == 0 &&
             pthread_barrier_init(&batch.ended, NULL, threads + 1) == 0,
         "make a barrier");
    pthread_t workers[MOST_THREADS];
    for (size_t t = 0; t < threads; t++)
        must(pthread_create(&workers[t], NULL, work, NULL) == 0, "start a thread");

    for (size_t step = 0; step < STEPS; step++) {
        forward(step);
        batch.next_row = 0;
        pthread_barrier_wait(&batch.begun);
        pthread_barrier_wait(&batch.ended);
        for (size_t i = 0; i < ROWS; i++)
            must(batch.statuses[i] == LK_OK, "sample a row");
        memcpy(tokens[step], batch.tokens, sizeof batch.tokens);
    }

    for (size_t t = 0; t < threads; t++)
        pthread_join(workers[t], NULL);
    pthread_barrier_destroy(&batch.begun);
    pthread_barrier_destroy(&batch.ended);
    for (size_t i = 0; i < ROWS; i++)
        lk_sampler_destroy(batch.samplers[i]);
}

int main(void)
{
    int32_t on_one[STEPS][ROWS], on_many[STEPS][ROWS];
    generate(1, on_one);
    generate(MOST_THREADS, on_many);
    bool same = memcmp(on_one, on_many, sizeof on_one) == 0;
    printf("%d sequences of %d tokens: %s on 1 thread and on %d\n", ROWS, STEPS,
           same ? "the same" : "different", MOST_THREADS);
    return same ? EXIT_SUCCESS : EXIT_FAILURE;
}
