/* Google Benchmark, for C. */
#ifndef BENCH_SHIM_H
#define BENCH_SHIM_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct shim_report shim_report;
typedef void shim_function(shim_report *report, const void *argument);

/* Takes Google Benchmark's flags out of the arguments. */
void shim_initialize(int *argc, char **argv);
void shim_context(const char *key, const char *value);
void shim_register(const char *name, shim_function *function, const void *argument, double seconds);
size_t shim_run(void); /* how many benchmarks matched the filter */

/* An iteration gives its own time, which leaves out whatever else it does. */
size_t shim_iterations(const shim_report *report);
bool shim_next(shim_report *report);
void shim_time(shim_report *report, double seconds);

void shim_error(shim_report *report, const char *message);
void shim_counter(shim_report *report, const char *name, double value);

#ifdef __cplusplus
}
#endif

#endif
