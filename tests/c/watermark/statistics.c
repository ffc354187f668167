/* The watermark leaves distributions alone, and the detector's p-values mean what they say. */
#include <math.h>
#include <stdlib.h>

#include "c/watermark/marked.h"
#include "support/fair.h"

enum { FEW = 3, KEYS = 20000 };

static const float few_logits[FEW] = {0.5F, 1.5F, 0};
static const lk_row few = {.logits = few_logits, .count = FEW};

static int32_t drawn(lk_sampler *s, bool accept)
{
    int32_t token;
    OK(lk_sample(s, &few, NULL, &token));
    if (accept)
        OK(lk_sampler_accept(s, token));
    return token;
}

/* `draws` gives `count` tokens as the digits of a number. They must be fair and independent. */
static void expect_independent(size_t (*draws)(lk_sampler *s), size_t count)
{
    enum { MOST = FEW * FEW * FEW * FEW };
    size_t seen[MOST] = {0}, bins = (size_t)pow(FEW, (double)count);
    double probs[MOST], total = 0;
    for (size_t id = 0; id < FEW; id++)
        total += exp((double)few_logits[id]);
    for (size_t bin = 0; bin < bins; bin++) {
        probs[bin] = 1;
        for (size_t i = 0, digits = bin; i < count; i++, digits /= FEW)
            probs[bin] *= exp((double)few_logits[digits % FEW]) / total;
    }
    lk_sampler *s;
    OK(lk_sampler_create(FEW, 0, &s));
    for (uint64_t key = 0; key < KEYS; key++) {
        OK(lk_sampler_reset(s));
        OK(lk_sampler_seed(s, key, 0));
        OK(lk_sampler_set_watermark(s, MARK(.key = key, .context_width = 1)));
        seen[draws(s)]++;
    }
    lk_sampler_destroy(s);
    expect_fair(seen, probs, bins, KEYS);
}

static size_t appended(size_t digits, int32_t token)
{
    return digits * FEW + (size_t)token;
}

static size_t four_in_a_row(lk_sampler *s)
{
    size_t digits = 0;
    for (int i = 0; i < 4; i++)
        digits = appended(digits, drawn(s, true));
    return digits;
}

TEST(whole_texts_keep_their_probabilities_over_keys_though_contexts_repeat)
{
    expect_independent(four_in_a_row, 4);
}

static size_t two_at_one_position(lk_sampler *s)
{
    size_t digits = appended(0, drawn(s, false));
    return appended(digits, drawn(s, false));
}

TEST(a_second_draw_at_one_position_is_independent)
{
    expect_independent(two_at_one_position, 2);
}

static size_t two_and_two_after_a_backtrack(lk_sampler *s)
{
    size_t digits = appended(0, drawn(s, true));
    digits = appended(digits, drawn(s, false));
    OK(lk_sampler_backtrack(s, 1));
    digits = appended(digits, drawn(s, true));
    return appended(digits, drawn(s, true));
}

TEST(draws_after_a_backtrack_are_independent_of_those_taken_back)
{
    expect_independent(two_and_two_after_a_backtrack, 4);
}

static size_t three_each_forgotten(lk_sampler *s)
{
    size_t digits = 0;
    for (int i = 0; i < 3; i++) {
        digits = appended(digits, drawn(s, true));
        OK(lk_sampler_forget(s, 0, 1));
    }
    return digits;
}

TEST(forgetting_all_output_does_not_bring_the_first_noise_back)
{
    expect_independent(three_each_forgotten, 3);
}

TEST(the_distribution_after_edits_and_cuts_is_unchanged_over_keys)
{
    float logits[WORDS], wanted[WORDS];
    double probs[WORDS];
    size_t seen[WORDS] = {0};
    const lk_row row = row_after(5, logits);
    lk_sampler *s = marked_sampler(1, NULL);
    OK(lk_sampler_accept_n(s, (int32_t[]){9, 3, 46, 17, 5}, 5));
    OK(lk_sampler_set(s, LK_TEMPERATURE, 0.7));
    OK(lk_sampler_set(s, LK_TOP_P, 0.95));
    OK(lk_sampler_set(s, LK_PRESENCE_PENALTY, 1));
    OK(lk_distribution(s, &row, NULL, wanted));
    for (uint64_t key = 0; key < KEYS; key++) {
        OK(lk_sampler_seed(s, 1, 0)); /* one seed, so all chance comes from the key */
        OK(lk_sampler_set_watermark(s, MARK(.key = key << 32)));
        seen[next_token(s)]++;
    }
    for (size_t id = 0; id < WORDS; id++)
        probs[id] = wanted[id];
    expect_fair(seen, probs, WORDS, KEYS);
    lk_sampler_destroy(s);
}

/* Of texts that have no watermark, or one with another key. Narrow contexts repeat a great deal. */
TEST(p_values_of_unmarked_text_are_uniform)
{
    enum { BINS = 20, TEXTS = 2000, LONGEST = 120 };
    size_t seen[BINS] = {0};
    double probs[BINS];
    for (size_t i = 0; i < TEXTS; i++) {
        rng r = seeded_round(i);
        const uint64_t key = rng_u64(&r);
        const size_t n = rng_between(&r, 1, LONGEST), width = rng_between(&r, 1, 5);
        lk_sampler *s = marked_sampler(i, i % 2 ? NULL : MARK(.key = key + 1, width));
        int32_t text[LONGEST];
        write_text(s, text, n);
        seen[(size_t)(evidence_of(MARK(.key = key, width), text, n).p_value * BINS) % BINS]++;
        lk_sampler_destroy(s);
    }
    for (size_t bin = 0; bin < BINS; bin++)
        probs[bin] = 1.0 / BINS;
    expect_fair(seen, probs, BINS, TEXTS);
}

TEST(the_p_value_of_a_long_text_is_that_of_its_normal_limit)
{
    enum { N = 1 << 18 };
    int32_t *text = allocate(N, sizeof *text);
    for (int32_t i = 0; i < N; i++)
        text[i] = INT32_MAX - i;
    const lk_watermark_evidence found = evidence_of(MARK(.key = 3), text, N);
    assert_int_equal(found.scored, N);
    EXPECT_NEAR(found.p_value, erfc((found.score - N) / sqrt(2.0 * N)) / 2, 1e-3);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_texts_keep_their_probabilities_over_keys_though_contexts_repeat),
        cmocka_unit_test(a_second_draw_at_one_position_is_independent),
        cmocka_unit_test(draws_after_a_backtrack_are_independent_of_those_taken_back),
        cmocka_unit_test(forgetting_all_output_does_not_bring_the_first_noise_back),
        cmocka_unit_test(the_distribution_after_edits_and_cuts_is_unchanged_over_keys),
        cmocka_unit_test(p_values_of_unmarked_text_are_uniform),
        cmocka_unit_test(the_p_value_of_a_long_text_is_that_of_its_normal_limit),
    };
    return run_once("watermark statistics", tests, COUNT(tests));
}
