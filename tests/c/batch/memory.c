/* Allocations. This program stands in for glibc's allocator, so that it sees OpenMP's too. */
#include "c/batch/fixture.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static atomic_size_t allocations;
static size_t failing_calloc; /* counts down to the one that fails; 0 for none */

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    allocations++;
    return failing_calloc && --failing_calloc == 0 ? NULL : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    allocations++;
    return __libc_realloc(ptr, size);
}

void *memalign(size_t alignment, size_t size)
{
    allocations++;
    return __libc_memalign(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}

TEST(a_batch_allocates_nothing_once_its_threads_have_started)
{
    enum { WARM_UP = 2, CALLS = 2 * MANY };
    fixture f = fixture_make(MANY, WIDE);
    lk_pool *pool = pool_make(WIDE, 3);
    f.batch.accept = true;
    for (size_t i = 0; i < MANY; i++)
        OK(lk_sampler_reserve(f.samplers[i], WARM_UP + CALLS));

    size_t before = allocations;
    for (int call = 0; call < WARM_UP; call++)
        OK(lk_sample_batch(pool, &f.batch));
    EXPECT(allocations > before, "OpenMP's allocations go unseen");

    before = allocations;
    lk_batch batch = f.batch;
    for (size_t call = 0; call < CALLS; call++) {
        batch.rows = 1 + call * 7 % MANY;
        OK(lk_sample_batch(pool, &batch));
    }
    assert_int_equal(allocations, before);
    lk_pool_destroy(pool);
    fixture_free(&f);
}

TEST(a_pool_that_runs_out_of_memory_says_so)
{
    enum { THREADS = 3 };
    lk_pool *pool = NULL;
    for (size_t which = 1; which <= 1 + THREADS; which++) {
        failing_calloc = which;
        EXPECT_STATUS(lk_pool_create(WIDE, THREADS, &pool), LK_ERR_MEMORY);
        assert_null(pool);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_allocates_nothing_once_its_threads_have_started),
        cmocka_unit_test(a_pool_that_runs_out_of_memory_says_so),
    };
    return run_once("batch memory", tests, COUNT(tests));
}
