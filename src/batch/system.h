/* What the operating system lets this process do with threads. */
#ifndef LK_BATCH_SYSTEM_H
#define LK_BATCH_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>

/* The physical cores that a team started by this thread may run on. At least 1. */
size_t lk_usable_cores(void);

/* The largest team that OpenMP allows, by OMP_THREAD_LIMIT, and the team that it would choose, by
 * OMP_NUM_THREADS or omp_set_num_threads. */
typedef struct {
    size_t most, usual;
} lk_team_sizes;

lk_team_sizes lk_openmp_team_sizes(void);

/* The CPUs' worth of time that the process's cgroups allow, and INFINITY with no quota.
 * `root` goes before every path: "" for this system's own files. */
double lk_cpu_quota(const char *root);

/* Whether the process has forked since this library was loaded, and is the child. */
bool lk_forked_since_load(void);

/* Whether it is a forked child at all, as far as the system tells. This reads a file. */
bool lk_forked_since_exec(void);

/* The calling thread's affinity, which an OpenMP runtime may change when it is first used. */
typedef struct {
    bool known;
    unsigned long cpus[8192 / (8 * sizeof(unsigned long))]; /* as many as Linux supports */
} lk_affinity;

void lk_affinity_save(lk_affinity *saved);
void lk_affinity_restore(const lk_affinity *saved);

#endif
