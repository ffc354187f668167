/* Which thread runs which row. The linker sends the batch's calls of lk_sample through here. */
#include "batch/system.h"
#include "c/batch/fixture.h"

#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define HANG_SECONDS 60

static struct {
    const fixture *fixture; /* or NULL, when not watching */
    bool first_row_is_slow; /* it lasts until all others are done */
    atomic_size_t done;
    pthread_t threads[MANY];
    lk_workspace *workspaces[MANY];
    int depths[MANY]; /* of OpenMP regions */
} watch;

lk_status __real_lk_sample(lk_sampler *s, const lk_row *row, lk_workspace *ws, int32_t *token);

lk_status __wrap_lk_sample(lk_sampler *s, const lk_row *row, lk_workspace *ws, int32_t *token)
{
    for (size_t i = 0; s && watch.fixture && i < watch.fixture->batch.rows; i++) {
        if (watch.fixture->samplers[i] != s)
            continue;
        while (i == 0 && watch.first_row_is_slow && watch.done < MANY - 1)
            usleep(1000);
        watch.threads[i] = pthread_self();
        watch.workspaces[i] = ws;
        watch.depths[i] = omp_get_level();
        watch.done++;
    }
    return __real_lk_sample(s, row, ws, token);
}

static lk_status run_watched(lk_pool *pool, const fixture *f, bool first_row_is_slow)
{
    watch.fixture = f;
    watch.first_row_is_slow = first_row_is_slow;
    watch.done = 0;
    alarm(HANG_SECONDS);
    const lk_status status = lk_sample_batch(pool, &f->batch);
    alarm(0);
    watch.fixture = NULL;
    return status;
}

static bool runs_on_the_caller(lk_pool *pool, const fixture *f)
{
    run_watched(pool, f, false);
    bool here = watch.done > 0;
    for (size_t i = 0; i < f->batch.rows; i++)
        here = here && (!f->samplers[i] || (pthread_equal(watch.threads[i], pthread_self()) &&
                                            watch.depths[i] == omp_get_level()));
    return here;
}

static cpu_set_t affinity(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    sched_getaffinity(0, sizeof cpus, &cpus);
    return cpus;
}

