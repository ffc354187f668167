/* The timing loop. Google Benchmark counts the library's calls. The other contestants take short
 * bursts between them, so that a change in the machine's speed reaches them all alike. Every call
 * is timed by itself, and every answer is checked. */
#include "harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BURST_CALLS = 16, LEAST_SAMPLES = 16, KEPT_SAMPLES = 1 << 16 };
#define BURST_SECONDS 2e-3

typedef struct {
    bench_job job;
    bench_role role;
    uint64_t *digests; /* the right one for each turn */
    size_t samples, allocations;
    double *seconds; /* of the latest samples */
    double spent;    /* on its bursts, with their untimed parts */
} entrant;

static const bench_case *c;
static bench_result *result;
static entrant entrants[MOST_CONTESTANTS], *const subject = entrants;
static size_t last_iterations;
static double wall_seconds, thread_seconds;

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static bool of_the_library(const entrant *e)
{
    return e->role == SUBJECT || e->role == TWIN;
}

static void prepare(entrant *e, bool cold)
{
    bench_job *j = &e->job;
    /* A rewound sampler repeats itself, so every round of turns has the same answers. */
    const size_t length = lk_sampler_length(j->sampler);
    if (j->turn == 0 && length >= j->history)
        BENCH_MUST(lk_sampler_rewind(j->sampler, length - j->history));
    case_write_row(j->turn, !of_the_library(e));
    if (j->code->prepare)
        j->code->prepare(j);
    if (cold) {
        memory_flush_owned(e);
        memory_flush(j->floats, j->vocab * sizeof(float));
        memory_flush(j->row.logits, j->vocab * j->rows->element_size);
        memory_flush(j->row.allowed, j->row.allowed_words * sizeof(uint32_t));
    }
}

static double timed_call(entrant *e, bool cold)
{
    memory_set_owner(e);
    prepare(e, cold);
    const size_t allocations = memory_allocations();
    const double start = now();
    const lk_status status = e->job.code->call(&e->job);
    const double seconds = now() - start;
    e->allocations += memory_allocations() - allocations;
    memory_set_owner(NULL);
    if (status != LK_OK) {
        result->skipped = status == LK_ERR_UNSUPPORTED;
        snprintf(result->error, sizeof result->error, "%s", lk_status_string(status));
    }
    return seconds;
}

static void check(entrant *e)
{
    bench_job *j = &e->job;
    if (result->error[0] || (e->digests ? job_digest(j) == e->digests[j->turn] : j->code->check(j)))
        return;
    if (j->code->check == bench_check_token)
        snprintf(result->error, sizeof result->error,
                 "%s chose token %d, which these settings rule out, at step %zu. If it has others "
                 "built in, give them with --set",
                 j->code->name, (int)j->token, j->turn);
    else
        snprintf(result->error, sizeof result->error, "%s gave a wrong answer at step %zu",
                 j->code->name, j->turn);
}

static double take_turn(entrant *e)
{
    const double seconds = timed_call(e, c->cold);
    check(e);
    e->job.turn = (e->job.turn + 1) % e->job.turns;
    return e->seconds[e->samples++ % KEPT_SAMPLES] = seconds;
}

static void learn_digests(entrant *e)
{
    bench_job *j = &e->job;
    e->digests = allocate(j->turns, sizeof *e->digests);
    BENCH_MUST(lk_backend_select("scalar"));
    for (j->turn = 0; j->turn < j->turns && !result->error[0]; j->turn++) {
        timed_call(e, false);
        e->digests[j->turn] = job_digest(j);
    }
    j->turn = 0;
    BENCH_MUST(lk_backend_select(c->backend));
}

static void enter(const bench_job *shared, const bench_contestant *code, bench_role role)
{
    if (result->error[0])
        return;
    if (result->count == MOST_CONTESTANTS)
        bench_fail("%s has too many rivals", c->workload->code.name);
    entrant *e = &entrants[result->count];
    *e = (entrant){*shared, role};
    e->job.code = code;
    if (role == TWIN)
        e->job.workload = workload_named(code->name);
    memory_set_owner(e);
    const bool able = job_open(&e->job, of_the_library(e));
    memory_set_owner(NULL);
    if (!able && role != RIVAL)
        bench_fail("%s cannot run here", code->name);
    if (!able) {
        job_close(&e->job);
        return;
    }
    result->times[result->count++] = (bench_time){code, role};
    e->seconds = allocate(KEPT_SAMPLES, sizeof *e->seconds);
    if (!code->check)
        learn_digests(e);
    take_turn(e); /* never counted: it pays for page faults and lazy set-up */
}

