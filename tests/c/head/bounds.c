/* The bounds hold, on ordinary and on hostile inputs, and are no wider than they need be. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/head/toy.h"
#include "support/floats.h"

enum { WIDTH = 100, VOCAB = 150 };

static void expect_hold_on_toy_states(const toy *t, const lk_head *head, rng *r, size_t count)
{
    lk_head_query *query = query_of(head);
    float *state = allocate(t->width, sizeof *state);
    for (size_t i = 0; i < count; i++) {
        toy_state(t, r, state);
        EXPECT(expect_bounds_hold(query, state), "an ordinary state got no bounds");
    }
    free(state);
    lk_head_query_destroy(query);
}

static void expect_hold_in_every_code(const toy *t, rng *r)
{
    for (size_t i = 0; i < TOY_CODES; i++) {
        lk_head *head = toy_head_in_code(t, TOY_SAMPLES, i, rng_u64(r));
        expect_hold_on_toy_states(t, head, r, 4);
        lk_head_destroy(head);
    }
}

TEST(bounds_hold_for_any_vocabulary_and_width)
{
    const size_t shapes[][2] = {{1, 1},    {2, 3},     {63, 15},  {64, 17}, {65, 64},
                                {129, 65}, {301, 191}, {67, 771}, {5, 2113}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        rng r = seeded_round(i);
        toy *t = toy_create(&r, shapes[i][0], shapes[i][1]);
        expect_hold_in_every_code(t, &r);
        toy_destroy(t);
    }
}

static void scale(float *values, size_t n, float factor)
{
    for (size_t i = 0; i < n; i++)
        values[i] *= factor;
}

TEST(bounds_hold_for_duplicate_zero_tiny_and_huge_rows)
{
    for (size_t kind = 0; kind < 7; kind++) {
        rng r = seeded_round(kind);
        toy *t = toy_create(&r, VOCAB, WIDTH);
        for (size_t i = 1; i < VOCAB; i++) {
            float *row = t->values + i * WIDTH;
            if (kind == 0 || (kind == 1 && i % 3 == 0))
                memcpy(row, t->values, WIDTH * sizeof *row);
            const float factors[] = {1, i % 3 != 1, 0, 1e-41f, 1e11f, i == 7 ? 1e11f : 1e-30f, 0};
            scale(row, WIDTH, factors[kind]);
            if (kind == 6)
                row[i % WIDTH] = 1;
        }
        scale(t->values, WIDTH, kind >= 2 ? 0 : 1);
        t->weights.bias = kind % 2 ? NULL : t->bias;
        expect_hold_in_every_code(t, &r);
        toy_destroy(t);
    }
}

TEST(bounds_hold_for_a_bias_that_bans_or_dwarfs)
{
    rng r = seeded_round(0);
    toy *t = toy_create(&r, VOCAB, WIDTH);
    const float extremes[] = {-INFINITY, -FLT_MAX, FLT_MAX, 1e9f, -1e9f, 1e-42f, 0x1p24f};
    for (size_t i = 0; i < VOCAB; i += 2)
        t->bias[i] = extremes[i % COUNT(extremes)];
    expect_hold_in_every_code(t, &r);
    toy_destroy(t);
}

TEST(useless_sample_states_change_no_bound_into_a_false_one)
{
    for (size_t kind = 0; kind < 6; kind++) {
        rng r = seeded_round(kind);
        toy *t = toy_create(&r, VOCAB, WIDTH);
        for (size_t i = 0; i < TOY_SAMPLES * WIDTH; i++) {
            const float noise = toy_noise(&r);
            const float values[] = {0, 0, 7, 1e11f * noise, 1e-40f * noise, i % WIDTH ? 0 : noise};
            t->samples[i] = values[kind];
        }
        for (int proof = 0; proof < 2; proof++) {
            lk_head *head = NULL;
            OK(lk_head_build(&t->weights, t->samples, kind ? TOY_SAMPLES : 0,
                             proof ? 0 : LK_HEAD_RISK, NULL, &head));
            expect_hold_on_toy_states(t, head, &r, 4);
            lk_head_destroy(head);
        }
        toy_destroy(t);
    }
}

static void expect_hold_on_hostile_states(const toy *t, lk_head_query *query, rng *r)
{
    float state[WIDTH];
    for (int exponent = -149; exponent < 124; exponent += 4) {
        toy_state(t, r, state);
        scale(state, WIDTH, ldexpf(1, exponent));
        EXPECT(expect_bounds_hold(query, state) || exponent > 70, "no bounds at 2^%d", exponent);
    }
    for (size_t j = 0; j < WIDTH; j++) {
        memset(state, 0, sizeof state);
        state[j] = (float)j; /* the first is the zero state */
        EXPECT(expect_bounds_hold(query, state), "no bounds along axis %zu", j);
        EXPECT(expect_bounds_hold(query, t->values + j * WIDTH), "no bounds along row %zu", j);
    }
    const float unbounded[] = {NAN, INFINITY, -INFINITY, FLT_MAX};
    for (size_t i = 0; i < COUNT(unbounded); i++) {
        toy_state(t, r, state);
        state[rng_below(r, WIDTH)] = unbounded[i];
        EXPECT(!expect_bounds_hold(query, state), "bounds for a state with %g", unbounded[i]);
    }
}

