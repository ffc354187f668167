/* The little of cmocka that the tests use, for targets that have no package of it. It reports in
 * cmocka's words, but the first failure ends the program, and only a test's own body may skip. */
#ifndef TESTS_BUILDS_CROSS_CMOCKA_H
#define TESTS_BUILDS_CROSS_CMOCKA_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void (*CMUnitTestFunction)(void **state);

struct CMUnitTest {
    const char *name;
    CMUnitTestFunction test_func;
    int (*setup_func)(void **state), (*teardown_func)(void **state);
    void *initial_state;
};

#define cmocka_unit_test(function) ((struct CMUnitTest){#function, function, NULL, NULL, NULL})
#define print_message printf
#define print_error printf
#define vprint_error vprintf
#define _fail(file, line) (printf("%s:%d: failed\n", file, line), exit(EXIT_FAILURE))
#define skip() return (void)(*state = NULL)

#define assert_true(holds) ((holds) ? (void)0 : _fail(__FILE__, __LINE__))
#define assert_false(holds) assert_true(!(holds))
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define assert_null(pointer) assert_true((pointer) == NULL)
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#define assert_int_not_equal(a, b) assert_true((uintmax_t)(a) != (uintmax_t)(b))
#define assert_ptr_equal(a, b) assert_true((const void *)(a) == (const void *)(b))
#define assert_ptr_not_equal(a, b) assert_true((const void *)(a) != (const void *)(b))
#define assert_string_equal(a, b) assert_true(strcmp(a, b) == 0)
#define assert_string_not_equal(a, b) assert_true(strcmp(a, b) != 0)
#define assert_memory_equal(a, b, size) assert_true(memcmp(a, b, size) == 0)
#define assert_in_range(value, low, high) \
    assert_true((uintmax_t)(value) - (uintmax_t)(low) <= (uintmax_t)(high) - (uintmax_t)(low))

/* The runner gives each test a state, so one that ends with none has skipped. */
static inline int _cmocka_run_group_tests(const char *group, const struct CMUnitTest *tests,
                                          size_t count, void *setup, void *teardown)
{
    (void)setup, (void)teardown;
    printf("[==========] %s: Running %d test(s).\n", group, (int)count);
    for (size_t i = 0; i < count; i++) {
        void *state = tests[i].initial_state;
        printf("[ RUN      ] %s\n", tests[i].name);
        (void)fflush(stdout);
        tests[i].test_func(&state);
        printf("[ %8s ] %s\n", state ? "OK" : "SKIPPED", tests[i].name);
    }
    return 0;
}

#endif
