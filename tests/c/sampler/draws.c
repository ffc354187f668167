/* Random numbers: that draws follow the distribution, and what does and does not repeat them. */
#include <math.h>

#include "support/fair.h"
#include "support/oracle/twin.h"
#include "support/rows.h"
#include "support/runner.h"

static int32_t draw(lk_sampler *s, const lk_row *row)
{
    int32_t token;
    OK(lk_sample(s, row, NULL, &token));
    return token;
}

/* Each changes one part of the counter or the key between two draws. */
typedef enum { BY_RETRY, BY_POSITION, BY_STREAM, BY_SEED, BY_HIGH_SEED, VARIATIONS } variation;

static void vary(lk_sampler *s, variation how, size_t turn)
{
    if (how == BY_POSITION)
        OK(lk_sampler_accept(s, 0));
    else if (how == BY_STREAM)
        OK(lk_sampler_seed(s, 7, (uint32_t)turn));
    else if (how != BY_RETRY)
        OK(lk_sampler_seed(s, (uint64_t)turn << (how == BY_HIGH_SEED ? 32 : 0), 0));
}

/* Pairs, so that a tie between one draw and the next shows too. */
TEST(successive_draws_are_independent_and_follow_the_distribution)
{
    const double shares[] = {0.1, 0.4, 0.05, 0.2, 0.25};
    enum { N = COUNT(shares) };
    float logits[N];
    double pair_probs[N * N];
    for (size_t i = 0; i < N * N; i++) {
        logits[i % N] = (float)log(shares[i % N]);
        pair_probs[i] = shares[i / N] * shares[i % N];
    }
    lk_row row = {.logits = logits, .count = N};
    size_t pairs = 4000 + scaled(30000);
    for (int how = 0; how < VARIATIONS; how++) {
        twin *t = twin_create(N, 1);
        size_t seen[N * N] = {0};
        for (size_t pair = 0; pair < pairs; pair++) {
            vary(t->sampler, (variation)how, 2 * pair);
            int32_t first = draw(t->sampler, &row);
            vary(t->sampler, (variation)how, 2 * pair + 1);
            seen[first * N + draw(t->sampler, &row)]++;
        }
        expect_fair(seen, pair_probs, N * N, pairs);
        twin_destroy(t);
    }
}

TEST(draws_from_a_long_row_follow_its_distribution)
{
    enum { VOCAB = 3000, BINS = 37 };
    const struct {
        lk_param param;
        double value;
    } settings[] = {{LK_TEMPERATURE, 1.5}, {LK_TOP_P, 0.8}, {LK_TOP_K, 400}};
    size_t draws = 1000 + scaled(3000);
    for (size_t round = 0; round < COUNT(settings); round++) {
        rng r = seeded_round(round);
        test_row row = row_shaped(&r, SHAPE_FLAT, VOCAB, (lk_dtype)round);
        twin *t = twin_create(VOCAB, rng_u64(&r));
        twin_set(t, settings[round].param, settings[round].value);
        float probs[VOCAB];
        double bin_probs[BINS] = {0};
        size_t seen[BINS] = {0};
        OK(lk_distribution(t->sampler, &row.row, NULL, probs));
        for (size_t id = 0; id < VOCAB; id++)
            bin_probs[id * BINS / VOCAB] += probs[id];
        for (size_t i = 0; i < draws; i++) {
            int32_t token = draw(t->sampler, &row.row);
            assert_true(probs[token] > 0);
            seen[token * BINS / VOCAB]++;
        }
        expect_fair(seen, bin_probs, BINS, draws);
        twin_destroy(t);
        row_free(&row);
    }
}

TEST(the_xtc_coin_holds_at_one_position_and_is_independent_of_the_draw)
{
    /* When XTC fires it drops token 0, and leaves 2 : 1 : 1. */
    const float logits[] = {logf(4), logf(2), 0, 0};
    const double probs[] = {0.7 / 2, 0.7 / 4, 0.7 / 8, 0.7 / 8, 0, 0.3 / 2, 0.3 / 4, 0.3 / 4};
    lk_row row = {.logits = logits, .count = 4};
    twin *t = twin_create(4, 3);
    twin_set(t, LK_XTC_PROBABILITY, 0.3);
    twin_set(t, LK_XTC_THRESHOLD, 0.2);
    size_t seen[COUNT(probs)] = {0};
    size_t draws = 2000 + scaled(20000);
    for (size_t i = 0; i < draws; i++) {
        size_t before;
        size_t after;
        OK(lk_survivors(t->sampler, &row, NULL, NULL, NULL, 0, &before));
        seen[(before == 3 ? 4 : 0) + draw(t->sampler, &row)]++;
        OK(lk_survivors(t->sampler, &row, NULL, NULL, NULL, 0, &after));
        assert_int_equal(before, after);
        OK(lk_sampler_accept(t->sampler, 0));
    }
    expect_fair(seen, probs, COUNT(probs), draws);
    twin_destroy(t);
}

enum { WIDE = 1024 };
static const float zeros[WIDE];
static const lk_row even_row = {.logits = zeros, .count = WIDE};

/* Sixty bits of the sampler's next random numbers. */
static uint64_t next_draws(lk_sampler *s)
{
    uint64_t bits = 0;
    for (int i = 0; i < 6; i++)
        bits = bits * WIDE + (uint64_t)draw(s, &even_row);
    return bits;
}

TEST(a_rewound_reseeded_or_reset_sampler_repeats_itself)
{
    twin *t = twin_create(WIDE, 0);
    twin_seed(t, 11, 4);
    uint64_t first = next_draws(t->sampler);
    assert_int_not_equal(next_draws(t->sampler), first);
    twin_accept(t, (int32_t[]){5}, 1);
    assert_int_not_equal(next_draws(t->sampler), first);
    twin_rewind(t, 1);
    assert_int_equal(next_draws(t->sampler), first);
    twin_seed(t, 11, 4);
    assert_int_equal(next_draws(t->sampler), first);
    twin_reset(t);
    assert_int_equal(next_draws(t->sampler), first);
    twin_destroy(t);
}

TEST(a_clone_repeats_its_original_until_it_has_another_stream)
{
    twin *t = twin_create(WIDE, 11);
    next_draws(t->sampler);
    lk_sampler *clone;
    OK(lk_sampler_clone(t->sampler, &clone));
    assert_int_equal(next_draws(clone), next_draws(t->sampler));
    twin_seed(t, 11, 0);
    OK(lk_sampler_seed(clone, 11, 1));
    assert_int_not_equal(next_draws(clone), next_draws(t->sampler));
    lk_sampler_destroy(clone);
    twin_destroy(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(successive_draws_are_independent_and_follow_the_distribution),
        cmocka_unit_test(draws_from_a_long_row_follow_its_distribution),
        cmocka_unit_test(the_xtc_coin_holds_at_one_position_and_is_independent_of_the_draw),
        cmocka_unit_test(a_rewound_reseeded_or_reset_sampler_repeats_itself),
        cmocka_unit_test(a_clone_repeats_its_original_until_it_has_another_stream),
    };
    return run_on_every_backend("draws", tests, COUNT(tests));
}