void measure_open(const bench_case *opened, const bench_plan *plan, bench_result *out)
{
    c = opened;
    result = out;
    *result = (bench_result){0};
    last_iterations = SIZE_MAX;
    BENCH_MUST(lk_backend_select(c->backend));
    machine_pin(!c->workload->threads);
    const bench_job *shared = case_open(c, plan->settings);
    enter(shared, &c->workload->code, SUBJECT);
    enter(shared, &read_floor, READ_FLOOR);
    enter(shared, &exp_floor, EXP_FLOOR);
    if (c->workload->twin)
        enter(shared, &workload_named(c->workload->twin)->code, TWIN);
    for (size_t i = 0; rival_at(i); i++)
        if (plan->rivals || !rival_at(i)->peer)
            enter(shared, rival_at(i), RIVAL);
}

void measure_close(void)
{
    for (size_t i = result->count; i--;) {
        job_close(&entrants[i].job);
        free(entrants[i].seconds);
        free(entrants[i].digests);
    }
    case_close();
}

static bool has_enough(const entrant *e)
{
    return e->samples >= LEAST_SAMPLES && e->samples >= e->job.turns;
}

/* Once it has met every row, a slow rival sits out until the library has spent as long. */
static void burst(entrant *e)
{
    if (has_enough(e) && e->spent > subject->spent)
        return;
    const double start = now();
    for (int i = 0; i == 0 || (i < BURST_CALLS && now() < start + BURST_SECONDS); i++)
        take_turn(e);
    e->spent += now() - start;
}

static void race(shim_report *report)
{
    double start = now();
    for (int calls = 1; !result->error[0] && shim_next(report); calls++) {
        shim_time(report, take_turn(subject));
        if (calls == BURST_CALLS || now() > start + BURST_SECONDS) {
            subject->spent += now() - start;
            for (size_t i = 1; i < result->count; i++)
                burst(&entrants[i]);
            calls = 0;
            start = now();
        }
    }
    for (size_t lacking = 0; lacking < result->count; lacking++)
        while (!result->error[0] && !has_enough(&entrants[lacking]))
            for (size_t i = 0; i < result->count; i++)
                burst(&entrants[i]);
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void summarise(shim_report *report, entrant *e, bench_time *time)
{
    const size_t n = e->samples < KEPT_SAMPLES ? e->samples : KEPT_SAMPLES;
    qsort(e->seconds, n, sizeof *e->seconds, ascending);
    time->median = e->seconds[n / 2] * 1e6;
    time->p99 = e->seconds[n * 99 / 100] * 1e6;
    shim_counter(report, e == subject ? "median" : time->code->name, time->median);
    /* On a warm row E does the same work every time, so its spread is the machine's. */
    if (e->role == EXP_FLOOR && !c->cold)
        result->noise = fmax(result->noise,
                             (e->seconds[n * 3 / 4] - e->seconds[n / 4]) / (time->median * 1e-6));
}

void measure(shim_report *report)
{
    /* Samples add up while Google Benchmark tries ever more iterations, but not over its
     * repetitions. */
    if (shim_iterations(report) <= last_iterations) {
        wall_seconds = thread_seconds = 0;
        for (size_t i = 0; i < result->count; i++)
            entrants[i].spent = entrants[i].samples = entrants[i].allocations = 0;
    }
    last_iterations = shim_iterations(report);

    const double wall_start = now(), thread_start = machine_thread_seconds();
    race(report);
    thread_seconds += machine_thread_seconds() - thread_start;
    wall_seconds += now() - wall_start;
    if (result->error[0]) {
        shim_error(report, result->error);
        return;
    }
    /* The share of the time for which something else had our core. Workloads on several threads
     * poll and never sleep, so this holds for them too. */
    result->noise = fmax(0, 1 - thread_seconds / wall_seconds);
    result->allocations = (double)subject->allocations / (double)subject->samples;
    for (size_t i = 0; i < result->count; i++)
        summarise(report, &entrants[i], &result->times[i]);
    shim_counter(report, "noise", result->noise);
}