static void pin_to_last_of(cpu_set_t cpus)
{
    for (int cpu = 0; CPU_COUNT(&cpus) > 1; cpu++)
        CPU_CLR(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

static cpu_set_t affinity_at_start;

/* Before libgomp's constructor can bind the first thread. */
static void note_affinity_at_start(void)
{
    affinity_at_start = affinity();
}
__attribute__((used, section(".preinit_array"))) static void (*const at_start)(void) =
    note_affinity_at_start;

static void *sample_pinned(void *f)
{
    pin_to_last_of(affinity_at_start);
    cpu_set_t before = affinity();
    lk_pool *by_default = NULL, *of_two = NULL;
    bool right = lk_pool_create(WIDE, 0, &by_default) == LK_OK &&
                 lk_pool_create(WIDE, 2, &of_two) == LK_OK && samples_like_single_rows(of_two, f);
    lk_pool_destroy(by_default);
    lk_pool_destroy(of_two);
    cpu_set_t after = affinity();
    return right && CPU_EQUAL(&before, &after) ? f : NULL;
}

/* On a new thread, because a runtime binds a thread when it first meets it. */
TEST(the_callers_affinity_stays_as_it_was)
{
    fixture f = fixture_make(MANY, WIDE);
    pthread_t thread;
    void *kept;
    assert_int_equal(pthread_create(&thread, NULL, sample_pinned, &f), 0);
    assert_int_equal(pthread_join(thread, &kept), 0);
    assert_non_null(kept);
    fixture_free(&f);
}

TEST(a_slow_row_holds_up_no_other_and_each_thread_has_its_own_workspace)
{
    fixture f = fixture_make(MANY, WIDE);
    lk_pool *pool = pool_make(WIDE, 3);
    run_watched(pool, &f, true);
    assert_int_equal(watch.done, MANY);
    for (size_t i = 1; i < MANY; i++) {
        assert_false(pthread_equal(watch.threads[i], watch.threads[0]));
        assert_non_null(watch.workspaces[i]);
        for (size_t j = 0; j < i; j++)
            assert_int_equal(watch.workspaces[i] == watch.workspaces[j],
                             pthread_equal(watch.threads[i], watch.threads[j]) != 0);
    }
    lk_pool_destroy(pool);
    fixture_free(&f);
}

TEST(small_work_stays_on_the_calling_thread)
{
    fixture narrow = fixture_make(MANY, 1000), large = fixture_make(MANY, WIDE),
            one_busy = fixture_make(2, MANY * WIDE);
    lk_sampler_destroy(one_busy.samplers[0]);
    one_busy.samplers[0] = NULL;
    lk_pool *pool = pool_make(MANY * WIDE, 2);
    assert_true(runs_on_the_caller(pool, &narrow));
    assert_true(runs_on_the_caller(pool, &one_busy));
    assert_false(runs_on_the_caller(pool, &large));
    lk_pool_destroy(pool);
    fixture_free(&narrow);
    fixture_free(&large);
    fixture_free(&one_busy);
}

TEST(inside_the_callers_region_a_batch_starts_no_team)
{
    fixture f = fixture_make(MANY, WIDE);
    lk_pool *pool = pool_make(WIDE, 2);
    bool stayed = false;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1)
        stayed = runs_on_the_caller(pool, &f);
    assert_true(stayed);
    lk_pool_destroy(pool);
    fixture_free(&f);
}

static bool child_samples(lk_pool *pool, const fixture *f)
{
    return lk_pool_threads(pool) == 1 && runs_on_the_caller(pool, f) &&
           samples_like_single_rows(pool, f);
}

/* `forker` forks once the team's threads exist. The child tries an old pool and a new one. */
static void expect_child_samples(pid_t (*forker)(void), bool with_old_pool)
{
    fixture f = fixture_make(MANY, WIDE);
    lk_pool *pool = pool_make(WIDE, 2), *new_pool;
    assert_false(runs_on_the_caller(pool, &f));
    pid_t child = forker();
    if (child == 0)
        _exit(!((!with_old_pool || child_samples(pool, &f)) &&
                lk_pool_create(WIDE, 2, &new_pool) == LK_OK && child_samples(new_pool, &f)));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_false(runs_on_the_caller(pool, &f));
    lk_pool_destroy(pool);
    fixture_free(&f);
}

TEST(a_forked_child_samples_on_its_calling_thread)
{
    expect_child_samples(fork, true);
}

/* _Fork runs no handlers, like a fork that came before the library was loaded. */
TEST(so_does_a_child_that_forked_unseen)
{
    expect_child_samples(_Fork, false);
}

static size_t default_threads_on(const char *machine)
{
    setenv("HWLOC_SYNTHETIC", machine, 1);
    setenv("HWLOC_THISSYSTEM", "1", 1);
    lk_pool *pool = pool_make(10, 0);
    unsetenv("HWLOC_SYNTHETIC");
    unsetenv("HWLOC_THISSYSTEM");
    size_t threads = lk_pool_threads(pool);
    lk_pool_destroy(pool);
    return threads;
}

static double mock_quota = INFINITY;

double __wrap_lk_cpu_quota(const char *root)
{
    assert_string_equal(root, "");
    return mock_quota;
}

TEST(the_default_is_the_usable_physical_cores_within_the_quota)
{
    size_t cpus = (size_t)CPU_COUNT(&affinity_at_start);
    if (cpus < 2 || cpus > LK_MAX_THREADS)
        SKIP("this needs from 2 to LK_MAX_THREADS CPUs");
    assert_int_equal(default_threads_on("core:512 pu:1"), cpus);
    assert_int_equal(default_threads_on("core:1 pu:512"), 1);

    mock_quota = (double)cpus - 0.01;
    size_t within_quota = default_threads_on("core:512 pu:1");
    mock_quota = 0.05;
    size_t within_a_sliver = default_threads_on("core:512 pu:1");
    mock_quota = INFINITY;
    assert_int_equal(within_quota, cpus - 1);
    assert_int_equal(within_a_sliver, 1);

    /* A team inherits its caller's affinity, unless OpenMP binds it to places. */
    cpu_set_t before = affinity();
    pin_to_last_of(before);
    size_t when_pinned = default_threads_on("core:512 pu:1");
    sched_setaffinity(0, sizeof before, &before);
    assert_int_equal(when_pinned, omp_get_proc_bind() == omp_proc_bind_false ? 1 : cpus);
}

int main(void)
{
    omp_get_num_procs(); /* LLVM's runtime keeps to the CPUs of the first thread that calls it */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_callers_affinity_stays_as_it_was),
        cmocka_unit_test(a_slow_row_holds_up_no_other_and_each_thread_has_its_own_workspace),
        cmocka_unit_test(small_work_stays_on_the_calling_thread),
        cmocka_unit_test(inside_the_callers_region_a_batch_starts_no_team),
        cmocka_unit_test(a_forked_child_samples_on_its_calling_thread),
        cmocka_unit_test(so_does_a_child_that_forked_unseen),
        cmocka_unit_test(the_default_is_the_usable_physical_cores_within_the_quota),
    };
    return run_once("batch threads", tests, COUNT(tests));
}
