/* Calls that the Python package needs beside the batch library's own. declare.py includes this file
 * in the module `_batch`. */
#include <logitkit/batch.h>

#include "batch/system.h"

/* An LM head's parallel-for, on as many of OpenMP's threads as a pool has. */
static void run_tasks(void *pool, size_t tasks, void (*task)(void *, size_t), void *argument)
{
    lk_affinity affinity;
    lk_affinity_save(&affinity);
#pragma omp parallel for num_threads(lk_pool_threads(pool)) schedule(static, 1)
    for (size_t i = 0; i < tasks; i++)
        task(argument, i);
    lk_affinity_restore(&affinity);
}
