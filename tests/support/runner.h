/* Runs cmocka tests on each backend, and names the seed of a failure.
 *
 * The environment can narrow or lengthen a run:
 *   LOGITKIT_TEST_BACKEND=avx2   only this backend; an error if the CPU lacks it
 *   LOGITKIT_TEST_NAME=top_p     only tests whose names contain this, or that it lists
 *   LOGITKIT_TEST_SCALE=0.1      multiplies the length of seeded loops
 *   LOGITKIT_TEST_SEED=1234      starts seeded loops here, to repeat a failure */
#ifndef TESTS_SUPPORT_RUNNER_H
#define TESTS_SUPPORT_RUNNER_H

/* cmocka.h needs these first. */
#if !defined(__wasi__) /* which has no longjmp, and so has the stand-in */
#include <setjmp.h>
#endif
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <logitkit/logitkit.h>

#include "support/rng.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Both return main's exit status. Tests take no fixtures and no state. */
int run_on_every_backend(const char *group, const struct CMUnitTest *tests, size_t count);
int run_once(const char *group, const struct CMUnitTest *tests, size_t count);

/* `count` times LOGITKIT_TEST_SCALE, and at least 1. */
size_t scaled(size_t count);

/* The generator for round `index` of a seeded loop. A failure prints its seed. */
rng seeded_round(size_t index);

/* Zeroed memory for free(). Running out fails the test. */
void *allocate(size_t count, size_t size);

#if defined(__MINGW32__) && !defined(__clang__) /* where printf means Microsoft's, without %zu */
#define PRINTF_FORMAT gnu_printf
#else
#define PRINTF_FORMAT printf
#endif

/* Fails the test with a printf message. Outside a test it ends the program. */
_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(PRINTF_FORMAT, 3, 4)));

void announce_skip(void **state, const char *why);
void expect_status_at(const char *file, int line, lk_status got, lk_status want);
void expect_near_at(const char *file, int line, double got, double want, double tolerance);

#define TEST(name) static void name(void **state __attribute__((unused)))
#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define EXPECT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define EXPECT_STATUS(call, want) expect_status_at(__FILE__, __LINE__, call, want)
#define OK(call) EXPECT_STATUS(call, LK_OK)
#define REFUSED(call) EXPECT_STATUS(call, LK_ERR_ARGUMENT)

/* In a test's own body. A bare skip() gives no reason, and counts as a failure. */
#define SKIP(why)                  \
    do {                           \
        announce_skip(state, why); \
        skip();                    \
    } while (0)

/* Equal infinities are near each other; NaN is near nothing. */
#define EXPECT_NEAR(got, want, tolerance) expect_near_at(__FILE__, __LINE__, got, want, tolerance)

#endif
