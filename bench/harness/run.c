/* The command line: each case that it names becomes a benchmark. ./dev bench chooses them. */
#include "harness.h"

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
static const request *open_case;
static size_t request_count;
static bool any_wrong;

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static void close_case(void)
{
    if (open_case) {
        measure_close();
        case_close();
    }
}

/* A case stays open, as Google Benchmark calls this several times to find a count. */
static void run_case(shim_report *report, const void *argument)
{
    const request *asked = argument;
    if (asked != open_case) {
        close_case();
        const bench_case *c = case_open(asked->name, real_folder);
        machine_pin(!c->workload->threads);
        measure_open(c, asked->with_rivals);
        open_case = asked;
    }
    any_wrong |= !measure(report);
    char progress[48];
    snprintf(progress, sizeof progress, "[%zu/%zu]", asked->number, request_count);
    shim_label(report, progress);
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
    close_case();
    free(requests);
    return any_wrong || !matched;
}
