/* A split row against gathering it. It prints CSV, and run.sh starts the timed ranks.
 *
 *     logitkit-bench-shards count [ROWS VOCAB FOLDER]   rounds and bytes, for 2, 8 and 64 ranks
 *     logitkit-bench-shards listen|connect ADDRESS PORT   time, as one of two ranks over TCP */
#include "../harness/harness.h"

#include <arpa/inet.h>
#include <errno.h>
#include <logitkit/shard.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { VOCAB = 128256, MOST_RANKS = 64, TURNS = 320 };

static const struct {
    const char *name, *rows, *preset;
    double temperature, top_k, top_p, min_p, typical_p;
    const char *targets; /* for the rounds, a rank's bytes, and all ranks' share of the row */
} steps[] = {
    {"greedy", "medium-low", "transformers", 0, 0, 1, 0, 1, ",,"},
    {"chat", "medium-low", "llama.cpp", 0.8, 40, 0.95, 0.05, 1, "≤ 1,≤ 1024,"},
    {"plain draw", "broad-low", "transformers", 1, 0, 1, 0, 1, "≤ 6,,≤ 2"},
    {"top_p 0.9", "narrow-low", "transformers", 1, 0, 0.9, 0, 1, "≤ 6,,≤ 2"},
    {"top_p 0.9", "broad-low", "transformers", 1, 0, 0.9, 0, 1, "≤ 6,,≤ 2"},
    {"top_p 0.9", "flat-low", "transformers", 1, 0, 0.9, 0, 1, "≤ 6,,≤ 2"},
    {"typical_p 0.9", "broad-low", "transformers", 1, 0, 1, 0, 0.9, ",,"},
};

static lk_sampler *sampler_for(size_t step, size_t vocab)
{
    const lk_param params[] = {LK_TEMPERATURE, LK_TOP_K, LK_TOP_P, LK_MIN_P, LK_TYPICAL_P};
    const double values[] = {steps[step].temperature, steps[step].top_k, steps[step].top_p,
                             steps[step].min_p, steps[step].typical_p};
    lk_sampler *s;
    bench_must(lk_sampler_create(vocab, 1, &s), "create");
    bench_must(lk_sampler_preset(s, steps[step].preset), "preset");
    for (size_t i = 0; i < BENCH_COUNT(params); i++)
        bench_must(lk_sampler_set(s, params[i], values[i]), "set");
    return s;
}

static const char *logits_at(const bench_rows *rows, size_t turn, size_t id)
{
    return (const char *)rows->typed +
           (turn % rows->count * rows->vocab + id) * rows_element_size(rows->dtype);
}

/* ---- Counting, with a thread for each rank ---- */

typedef struct {
    size_t rank, ranks, step;
    const bench_rows *rows;
    size_t rounds, most_rounds, bytes, most_bytes;
} counter;

static pthread_barrier_t barrier;
static const void *offered[MOST_RANKS];

static bool gather_in_memory(void *context, const void *mine, void *all, size_t size)
{
    counter *c = context;
    offered[c->rank] = mine;
    pthread_barrier_wait(&barrier);
    for (size_t rank = 0; rank < c->ranks; rank++)
        memcpy((char *)all + rank * size, offered[rank], size);
    pthread_barrier_wait(&barrier);
    c->rounds++;
    c->bytes += size;
    return true;
}

static void *count_rank(void *context)
{
    counter *c = context;
    const size_t vocab = c->rows->vocab, start = vocab * c->rank / c->ranks;
    lk_sampler *s = sampler_for(c->step, vocab);
    lk_group *group;
    bench_must(lk_group_create(c->rank, c->ranks, gather_in_memory, c, &group), "group");
    for (size_t turn = 0; turn < c->rows->count; turn++) {
        const lk_row slice = {logits_at(c->rows, turn, start),
                              vocab * (c->rank + 1) / c->ranks - start, .dtype = c->rows->dtype};
        const counter before = *c;
        int32_t token;
        bench_must(lk_sample_shard(group, s, &slice, start, &token), "a split row");
        if (c->rounds - before.rounds > c->most_rounds)
            c->most_rounds = c->rounds - before.rounds;
        if (c->bytes - before.bytes > c->most_bytes)
            c->most_bytes = c->bytes - before.bytes;
    }
    lk_group_destroy(group);
    lk_sampler_destroy(s);
    return NULL;
}

