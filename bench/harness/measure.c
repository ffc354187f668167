/* The timing loop. Contestants take short bursts in rounds, so that a change in the machine's
 * speed reaches them all alike. Every call is timed by itself, and every answer is checked. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BURST_CALLS = 16, LEAST_SAMPLES = 16, MAX_SAMPLES = 1 << 16 };
#define BURST_SECONDS 2e-3

typedef struct {
    const bench_contestant *contestant;
    void *state;
    bool is_subject;
    uint64_t *digests; /* the right one for each turn */
    size_t turn, samples, allocations;
    double *seconds;
} entrant;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void flush(const bench_case *c, const entrant *e)
{
    memory_flush_owned(e);
    memory_flush(c->floats, c->vocab * sizeof(float));
    memory_flush(c->row.logits, c->vocab * rows_element_size(c->row.dtype));
    memory_flush(c->row.allowed, c->row.allowed_words * sizeof(uint32_t));
}

/* Runs the entrant's next turn, and leaves its time after the samples so far. */
static lk_status call(const bench_case *c, entrant *e, bool cold)
{
    if (e->is_subject)
        bench_write_row(c, e->turn);
    else
        case_write_floats(e->turn);
    memory_set_owner(e);
    if (e->contestant->prepare)
        e->contestant->prepare(e->state, e->turn);
    if (cold)
        flush(c, e);

    size_t allocations = memory_allocations();
    double start = now();
    lk_status status = e->contestant->run(e->state);
    e->seconds[e->samples] = now() - start;
    e->allocations += memory_allocations() - allocations;
    memory_set_owner(NULL);
    return status;
}

static void learn_digests(const bench_case *c, entrant *e)
{
    e->digests = bench_alloc(c->turns, sizeof *e->digests);
    BENCH_MUST(lk_backend_select("scalar"));
    for (e->turn = 0; e->turn < c->turns; e->turn++) {
        bench_must(call(c, e, false), c->workload->name);
        e->digests[e->turn] = e->contestant->digest(e->state);
    }
    e->turn = 0;
    BENCH_MUST(lk_backend_select(c->backend));
}

static bool take_turn(const bench_case *c, entrant *e, measurement *out)
{
    lk_status status = call(c, e, c->cold);
    bool right =
        status == LK_OK && (e->digests ? e->contestant->digest(e->state) == e->digests[e->turn]
                                       : e->contestant->check(e->state, e->turn));
    if (!right)
        snprintf(out->error, sizeof out->error, "%s at turn %zu: %s", e->contestant->name, e->turn,
                 status == LK_OK ? "a wrong answer" : lk_status_string(status));
    e->turn = (e->turn + 1) % c->turns;
    return right;
}

static void enter(const bench_case *c, const bench_contestant *contestant, entrant *entrants,
                  measurement *out)
{
    if (out->count == MAX_CONTESTANTS)
        bench_fail("%s has too many rivals", c->workload->name);
    entrant *e = &entrants[out->count];
    *e = (entrant){.contestant = contestant, .is_subject = out->count == 0};
    memory_set_owner(e);
    e->state = contestant->open(c);
    memory_set_owner(NULL);
    if (!e->state && e->is_subject)
        bench_fail("%s cannot run this case", c->workload->name);
    if (!e->state)
        return;
    out->count++;
    e->seconds = bench_alloc(MAX_SAMPLES + BURST_CALLS, sizeof *e->seconds);
    if (contestant->digest)
        learn_digests(c, e);
    take_turn(c, e, out); /* not counted: it pays for page faults and lazy set-up */
    e->allocations = 0;
}

static bool names(const char *list, const char *name)
{
    char padded_list[256], padded_name[64];
    snprintf(padded_list, sizeof padded_list, " %s ", list ? list : "");
    snprintf(padded_name, sizeof padded_name, " %s ", name);
    return strstr(padded_list, padded_name);
}

static void burst(const bench_case *c, entrant *e, measurement *out)
{
    double end = now() + BURST_SECONDS;
    for (int i = 0; i < BURST_CALLS && e->samples < MAX_SAMPLES && take_turn(c, e, out); i++) {
        e->samples++;
        if (now() > end)
            break;
    }
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static timing summarise(entrant *e)
{
    qsort(e->seconds, e->samples, sizeof *e->seconds, ascending);
    return (timing){.name = e->contestant->name,
                    .samples = e->samples,
                    .median = e->seconds[e->samples / 2],
                    .p99 = e->seconds[e->samples * 99 / 100]};
}

void measure(const bench_case *c, bool with_rivals, double seconds, measurement *out)
{
    entrant entrants[MAX_CONTESTANTS];
    *out = (measurement){0};
    enter(c, c->workload->subject, entrants, out);
    enter(c, &read_floor, entrants, out);
    enter(c, &exp_floor, entrants, out);
    for (size_t i = 0; with_rivals && registry_rival(i); i++)
        if (names(c->workload->rivals, registry_rival(i)->name))
            enter(c, registry_rival(i), entrants, out);

    double end = now() + seconds;
    for (bool enough = false; !enough && !out->error[0];) {
        enough = now() > end;
        for (size_t i = 0; i < out->count; i++) {
            burst(c, &entrants[i], out);
            enough = enough && entrants[i].samples >= LEAST_SAMPLES;
        }
    }

    if (entrants[0].samples)
        out->allocations =
            (entrants[0].allocations + entrants[0].samples - 1) / entrants[0].samples;
    for (size_t i = 0; i < out->count; i++) {
        out->timings[i] = summarise(&entrants[i]);
        entrants[i].contestant->close(entrants[i].state);
        free(entrants[i].seconds);
        free(entrants[i].digests);
    }
}
