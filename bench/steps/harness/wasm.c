/* What stands in for Google Benchmark, hwloc and the linker's --wrap in WebAssembly. */
#include "harness.h"

struct shim_report {
    shim_function *function;
    const void *argument;
    double seconds_left;
};

static shim_report benchmarks[MOST_CASES];
static size_t count;

void shim_register(const char *name, shim_function *function, const void *argument, double seconds)
{
    (void)name;
    benchmarks[count++] = (shim_report){function, argument, seconds};
}

size_t shim_run(void)
{
    for (size_t i = 0; i < count; i++)
        benchmarks[i].function(&benchmarks[i], benchmarks[i].argument);
    return count;
}

/* clang-format off */
size_t shim_iterations(const shim_report *report) { return report != NULL; }
bool shim_next(shim_report *report) { return report->seconds_left > 0; }
void shim_time(shim_report *report, double seconds) { report->seconds_left -= seconds; }
void shim_initialize(int *argc, char **argv) { (void)argc, (void)argv; }
void shim_context(const char *key, const char *value) { (void)key, (void)value; }
void shim_error(shim_report *report, const char *message) { (void)report, (void)message; }
void shim_counter(shim_report *report, const char *name, double value) { (void)report, (void)name, (void)value; }

const char *machine_cpu(void) { return "WebAssembly"; }
void machine_pin(bool pinned) { (void)pinned; }
double machine_thread_seconds(void) { return now(); }

void memory_set_owner(const void *owner) { (void)owner; }
size_t memory_allocations(void) { return 0; }
void memory_flush(const void *data, size_t bytes) { (void)data, (void)bytes; }
void memory_flush_owned(const void *owner) { (void)owner, bench_fail("WebAssembly cannot flush the caches"); }
void load_rival(const char *path) { bench_fail("WebAssembly cannot load %s", path); }
/* clang-format on */
