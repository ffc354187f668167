/* Cheap knowledge of a long row. A floor and a head are exact. A sample and a bracket only steer
 * the search: a wrong guess costs time alone. */
#ifndef LK_SELECT_ESTIMATE_H
#define LK_SELECT_ESTIMATE_H

#include "select/crossing.h"

/* A range of keys, both ends included. */
typedef struct {
    float low, high;
} lk_bracket;

/* The best tokens, which a sample would miss and which hold much of the weight. */
typedef struct {
    lk_list list;   /* in ws->candidates: every survivor above `floor` */
    lk_list blocks; /* the maxima above it */
    float floor;
    uint64_t mass;

    /* The other survivors, once sampled; they follow the list in ws->candidates. */
    size_t samples;
    double stride; /* tokens for each sample */
    uint64_t sample_mass;
} lk_head;

/* A logit that k tokens of the row reach, and not many more; or -FLT_MAX. */
float lk_floor_by_maxima(const lk_run *run, size_t k);

lk_head lk_find_head(const lk_run *run);

/* Draws the sample if that has not been done, and returns the weight that it puts outside the head.
 */
double lk_sample_tail(const lk_run *run, lk_head *head);

/* A bracket that reaches so many standard deviations either way. It uses up the head, which a
 * counting walk does not need. */
lk_bracket lk_guess_bracket(const lk_run *run, const lk_walk *walk, lk_head *head,
                            double deviations);

#endif
