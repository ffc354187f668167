/* logitkit: sampling straight from the hidden state.
 *
 * A model's LM head is the V x d matrix that turns a hidden state into a row. A step
 * with top-k or min-p needs few of those V products. An index, which is a low-bit
 * copy of the head, bounds them all, and only the tokens that can matter are
 * scored. The token is the one that the whole row would have given:
 *
 *     lk_head_build(&weights, states, state_count, LK_HEAD_RISK, NULL, &head);
 *     lk_head_query_create(head, NULL, &query);
 *     ...
 *     lk_head_row(query, hidden, &row);
 *     lk_sample(sampler, &row, workspace, &token);
 *
 * The rules of logitkit.h hold, except that weights and saved bytes are used in
 * place. docs/internals/lm-head-index.md derives the bound.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_HEAD_H
#define LOGITKIT_HEAD_H

#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LK_HEAD_MAX_WIDTH (LK_SIZE_ONE << 15) /* elements of a hidden state */

/* ---- Weights and threads ------------------------------------------------- */

/** Token i has the logit (row i of weights) . hidden + bias[i]. Give either `values` or `read_row`.
 * A weight is at most 1e12 in size; a bias is finite or -inf. An lk_head copies this struct, and
 * reads `values` and `bias` in place while it lives. If they change, its queries soon report a
 * `mismatch`. */
typedef struct {
    size_t size;  /**< set to sizeof(lk_head_weights) */
    size_t vocab; /**< V */
    size_t width; /**< d */

    const void *values; /**< at any address */
    lk_dtype dtype;
    size_t stride;     /**< elements from one row to the next; 0 means `width` */
    const float *bias; /**< optional */

    /** For an engine's own format: writes one row as `width` floats, or returns false, which gives
     * LK_ERR_CALLBACK. Only the call that is given this struct uses it. Such a head needs the
     * engine's scorer in each query. */
    bool (*read_row)(void *context, size_t token, float *row);
    void *context;
} lk_head_weights;

/** The caller's parallel-for. `run` calls task(argument, i) once for each i below `tasks`,
 * on any threads and in any order, and returns when all have. Results do not depend on it.
 * All zeros means the calling thread alone. */
typedef struct {
    size_t count; /**< threads, up to 1,024: `tasks` is never more */
    void (*run)(void *context, size_t tasks, void (*task)(void *argument, size_t i),
                void *argument);
    void *context;
} lk_head_threads;

/* ---- The index ----------------------------------------------------------- */

/** Weights with their index. It never changes, so threads may share it. */
typedef struct lk_head lk_head;

#define LK_HEAD_RISK (1e-9) /* the risk to pass unless you have a reason */

typedef struct {
    size_t size;             /**< set to sizeof(lk_head_build_options) */
    uint64_t seed;           /**< of the random rotation, over which the risk is taken */
    lk_head_threads threads; /**< these call read_row, several at once */

    /** Optional. Called on the calling thread with the share that is done, which rises to 1.
     * Returning false stops the build with LK_ERR_CALLBACK. */
    bool (*progress)(void *context, double done);
    void *context;
} lk_head_build_options;

/** Builds an index: seconds of work. The caller destroys the head. `options` may be NULL.
 *
 * `states` holds `state_count` sample hidden states, end to end, each element at most 1e12 in size.
 * They change speed, never a token. Some 500 from varied text are good, 0 works, and no more than
 * 2,048 are used.
 *
 * `risk`, from 0 to below 1, bounds the chance that one step's token is not the one that the whole
 * row would give. With 0 the bounds always hold, and the index is larger.
 *
 * Equal arguments give equal bytes on every platform. */
LK_CHECKED lk_status lk_head_build(const lk_head_weights *weights, const float *states,
                                   size_t state_count, double risk,
                                   const lk_head_build_options *options, lk_head **out);

/** Uses saved bytes in place, as from a mapped file. They must stay while the head lives; if
 * another index is written over them, queries report a `mismatch`. Any alignment works, and 64 is
 * fastest. It reads the bytes and the weights once, and fails with:
 * - LK_ERR_FORMAT       these bytes are no index
 * - LK_ERR_VERSION      a later release wrote them
 * - LK_ERR_TRUNCATED    their end is missing
 * - LK_ERR_DAMAGED      they have changed, or have more after their end
 * - LK_ERR_MISMATCH     they were built from other weights or another bias */
LK_CHECKED lk_status lk_head_open(const lk_head_weights *weights, const void *bytes,
                                  size_t byte_count, lk_head **out);

/** After its queries; NULL is fine. */
LK_API void lk_head_destroy(lk_head *head);

typedef struct {
    size_t size; /**< set to sizeof(lk_head_info) */
    size_t vocab, width;
    double risk;
    const void *bytes; /**< the index, to save for lk_head_open; valid while the head lives */
    size_t byte_count;
} lk_head_info;

LK_CHECKED lk_status lk_head_describe(const lk_head *head, lk_head_info *info);

