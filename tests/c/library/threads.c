/* Threads that share nothing but the library. ThreadSanitizer watches these too. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "support/loaded.h"
#include "support/runner.h"
#include "support/tour.h"

enum { THREADS = 8 };

static pthread_barrier_t start;

static void run_together(void *(*work)(void *), void *const *arguments)
{
    pthread_t threads[THREADS];
    assert_int_equal(pthread_barrier_init(&start, NULL, THREADS), 0);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, arguments[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    pthread_barrier_destroy(&start);
}

static struct first_use {
    const char *backend, *feature;
    int32_t token;
} first_uses[THREADS];

static void *use_first(void *argument)
{
    static const float logits[] = {0, 0, 100, 0};
    const lk_row row = {.logits = logits, .count = COUNT(logits)};
    struct first_use *use = argument;
    lk_sampler *s = NULL;
    pthread_barrier_wait(&start);
    if ((use - first_uses) % 2)
        use->feature = lk_cpu_feature(0);
    if (lk_sampler_create(row.count, 0, &s) != LK_OK ||
        lk_sample(s, &row, NULL, &use->token) != LK_OK)
        use->token = -1;
    use->backend = lk_backend();
    use->feature = lk_cpu_feature(0);
    lk_sampler_destroy(s);
    return NULL;
}

TEST(first_use_from_many_threads_agrees)
{
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(first_uses[i].token, 2);
        assert_string_equal(first_uses[i].backend, first_uses[0].backend);
        assert_ptr_equal(first_uses[i].feature, lk_cpu_feature(0));
    }
}

static void *take_tour(void *t)
{
    pthread_barrier_wait(&start);
    tour_run(t);
    return NULL;
}

static void expect_tours_as_alone(void)
{
    for (size_t round = 0; round < scaled(4); round++) {
        uint64_t first_seed = seeded_round(round).state * THREADS;
        void *tours[THREADS];
        for (size_t i = 0; i < THREADS; i++)
            tours[i] = tour_of_seed(first_seed + i);
        run_together(take_tour, tours);
        for (size_t i = 0; i < THREADS; i++)
            expect_digest_of_seed(first_seed + i, tour_finish(tours[i]));
    }
}

TEST(independent_samplers_give_what_each_does_alone)
{
    expect_tours_as_alone();
}

static atomic_bool selecting;

static void *keep_selecting(void *unused)
{
    /* Relaxed, so that this flag orders nothing that the library should order itself. */
    for (size_t i = 0; atomic_load_explicit(&selecting, memory_order_relaxed); i++) {
        const char *name = lk_backend_available(i % 5);
        if (lk_backend_select(name ? name : "auto") != LK_OK)
            abort();
        if (i % 1001 == 0)
            sched_yield();
    }
    return unused;
}

TEST(selecting_backends_beside_sampling_changes_no_result)
{
    pthread_t selector;
    selecting = true;
    assert_int_equal(pthread_create(&selector, NULL, keep_selecting, NULL), 0);
    expect_tours_as_alone();
    selecting = false;
    assert_int_equal(pthread_join(selector, NULL), 0);
}

static void *clone_and_drop(void *original)
{
    lk_sampler *clone = NULL;
    pthread_barrier_wait(&start);
    if (lk_sampler_clone(original, &clone) != LK_OK ||
        lk_sampler_length(clone) != lk_sampler_length(original))
        abort();
    lk_sampler_destroy(clone);
    return NULL;
}

TEST(threads_may_clone_one_sampler_at_once)
{
    enum { VOCAB = 500 };
    int32_t *ids = counting_ids(VOCAB, VOCAB);
    lk_sampler *s = indexed_sampler(VOCAB);
    set_every_list(s, ids, VOCAB);
    OK(lk_sampler_prompt(s, ids, VOCAB));
    void *originals[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        originals[i] = s;
    run_together(clone_and_drop, originals);
    lk_sampler_destroy(s);
    free(ids);
}

int main(void)
{
    /* Here, because the runner would be the first to use the library. */
    void *uses[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        uses[i] = &first_uses[i];
    run_together(use_first, uses);

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(first_use_from_many_threads_agrees),
        cmocka_unit_test(independent_samplers_give_what_each_does_alone),
        cmocka_unit_test(selecting_backends_beside_sampling_changes_no_result),
        cmocka_unit_test(threads_may_clone_one_sampler_at_once),
    };
    return run_once("threads", tests, COUNT(tests));
}
