/* The workloads and rivals that are linked in. */
#include "harness.h"

static const bench_workload *workloads[512];
static const bench_contestant *rivals[32];
static size_t workload_count, rival_count;

void bench_add_workloads(const bench_workload *added, size_t n)
{
    if (workload_count + n > BENCH_COUNT(workloads))
        bench_fail("too many workloads");
    for (size_t i = 0; i < n; i++)
        workloads[workload_count++] = &added[i];
}

void bench_add_rival(const bench_contestant *rival)
{
    if (rival_count == BENCH_COUNT(rivals))
        bench_fail("too many rivals");
    rivals[rival_count++] = rival;
}

const bench_workload *registry_workload(size_t index)
{
    return index < workload_count ? workloads[index] : NULL;
}

const bench_contestant *registry_rival(size_t index)
{
    return index < rival_count ? rivals[index] : NULL;
}
