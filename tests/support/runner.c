#include "support/runner.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One test on one backend. */
typedef struct {
    char name[160];
    const char *backend;
    CMUnitTestFunction body;
} instance;

/* The round under way, if the running test has a seeded loop and has not returned. */
static bool in_round;
static uint64_t round_seed;

/* ./dev reads the last of these lines for each test, so a crash or an exit leaves it unfinished. */
static void announce(const instance *test, const char *verdict, const char *why)
{
    printf("verdict of %s: %s%s\n", test->name, verdict, why);
    (void)fflush(stdout);
}

static void run_instance(void **state)
{
    const instance *test = *state;
    announce(test, "unfinished", "");
    OK(lk_backend_select(test->backend));
    test->body(state);
    in_round = false;
    if (*state) /* the stand-in for cmocka skips by clearing it */
        announce(test, "passed", "");
}

void announce_skip(void **state, const char *why)
{
    announce(*state, "skipped: ", why);
}

/* cmocka runs the teardown after a failed assertion or a crash too. */
static int report_seed(void **state)
{
    const instance *test = *state;
    if (in_round)
        print_error("%s stopped at LOGITKIT_TEST_SEED=%" PRIu64 "\n", test->name, round_seed);
    in_round = false;
    return 0;
}

static int run_on(const char *const *backends, size_t backend_count, const char *group,
                  const struct CMUnitTest *tests, size_t count)
{
    const char *wanted = getenv("LOGITKIT_TEST_NAME");
    instance *instances = allocate(backend_count * count, sizeof *instances);
    struct CMUnitTest *units = allocate(backend_count * count, sizeof *units);
    size_t n = 0;
    for (size_t b = 0; b < backend_count; b++) {
        for (size_t t = 0; t < count; t++) {
            if (wanted && !strstr(tests[t].name, wanted) && !strstr(wanted, tests[t].name))
                continue;
            instance *test = &instances[n];
            (void)snprintf(test->name, sizeof test->name, "%s (%s)", tests[t].name, backends[b]);
            test->backend = backends[b];
            test->body = tests[t].test_func;
            units[n++] = (struct CMUnitTest){test->name, run_instance, NULL, report_seed, test};
        }
    }
    int failed = _cmocka_run_group_tests(group, units, n, NULL, NULL);
    free(units);
    free(instances);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int run_once(const char *group, const struct CMUnitTest *tests, size_t count)
{
    const char *only = getenv("LOGITKIT_TEST_BACKEND");
    const char *backend = only ? only : lk_backend();
    return run_on(&backend, 1, group, tests, count);
}

int run_on_every_backend(const char *group, const struct CMUnitTest *tests, size_t count)
{
    if (getenv("LOGITKIT_TEST_BACKEND"))
        return run_once(group, tests, count);
    const char *backends[8];
    size_t n = 0;
    for (; n < COUNT(backends) && lk_backend_available(n); n++)
        backends[n] = lk_backend_available(n);
    EXPECT(n > 0, "no backend is available");
    return run_on(backends, n, group, tests, count);
}

size_t scaled(size_t count)
{
    const char *scale = getenv("LOGITKIT_TEST_SCALE");
    double rounds = (double)count * (scale ? strtod(scale, NULL) : 1);
    return rounds >= 1 ? (size_t)rounds : 1;
}

rng seeded_round(size_t index)
{
    const char *first = getenv("LOGITKIT_TEST_SEED");
    round_seed = (first ? strtoull(first, NULL, 10) : 0) + index;
    in_round = true;
    return rng_seeded(round_seed);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    EXPECT(memory, "out of memory");
    return memory;
}

void fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error("%s:%d: ", file, line);
    vprint_error(format, arguments);
    print_error("\n");
    va_end(arguments);
    _fail(file, line);
    abort();
}

void expect_status_at(const char *file, int line, lk_status got, lk_status want)
{
    if (got != want)
        fail_at(file, line, "got \"%s\", not \"%s\"", lk_status_string(got),
                lk_status_string(want));
}

void expect_near_at(const char *file, int line, double got, double want, double tolerance)
{
    if (got != want && !(isfinite(want) && fabs(got - want) <= tolerance))
        fail_at(file, line, "%.17g is not within %g of %.17g", got, tolerance, want);
}
