/* This runs around every parallel batch, so it asks the kernel itself: hwloc would allocate. */
#include "batch/system.h"

#ifdef __linux__

#include <sched.h>
#include <string.h>

void lk_affinity_save(lk_affinity *saved)
{
    saved->known = sched_getaffinity(0, sizeof saved->cpus, (cpu_set_t *)saved->cpus) == 0;
}

void lk_affinity_restore(const lk_affinity *saved)
{
    lk_affinity now;
    lk_affinity_save(&now);
    if (saved->known && now.known && memcmp(now.cpus, saved->cpus, sizeof now.cpus) != 0)
        sched_setaffinity(0, sizeof saved->cpus, (const cpu_set_t *)saved->cpus);
}

#else

void lk_affinity_save(lk_affinity *saved)
{
    saved->known = false;
}

void lk_affinity_restore(const lk_affinity *saved)
{
    (void)saved;
}

#endif
