/* logitkit: the parts of a step, as functions of a row.
 *
 * logitkit.h includes this, and the rules at its top hold here too.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_KERNELS_H
#define LOGITKIT_KERNELS_H

#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Stateless. They take a dense row, read all its `count` logits, up to LK_MAX_VOCAB,
 * and obey its bitmask. An output may be the very array of a float32 input, and must not
 * overlap it otherwise. */

/* These work token by token, so NaN passes through and a count of 0 is fine.
 * Each writes `count` floats. */

/** Within 1 ULP, by SLEEF: LK_ERR_UNSUPPORTED in a build without it. A token that
 * the bitmask bans is read as -inf. */
LK_CHECKED lk_status lk_exp(const lk_row *row, float *out);
LK_CHECKED lk_status lk_log(const lk_row *row, float *out);

/** The row as float32, with -inf for the tokens that its bitmask bans. */
LK_CHECKED lk_status lk_apply_bitmask(const lk_row *row, float *out);

/** For a token counted c > 0 times: z > 0 ? z / repetition : z * repetition, less
 * (c * frequency + presence). Finite logits stay finite and infinite ones stay as
 * they are. `repetition` is a positive normal float; the other two are finite. */
typedef struct {
    float repetition, frequency, presence;
} lk_penalties;

/** `counts` has one entry for each token of the row. */
LK_CHECKED lk_status lk_penalize_dense(const lk_row *row, const uint32_t *counts,
                                       const lk_penalties *penalties, float *out);

/** Token ids[i] is counted counts[i] times. An id listed twice is penalised twice.
 * In place it touches only those tokens, unless the row has a bitmask. */
LK_CHECKED lk_status lk_penalize(const lk_row *row, const int32_t *ids, const uint32_t *counts,
                                 size_t n, const lk_penalties *penalties, float *out);

/* These read the row as a whole, and fail as a step does: LK_ERR_NAN, or LK_ERR_EMPTY (a count of 0
 * too). A temperature is above 0 and at most 1e6. */

LK_CHECKED lk_status lk_argmax(const lk_row *row, int32_t *token);

/** A probability that would be subnormal is 0. */
LK_CHECKED lk_status lk_softmax(const lk_row *row, double temperature, float *probs);

/** -inf for banned tokens only; the others saturate at -FLT_MAX. */
LK_CHECKED lk_status lk_log_softmax(const lk_row *row, double temperature, float *logprobs);

/** ln of the sum of exp(z / temperature). +inf if a token is +inf. */
LK_CHECKED lk_status lk_logsumexp(const lk_row *row, double temperature, double *out);

/* The last three need a workspace that serves the row's count. */

/** The first k tokens in rank, in rank order if `sorted` and otherwise in id order.
 * `ids` and the optional `logits` have room for k or for the row's count, whichever
 * is less. `count` gets the number written: banned tokens are never among them. */
LK_CHECKED lk_status lk_top_k(const lk_row *row, lk_workspace *ws, size_t k, bool sorted,
                              int32_t *ids, float *logits, size_t *count);

/** The tokens that the top-p or the min-p stage keeps, in id order, for p from 0 to 1.
 * `count` gets their number; only the first `capacity` are written. */
LK_CHECKED lk_status lk_top_p(const lk_row *row, lk_workspace *ws, double p, double temperature,
                              int32_t *ids, size_t capacity, size_t *count);
LK_CHECKED lk_status lk_min_p(const lk_row *row, lk_workspace *ws, double p, double temperature,
                              int32_t *ids, size_t capacity, size_t *count);

#ifdef __cplusplus
}
#endif

#endif
