/* A tour makes every call that reads a row, on seeded inputs, and digests what they return.
 * All memory is set aside first and nothing asserts, so it can run on any thread and stack. */
#ifndef TESTS_SUPPORT_TOUR_H
#define TESTS_SUPPORT_TOUR_H

#include <logitkit/methods.h>

#include "support/oracle/choices.h"

enum { TOUR_ROWS = 4, TOUR_STEPS = 3, TOUR_METHODS = 7 };

typedef struct {
    uint64_t plain;
    uint64_t sleef; /* of the calls that a build without SLEEF lacks */
} tour_digest;

typedef struct {
    size_t vocab;
    bool wild; /* any bits; otherwise nothing is subnormal, so flush-to-zero changes nothing */
    bool rows_change; /* during the calls, so that only their ids are promised */
    rng choices;
    palette tokens;
    test_row rows[TOUR_ROWS];
    test_row elements;
    lk_vectors embeddings;

    lk_sampler *sampler, *drafter;
    lk_workspace *ws, *draft_ws;
    lk_beams *beams;

    /* Outputs, each with room for the vocabulary. */
    float *values;
    int32_t *ids;
    uint32_t *counts, *ranks;
    lk_continuation *continuations;

    tour_digest digest;
    const char *broken; /* a promise that a call did not keep, or NULL */
} tour;

/* Short rows, rows too long to become a list, and at times a model's. */
size_t tour_vocab(rng *r);

tour *tour_create(rng r, size_t vocab, bool wild);

/* A tour changes its samplers, so two are alike only on their first run. */
void tour_run(tour *t);
void tour_run_method(tour *t, size_t method);

/* Fails the test if a promise was broken. */
tour_digest tour_finish(tour *t);

/* The tame tour of a seed, from start to finish. */
tour *tour_of_seed(uint64_t seed);
void expect_digest_of_seed(uint64_t seed, tour_digest got);

/* Digests a status, and says whether it is LK_OK. */
bool tour_ok(tour *t, lk_status status);
void tour_ids(tour *t, const int32_t *ids, size_t n);

#endif