static void count_step(size_t step, const char *name, const bench_rows *rows, size_t ranks)
{
    counter counters[MOST_RANKS];
    pthread_t threads[MOST_RANKS];
    pthread_barrier_init(&barrier, NULL, (unsigned)ranks);
    for (size_t rank = 0; rank < ranks; rank++) {
        counters[rank] = (counter){rank, ranks, step, .rows = rows};
        if (pthread_create(&threads[rank], NULL, count_rank, &counters[rank]))
            bench_fail("no thread");
    }
    for (size_t rank = 0; rank < ranks; rank++)
        pthread_join(threads[rank], NULL);
    pthread_barrier_destroy(&barrier);
    const counter *c = &counters[0];
    const double n = (double)rows->count, row = (double)rows->vocab * sizeof(float);
    printf("%s,%s,%zu,%f,%f,%zu,%zu,%f,%s\n", steps[step].name, name, ranks, (double)c->rounds / n,
           (double)c->bytes / n, c->most_rounds, c->most_bytes,
           100 * (double)(c->most_bytes * ranks) / row, steps[step].targets);
}

static void count(const char *real, size_t vocab, const char *folder)
{
    puts("step,rows,ranks,mean rounds,mean bytes,rounds,bytes a rank,% of the row,"
         "rounds target,bytes a rank target,% of the row target");
    for (size_t step = 0; step < BENCH_COUNT(steps); step++) {
        const char *name = real ? real : steps[step].rows;
        if (real && step && !strcmp(steps[step].name, steps[step - 1].name))
            continue;
        for (size_t ranks = 2; ranks <= MOST_RANKS; ranks *= ranks == 2 ? 4 : 8)
            count_step(step, name, rows_get(name, vocab, LK_F32, folder), ranks);
    }
}

/* ---- Timing, over TCP ---- */

static int peer;
static size_t own_rank;

