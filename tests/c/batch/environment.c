/* Pools under OpenMP's variables. The runtime reads them once, so each case is a process. */
#include "c/batch/fixture.h"

#include <stdio.h>
#include <stdlib.h>

static const char *program;

static int report_threads(size_t wanted)
{
    fixture f = fixture_make(MANY, WIDE);
    lk_pool *pool = pool_make(WIDE, wanted);
    bool right = samples_like_single_rows(pool, &f);
    printf("%zu threads", lk_pool_threads(pool));
    lk_pool_destroy(pool);
    fixture_free(&f);
    return !right;
}

static void expect_printed(const char *variable, size_t wanted, const char *expected)
{
    char command[4096], printed[1024] = "";
    snprintf(command, sizeof command, "%s exec '%s' %zu 2>&1", variable, program, wanted);
    FILE *child = popen(command, "r");
    assert_non_null(child);
    assert_true(fread(printed, 1, sizeof printed - 1, child) > 0);
    assert_int_equal(pclose(child), 0);
    assert_string_equal(printed, expected);
}

TEST(a_default_pool_obeys_both_variables_in_silence)
{
    expect_printed("OMP_NUM_THREADS=1", 0, "1 threads");
    expect_printed("OMP_NUM_THREADS=1,2", 0, "1 threads");
    expect_printed("OMP_THREAD_LIMIT=1", 0, "1 threads");
}

TEST(a_count_that_was_asked_for_yields_only_to_the_limit)
{
    expect_printed("OMP_NUM_THREADS=1", 3, "3 threads");
    expect_printed("OMP_THREAD_LIMIT=1", 3, "1 threads");
    expect_printed("OMP_THREAD_LIMIT=2", 3, "2 threads");
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return report_threads(strtoul(argv[1], NULL, 10));
    program = argv[0];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_default_pool_obeys_both_variables_in_silence),
        cmocka_unit_test(a_count_that_was_asked_for_yields_only_to_the_limit),
    };
    return run_once("batch environment", tests, COUNT(tests));
}
