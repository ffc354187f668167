/* Holds a backend against the scalar one, bit for bit.
 *
 * A body takes its arguments from a trial, calls one kernel, and declares the
 * results. It runs twice with the same choices, first on the scalar backend.
 * Arrays lie between guard pages, and the junk in and around them differs
 * between the two runs, so no result can depend on it. */
#ifndef TESTS_C_KERNELS_TRIAL_H
#define TESTS_C_KERNELS_TRIAL_H

#include "base/kernels.h"
#include "support/rows.h"
#include "support/runner.h"

#define LONGEST_TRIAL ((size_t)131101)

typedef struct {
    rng r;
    size_t n;
    const test_row *source; /* n logits; may have ties, infinities, NaN and a bitmask */
    const lk_kernels *kernels;

    size_t offset; /* of the first array; the others are placed at random */
    size_t arrays;
    uint8_t junk;
} trial;

typedef struct {
    void (*body)(trial *t);
    bool typed;       /* the kernel reads f16 and bf16 too */
    size_t longest;   /* the most logits that it takes, or 0 for any number */
    size_t lane_span; /* the length over which each odd value visits every place, or 0 for a few
                         vectors */
} subject;

/* Lengths 0 to 300 at every misalignment, large odd lengths, and odd values in every lane. */
void hold_against_scalar(subject kernel);

#define HOLD(name, ...)                              \
    TEST(name)                                       \
    {                                                \
        hold_against_scalar((subject){__VA_ARGS__}); \
    }

/* Exactly `count` items of junk. */
void *trial_array(trial *t, size_t count, size_t size);

/* `count` 32-bit items of junk, with the slack that the table's kernels may use. */
void *trial_padded(trial *t, size_t count);

/* The source in its own type, with its bitmask. */
lk_row trial_row(trial *t);

/* One of the source's finite logits, so that thresholds meet ties; at times a neighbour. */
float trial_threshold(trial *t);

lk_penalties trial_penalties(trial *t);

/* Fills in how often n tokens were counted: many 0, most small, some beyond a float's 24 bits. */
uint32_t *trial_counts(trial *t, uint32_t *counts, size_t n);

/* From ordinary to the ends of the range. */
double trial_temperature(trial *t);

void result_array(const char *name, const void *items, size_t count, size_t size);

#define RESULTS(array, count) result_array(#array, array, count, sizeof *(array))
#define RESULT(value) result_array(#value, &(value), 1, sizeof(value))

#endif