static void open_link(const char *host, const char *port)
{
    struct sockaddr_in address = {AF_INET, .sin_port = htons((uint16_t)strtol(port, NULL, 10))};
    const struct sockaddr *to = (const struct sockaddr *)&address;
    if (inet_pton(AF_INET, host, &address.sin_addr) != 1)
        bench_fail("%s is no IPv4 address", host);
    peer = socket(AF_INET, SOCK_STREAM, 0);
    if (own_rank == 0 && !bind(peer, to, sizeof address) && !listen(peer, 1))
        peer = accept(peer, NULL, NULL);
    else if (own_rank == 0)
        bench_fail("cannot listen: %s", strerror(errno));
    for (int tries = 0; own_rank == 1 && connect(peer, to, sizeof address); tries++) {
        if (tries == 50)
            bench_fail("cannot connect: %s", strerror(errno));
        nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
    }
    setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

/* Both ways at once. It polls, as MPI does, so that no side waits to be woken. */
static bool swap_bytes(const char *out, char *in, size_t size)
{
    for (size_t sent = 0, received = 0; sent < size || received < size;) {
        const bool sends = sent < size, receives = received < size;
        const ssize_t gone = sends ? send(peer, out + sent, size - sent, MSG_DONTWAIT) : 0;
        if (gone < 0 && errno != EAGAIN)
            return false;
        const ssize_t come =
            receives ? recv(peer, in + received, size - received, MSG_DONTWAIT) : 0;
        if (receives && (come == 0 || (come < 0 && errno != EAGAIN)))
            return false;
        sent += gone > 0 ? (size_t)gone : 0;
        received += come > 0 ? (size_t)come : 0;
    }
    return true;
}

static bool gather_over_tcp(void *context, const void *mine, void *all, size_t size)
{
    (void)context;
    memcpy((char *)all + own_rank * size, mine, size);
    return swap_bytes(mine, (char *)all + (1 - own_rank) * size, size);
}

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The two ways take turns. The gathered half lands beside this rank's own, with no copy. A step's
 * time is that of the slower rank. */
static void time_step(lk_group *group, size_t step, lk_dtype dtype)
{
    enum { SPLIT, GATHERED, WAYS };
    const bench_rows *rows = rows_get(steps[step].rows, VOCAB, dtype, NULL);
    const size_t start = own_rank * VOCAB / 2, size = VOCAB / 2 * rows_element_size(dtype);
    char *row = bench_alloc(2, size), *mine = row + own_rank * size;
    const lk_row slice = {mine, VOCAB / 2, .dtype = dtype}, whole = {row, VOCAB, .dtype = dtype};
    lk_sampler *samplers[WAYS] = {sampler_for(step, VOCAB), sampler_for(step, VOCAB)};
    double times[WAYS][TURNS], theirs[WAYS][TURNS];
    for (size_t turn = 0; turn < TURNS; turn++) {
        int32_t tokens[WAYS] = {0};
        for (int way = 0; way < WAYS; way++) {
            memcpy(mine, logits_at(rows, turn, start), size);
            bool linked = swap_bytes("", &(char){0}, 1); /* so that both begin together */
            const double began = microseconds();
            linked &= way == SPLIT || swap_bytes(mine, row + (1 - own_rank) * size, size);
            bench_must(!linked ? LK_ERR_CALLBACK
                       : way == SPLIT
                           ? lk_sample_shard(group, samplers[way], &slice, start, &tokens[way])
                           : lk_sample(samplers[way], &whole, NULL, &tokens[way]),
                       "a step");
            bench_must(lk_sampler_accept(samplers[way], tokens[way]), "accept");
            times[way][turn] = microseconds() - began;
        }
        if (tokens[SPLIT] != tokens[GATHERED])
            bench_fail("%s: the tokens differ", steps[step].name);
    }
    if (!swap_bytes((const char *)times, (char *)theirs, sizeof times))
        bench_fail("the peer has gone");
    for (int way = 0; way < WAYS; way++) {
        for (size_t turn = 0; turn < TURNS; turn++)
            if (theirs[way][turn] > times[way][turn])
                times[way][turn] = theirs[way][turn];
        qsort(times[way], TURNS, sizeof(double), ascending);
        lk_sampler_destroy(samplers[way]);
    }
    const double *split = times[SPLIT], *gathered = times[GATHERED];
    if (own_rank == 1)
        printf("%s,%s,%s,%f,%f,%f,%f,%f\n", steps[step].name, steps[step].rows,
               dtype == LK_F32 ? "f32" : "bf16", split[TURNS / 2], split[TURNS * 99 / 100],
               gathered[TURNS / 2], gathered[TURNS * 99 / 100],
               gathered[TURNS / 2] / split[TURNS / 2]);
    free(row);
}

static void time_steps(void)
{
    lk_group *group;
    bench_must(lk_group_create(own_rank, 2, gather_over_tcp, NULL, &group), "group");
    if (own_rank == 1)
        puts("step,rows,type,split µs,split p99,gathered µs,gathered p99,times");
    for (int half = 0; half < 2; half++)
        for (size_t step = 0; step < BENCH_COUNT(steps); step++)
            time_step(group, step, half ? LK_BF16 : LK_F32);
    lk_group_destroy(group);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    own_rank = !strcmp(mode, "connect");
    if (!strcmp(mode, "count") && argc == 2) {
        count(NULL, VOCAB, NULL);
    } else if (!strcmp(mode, "count") && argc == 5) {
        count(argv[2], strtoul(argv[3], NULL, 10), argv[4]);
    } else if ((own_rank || !strcmp(mode, "listen")) && argc == 4) {
        open_link(argv[2], argv[3]);
        time_steps();
    } else {
        bench_fail("usage: %s count [ROWS VOCAB FOLDER] | listen|connect ADDRESS PORT", argv[0]);
    }
    return 0;
}
