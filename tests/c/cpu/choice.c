/* The choice of backend: from any x86 CPU's registers, and by name. */
#include "cpu/backend.h"
#include "cpu/features.h"
#include "support/runner.h"

/* Bit numbers from Intel's manual, apart from the library's own. */
enum {
    SSE3 = 0,
    SSSE3 = 9,
    FMA = 12,
    SSE41 = 19,
    SSE42 = 20,
    POPCNT = 23,
    OSXSAVE = 27,
    AVX = 28,
    F16C = 29
};
enum { AVX2 = 5, AVX512F = 16, AVX512DQ = 17, AVX512BW = 30, AVX512VL = 31 };

#define BIT(number) (1U << (number))
#define ALL UINT32_MAX

static uint64_t played_xcr0;
static int xgetbv_runs;

static uint64_t play_xgetbv(void)
{
    xgetbv_runs++;
    return played_xcr0;
}

static lk_backend_id choice(uint32_t highest_leaf, uint32_t ecx, uint32_t ebx, uint64_t xcr0)
{
    played_xcr0 = xcr0;
    xgetbv_runs = 0;
    lk_cpuid cpuid = {highest_leaf, ecx, ebx, play_xgetbv};
    return lk_best_backend(lk_x86_features(&cpuid));
}

TEST(avx2_without_osxsave_is_portable_and_xgetbv_never_runs)
{
    assert_int_equal(choice(13, ALL & ~BIT(OSXSAVE), ALL, 0xe7), LK_PORTABLE);
    assert_int_equal(xgetbv_runs, 0);
}

TEST(registers_that_the_system_does_not_save_are_not_used)
{
    assert_int_equal(choice(13, ALL, ALL, 7), LK_AVX2);
    for (uint64_t xcr0 = 0; xcr0 < 256; xcr0++) {
        lk_backend_id wanted = (xcr0 & 0xe6) == 0xe6 ? LK_AVX512
                               : (xcr0 & 6) == 6     ? LK_AVX2
                                                     : LK_PORTABLE;
        assert_int_equal(choice(13, ALL, ALL, xcr0), wanted);
    }
}

TEST(each_feature_that_a_backend_is_compiled_for_is_required_and_no_other)
{
    const uint32_t sse = BIT(SSE3) | BIT(SSSE3) | BIT(SSE41) | BIT(SSE42) | BIT(POPCNT);
    const uint32_t ecx = sse | BIT(FMA) | BIT(OSXSAVE) | BIT(AVX) | BIT(F16C);
    const uint32_t avx512 = BIT(AVX512F) | BIT(AVX512DQ) | BIT(AVX512BW) | BIT(AVX512VL);
    assert_int_equal(choice(1, sse, 0, 0), LK_PORTABLE);
    assert_int_equal(choice(7, ecx, BIT(AVX2), 7), LK_AVX2);
    assert_int_equal(choice(7, ecx, BIT(AVX2) | avx512, 0xe7), LK_AVX512);
    for (int bit = 0; bit < 32; bit++) {
        lk_backend_id wanted = sse & BIT(bit)   ? LK_SCALAR
                               : ecx & BIT(bit) ? LK_PORTABLE
                                                : LK_AVX512;
        assert_int_equal(choice(7, ~BIT(bit), ALL, 0xe7), wanted);
        wanted = bit == AVX2 ? LK_PORTABLE : avx512 & BIT(bit) ? LK_AVX2 : LK_AVX512;
        assert_int_equal(choice(7, ALL, ~BIT(bit), 0xe7), wanted);
    }
}

TEST(leaves_past_the_highest_are_not_believed)
{
    assert_int_equal(choice(6, ALL, ALL, 0xe7), LK_PORTABLE);
    assert_int_equal(choice(0, ALL, ALL, 0xe7), LK_SCALAR);
    assert_int_equal(xgetbv_runs, 0);
}

static bool listed(const char *name)
{
    for (size_t i = 0; lk_backend_available(i); i++)
        if (strcmp(lk_backend_available(i), name) == 0)
            return true;
    return false;
}

TEST(a_backend_can_be_selected_if_and_only_if_it_is_listed)
{
    static const char *const names[] = {"avx2", "scalar", "avx512", "portable", "neon"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *before = lk_backend();
        EXPECT_STATUS(lk_backend_select(names[i]), listed(names[i]) ? LK_OK : LK_ERR_UNSUPPORTED);
        assert_string_equal(lk_backend(), listed(names[i]) ? names[i] : before);
    }
}

/* Or the tests of one backend against another would compare a table with itself. */
TEST(each_backend_has_tables_of_its_own)
{
    const lk_kernels *kernels = NULL;
    const lk_sleef_kernels *sleef = NULL;
    for (size_t i = 0; lk_backend_available(i); i++) {
        OK(lk_backend_select(lk_backend_available(i)));
        assert_true((lk_active_kernels() == &lk_scalar_kernels) == (i == 0));
        assert_ptr_not_equal(lk_active_kernels(), kernels);
        assert_true(!lk_active_sleef() || lk_active_sleef() != sleef);
        kernels = lk_active_kernels();
        sleef = lk_active_sleef();
    }
}

TEST(auto_selects_the_last_listed)
{
    OK(lk_backend_select("scalar"));
    OK(lk_backend_select("auto"));
    size_t last = 0;
    while (lk_backend_available(last + 1))
        last++;
    assert_string_equal(lk_backend(), lk_backend_available(last));
    assert_null(lk_backend_available(SIZE_MAX));
}

TEST(an_unknown_name_is_refused_and_changes_nothing)
{
    static const char *const names[] = {NULL, "", "AVX2", "avx", "avx2 ", "sse2"};
    OK(lk_backend_select("scalar"));
    for (size_t i = 0; i < COUNT(names); i++) {
        REFUSED(lk_backend_select(names[i]));
        assert_string_equal(lk_backend(), "scalar");
    }
}

int main(void)
{
    const struct CMUnitTest by_registers[] = {
        cmocka_unit_test(avx2_without_osxsave_is_portable_and_xgetbv_never_runs),
        cmocka_unit_test(registers_that_the_system_does_not_save_are_not_used),
        cmocka_unit_test(each_feature_that_a_backend_is_compiled_for_is_required_and_no_other),
        cmocka_unit_test(leaves_past_the_highest_are_not_believed),
    };
    const struct CMUnitTest by_name[] = {
        cmocka_unit_test(a_backend_can_be_selected_if_and_only_if_it_is_listed),
        cmocka_unit_test(each_backend_has_tables_of_its_own),
        cmocka_unit_test(auto_selects_the_last_listed),
        cmocka_unit_test(an_unknown_name_is_refused_and_changes_nothing),
    };
    int status = run_once("backends by name", by_name, COUNT(by_name));
    if (WITH_X86_BACKENDS)
        status |= run_once("backends by registers", by_registers, COUNT(by_registers));
    return status;
}
