/* A pool's life. */
#include "batch/pool.h"

#include "base/sizes.h"
#include "batch/system.h"

#include <stdlib.h>

/* A core's second hardware thread shares its vector units and its caches, which one step already
 * fills. A team wider than the quota is stopped for the rest of each period, often 100 ms. */
static size_t threads_that_pay(void)
{
    const size_t cores = lk_usable_cores();
    const double quota = lk_cpu_quota("");
    return quota < 1 ? 1 : quota < (double)cores ? (size_t)quota : cores;
}

/* A team larger than OpenMP's limit would make LLVM's runtime print a warning. */
static size_t threads_for(size_t wanted)
{
    if (wanted == 1 || lk_forked_since_exec())
        return 1;
    lk_team_sizes team = lk_openmp_team_sizes();
    if (wanted == 0)
        wanted = lk_least(threads_that_pay(), team.usual);
    return lk_least(lk_least(wanted, team.most), LK_MAX_THREADS);
}

lk_status lk_pool_create(size_t vocab, size_t threads, lk_pool **out)
{
    if (!out || vocab < 1 || vocab > LK_MAX_VOCAB || threads > LK_MAX_THREADS)
        return LK_ERR_ARGUMENT;
    threads = threads_for(threads);

    lk_pool *pool = calloc(1, sizeof *pool + threads * sizeof(lk_workspace *));
    if (!pool)
        return LK_ERR_MEMORY;
    pool->threads = threads;
    /* A workspace's pages are placed when its own thread first writes them, and so near it. */
    lk_status status = LK_OK;
    for (size_t thread = 0; thread < threads && status == LK_OK; thread++)
        status = lk_workspace_create(vocab, &pool->workspaces[thread]);
    if (status == LK_OK)
        *out = pool;
    else
        lk_pool_destroy(pool);
    return status;
}

void lk_pool_destroy(lk_pool *pool)
{
    for (size_t thread = 0; pool && thread < pool->threads; thread++)
        lk_workspace_destroy(pool->workspaces[thread]);
    free(pool);
}

size_t lk_pool_threads(const lk_pool *pool)
{
    if (!pool)
        return 0;
    return lk_forked_since_load() ? 1 : pool->threads;
}
