/* The function after the product: its values, its bounds, and the steps through it. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/head/trials.h"
#include "head/transform.h"
#include "support/digest.h"
#include "support/floats.h"

enum { VOCAB = 3001, WIDTH = 125 };

static bool floor_to_quarters(void *context, float *logits, size_t n)
{
    for (size_t i = 0; i < n; i++)
        logits[i] = fabsf(logits[i]) < 1e6f ? floorf(4 * logits[i]) / 4 : logits[i];
    return !context || !*(const bool *)context;
}

static const lk_head_query_options functions[] = {
    {.scale = 0.0625f},
    {.soft_cap = 30},
    {.soft_cap = 0.75f}, /* most logits saturate, and so tie */
    {.rounding = LK_BF16},
    {.rounding = LK_F16},
    {.scale = 20000, .rounding = LK_F16}, /* the best overflow */
    {.scale = 1.7f, .soft_cap = 30, .rounding = LK_BF16},
    {.transform = floor_to_quarters},
    {.scale = 3, .soft_cap = 50, .rounding = LK_F16, .transform = floor_to_quarters},
};

static float transformed(const lk_head_query_options *options, float x)
{
    assert_true(lk_transform(options, &x, 1));
    return x;
}

static float rounded(lk_dtype dtype, float x)
{
    const uint16_t half = dtype == LK_F16 ? f16_from_float(x) : bf16_from_float(x);
    return dtype == LK_F32 ? x : lk_logit_at(&half, dtype, 0);
}

TEST(rounding_is_to_the_nearest_and_at_a_tie_to_even)
{
    const uint32_t lows[] = {0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xf000};
    for (lk_dtype dtype = LK_F16; dtype <= LK_BF16; dtype++)
        for (uint32_t i = 0; i < COUNT(lows) << 16; i++) {
            const float x = lk_from_bits(i << 16 | lows[i >> 16]);
            const float got = transformed(&(lk_head_query_options){.rounding = dtype}, x);
            EXPECT(isnan(x) ? isnan(got) : lk_bits(got) == lk_bits(rounded(dtype, x)),
                   "%a became %a", x, got);
        }
}

TEST(a_soft_cap_is_tanh_to_the_last_place_and_the_same_everywhere)
{
    const lk_head_query_options unit = {.soft_cap = 1};
    uint64_t digest = 0;
    for (uint32_t bits = lk_bits(FLT_MIN); bits <= lk_bits(FLT_MAX); bits += 9973) {
        const float x = lk_from_bits(bits), got = transformed(&unit, x);
        EXPECT(fabs(got - tanh((double)x)) <= (0x1p-24 + 0x1p-28) * tanh((double)x),
               "tanh %a is not %a", x, got);
        assert_true(transformed(&unit, -x) == -got && transformed(&unit, lk_above(x)) >= got);
        digest_add(&digest, lk_bits(got));
    }
    EXPECT(digest == 0x65616bb7aebf66beU, "the digest is 0x%llx", (unsigned long long)digest);
    assert_true(transformed(&unit, -INFINITY) == -1 && isnan(transformed(&unit, NAN)));
    assert_true(transformed(&unit, 0) == 0);
}

TEST(each_operation_is_rounded_in_its_turn)
{
    rng r = rng_seeded(0);
    for (lk_dtype dtype = LK_F16; dtype <= LK_BF16; dtype++)
        for (int i = 0; i < 1000; i++) {
            const lk_head_query_options all = {.scale = 1.7f, .soft_cap = 30, .rounding = dtype};
            const float x = 10 * toy_noise(&r);
            const float scaled_down = rounded(dtype, rounded(dtype, rounded(dtype, x) * 1.7f) / 30);
            const float want =
                rounded(dtype, rounded(dtype, (float)tanh((double)scaled_down)) * 30);
            EXPECT(transformed(&all, x) == want, "%a gives %a", x, transformed(&all, x));
        }
}

/* The greatest float of each 16 high bits meets its bound, so no entry of the table can be less. */
TEST(a_bound_holds_for_every_lower_product_and_is_met)
{
    float *table = allocate(LK_BOUND_TABLE_SIZE, sizeof *table);
    for (const lk_head_query_options *f = functions; f < functions + COUNT(functions); f++) {
        OK(lk_transform_tabulate(f, table));
        for (uint32_t high = 0; high < 1 << 16; high++) {
            const float near = lk_from_bits(high << 16), far = lk_from_bits(high << 16 | 0xffff);
            const float bound = lk_transform_bound(table, near);
            if (isfinite(near))
                EXPECT(bound == lk_max(transformed(f, near), transformed(f, far)), "at %a", near);
            else if (isinf(near))
                EXPECT(bound >= transformed(f, near), "at %a", near);
        }
    }
    free(table);
}

