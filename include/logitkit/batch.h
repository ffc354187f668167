/* logitkit-batch: a matrix of rows in, a token for each out, on several cores.
 *
 * This is a library of its own, because it links OpenMP and hwloc. An engine that
 * has a thread pool needs neither: it calls lk_sample with a workspace for each thread.
 *
 * The rules at the top of logitkit.h hold here too, with two exceptions that are not
 * ours to lift. An OpenMP runtime ends the process if the system refuses it a thread,
 * and hwloc may crash if memory runs out while it counts cores.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_BATCH_H
#define LOGITKIT_BATCH_H

#include <logitkit/score.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LK_MAX_BATCH (LK_SIZE_ONE << 16)   /* rows in a batch */
#define LK_MAX_THREADS (LK_SIZE_ONE * 256) /* threads in a pool */

/* ---- Cores and caches ---------------------------------------------------- */

/** The counts are of the CPUs that the calling thread, or its OpenMP team, may run on. */
typedef struct {
    size_t size;              /**< set to sizeof(lk_topology) */
    size_t logical_cpus;      /**< hardware threads */
    size_t physical_cores;    /**< the sum of the next two */
    size_t performance_cores; /**< all, unless the CPU is a hybrid */
    size_t efficiency_cores;

    /** One data cache of each level, as the first performance core sees it, whichever other cores
     * share it. 0 if there is none, or the system does not tell. */
    size_t l1_bytes, l2_bytes, l3_bytes;
    size_t cache_line_bytes;

    double cpu_quota; /**< the CPUs' worth of time that a container allows, such as 1.5; or 0 */
} lk_topology;

/** This takes milliseconds, in which hwloc may run the calling thread on each CPU in turn. Its
 * affinity ends as it was. LK_ERR_UNSUPPORTED if hwloc cannot read this machine. */
LK_CHECKED lk_status lk_topology_describe(lk_topology *topology);

/* ---- Pools --------------------------------------------------------------- */

/** A number of threads, and a workspace for each. The threads are OpenMP's, and the
 * caller is one of them. A pool serves one call at a time, from any thread. */
typedef struct lk_pool lk_pool;

/** Serves any vocabulary up to `vocab`. The caller destroys it.
 *
 * With `threads` 0, it has one thread for each physical core that the calling thread
 * may run on, within the container's CPU quota. Finding them takes milliseconds, so
 * keep the pool. */
LK_CHECKED lk_status lk_pool_create(size_t vocab, size_t threads, lk_pool **out);
/** NULL is fine. */
LK_API void lk_pool_destroy(lk_pool *pool);

/** The most threads that a batch runs on; 0 for NULL. In a forked child it is 1,
 * whichever process made the pool, because OpenMP would hang there. */
LK_API size_t lk_pool_threads(const lk_pool *pool);

/* ---- Batches ------------------------------------------------------------- */

/** Each array has one entry for each row. Fields left 0 are off. */
typedef struct {
    size_t size; /**< set to sizeof(lk_batch) */
    size_t rows; /**< may be 0 */

    lk_sampler *const *samplers; /**< their settings and vocabularies may differ */

    const void *logits; /**< the first row; never written; aligned to its element only */
    size_t count;       /**< logits in a row: at least each sampler's V */
    size_t stride;      /**< elements from one row's start to the next: at least `count` */
    lk_dtype dtype;

    const uint32_t *const *allowed; /**< optional bitmasks; NULL for a row that has none */
    size_t allowed_words;           /**< in each bitmask */

    lk_logprobs *const *logprobs; /**< optional; NULL for a row that wants none; none shared */

    /** Accepts each token too. If that fails, so does the row, with its draw spent and its
     * logprobs written. */
    bool accept;

    int32_t *tokens;     /**< out: -1 for a row that failed */
    lk_status *statuses; /**< out */

    /** Optional: rows of any kind, such as sparse ones, each with its own bitmask. They
     * take the place of the matrix, so `logits` and `allowed` are then NULL.
     * To give several samplers one row, list it for each. */
    const lk_row *each;
} lk_batch;

/** Does for each row what lk_sample or lk_sample_logprobs would, so that no result
 * depends on the number of threads, on a row's position or on the other rows.
 *
 * LK_OK means that every row has its status. A row that fails leaves its sampler and
 * its logprobs as they were, and spoils no other. A NULL sampler, as for an idle slot,
 * fails its row with LK_ERR_ARGUMENT, and that row is not read.
 *
 * LK_ERR_ARGUMENT means that no row was touched: a pointer is missing, a field is out
 * of range, or a sampler or a head's query is in the batch twice.
 *
 * The call stays on the calling thread when the work is too small to gain, and inside
 * the caller's own OpenMP region. It pins no thread, and leaves the caller's affinity as
 * it was. It allocates only while OpenMP starts its threads, and when `accept` outgrows
 * what lk_sampler_reserve made room for. */
LK_CHECKED lk_status lk_sample_batch(lk_pool *pool, const lk_batch *batch);

/** Does for each row what lk_score would, by the same rules. Each array of `scores` holds
 * those of all rows end to end: for a prompt, n is 1 and `ids` are the tokens that follow.
 *
 * `samplers` may be NULL, to score every row without one. `tokens` is not used, and
 * `logprobs` and `accept` must be off. */
LK_CHECKED lk_status lk_score_batch(lk_pool *pool, const lk_batch *batch, const lk_scores *scores);

#ifdef __cplusplus
}
#endif

#endif