/** The hash by which an index knows its weights and bias, to name a cached index by. It goes by
 * their values, whatever their type or stride, and is no defence against forgery. */
LK_CHECKED lk_status lk_head_fingerprint(const lk_head_weights *weights, uint64_t *out);

/* ---- Queries ------------------------------------------------------------- */

/** One hidden state at a time, with what is known of its row. It serves one thread at a time,
 * and allocates nothing once it is created. */
typedef struct lk_head_query lk_head_query;

typedef struct {
    size_t size;             /**< set to sizeof(lk_head_query_options) */
    lk_head_threads threads; /**< for the screen, the scoring and the whole row */

    /** An engine's own scorer, in place of ours. It writes the dot products of n tokens' weights
     * with the hidden state last given to this query, bias included, or returns false, which gives
     * LK_ERR_CALLBACK. A token's product must not depend on the other ids. `threads` call it,
     * several at once. A query's first step on the index scores every token, to check the scorer.
     *
     * If the engine rounds the hidden state before its matrix multiplication, as ggml does to Q8_0
     * or f16, give the query the rounded values. */
    bool (*score)(void *context, const int32_t *ids, size_t n, float *logits);
    void *context; /**< of `score`, `score_state` and `transform` */

    /** How far that scorer's product may be from the true one, as a share of the sum of
     * |weight * state|. 0 means (width + 2) * 2^-24, which covers float32 sums in any order. */
    double score_error;

    /** In place of `score`: the same, with the query's own copy of the state. Queries can then
     * share one context, and a scorer cannot use a later state by mistake. */
    bool (*score_state)(void *context, const float *hidden, const int32_t *ids, size_t n,
                        float *logits);

    /** What the model does to product + bias, in this order. Zero leaves each out. */
    float scale;    /**< x * scale, above 0 */
    float soft_cap; /**< soft_cap * tanh(x / soft_cap), above 0 */

    /** LK_F16 or LK_BF16 rounds the product and each result above, as PyTorch does in that type. */
    lk_dtype rounding;

    /** The engine's own function, last. It changes n values in place, or returns false, which gives
     * LK_ERR_CALLBACK. It must be fixed and never decrease: lk_head_query_create tries it on floats
     * of every size, and gives LK_ERR_ARGUMENT if it does. It runs on the calling thread. */
    bool (*transform)(void *context, float *logits, size_t n);
} lk_head_query_options;

/** The caller destroys it. `options` may be NULL. */
LK_CHECKED lk_status lk_head_query_create(const lk_head *head, const lk_head_query_options *options,
                                          lk_head_query **out);
/** NULL is fine. */
LK_API void lk_head_query_destroy(lk_head_query *query);

/** Copies a hidden state of `width` floats, and makes `row` stand for its logits, with no bitmask;
 * set one afterwards if you have one. The row serves any number of steps, of any samplers, until
 * the query gets another state; after that it is LK_ERR_ARGUMENT. So the rows of a batch, a draft
 * or a beam step need a query each. The steps do the work, and remember it. */
LK_CHECKED lk_status lk_head_row(lk_head_query *query, const float *hidden, lk_row *row);

/** lk_head_row for each of `count` different queries of one head, whose states lie end to end. It
 * reads the index now, once for them all, on the first query's threads. It assumes that each
 * query's next step has the settings of its last, so keep a query for each sequence. A wrong guess
 * costs time, and never changes a token. */
LK_CHECKED lk_status lk_head_rows(lk_head_query *const *queries, const float *hidden, size_t count,
                                  lk_row *rows);

/** Gives the query a state, as lk_head_row does, and writes all V logits. Our scorer gives the same
 * bits on every backend. After LK_ERR_CALLBACK, `logits` is as it was. */
LK_CHECKED lk_status lk_head_logits(lk_head_query *query, const float *hidden, float *logits);

/** What the steps on a query's present state have cost. */
typedef struct {
    size_t size;    /**< set to sizeof(lk_head_report) */
    size_t scored;  /**< tokens whose exact logit was computed: V after the whole row */
    bool whole_row; /**< the settings, the state or a breach needed every logit */
    bool breached;  /**< a logit passed its bound, or a mismatch was found */

    /** The weights or the index have changed, or the engine's scorer is not the index's. This stays
     * set, and each step of the query now computes the whole row: right, but slow. Build a new
     * index. */
    bool mismatch;

    size_t breaches; /**< states with a breach, since the query was created */
} lk_head_report;

LK_CHECKED lk_status lk_head_query_report(const lk_head_query *query, lk_head_report *report);

/* ---- Whether it pays ----------------------------------------------------- */

/** Whether this sampler's draws are likely to be faster from the index than from the engine's own
 * matrix multiplication, in a batch of so many hidden states. Use the index if it is true for each
 * sampler of the batch. It reads only the settings, so ask before you build one. The answer never
 * changes a token. Raw logprobs need the whole row anyway. False for NULL, or for no states. */
LK_API bool lk_head_pays(const lk_sampler *sampler, size_t states);

#ifdef __cplusplus
}
#endif

#endif