TEST(hostile_states_get_true_bounds_or_none)
{
    rng r = seeded_round(0);
    toy *t = toy_create(&r, VOCAB, WIDTH);
    t->weights.bias = NULL;
    for (size_t i = 0; i < 2 * (size_t)TOY_CODES; i++) {
        lk_head *head = toy_head_in_code(t, i % 2 * TOY_SAMPLES, i / 2, 0);
        lk_head_query *query = query_of(head);
        expect_hold_on_hostile_states(t, query, &r);
        if (set_flush_to_zero(true))
            expect_hold_on_hostile_states(t, query, &r);
        set_flush_to_zero(false);
        lk_head_query_destroy(query);
        lk_head_destroy(head);
    }
    toy_destroy(t);
}

/* The directions take all of so narrow a head, which leaves only the rounding of their bytes. */
TEST(bounds_hold_where_the_directions_bytes_are_the_only_error)
{
    rng r = seeded_round(0);
    toy *t = toy_create(&r, 3000, 2);
    expect_hold_in_every_code(t, &r);
    toy_destroy(t);
}

/* For the state that equals each row, as high as an error of a quarter allows. */
static bool score_high(void *context, const float *hidden, const int32_t *ids, size_t n,
                       float *logits)
{
    (void)context, (void)ids;
    double product = 0;
    for (size_t j = 0; j < WIDTH; j++)
        product += (double)hidden[j] * hidden[j];
    for (size_t i = 0; i < n; i++)
        logits[i] = (float)(1.25 * product);
    return true;
}

TEST(bounds_hold_for_a_scorer_that_uses_all_of_its_error)
{
    rng r = seeded_round(0);
    toy *t = toy_create(&r, VOCAB, WIDTH);
    for (size_t i = WIDTH; i < VOCAB * WIDTH; i++) /* so the index has no error of its own */
        t->values[i] = t->values[i % WIDTH];
    t->weights.bias = NULL;
    lk_head *head = toy_head(t, 0, 0);
    lk_head_query *query =
        query_with(head, (lk_head_query_options){.score_state = score_high, .score_error = 0.25});
    assert_false(expect_bounds_hold(query, t->values)); /* the first state only proves it */
    assert_true(expect_bounds_hold(query, t->values));
    lk_head_query_destroy(query);
    lk_head_destroy(head);
    toy_destroy(t);
}

/* With an exact scorer, and a width of 1, only the kernels' own floats round. A state at the mean
 * of the samples leaves the directions nothing to add. */
static bool score_exactly(void *context, const float *hidden, const int32_t *ids, size_t n,
                          float *logits)
{
    const toy *t = context;
    for (size_t i = 0; i < n; i++)
        logits[i] =
            (float)((double)t->values[ids[i]] * *hidden + (t->weights.bias ? t->bias[ids[i]] : 0));
    return true;
}

