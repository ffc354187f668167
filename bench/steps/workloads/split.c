/* A row that is split between two ranks, beside gathering it and calling lk_sample. The ranks are
 * two threads, joined by TCP over this machine's loopback. */
#include "bench.h"

#include <arpa/inet.h>
#include <errno.h>
#include <logitkit/shard.h>
#include <netinet/tcp.h>
#include <omp.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

enum { RANKS = 2 };

typedef struct {
    size_t number;
    int socket;
    char *row; /* its own half, in its place beside room for the other's */
    lk_group *group;
    lk_sampler *sampler;
    int32_t token;
    lk_status status;
} rank;

/* Both ways at once. It polls, as MPI does, so that no side waits to be woken. */
static bool swap_bytes(int peer, const char *out, char *in, size_t size)
{
    for (size_t sent = 0, received = 0; sent < size || received < size; sched_yield()) {
        const ssize_t gone = sent < size ? send(peer, out + sent, size - sent, MSG_DONTWAIT) : 0;
        if (gone < 0 && errno != EAGAIN)
            return false;
        const bool receives = received < size;
        const ssize_t come =
            receives ? recv(peer, in + received, size - received, MSG_DONTWAIT) : 0;
        if (receives && (come == 0 || (come < 0 && errno != EAGAIN)))
            return false;
        sent += gone > 0 ? (size_t)gone : 0;
        received += come > 0 ? (size_t)come : 0;
    }
    return true;
}

static bool all_gather(void *context, const void *mine, void *all, size_t size)
{
    const rank *r = context;
    memmove((char *)all + r->number * size, mine, size);
    return swap_bytes(r->socket, mine, (char *)all + (1 - r->number) * size, size);
}

static void link_ranks(rank *ranks)
{
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *at = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    ranks[1].socket = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, at, size) || listen(listener, 1) || getsockname(listener, at, &size) ||
        connect(ranks[1].socket, at, size) || (ranks[0].socket = accept(listener, NULL, NULL)) < 0)
        bench_fail("cannot link two ranks over the loopback: %s", strerror(errno));
    close(listener);
    for (size_t i = 0; i < RANKS; i++)
        setsockopt(ranks[i].socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

/* An odd vocabulary leaves the second half padded. */
static size_t half_of(const bench_job *j)
{
    return (j->vocab + 1) / 2;
}

static void write_halves(bench_job *j)
{
    const size_t size = j->rows->element_size, half = half_of(j) * size;
    const char *row = (const char *)j->rows->typed + j->turn % j->rows->count * j->vocab * size;
#pragma omp parallel num_threads(RANKS)
    {
        if (omp_get_num_threads() != RANKS)
            bench_fail("%s needs two threads", j->name);
        rank *r = (rank *)j->state + omp_get_thread_num();
        memcpy(r->row + r->number * half, row + r->number * half,
               r->number ? j->vocab * size - half : half);
        BENCH_MUST(lk_sampler_seed(r->sampler, j->turn, 0));
    }
}

static lk_status step(bench_job *j, bool split)
{
    rank *ranks = j->state;
    const size_t half = half_of(j), bytes = half * j->rows->element_size;
#pragma omp parallel num_threads(RANKS)
    {
        rank *r = &ranks[omp_get_thread_num()];
        const lk_row slice = {r->row + r->number * bytes, half, j->row.dtype};
        const lk_row whole = {r->row, j->vocab, j->row.dtype};
        if (split)
            r->status = lk_sample_shard(r->group, r->sampler, &slice, r->number * half, &r->token);
        else if (all_gather(r, slice.logits, r->row, bytes))
            r->status = lk_sample(r->sampler, &whole, NULL, &r->token);
        else
            r->status = LK_ERR_CALLBACK;
    }
    return ranks[0].status != LK_OK ? ranks[0].status : ranks[1].status;
}

static lk_status split(bench_job *j)
{
    return step(j, true);
}

static lk_status gather(bench_job *j)
{
    return step(j, false);
}

static bool drew_the_whole_rows_token(bench_job *j)
{
    const rank *ranks = j->state;
    const lk_row row = {j->rows->floats + j->turn % j->rows->count * j->vocab, j->vocab};
    BENCH_MUST(lk_sampler_seed(j->sampler, j->turn, 0));
    BENCH_MUST(lk_sample(j->sampler, &row, NULL, &j->token));
    return ranks[0].token == j->token && ranks[1].token == j->token;
}

static bool open_ranks(bench_job *j)
{
    if (j->workload->code.call != split)
        return false;
    rank *ranks = j->state = bench_alloc(j, RANKS, sizeof *ranks);
    for (size_t i = 0; i < RANKS; i++) {
        ranks[i] = (rank){i, .row = bench_alloc(j, RANKS * half_of(j), j->rows->element_size),
                          .sampler = bench_sampler(j, j->vocab)};
        BENCH_MUST(lk_group_create(i, RANKS, all_gather, &ranks[i], &ranks[i].group));
    }
    link_ranks(ranks);
    return true;
}

static void close_ranks(bench_job *j)
{
    for (rank *r = j->state, *end = r + RANKS; r < end; r++) {
        close(r->socket);
        lk_group_destroy(r->group);
        lk_sampler_destroy(r->sampler);
    }
}

#define RANKED open_ranks, write_halves, drew_the_whole_rows_token, close_ranks

static const bench_contestant gathered = {"gathering", gather, RANKED};
BENCH_RIVAL(gathered)

/* clang-format off */
static const bench_workload splits[] = {
    {{"split_greedy", split, RANKED}, "medium-low", "temperature=0", 0, "greedy", .threads = true},
    {{"split_chat", split, RANKED}, "medium-low", BENCH_CHAT, 0, "chat", .threads = true},
    {{"split_top_p", split, RANKED}, "narrow-low,broad-low", "top_p=0.9", 0, "top-p 0.9", .threads = true},
    {{"split_typical", split, RANKED}, "broad-low", "typical_p=0.9", 0, "typical-p 0.9", .threads = true},
    {{"split_draw", split, RANKED}, "broad-low", "", 0, "a draw with no cut", .threads = true},
};
/* clang-format on */
BENCH_WORKLOADS(splits)
