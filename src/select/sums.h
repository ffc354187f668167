/* Sums over the survivors. A token's "e" is exp((logit - best) / T) as a float, its "weight" is
 * e * 2^40 rounded to an integer, and a "mass" is a sum of weights. */
#ifndef LK_SELECT_SUMS_H
#define LK_SELECT_SUMS_H

#include "select/run.h"

/* Integers, so the sums over parts of a row merge exactly and in any order. */
typedef struct {
    uint64_t mass;     /* of the weights */
    uint64_t surprise; /* of each weight times -log2 of its e */
} lk_weight_sums;

static inline lk_weight_sums lk_merge_weights(lk_weight_sums a, lk_weight_sums b)
{
    return (lk_weight_sums){a.mass + b.mass, a.surprise + b.surprise};
}

/* Sums of the logits' distances from one centre, and of their squares. Doubles round, so the result
 * is reproducible only if the parts are always the same: whole chunks, in id order. */
typedef struct {
    size_t count;
    double gaps, squares;
} lk_moments;

static inline lk_moments lk_merge_moments(lk_moments a, lk_moments b)
{
    return (lk_moments){a.count + b.count, a.gaps + b.gaps, a.squares + b.squares};
}

/* The kernels of the same names, for any n. A NULL `e` makes lk_mass count. */
uint64_t lk_weigh(const lk_kernels *kernels, const float *logits, size_t n, const lk_scale *scale,
                  float *e);
uint64_t lk_mass(const lk_kernels *kernels, const float *keys, const float *e, size_t n, float low);

/* About the logit whose weight is the greatest power of two up to `weight`; -FLT_MAX for 0. */
float lk_logit_of_weight(const lk_scale *scale, uint64_t weight);

/* Logits below this have weight 0. */
float lk_run_weightless(const lk_run *run);

/* The number of survivors: all, those that reach `floor`, and those up to a place in rank. */
size_t lk_run_count(lk_run *run, lk_scratch scratch);
size_t lk_run_count_from(const lk_run *run, float floor, lk_scratch scratch);
size_t lk_run_rank_of(const lk_run *run, lk_rank place, lk_scratch scratch);

/* The sum of the survivors' weights; at least 2^40 while the scale's best is among them. */
uint64_t lk_run_total(lk_run *run, lk_scratch scratch);

/* The weight of the survivors that rank no later than `place` and have ids below `end`. */
uint64_t lk_run_total_through(const lk_run *run, lk_rank place, int32_t end, lk_scratch scratch);

/* Writes weight over total, for some survivors' logits. The run has been weighed. */
void lk_to_probabilities(const lk_run *run, const float *logits, size_t n, float *probs);

/* ln(total / 2^40): what turns (z - best) / T into a logprob. */
double lk_log_total(uint64_t total);

/* 1 / T, kept finite. */
double lk_inverse_temperature(double temperature);

/* The mean of (best - z) / T, weighted by probability. */
double lk_run_mean_gap(lk_run *run, lk_scratch scratch);

double lk_run_entropy(lk_run *run, lk_scratch scratch);

/* The population standard deviation of the survivors' logits. */
double lk_run_deviation(lk_run *run, lk_scratch scratch);

#endif
