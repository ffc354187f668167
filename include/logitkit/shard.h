/* logitkit: tensor parallelism, where a row is split over processes (ranks, as in MPI).
 * docs/guides/engine.md has the costs.
 *
 * Each rank holds a slice of the row and an equal sampler, and all make the same call. Each
 * then gets exactly the token that lk_sample would give on the whole row.
 *
 * The rules at the top of logitkit.h hold here too.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_SHARD_H
#define LOGITKIT_SHARD_H

#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LK_MAX_RANKS (LK_SIZE_ONE * 1024)

/** One rank's link to the others, and its memory. It serves one call at a time, and
 * carries nothing from call to call that the ranks must agree on. */
typedef struct lk_group lk_group;

/** Sends nothing. The caller destroys the group.
 *
 * `all_gather` is the transport. Every rank calls it with the same `size`, and it fills `all`
 * with each rank's `mine`, end to end in rank order. It returns false if it cannot, as when
 * a peer has died. It runs on the calling thread. */
LK_CHECKED lk_status lk_group_create(size_t rank, size_t ranks,
                                     bool (*all_gather)(void *context, const void *mine, void *all,
                                                        size_t size),
                                     void *context, lk_group **out);
/** NULL is fine. */
LK_API void lk_group_destroy(lk_group *group);

/** lk_sample, on a dense slice whose first logit is that of the token `start`.
 *
 * The slices follow each other in rank order, and cover the vocabulary. They may differ in
 * length and type, be empty, or be padded past V. A bitmask is the whole row's, on every rank.
 *
 * Every rank returns the same status, and a failure changes no sampler. That holds too if only
 * one rank has a NaN, a bad argument or no memory. LK_ERR_DISAGREE means that the ranks differ
 * in their samplers, bitmasks, releases or floating-point modes, or that their slices leave a gap
 * or overlap.
 *
 * Three failures cannot be told to the others, who may have finished or may be waiting: a NULL
 * group, LK_ERR_CALLBACK from `all_gather`, and LK_ERR_DAMAGED for bytes that no rank could have
 * sent. Close the transport after them.
 *
 * It allocates only when the group meets more rows, or longer ones, than it has before. */
LK_CHECKED lk_status lk_sample_shard(lk_group *group, lk_sampler *s, const lk_row *slice,
                                     size_t start, int32_t *token);

/** Each array has one entry for each row. Fields left 0 are off. */
typedef struct {
    size_t size; /**< set to sizeof(lk_shards) */
    size_t rows; /**< may be 0 */

    lk_sampler *const *samplers; /**< none twice; NULL fails its row with LK_ERR_ARGUMENT */
    const lk_row *slices;
    size_t start;

    lk_logprobs *const *logprobs; /**< optional; NULL for a row that wants none */
    bool accept;                  /**< accepts each token too, which may allocate */

    int32_t *tokens;     /**< out: -1 for a row that failed */
    lk_status *statuses; /**< out */
} lk_shards;

/** The same for several rows, which share their exchanges, and with lk_sample_logprobs' outputs.
 * The ranks must also agree on `rows`, `accept` and the logprobs that they ask for.
 *
 * LK_OK means that every row has its status; one that fails spoils no other. Any other
 * status means that no row was touched. */
LK_CHECKED lk_status lk_sample_shards(lk_group *group, const lk_shards *shards);

#ifdef __cplusplus
}
#endif

#endif
