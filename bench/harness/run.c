/* The command line: each case that it names becomes a benchmark. ./dev bench chooses them. */
#include "harness.h"
#include "shim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: logitkit-bench [--list] [--real=FOLDER] [--benchmark_...] [--[no-]rivals] CASE...\n"
    "A case is workload/rows/vocabulary/type/cache/backend: chat/medium/128256/f32/warm/avx2";

typedef struct {
    const char *name;
    bool with_rivals;
    size_t number;
} request;

static const char *real_folder = ".";
static double seconds = 0.1;
static size_t request_count;
static bool any_wrong;

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static void report_timings(shim_report *report, const measurement *result)
{
    const timing *subject = &result->timings[0];
    shim_time(report, subject->median);
    shim_counter(report, "calls", (double)subject->samples);
    shim_counter(report, "p99", subject->p99 * 1e6);
    if (result->allocations)
        shim_counter(report, "allocations", (double)result->allocations);
    for (size_t i = 1; i < result->count; i++) {
        const timing *other = &result->timings[i];
        char name[64];
        snprintf(name, sizeof name, "%s_p99", other->name);
        shim_counter(report, other->name, other->median * 1e6);
        shim_counter(report, name, other->p99 * 1e6);
    }
}

static void run_case(shim_report *report, const void *argument)
{
    const request *asked = argument;
    const bench_case *c = case_open(asked->name, real_folder);
    machine_pin(!c->workload->threads);
    measurement result;
    measure(c, asked->with_rivals, seconds, &result);
    case_close();

    if (result.error[0]) {
        any_wrong = true;
        shim_error(report, result.error);
        return;
    }
    char progress[48];
    snprintf(progress, sizeof progress, "[%zu/%zu]", asked->number, request_count);
    shim_label(report, progress);
    report_timings(report, &result);
}

static void list(void)
{
    for (size_t i = 0; lk_backend_available(i); i++)
        printf("backend\t%s\n", lk_backend_available(i));
    for (size_t i = 0; registry_workload(i); i++) {
        const bench_workload *w = registry_workload(i);
        printf("workload\t%s\t%s\t%s\n", w->name, w->rows, w->settings ? w->settings : "");
    }
}

int bench_main(int argc, char **argv)
{
    /* Google Benchmark keeps this flag's value to itself, and the timing loop is ours. */
    for (int i = 1; i < argc; i++) {
        const char *value = after(argv[i], "--benchmark_min_time=");
        if (value)
            seconds = strtod(value, NULL);
    }
    shim_initialize(&argc, argv);
    if (argc == 2 && !strcmp(argv[1], "--list")) {
        list();
        return 0;
    }

    request *requests = bench_alloc((size_t)argc, sizeof *requests);
    bool with_rivals = true;
    for (int i = 1; i < argc; i++) {
        if (after(argv[i], "--real=")) {
            real_folder = after(argv[i], "--real=");
        } else if (!strcmp(argv[i], "--rivals") || !strcmp(argv[i], "--no-rivals")) {
            with_rivals = !strcmp(argv[i], "--rivals");
        } else if (argv[i][0] == '-') {
            bench_fail("there is no flag %s\n%s", argv[i], usage);
        } else {
            case_validate(argv[i]);
            request *asked = &requests[request_count++];
            *asked = (request){argv[i], with_rivals, request_count};
            shim_register(asked->name, run_case, asked);
        }
    }
    if (!request_count)
        bench_fail("name a case\n%s", usage);

    machine_describe();
    size_t matched = shim_run();
    free(requests);
    return any_wrong || !matched;
}
