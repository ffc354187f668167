#include "c/head/toy.h"

#include <stdlib.h>
#include <string.h>

#include "head/index.h"

float toy_noise(rng *r)
{
    const uint64_t bits = rng_u64(r);
    int sum = -2 * 65535;
    for (int i = 0; i < 4; i++)
        sum += (int)(bits >> 16 * i & 0xffff);
    return (float)sum / 37837;
}

static void draw_vector(const toy *t, rng *r, float size, float *vector)
{
    for (size_t j = 0; j < t->width; j++)
        vector[j] = size * (0.6f * toy_noise(r) + t->topics[TOY_TOPICS * t->width + j]);
    for (size_t k = 0; k < TOY_TOPICS; k++) {
        const float share = 0.4f * size * toy_noise(r);
        for (size_t j = 0; j < t->width; j++)
            vector[j] += share * t->topics[k * t->width + j];
    }
}

void toy_state(const toy *t, rng *r, float *state)
{
    draw_vector(t, r, 60.0f / (float)t->width, state);
    state[t->width / 2] += 10 + toy_noise(r); /* real states have a few such coordinates */
}

toy *toy_create(rng *r, size_t vocab, size_t width)
{
    toy *t = allocate(1, sizeof *t);
    *t = (toy){.vocab = vocab, .width = width};
    t->topics = allocate((TOY_TOPICS + 1) * width, sizeof(float));
    t->values = allocate(vocab * width, sizeof(float));
    t->bias = allocate(vocab, sizeof(float));
    t->samples = allocate(TOY_SAMPLES * width, sizeof(float));
    for (size_t i = 0; i < (TOY_TOPICS + 1) * width; i++)
        t->topics[i] = toy_noise(r);
    for (size_t i = 0; i < vocab; i++) {
        draw_vector(t, r, 0.125f, t->values + i * width);
        t->bias[i] = 0.25f * toy_noise(r);
    }
    for (size_t i = 0; i < TOY_SAMPLES; i++)
        toy_state(t, r, t->samples + i * width);
    t->weights = (lk_head_weights){.size = sizeof t->weights,
                                   .vocab = vocab,
                                   .width = width,
                                   .values = t->values,
                                   .bias = t->bias};
    return t;
}

void toy_destroy(toy *t)
{
    free(t->topics);
    free(t->values);
    free(t->bias);
    free(t->samples);
    free(t);
}

lk_head *toy_head(const toy *t, double risk, uint64_t seed)
{
    const lk_head_build_options options = {.size = sizeof options, .seed = seed};
    lk_head *head = NULL;
    OK(lk_head_build(&t->weights, t->samples, TOY_SAMPLES, risk, &options, &head));
    return head;
}

lk_head *toy_head_in_code(const toy *t, size_t sample_count, size_t code, uint64_t seed)
{
    const lk_head_build_options options = {.size = sizeof options, .seed = seed};
    const bool proof = code == TOY_PROOF;
    lk_head *head = NULL;
    OK(lk_head_build_in_code(&t->weights, t->samples, sample_count, proof ? 0 : LK_HEAD_RISK,
                             proof ? 0 : code, &options, &head));
    return head;
}

static void run_backwards(void *context, size_t tasks, void (*task)(void *, size_t), void *argument)
{
    assert_in_range(tasks, 2, TOY_THREADS);
    ++*(size_t *)context;
    while (tasks > 0)
        task(argument, --tasks);
}

lk_head_threads toy_threads(size_t *calls)
{
    return (lk_head_threads){TOY_THREADS, run_backwards, calls};
}

lk_head_query *query_with(const lk_head *head, lk_head_query_options options)
{
    lk_head_query *query = NULL;
    options.size = sizeof options;
    OK(lk_head_query_create(head, &options, &query));
    return query;
}

lk_head_query *query_of(const lk_head *head)
{
    lk_head_query *query = NULL;
    OK(lk_head_query_create(head, NULL, &query));
    return query;
}

lk_head_info info_of(const lk_head *head)
{
    lk_head_info info = {.size = sizeof info};
    OK(lk_head_describe(head, &info));
    return info;
}

lk_head_report report_of(const lk_head_query *query)
{
    lk_head_report report = {.size = sizeof report};
    OK(lk_head_query_report(query, &report));
    return report;
}

lk_lazy_row *lazy_row_of(lk_head_query *query, const float *state)
{
    lk_row row;
    OK(lk_head_row(query, state, &row));
    return lk_lazy_row_of(&row);
}

const float *all_bounds(lk_lazy_row *lazy, bool tightened)
{
    const float *bounds = lazy->bounds(lazy, 0);
    if (bounds && tightened) {
        int32_t *ids = allocate(lazy->count, sizeof *ids);
        for (size_t i = 0; i < lazy->count; i++)
            ids[i] = (int32_t)i;
        lazy->tighten(lazy, ids, lazy->count);
        free(ids);
    }
    return bounds;
}

bool expect_bounds_hold(lk_head_query *query, const float *state)
{
    lk_lazy_row *lazy = lazy_row_of(query, state);
    const float *bounds = all_bounds(lazy, true), *logits = NULL;
    OK(lazy->whole(lazy, &logits));
    /* Tightening only lowers a bound, so this covers the first one too. */
    for (size_t i = 0; bounds && i < lazy->count; i++)
        EXPECT(logits[i] <= bounds[i], "token %zu: logit %.9g, bound %.9g", i, logits[i],
               bounds[i]);
    EXPECT(!report_of(query).breached, "a breach was reported");
    return bounds != NULL;
}
