/* The x86 scan finds NaN by the invalid flag. Neither the caller's flags, nor an emulator, nor an
 * optimiser may hide a NaN or invent one. */
#include <fenv.h>
#include <math.h>

#include "support/floats.h"
#include "support/runner.h"
#include "support/tour.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

static const size_t counts[] = {1, 70, 1024, 2100};

/* The rounding, flushing and trapping modes. */
static unsigned modes(void)
{
#if defined(__x86_64__)
    return _mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK;
#else
    return (unsigned)fegetround();
#endif
}

/* On x86, feraiseexcept may use the x87's flags and not those that a scan borrows. */
static void set_invalid(bool raised)
{
    feclearexcept(FE_INVALID);
    volatile float zero = 0;
    if (raised)
        zero = zero / zero; /* NOLINT(misc-redundant-expression) */
}

static lk_status argmax_keeping_state(const lk_row *row, bool raised, bool flushing)
{
    int32_t token;
    set_flush_to_zero(flushing);
    set_invalid(raised);
    int flag = fetestexcept(FE_INVALID);
    unsigned before = modes();
    lk_status status = lk_argmax(row, &token);
    int flag_after = fetestexcept(FE_INVALID);
    unsigned after = modes();
    set_flush_to_zero(false);
    assert_int_equal(after, before);
    /* A NaN may raise the flag, as in any arithmetic. */
    if (status == LK_OK || raised)
        assert_int_equal(flag_after, flag);
    return status;
}

static void expect_in_every_state(const lk_row *row, lk_status want)
{
    for (int state = 0; state < 4; state++)
        EXPECT_STATUS(argmax_keeping_state(row, state & 1, state & 2), want);
}

TEST(a_scan_finds_just_the_nan_there_is_and_keeps_the_callers_flag_and_modes)
{
    static const uint32_t nans[3][3] = {
        [LK_F32] = {0x7fc00000, 0xffc00001, 0x7f800001},
        [LK_F16] = {0x7e00, 0xfe01, 0x7c01},
        [LK_BF16] = {0x7fc0, 0xffc1, 0x7f81},
    };
    rng r = seeded_round(0);
    for (size_t i = 0; i < 3 * COUNT(counts); i++) {
        lk_dtype dtype = (lk_dtype)(i % 3);
        test_row t = row_shaped(&r, SHAPE_BROAD, counts[i / 3], dtype);
        expect_in_every_state(&t.row, LK_OK);
        for (size_t id = 0; id < t.row.count; id += id < 64 ? 1 : 37) {
            row_set_bits(&t, id, RNG_PICK(&r, nans[dtype]));
            expect_in_every_state(&t.row, LK_ERR_NAN);
            row_set(&t, id, 1);
        }
        row_free(&t);
    }
}

TEST(no_call_clears_the_callers_flag_or_changes_a_mode)
{
    for (size_t round = 0; round < scaled(20); round++) {
        uint64_t seed = seeded_round(round).state;
        tour *t = tour_of_seed(seed);
        set_invalid(true);
        int flag = fetestexcept(FE_INVALID);
        unsigned before = modes();
        tour_run(t);
        assert_int_equal(fetestexcept(FE_INVALID), flag);
        assert_int_equal(modes(), before);
        set_invalid(false);
        expect_digest_of_seed(seed, tour_finish(t));
    }
}

#if defined(__x86_64__)
TEST(a_scan_of_numbers_springs_no_trap)
{
    rng r = seeded_round(0);
    test_row t = row_shaped(&r, SHAPE_BROAD, 2100, LK_F32);
    int32_t token;
    set_invalid(false);
    const unsigned before = _mm_getcsr();
    _mm_setcsr(before & ~(unsigned)_MM_MASK_INVALID);
    lk_status status = lk_argmax(&t.row, &token);
    _mm_setcsr(before);
    OK(status);
    row_free(&t);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_finds_just_the_nan_there_is_and_keeps_the_callers_flag_and_modes),
        cmocka_unit_test(no_call_clears_the_callers_flag_or_changes_a_mode),
#if defined(__x86_64__)
        cmocka_unit_test(a_scan_of_numbers_springs_no_trap),
#endif
    };
    return run_on_every_backend("flags", tests, COUNT(tests));
}
