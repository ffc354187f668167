/* Reading, hashing and scoring a caller's weights. */
#ifndef LK_HEAD_WEIGHTS_H
#define LK_HEAD_WEIGHTS_H

#include <logitkit/head.h>

/* Checks the caller's struct, and copies it with its stride filled in. */
lk_status lk_weights_accept(const lk_head_weights *given, lk_head_weights *weights);

/* Whether no value is NaN or so large that a build's sums could overflow. */
bool lk_values_moderate(const float *values, size_t n);

/* Writes a token's weights, with zeros up to the number of coordinates. */
lk_status lk_weights_read(const lk_head_weights *weights, size_t token, float *row);

/* The fingerprint is the sum of these, so threads may take the tokens in any order. It may
 * overwrite `row`. */
uint64_t lk_token_hash(const lk_head_weights *weights, size_t token, float *row);

/* A hash of the bytes of a group of rows and their biases, for weights with `values`. Unlike the
 * fingerprint it is never saved, and costs no more than reading them. */
#define LK_CHECKED_ROWS ((size_t)16)
uint64_t lk_weights_checksum(const lk_head_weights *weights, size_t group);

/* Our scorer, and its error as a share of the sum of |weight * state|. */
void lk_weights_score(const lk_head_weights *weights, const float *state, const int32_t *ids,
                      size_t n, float *logits);
double lk_weights_score_error(size_t width);

#endif
