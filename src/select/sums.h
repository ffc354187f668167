/* Sums over the survivors. */
#ifndef LK_SELECT_SUMS_H
#define LK_SELECT_SUMS_H

#include "select/run.h"

/* The kernels of the same names, for any n. A NULL `e` makes lk_mass count. */
uint64_t lk_weigh(const lk_kernels *kernels, const float *logits, size_t n, const lk_scale *scale,
                  float *e);
uint64_t lk_mass(const lk_kernels *kernels, const float *keys, const float *e, size_t n, float low);

/* Logits below this have weight 0. */
float lk_run_weightless(const lk_run *run);

/* The number of survivors: all, those that reach `floor`, and those up to a place in rank. */
size_t lk_run_count(lk_run *run);
size_t lk_run_count_from(const lk_run *run, float floor);
size_t lk_run_rank_of(const lk_run *run, lk_rank place);

/* The sum of the survivors' weights; at least 2^40. */
uint64_t lk_run_total(lk_run *run);

/* ln(total / 2^40): what turns (z - best) / T into a logprob. */
double lk_log_total(uint64_t total);

/* 1 / T, kept finite. */
double lk_inverse_temperature(double temperature);

/* The mean of (best - z) / T, weighted by probability. */
double lk_run_mean_gap(lk_run *run);

double lk_run_entropy(lk_run *run);

/* The population standard deviation of the survivors' logits. */
double lk_run_deviation(lk_run *run);

/* floor(u * total) from u's top 53 bits, exactly. */
uint64_t lk_share_of(double u, uint64_t total);

/* The first survivor in id order whose running weight exceeds floor(u * total), for u in [0, 1). */
int32_t lk_run_draw(lk_run *run, double u);

#endif
