/* Hosts that fork, and hosts whose threads have small stacks. */
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/runner.h"
#include "support/tour.h"

#define SMALL_STACK ((size_t)64 << 10)
#define PAINT 0x5a

static void *take_tour(void *t)
{
    tour_run(t);
    return NULL;
}

TEST(a_forked_child_samples_as_its_parent_would)
{
    for (size_t round = 0; round < scaled(10); round++) {
        uint64_t seed = seeded_round(round).state;
        tour *t = tour_of_seed(seed);
        int ends[2], status;
        assert_int_equal(pipe(ends), 0);
        pid_t child = fork();
        assert_true(child >= 0);
        if (child == 0) {
            tour_run(t);
            _exit(write(ends[1], &t->digest, sizeof t->digest) != sizeof t->digest);
        }
        close(ends[1]);
        tour_digest digest;
        assert_int_equal(read(ends[0], &digest, sizeof digest), sizeof digest);
        close(ends[0]);
        assert_true(waitpid(child, &status, 0) == child && status == 0);
        tour_finish(t);
        expect_digest_of_seed(seed, digest);
    }
}

/* Returns the bytes that the thread used, with the tour's own and the system's. */
static size_t run_on_small_stack(tour *t)
{
    /* Some systems allow no stack this small. There the paint tells what would fit. */
    size_t size = (size_t)PTHREAD_STACK_MIN > SMALL_STACK ? (size_t)PTHREAD_STACK_MIN : SMALL_STACK;
    const size_t guard = (size_t)1 << 20; /* too wide for a large frame to step over */
    unsigned char *memory = mmap(NULL, guard + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(memory != MAP_FAILED);
    unsigned char *stack = memory + guard;
    assert_int_equal(mprotect(stack, size, PROT_READ | PROT_WRITE), 0);
    memset(stack, PAINT, size);

    pthread_attr_t attributes;
    pthread_t thread;
    assert_int_equal(pthread_attr_init(&attributes), 0);
    assert_int_equal(pthread_attr_setstack(&attributes, stack, size), 0);
    assert_int_equal(pthread_create(&thread, &attributes, take_tour, t), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    pthread_attr_destroy(&attributes);

    size_t untouched = 0;
    while (stack[untouched] == PAINT)
        untouched++;
    munmap(memory, guard + size);
    return size - untouched;
}

TEST(every_call_fits_a_64_kib_stack)
{
    if (!WITH_TRUE_FRAMES)
        SKIP("a sanitizer's or SIMDe's stack frames are not the library's");
    size_t deepest = 0;
    for (size_t round = 0; round < scaled(100); round++) {
        tour *t = tour_of_seed(seeded_round(round).state);
        size_t used = run_on_small_stack(t);
        tour_finish(t);
        assert_in_range(used, 1, SMALL_STACK);
        deepest = used > deepest ? used : deepest;
    }
    print_message("figure: %s uses at most %zu bytes of stack\n", lk_backend(), deepest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forked_child_samples_as_its_parent_would),
        cmocka_unit_test(every_call_fits_a_64_kib_stack),
    };
    return run_on_every_backend("hosts", tests, COUNT(tests));
}
