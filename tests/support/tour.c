/* A tour's inputs, and its single-row calls. */
#include "support/tour.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "support/digest.h"
#include "support/floats.h"
#include "support/runner.h"

enum { ADDED_TOKENS = 32 }; /* more than a tour accepts */

size_t tour_vocab(rng *r)
{
    if (rng_one_in(r, 16))
        return 50257;
    return rng_one_in(r, 2) ? rng_between(r, 2049, 9000) : rng_between(r, 1, 300);
}

static void choose_inputs(tour *t, rng *r)
{
    for (size_t i = 0; i < TOUR_ROWS; i++) {
        t->rows[i] = row_random(r, t->vocab);
        if (t->wild)
            row_scribble(r, &t->rows[i]);
    }
    size_t dimension = rng_between(r, 1, t->vocab > 300 ? 5 : 70);
    row_shape shape = t->wild ? (row_shape)rng_below(r, SHAPE_COUNT) : SHAPE_BROAD;
    lk_dtype dtype = (lk_dtype)rng_below(r, 3);
    rng bulk = rng_fork(r);
    t->elements = row_shaped(&bulk, shape, t->vocab * dimension, dtype);
    if (t->wild)
        row_scribble(r, &t->elements);
    t->embeddings = (lk_vectors){t->elements.storage, t->vocab, dimension, 0, dtype};
}

static void choose_samplers(tour *t, rng *r)
{
    twin *settings = twin_create(t->vocab, rng_u64(r));
    t->tokens = choose_palette(r, t->vocab, &t->rows[0]);
    choose_stages(r, settings);
    if (rng_one_in(r, 2))
        choose_edits(r, settings, &t->tokens);
    if (!t->wild)
        avoid_subnormal_edits(settings);
    OK(lk_sampler_clone(settings->sampler, &t->sampler));
    OK(lk_sampler_clone(settings->sampler, &t->drafter));
    OK(lk_sampler_reserve(t->sampler, settings->m.length + ADDED_TOKENS));
    OK(lk_sampler_reserve(t->drafter, settings->m.length + ADDED_TOKENS));
    twin_destroy(settings);

    lk_beam_settings search = {.size = sizeof search};
    search.width = rng_between(r, 1, TOUR_ROWS);
    search.max_tokens = rng_between(r, 1, 6);
    search.length_penalty = (double)rng_below(r, 5) - 2;
    search.early_stopping = (lk_early_stopping)rng_below(r, 3);
    OK(lk_beams_create(t->sampler, &search, &t->beams));
}

tour *tour_create(rng r, size_t vocab, bool wild)
{
    tour *t = allocate(1, sizeof *t);
    t->vocab = vocab;
    t->wild = wild;
    choose_inputs(t, &r);
    choose_samplers(t, &r);
    t->choices = r;
    OK(lk_workspace_create(vocab, &t->ws));
    OK(lk_workspace_create(vocab, &t->draft_ws));
    t->values = allocate(vocab, sizeof *t->values);
    t->ids = allocate(vocab, sizeof *t->ids);
    t->counts = allocate(vocab, sizeof *t->counts);
    t->ranks = allocate(vocab, sizeof *t->ranks);
    t->continuations = allocate(vocab, sizeof *t->continuations);
    for (size_t id = 0; id < vocab; id++)
        t->counts[id] = id % 3;
    return t;
}

tour_digest tour_finish(tour *t)
{
    tour_digest digest = t->digest;
    const char *broken = t->broken;
    for (size_t i = 0; i < TOUR_ROWS; i++)
        row_free(&t->rows[i]);
    row_free(&t->elements);
    lk_sampler_destroy(t->sampler);
    lk_sampler_destroy(t->drafter);
    lk_workspace_destroy(t->ws);
    lk_workspace_destroy(t->draft_ws);
    lk_beams_destroy(t->beams);
    free(t->values);
    free(t->ids);
    free(t->counts);
    free(t->ranks);
    free(t->continuations);
    free(t);
    EXPECT(!broken, "not so: %s", broken);
    return digest;
}

tour *tour_of_seed(uint64_t seed)
{
    rng r = rng_seeded(seed);
    size_t vocab = tour_vocab(&r);
    return tour_create(r, vocab, false);
}

void expect_digest_of_seed(uint64_t seed, tour_digest got)
{
    tour *t = tour_of_seed(seed);
    tour_run(t);
    tour_digest want = tour_finish(t);
    EXPECT(got.plain == want.plain && got.sleef == want.sleef, "tour %" PRIu64 " differs", seed);
}

bool tour_ok(tour *t, lk_status status)
{
    digest_add(&t->digest.plain, status);
    return status == LK_OK;
}

