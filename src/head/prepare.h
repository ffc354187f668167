/* Prepares a hidden state for the screen. Every term of the bound is set here;
 * docs/internals/lm-head-index.md derives them. */
#ifndef LK_HEAD_PREPARE_H
#define LK_HEAD_PREPARE_H

#include "head/index.h"

typedef struct {
    double cosine; /* assumed limit on the cosine between a token's error and the state */

    /* How fast the chance of a rounding error in the lookup tables must fall with its size, in
     * units of that cosine, to add little to the risk. Infinite if the cosine is 1. */
    double decay;
} lk_allowance;

/* The margins for a bound that may fail with this chance. */
lk_allowance lk_allowance_for(double chance, size_t coordinates);

typedef struct {
    const float *state; /* padded with zeros to the coordinates */
    lk_allowance allowance;
    double score_error; /* as in lk_head_query_options */

    double *remainder, *spare; /* scratch, of padded coordinates */
    float *entries;            /* scratch, as many as the tables have */
} lk_prepare_request;

/* Fills `prepared`. False if the state is not finite, or the bounds could overflow. */
bool lk_prepare_state(const lk_head *head, const lk_prepare_request *request,
                      lk_prepared_state *prepared);

#endif
