/* Prepares a hidden state for the screen. Every term of the bound is set here;
 * docs/internals/lm-head-index.md derives them. */
#ifndef LK_HEAD_PREPARE_H
#define LK_HEAD_PREPARE_H

#include "head/index.h"
#include "head/risk.h"

typedef struct {
    const float *state; /* padded with zeros to the coordinates */
    lk_allowance allowance;
    double score_error; /* as in lk_head_query_options */

    double *remainder, *spare; /* scratch, of padded coordinates */
    float *entries;            /* scratch, as many as the tables have */
} lk_prepare_request;

/* Fills a probe and its arrays. False if the state is not finite, or the bounds could overflow. */
bool lk_prepare_state(const lk_head *head, const lk_prepare_request *request,
                      lk_prepared_state *prepared);

#endif
