/* The public kernels against float64. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/floats.h"
#include "support/oracle/kernels.h"
#include "support/runner.h"

static void compare_rounds(size_t rounds, size_t least, size_t greatest)
{
    tally count = {0};
    for (size_t round = 0; round < scaled(rounds); round++) {
        rng r = seeded_round(round);
        test_row row = row_random(&r, rng_between(&r, least, greatest));
        compare_kernels(&row, &r, &count);
        row_free(&row);
    }
    expect_few_excuses(&count, 0.002);
}

TEST(short_rows_match_float64)
{
    compare_rounds(2000, 0, 300);
}

TEST(long_rows_match_float64)
{
    compare_rounds(200, 2000, 12000);
    compare_rounds(4, 100000, 262144);
}

TEST(nan_and_infinities_are_seen_in_every_lane)
{
    const float specials[] = {NAN, -NAN, INFINITY, -INFINITY};
    tally count = {0};
    for (size_t round = 0; round < 12 * 70; round++) {
        rng r = seeded_round(round);
        test_row row = row_shaped(&r, SHAPE_BROAD, 70, (lk_dtype)(round % 3));
        row_set(&row, round / 12, specials[round % 4]);
        compare_kernels(&row, &r, &count);
        row_free(&row);
    }
}

static test_row row_of_every_pattern(lk_dtype dtype, rng *r)
{
    test_row row = row_shaped(r, SHAPE_EQUAL, 0x10000, dtype);
    for (uint32_t id = 0; id < 0x10000; id++)
        row_set_bits(&row, id, dtype == LK_F32 ? id << 16 | (rng_u32(r) & 0xffff) : id);
    return row;
}

TEST(every_16_bit_value_is_read_exactly)
{
    rng r = seeded_round(0);
    float *out = allocate(0x10000, sizeof *out);
    for (int dtype = LK_F16; dtype <= LK_BF16; dtype++) {
        test_row row = row_of_every_pattern((lk_dtype)dtype, &r);
        OK(lk_apply_bitmask(&row.row, out));
        for (size_t id = 0; id < 0x10000; id++)
            if (!isnan(out[id]) || !isnan(row.values[id]))
                assert_int_equal(float_bits(out[id]), float_bits(row.values[id]));
        row_free(&row);
    }
    free(out);
}

TEST(exp_and_log_are_within_one_ulp)
{
    if (lk_exp(&(lk_row){0}, NULL) == LK_ERR_UNSUPPORTED)
        SKIP("this build has no SLEEF");
    for (size_t round = 0; round < scaled(300); round++) {
        rng r = seeded_round(round);
        test_row row =
            round < 3 ? row_of_every_pattern((lk_dtype)round, &r) : row_random(&r, round);
        compare_exp_and_log(&row);
        row_free(&row);
    }
}

static lk_status call_kernel(int kernel, const lk_row *row, const uint32_t *counts, float *out)
{
    const lk_penalties penalties = {1.3F, 0.2F, 0.1F};
    const int32_t ids[] = {0, (int32_t)row->count - 1, 0};
    switch (kernel) {
    case 0:
        return lk_exp(row, out);
    case 1:
        return lk_log(row, out);
    case 2:
        return lk_apply_bitmask(row, out);
    case 3:
        return lk_penalize_dense(row, counts, &penalties, out);
    case 4:
        return lk_penalize(row, ids, (uint32_t[]){1, 2, 3}, 3, &penalties, out);
    case 5:
        return lk_softmax(row, 0.7, out);
    default:
        return lk_log_softmax(row, 0.7, out);
    }
}

TEST(a_kernel_may_write_over_its_input)
{
    for (size_t round = 0; round < scaled(350); round++) {
        rng r = seeded_round(round);
        size_t count = rng_between(&r, 1, round % 5 ? 100 : 5000);
        test_row any = row_random(&r, count);
        lk_row row = {any.values, count, LK_F32, any.row.allowed, any.row.allowed_words};
        uint32_t *counts = allocate(count, sizeof *counts);
        for (size_t id = 0; id < count; id++)
            counts[id] = (uint32_t)rng_below(&r, 3);
        /* A kernel that fails leaves both arrays as they are, and so equal. */
        float *apart = allocate(count, sizeof *apart);
        memcpy(apart, any.values, count * sizeof *apart);
        lk_status status = call_kernel((int)(round % 7), &row, counts, apart);
        EXPECT_STATUS(call_kernel((int)(round % 7), &row, counts, any.values), status);
        assert_memory_equal(any.values, apart, count * sizeof *apart);
        free(apart);
        free(counts);
        row_free(&any);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_rows_match_float64),
        cmocka_unit_test(long_rows_match_float64),
        cmocka_unit_test(nan_and_infinities_are_seen_in_every_lane),
        cmocka_unit_test(every_16_bit_value_is_read_exactly),
        cmocka_unit_test(exp_and_log_are_within_one_ulp),
        cmocka_unit_test(a_kernel_may_write_over_its_input),
    };
    return run_on_every_backend("kernels", tests, COUNT(tests));
}
