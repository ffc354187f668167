/* The library's own exps and logs against wider arithmetic. `./dev sweep` takes every float. */
#include "base/doubles.h"
#include "base/floats.h"
#include "c/kernels/errors.h"
#include "cpu/backend.h"
#include "support/runner.h"

static void expect_within_bound(size_t index)
{
    const measured_function *function = &measured_functions[index];
    /* An odd stride reaches all low bits. The second reaches 0, 1, infinity and the like. */
    uint32_t strides[] = {(uint32_t)((function->last - function->first) / scaled(1000000)) | 1,
                          1U << 20};
    for (size_t i = 0; i < COUNT(strides); i++) {
        worst_case worst = worst_error(function, 0, strides[i]);
        EXPECT(worst.error > 0 && worst.error <= function->bound, "%s is off by %g %s at %a",
               function->name, worst.error, function->unit, worst.input);
    }
}

TEST(the_exp_of_weights_is_within_its_bounds)
{
    expect_within_bound(OWN_EXP2);
    expect_within_bound(OWN_EXP);
}

TEST(the_rough_exps_stay_in_their_bands)
{
    expect_within_bound(STRAIGHT_EXP2);
    expect_within_bound(BENT_EXP2);
}

TEST(exp_and_log_are_within_one_ulp_or_unsupported_without_sleef)
{
    if (WITH_SLEEF) {
        expect_within_bound(SLEEF_EXP);
        expect_within_bound(SLEEF_LOG);
        return;
    }
    float logit = 1, out = 7;
    lk_row row = {.logits = &logit, .count = 1};
    EXPECT_STATUS(lk_exp(&row, &out), LK_ERR_UNSUPPORTED);
    EXPECT_STATUS(lk_log(&row, &out), LK_ERR_UNSUPPORTED);
    assert_true(out == 7);
}

TEST(the_double_exp_and_log_agree_with_libm)
{
    for (size_t round = 0; round < scaled(100000); round++) {
        rng r = seeded_round(round);
        double x = ldexp(1416 * rng_unit(&r) - 708, -(int)(round % 40));
        double y = exp(x);
        EXPECT_NEAR(lk_double_exp(x), y, 4 * DBL_EPSILON * y);
        EXPECT_NEAR(lk_double_log(y), log(y), 4 * DBL_EPSILON * fabs(log(y)));
    }
    assert_true(lk_double_exp(0) == 1 && lk_double_exp(-INFINITY) == 0);
    assert_true(lk_double_log(1) == 0 && lk_double_log(0) == -INFINITY);
}

/* Both lk_fma and, through `mix`, the backend's own. */
static void expect_fused(float a, float b, float c, float want)
{
    assert_true(lk_fma(a, b, c) == want && lk_fma(-a, b, -c) == -want);
    for (size_t lane = 0; lane < LK_SLACK; lane++) {
        float x[LK_SLACK] = {0}, y[LK_SLACK] = {0};
        x[lane] = a;
        y[lane] = c;
        lk_active_methods()->mix(x, y, LK_SLACK, b, 1, x);
        assert_true(x[lane] == want);
    }
}

TEST(a_multiply_and_add_in_double_rounds_as_one_fused)
{
    /* Just under a halfway point, onto which a double rounds it; then the same, subnormal. */
    expect_fused(0x1.000002p-24f, 0x1.fffffcp-1f, 0x1.000002p0f, 0x1.000002p0f);
    expect_fused(0x1.000002p-75f, 0x1.fffffcp-76f, 0x1.000004p-127f, 0x1.000004p-127f);
    /* Just over one; then on one, where the even neighbour wins. */
    expect_fused(-0x1.000002p-24f, 0x1.fffffcp-1f, 0x1.000002p0f, 0x1.000002p0f);
    expect_fused(0x1p-24f, 1, 0x1.000002p0f, 0x1.000004p0f);
    expect_fused(0x1p-24f, 1, 1, 1);
    /* Just over a halfway point, which MinGW's fmaf misses. */
    expect_fused(0x1.001p0f, 0x1.001p0f, 0x1p-80f, 0x1.002002p0f);
#if defined(__MINGW32__)
    SKIP("this C library's fmaf is no reference for the other cases");
#endif
    uint32_t bits = 1;
    for (int i = 0; i < 200000; i++) {
        float x[3];
        for (int j = 0; j < 3; j++) {
            bits = bits * 1664525U + 1013904223U;
            x[j] = lk_from_bits((bits & 0x87ffffffU & UINT32_MAX << i % 16) + 0x38000000U);
        }
        assert_int_equal(lk_bits(lk_fma(x[0], x[1], x[2])), lk_bits(fmaf(x[0], x[1], x[2])));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_exp_of_weights_is_within_its_bounds),
        cmocka_unit_test(a_multiply_and_add_in_double_rounds_as_one_fused),
        cmocka_unit_test(the_rough_exps_stay_in_their_bands),
        cmocka_unit_test(exp_and_log_are_within_one_ulp_or_unsupported_without_sleef),
        cmocka_unit_test(the_double_exp_and_log_agree_with_libm),
    };
    return run_on_every_backend("accuracy", tests, COUNT(tests));
}