TEST(steps_give_the_token_of_the_transformed_row)
{
    rng r = seeded_round(0);
    toy *t = toy_create(&r, VOCAB, WIDTH);
    t->bias[5] = -INFINITY;
    twin *twin = twin_create(VOCAB, 1);
    float hidden[WIDTH], products[VOCAB], logits[VOCAB];
    size_t steps = 0, screened = 0;
    for (int proof = 0; proof < 2; proof++) {
        lk_head *head = toy_head(t, proof ? 0 : LK_HEAD_RISK, 0);
        lk_head_query *plain = query_of(head);
        for (const lk_head_query_options *f = functions; f < functions + COUNT(functions); f++) {
            lk_head_query *query = query_with(head, *f);
            for (size_t round = 0; round < 5 + scaled(25); round++, steps++) {
                r = seeded_round(steps);
                toy_state(t, &r, hidden);
                OK(lk_head_logits(plain, hidden, products));
                OK(lk_head_logits(query, hidden, logits));
                assert_true(lk_transform(f, products, VOCAB));
                assert_memory_equal(logits, products, sizeof logits);
                assert_true(expect_bounds_hold(query, hidden));

                test_row whole = row_from(logits, VOCAB, LK_F32);
                const palette p = choose_palette(&r, VOCAB, &whole);
                choose_trial(&r, twin, &p, &whole);
                lk_row row;
                OK(lk_head_row(query, hidden, &row));
                expect_same_step(twin, row, &whole, NULL, rng_unit(&r));
                screened += !report_of(query).whole_row;
                row_free(&whole);
            }
            assert_int_equal(report_of(query).breaches, 0);
            lk_head_query_destroy(query);
        }
        lk_head_query_destroy(plain);
        lk_head_destroy(head);
    }
    EXPECT(screened > steps / 5, "only %zu of %zu steps were screened", screened, steps);
    twin_destroy(twin);
    toy_destroy(t);
}

TEST(a_breach_shows_even_where_the_cap_is_flat)
{
    rng r = seeded_round(0);
    toy *t = toy_create(&r, 100, WIDTH);
    const int32_t id = 9;
    t->bias[id] = 1000;
    lk_head *head = toy_head(t, 0, 0);
    lk_head_query *query = query_with(head, (lk_head_query_options){.soft_cap = 1});
    lk_lazy_row *lazy = lazy_row_of(query, t->samples);
    assert_true(all_bounds(lazy, false)[id] == 1);
    t->bias[id] = 2000;
    assert_false(lazy->score(lazy, &id, 1, &(float){0}));
    lk_head_query_destroy(query);
    lk_head_destroy(head);
    toy_destroy(t);
}

static bool dip(void *context, float *logits, size_t n)
{
    const float from = *(const float *)context;
    for (size_t i = 0; i < n; i++)
        logits[i] -= logits[i] >= from && logits[i] < from + 1 ? 2 : 0;
    return true;
}

TEST(a_function_that_decreases_or_fails_is_an_error)
{
    rng r = seeded_round(0);
    toy *t = toy_create(&r, 1000, WIDTH);
    lk_head *head = toy_head(t, 0, 0);
    lk_head_query *query = NULL;
    float places[] = {-20, 0, 7};
    const lk_head_query_options bad[] = {{.scale = -1},
                                         {.scale = NAN},
                                         {.scale = INFINITY},
                                         {.soft_cap = -30},
                                         {.soft_cap = INFINITY},
                                         {.rounding = LK_SPARSE},
                                         {.transform = dip, .context = places},
                                         {.transform = dip, .context = places + 1},
                                         {.transform = dip, .context = places + 2}};
    for (size_t i = 0; i < COUNT(bad); i++) {
        lk_head_query_options options = bad[i];
        options.size = sizeof options;
        REFUSED(lk_head_query_create(head, &options, &query));
    }
    bool failing = true;
    const lk_head_query_options options = {
        .size = sizeof options, .transform = floor_to_quarters, .context = &failing};
    EXPECT_STATUS(lk_head_query_create(head, &options, &query), LK_ERR_CALLBACK);
    assert_null(query);

    failing = false;
    query = query_with(head, options);
    twin *twin = twin_create(t->vocab, 1);
    twin_set(twin, LK_TOP_K, 5);
    lk_row row;
    int32_t token;
    OK(lk_head_row(query, t->samples, &row));
    failing = true;
    EXPECT_STATUS(lk_sample(twin->sampler, &row, NULL, &token), LK_ERR_CALLBACK);
    failing = false;
    OK(lk_sample(twin->sampler, &row, NULL, &token));
    twin_destroy(twin);
    lk_head_query_destroy(query);
    lk_head_destroy(head);
    toy_destroy(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_is_to_the_nearest_and_at_a_tie_to_even),
        cmocka_unit_test(a_soft_cap_is_tanh_to_the_last_place_and_the_same_everywhere),
        cmocka_unit_test(each_operation_is_rounded_in_its_turn),
        cmocka_unit_test(a_bound_holds_for_every_lower_product_and_is_met),
        cmocka_unit_test(steps_give_the_token_of_the_transformed_row),
        cmocka_unit_test(a_breach_shows_even_where_the_cap_is_flat),
        cmocka_unit_test(a_function_that_decreases_or_fails_is_an_error),
    };
    return run_once("head transform", tests, COUNT(tests));
}
