/* The choice of backend by name. */
#include "cpu/backend.h"
#include "support/runner.h"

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
    const struct CMUnitTest by_name[] = {
        cmocka_unit_test(a_backend_can_be_selected_if_and_only_if_it_is_listed),
        cmocka_unit_test(each_backend_has_tables_of_its_own),
        cmocka_unit_test(auto_selects_the_last_listed),
        cmocka_unit_test(an_unknown_name_is_refused_and_changes_nothing),
    };
    return run_once("backends by name", by_name, COUNT(by_name));
}
