/* The timing loop. Google Benchmark counts the library's calls. The floors and rivals take short
 * bursts between them, so that a change in the machine's speed reaches them all alike. Every call
 * is timed by itself, and every answer is checked. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_CONTESTANTS = 12, BURST_CALLS = 16, LEAST_SAMPLES = 16, KEPT_SAMPLES = 1 << 16 };
#define BURST_SECONDS 2e-3

typedef struct {
    const bench_contestant *contestant;
    void *state;
    uint64_t *digests; /* the right one for each turn */
    size_t turn, samples, allocations;
    double *seconds; /* of the latest samples */
    double spent;    /* on its bursts, with their untimed parts */
} entrant;

static const bench_case *c;
static entrant entrants[MAX_CONTESTANTS]; /* the subject, R, E, then the rivals */
static entrant *const subject = entrants;
static size_t entrant_count, last_iterations;
static char error[160]; /* empty unless an answer was wrong */

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void prepare(entrant *e, bool cold)
{
    if (e == subject)
        bench_write_row(c, e->turn);
    else
        case_write_floats(e->turn);
    memory_set_owner(e);
    if (e->contestant->prepare)
        e->contestant->prepare(e->state, e->turn);
    memory_set_owner(NULL);
    if (cold) {
        memory_flush_owned(e);
        memory_flush(c->floats, c->vocab * sizeof(float));
        memory_flush(c->row.logits, c->vocab * rows_element_size(c->row.dtype));
        memory_flush(c->row.allowed, c->row.allowed_words * sizeof(uint32_t));
    }
}

static lk_status run(entrant *e, double *seconds)
{
    memory_set_owner(e);
    size_t allocations = memory_allocations();
    double start = now();
    lk_status status = e->contestant->run(e->state);
    *seconds = now() - start;
    e->allocations += memory_allocations() - allocations;
    memory_set_owner(NULL);
    return status;
}

/* Checks the answer, and goes on to the next turn. */
static void record(entrant *e, lk_status status, double seconds)
{
    bool right =
        status == LK_OK && (e->digests ? e->contestant->digest(e->state) == e->digests[e->turn]
                                       : e->contestant->check(e->state, e->turn));
    if (!right)
        snprintf(error, sizeof error, "%s at turn %zu: %s", e->contestant->name, e->turn,
                 status == LK_OK ? "a wrong answer" : lk_status_string(status));
    e->seconds[e->samples++ % KEPT_SAMPLES] = seconds;
    e->turn = (e->turn + 1) % c->turns;
}

static void take_turn(entrant *e)
{
    double seconds;
    prepare(e, c->cold);
    lk_status status = run(e, &seconds);
    record(e, status, seconds);
}

static void learn_digests(entrant *e)
{
    e->digests = bench_alloc(c->turns, sizeof *e->digests);
    BENCH_MUST(lk_backend_select("scalar"));
    for (e->turn = 0; e->turn < c->turns; e->turn++) {
        prepare(e, false);
        bench_must(run(e, &(double){0}), c->workload->name);
        e->digests[e->turn] = e->contestant->digest(e->state);
    }
    e->turn = 0;
    BENCH_MUST(lk_backend_select(c->backend));
}

static void enter(const bench_contestant *contestant)
{
    if (entrant_count == MAX_CONTESTANTS)
        bench_fail("%s has too many rivals", c->workload->name);
    entrant *e = &entrants[entrant_count];
    *e = (entrant){.contestant = contestant};
    memory_set_owner(e);
    e->state = contestant->open(c);
    memory_set_owner(NULL);
    if (!e->state && e == subject)
        bench_fail("%s cannot run this case", c->workload->name);
    if (!e->state)
        return;
    entrant_count++;
    e->seconds = bench_alloc(KEPT_SAMPLES, sizeof *e->seconds);
    if (contestant->digest)
        learn_digests(e);
    take_turn(e); /* never counted: it pays for page faults and lazy set-up */
}

static bool names(const char *list, const char *name)
{
    char padded_list[256], padded_name[64];
    snprintf(padded_list, sizeof padded_list, " %s ", list ? list : "");
    snprintf(padded_name, sizeof padded_name, " %s ", name);
    return strstr(padded_list, padded_name);
}

void measure_open(const bench_case *opened, bool with_rivals)
{
    c = opened;
    error[0] = '\0';
    last_iterations = SIZE_MAX;
    enter(c->workload->subject);
    enter(&read_floor);
    enter(&exp_floor);
    for (size_t i = 0; with_rivals && registry_rival(i); i++)
        if (names(c->workload->rivals, registry_rival(i)->name))
            enter(registry_rival(i));
    prepare(subject, c->cold);
}

void measure_close(void)
{
    for (; entrant_count > 0; entrant_count--) {
        const entrant *e = &entrants[entrant_count - 1];
        e->contestant->close(e->state);
        free(e->seconds);
        free(e->digests);
    }
}

/* Once it has enough samples, a slow rival sits out until the subject has spent as long. */
static void burst(entrant *e)
{
    if (e->samples >= LEAST_SAMPLES && e->spent > subject->spent)
        return;
    double start = now();
    for (int i = 0; i == 0 || (i < BURST_CALLS && now() < start + BURST_SECONDS); i++)
        take_turn(e);
    e->spent += now() - start;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void report_percentiles(shim_report *report, entrant *e)
{
    const size_t n = e->samples < KEPT_SAMPLES ? e->samples : KEPT_SAMPLES;
    qsort(e->seconds, n, sizeof *e->seconds, ascending);
    char p99[64];
    snprintf(p99, sizeof p99, "%s_p99", e->contestant->name);
    shim_counter(report, e == subject ? "median" : e->contestant->name, e->seconds[n / 2] * 1e6);
    shim_counter(report, e == subject ? "p99" : p99, e->seconds[n * 99 / 100] * 1e6);
}

bool measure(shim_report *report)
{
    /* Samples add up while Google Benchmark tries ever more iterations, and not over repetitions.
     */
    const bool afresh = shim_iterations(report) <= last_iterations;
    for (size_t i = 0; afresh && i < entrant_count; i++) {
        entrants[i].samples = entrants[i].allocations = 0;
        entrants[i].spent = 0;
    }
    last_iterations = shim_iterations(report);

    double seconds, start = now();
    for (int calls_left = 1; !error[0] && shim_next(report);) {
        lk_status status = run(subject, &seconds);
        shim_pause(report, seconds);
        record(subject, status, seconds);
        if (--calls_left == 0 || now() > start + BURST_SECONDS) {
            subject->spent += now() - start;
            for (size_t i = 1; i < entrant_count; i++)
                burst(&entrants[i]);
            calls_left = BURST_CALLS;
            start = now();
        }
        prepare(subject, c->cold);
        shim_resume(report);
    }
    if (error[0]) {
        shim_error(report, error);
        return false;
    }
    if (subject->allocations)
        shim_counter(report, "allocations",
                     (double)subject->allocations / (double)subject->samples);
    for (size_t i = 0; i < entrant_count; i++)
        report_percentiles(report, &entrants[i]);
    return true;
}
