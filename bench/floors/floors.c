/* The floors as contestants. R is the row's maximum. E is R, and then a sum of quick exps.
 * "sleef" is E with SLEEF's 1-ULP exp, the yardstick for the library's own. */
#include "floors.h"
#include "harness/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const bench_case *c;
    const floor_passes *passes;
    float best, mass;
} floor_state;

const floor_passes *floor_passes_for(const char *backend)
{
#if defined(__x86_64__)
    if (!strcmp(backend, "portable"))
        return &portable_passes;
    if (!strcmp(backend, "avx2"))
        return &avx2_passes;
    if (!strcmp(backend, "avx512"))
        return &avx512_passes;
#elif defined(__aarch64__)
    if (!strcmp(backend, "neon"))
        return &neon_passes;
#endif
    if (strcmp(backend, "scalar") != 0)
        bench_fail("the backend %s has no floors", backend);
    return &scalar_passes;
}

static void *open_floor(const bench_case *c)
{
    floor_state *s = bench_alloc(1, sizeof *s);
    s->c = c;
    s->passes = floor_passes_for(c->backend);
    return s;
}

static lk_status run_read(void *state)
{
    floor_state *s = state;
    s->best = s->passes->maximum(s->c->floats, s->c->vocab);
    return LK_OK;
}

static lk_status run_exp(void *state)
{
    floor_state *s = state;
    run_read(s);
    s->mass = s->passes->exp_sum(s->c->floats, s->c->vocab, s->best);
    return LK_OK;
}

static lk_status run_sleef(void *state)
{
    floor_state *s = state;
    run_read(s);
    s->mass = s->passes->sleef_exp_sum(s->c->floats, s->c->vocab, s->best);
    return LK_OK;
}

static bool check_best(void *state, size_t turn)
{
    const floor_state *s = state;
    return s->best == s->c->rows->best[turn % s->c->rows->count];
}

/* Float sums of millions of small terms lose about a percent. */
static bool check_mass(void *state, size_t turn)
{
    const floor_state *s = state;
    return fabs(s->mass / s->c->rows->mass[turn % s->c->rows->count] - 1) < 0.03;
}

const bench_contestant read_floor = {"R", open_floor, NULL, run_read, NULL, check_best, free};
const bench_contestant exp_floor = {"E", open_floor, NULL, run_exp, NULL, check_mass, free};

static const bench_contestant sleef = {"sleef", open_floor, NULL, run_sleef,
                                       NULL,    check_mass, free};
BENCH_RIVAL(sleef)

/* R as a subject, to show that it is no slower than NumPy's maximum. */
static void write_floats(void *state, size_t turn)
{
    (void)state;
    case_write_floats(turn); /* whatever the case's type */
}

static const bench_contestant read_subject = {"R",  open_floor, write_floats, run_read,
                                              NULL, check_best, free};
static const bench_workload floors[] = {
    {"read_floor", "medium", .rivals = "numpy", .subject = &read_subject},
};
BENCH_WORKLOADS(floors)
