/* Prepares a hidden state for the screen. Every term of the bound is set here; docs/head.md
 * derives them. */
#ifndef LK_HEAD_PROBE_H
#define LK_HEAD_PROBE_H

#include "head/index.h"

/* The cosine that a fixed vector passes, with a random direction of `coordinates` - 1 dimensions,
 * no more often than `chance`. It is 1 for a chance of 0. */
double lk_cosine_for(double chance, size_t coordinates);

typedef struct {
    const float *state;   /* padded with zeros to the coordinates */
    double cosine;        /* that no token's error is taken to pass, with the state */
    double score_error;   /* as in lk_head_query_options */
    double *rest, *spare; /* scratch, as long as the state */
} lk_probe_request;

/* Fills a probe and its arrays. False if the state is not finite, or the bounds could overflow. */
bool lk_probe_prepare(const lk_head *head, const lk_probe_request *request, lk_probe *probe);

#endif