void tour_ids(tour *t, const int32_t *ids, size_t n)
{
    digest_add(&t->digest.plain, n);
    for (size_t i = 0; i < n; i++) {
        digest_add(&t->digest.plain, (uint64_t)ids[i]);
        if (ids[i] < 0 || (size_t)ids[i] >= t->vocab)
            t->broken = "a token is in the vocabulary";
    }
}

static void take_values(tour *t, lk_status status)
{
    if (tour_ok(t, status))
        digest_floats(&t->digest.plain, t->values, t->vocab);
}

static void visit_trace(tour *t, const lk_row *row)
{
    lk_trace_token tokens[2];
    lk_trace trace = {.size = sizeof trace, .n = COUNT(tokens), .tokens = tokens};
    if (!tour_ok(t, lk_sample_trace(t->sampler, row, t->ws, &trace)))
        return;
    for (size_t phase = 0; phase < trace.phase_count; phase++) {
        digest_add(&t->digest.plain, trace.phases[phase].survivors);
        digest_double(&t->digest.plain, trace.phases[phase].entropy);
        for (size_t i = 0; i < trace.token_count; i++)
            digest_floats(&t->digest.plain, &tokens[i].after[phase].prob, 1);
    }
}

static void visit_step(tour *t, const lk_row *row)
{
    lk_sampler *s = t->sampler;
    size_t some = rng_between(&t->choices, 1, t->vocab), count;
    double entropy;
    int32_t token;
    take_values(t, lk_edited(s, row, t->ws, t->values));
    take_values(t, lk_distribution(s, row, t->ws, t->values));
    if (tour_ok(t, lk_survivors(s, row, t->ws, t->ids, t->values, some, &count)))
        tour_ids(t, t->ids, count < some ? count : some);
    if (tour_ok(t, lk_entropy(s, row, t->ws, &entropy)))
        digest_double(&t->digest.plain, entropy);
    visit_trace(t, row);

    lk_logprobs_mode mode = (lk_logprobs_mode)rng_below(&t->choices, 2);
    lk_logprobs out = {sizeof out, mode, some, t->ids, .top_logprobs = t->values};
    if (tour_ok(t, lk_sample_logprobs(s, row, t->ws, &token, &out)))
        digest_floats(&t->digest.plain, t->values, out.top_count);
    if (tour_ok(t, lk_sample_at(s, row, t->ws, rng_unit(&t->choices), &token)))
        tour_ids(t, &token, 1);
    if (tour_ok(t, lk_sample(s, row, t->ws, &token))) {
        tour_ids(t, &token, 1);
        tour_ok(t, lk_sampler_accept(s, token));
    }
}

static void visit_exp_and_log(tour *t, const lk_row *row)
{
    if (lk_log(row, t->values) != LK_OK)
        return;
    digest_floats(&t->digest.sleef, t->values, t->vocab);
    digest_add(&t->digest.sleef, lk_exp(row, t->values));
    /* Subnormal results are outside the promise about flush-to-zero. */
    for (size_t id = 0; id < t->vocab; id++)
        if (!(t->values[id] < FLT_MIN))
            digest_floats(&t->digest.sleef, &t->values[id], 1);
}

static void visit_kernels(tour *t, const lk_row *row)
{
    const lk_penalties penalties = {1.25F, 0.5F, 0.25F};
    size_t k = rng_between(&t->choices, 1, t->vocab), count;
    double sum;
    visit_exp_and_log(t, row);
    take_values(t, lk_apply_bitmask(row, t->values));
    take_values(t, lk_penalize_dense(row, t->counts, &penalties, t->values));
    take_values(t, lk_softmax(row, 0.7, t->values));
    take_values(t, lk_log_softmax(row, 1.3, t->values));
    if (tour_ok(t, lk_logsumexp(row, 1, &sum)))
        digest_double(&t->digest.plain, sum);
    if (tour_ok(t, lk_argmax(row, t->ids)))
        tour_ids(t, t->ids, 1);
    if (tour_ok(t, lk_top_p(row, t->ws, 0.9, 1, t->ids, t->vocab, &count)))
        tour_ids(t, t->ids, count);
    if (tour_ok(t, lk_min_p(row, t->ws, 0.01, 1, t->ids, t->vocab, &count)))
        tour_ids(t, t->ids, count);
    if (tour_ok(t, lk_top_k(row, t->ws, k, true, t->ids, t->values, &count))) {
        tour_ids(t, t->ids, count);
        take_values(t, lk_penalize(row, t->ids, t->counts, count, &penalties, t->values));
    }
}

void tour_run(tour *t)
{
    for (size_t method = 0; method < TOUR_METHODS; method++)
        tour_run_method(t, method);
    for (size_t step = 0; step < TOUR_STEPS; step++)
        visit_step(t, &t->rows[step].row);
    visit_kernels(t, &t->rows[0].row);
}
