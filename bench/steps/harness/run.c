/* The program: each case of the plan becomes a benchmark of Google Benchmark's. */
#include "harness.h"

#include <stdio.h>
#include <string.h>

static const bench_workload *workloads[256];
static const bench_contestant *rivals[32];
static size_t workload_count, rival_count;

static bench_plan plan;
static const bench_case *open_case;
static bench_result result;
static bool any_wrong;

void bench_add_workloads(const bench_workload *added, size_t n)
{
    if (workload_count + n > BENCH_COUNT(workloads))
        bench_fail("there are too many workloads");
    for (size_t i = 0; i < n; i++)
        workloads[workload_count++] = &added[i];
}

void bench_add_rival(const bench_contestant *rival)
{
    if (rival_count == BENCH_COUNT(rivals))
        bench_fail("there are too many rivals");
    rivals[rival_count++] = rival;
}

const bench_workload *workload_at(size_t index)
{
    return index < workload_count ? workloads[index] : NULL;
}

const bench_workload *workload_named(const char *name)
{
    for (size_t i = 0; i < workload_count; i++)
        if (!strcmp(workloads[i]->code.name, name))
            return workloads[i];
    bench_fail("there is no workload '%s'", name);
}

const bench_contestant *rival_at(size_t index)
{
    return index < rival_count ? rivals[index] : NULL;
}

static void close_case(void)
{
    if (!open_case)
        return;
    report_case(open_case, &result);
    any_wrong |= result.error[0] && !result.skipped;
    measure_close();
}

/* A case stays open, as Google Benchmark calls this several times to find a count. */
static void run_case(shim_report *report, const void *c)
{
    if (c != open_case) {
        close_case();
        open_case = c;
        measure_open(open_case, &plan, &result);
    }
    measure(report);
}

int bench_main(int argc, char **argv)
{
    plan_read(argc, argv, &plan);
    if (!plan.count)
        bench_fail("no case of those has a target");
    for (const bench_case *c = plan.cases; c < plan.cases + plan.count; c++) {
        char name[512];
        snprintf(name, sizeof name, "%s/%s/%zu/%s/%s/%s", c->workload->code.name, c->rows, c->vocab,
                 type_names[c->dtype], c->cold ? "cold" : "warm", c->backend);
        shim_register(name, run_case, c, plan.seconds);
    }
    report_open(&plan);
    const size_t matched = shim_run();
    close_case();
    report_close();
    return any_wrong || !matched;
}
