/* The floors as contestants. R is the row's maximum. E is R, and then a sum of quick exps. */
#include "floors.h"
#include "harness/harness.h"

#include <math.h>
#include <string.h>

const floor_passes *floor_passes_now(void)
{
    const char *backend = lk_backend();
#if defined(__x86_64__) || defined(__wasm__)
    if (!strcmp(backend, "portable"))
        return &portable_passes;
#endif
#if defined(__x86_64__)
    if (!strcmp(backend, "avx2"))
        return &avx2_passes;
    if (!strcmp(backend, "avx512"))
        return &avx512_passes;
#elif defined(__aarch64__)
    if (!strcmp(backend, "neon"))
        return &neon_passes;
#endif
    if (strcmp(backend, "scalar") != 0)
        bench_fail("the backend %s has no floors here: try --backends scalar", backend);
    return &scalar_passes;
}

static bool open_floor(bench_job *j)
{
    j->state = (void *)floor_passes_now();
    return true;
}

static lk_status call_read(bench_job *j)
{
    const floor_passes *passes = j->state;
    j->value = passes->maximum(j->floats, j->vocab);
    return LK_OK;
}

static lk_status call_exp(bench_job *j)
{
    const floor_passes *passes = j->state;
    j->value = passes->exp_sum(j->floats, j->vocab, passes->maximum(j->floats, j->vocab));
    return LK_OK;
}

static bool check_best(bench_job *j)
{
    return j->value == j->rows->best[j->turn % j->rows->count];
}

/* Float sums of millions of small terms lose about a percent. */
static bool check_mass(bench_job *j)
{
    return fabs(j->value / j->rows->mass[j->turn % j->rows->count] - 1) < 0.03;
}

const bench_contestant read_floor = {"R", call_read, open_floor, .check = check_best};
const bench_contestant exp_floor = {"E", call_exp, open_floor, .check = check_mass};

/* R as a workload, to show that it is no slower than NumPy's maximum. */
static void write_floats(bench_job *j)
{
    case_write_row(j->turn, true); /* whatever the case's type */
}

static const bench_workload floors[] = {
    {{"read_floor", call_read, open_floor, write_floats, check_best}, "medium"},
};
BENCH_WORKLOADS(floors)