TEST(bounds_hold_where_floats_are_the_only_error)
{
    for (int biased = 0; biased < 2; biased++) {
        rng r = seeded_round(0);
        toy *t = toy_create(&r, 3000, 1);
        scale(t->bias, t->vocab, 1e4f);
        t->weights.bias = biased ? t->bias : NULL;
        lk_head *head = toy_head_in_code(t, 1, TOY_PROOF, 0);
        const lk_head_query_options options = {
            .score_state = score_exactly, .context = t, .score_error = 1e-30};
        lk_head_query *query = query_with(head, options);
        assert_false(expect_bounds_hold(query, t->samples));
        assert_true(expect_bounds_hold(query, t->samples));
        lk_head_query_destroy(query);
        lk_head_destroy(head);
        toy_destroy(t);
    }
}

/* How far a token's logit is below its bound. */
static float headroom(lk_head_query *query, const float *state, size_t token, bool tightened)
{
    lk_lazy_row *lazy = lazy_row_of(query, state);
    const float bound = all_bounds(lazy, tightened)[token], *logits = NULL;
    OK(lazy->whole(lazy, &logits));
    return bound - logits[token];
}

enum { WIDE = 256, VICTIM = 5 };

/* A head of plain noise, with no sample states. Its index treats all coordinates about alike. */
static toy *noise_toy(rng *r, size_t vocab)
{
    toy *t = toy_create(r, vocab, WIDE);
    for (size_t i = 0; i < vocab * WIDE; i++)
        t->values[i] = toy_noise(r);
    t->weights.bias = NULL;
    return t;
}

/* The share of its usual headroom that a token keeps under the state along its own error. Opposite
 * states have one margin, so their headrooms differ by the error alone. */
static float share_left_along_the_error(const lk_head *head, bool tightened, bool *breached)
{
    lk_head_query *query = query_of(head);
    float state[WIDE] = {0}, error[WIDE];
    for (size_t j = 0; j < WIDE; j++) {
        state[j] = -1;
        error[j] = headroom(query, state, VICTIM, tightened);
        state[j] = 1;
        error[j] -= headroom(query, state, VICTIM, tightened);
        state[j] = 0;
    }
    const float along = headroom(query, error, VICTIM, tightened);
    *breached = report_of(query).breached;
    assert_false(report_of(query).mismatch); /* the weights are as they were */
    scale(error, WIDE, -1);
    const float against = headroom(query, error, VICTIM, tightened);
    lk_head_query_destroy(query);
    return along / ((along + against) / 2);
}

TEST(a_state_along_one_tokens_error_is_inside_the_proof_and_outside_a_risk)
{
    rng r = seeded_round(0);
    toy *t = noise_toy(&r, 130);
    for (size_t i = 0; i < TOY_CODES; i++) {
        lk_head *head = toy_head_in_code(t, 0, i, 0);
        for (int tightened = 0; tightened < 2; tightened++) {
            bool breached;
            const float left = share_left_along_the_error(head, tightened, &breached);
            if (i != TOY_PROOF)
                EXPECT(left < 0 && breached, "%g of the margin is left", left);
            else /* so little is left that a margin a quarter smaller would fail */
                EXPECT(left >= 0 && left < 0.25 && !breached, "%g of the margin is left", left);
        }
        lk_head_destroy(head);
    }
    toy_destroy(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bounds_hold_for_any_vocabulary_and_width),
        cmocka_unit_test(bounds_hold_for_duplicate_zero_tiny_and_huge_rows),
        cmocka_unit_test(bounds_hold_for_a_bias_that_bans_or_dwarfs),
        cmocka_unit_test(useless_sample_states_change_no_bound_into_a_false_one),
        cmocka_unit_test(hostile_states_get_true_bounds_or_none),
        cmocka_unit_test(bounds_hold_where_the_directions_bytes_are_the_only_error),
        cmocka_unit_test(bounds_hold_for_a_scorer_that_uses_all_of_its_error),
        cmocka_unit_test(bounds_hold_where_floats_are_the_only_error),
        cmocka_unit_test(a_state_along_one_tokens_error_is_inside_the_proof_and_outside_a_risk),
    };
    return run_once("head bounds", tests, COUNT(tests));
}
