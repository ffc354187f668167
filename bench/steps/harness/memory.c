/* Counting allocations, and flushing memory from the caches. Samplers and workspaces are opaque, so
 * the linker's --wrap sends the library's allocations through here, which shows where they lie. */
#include "harness.h"

#include <pthread.h>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

enum { CACHE_LINE = 64 };

typedef struct {
    const void *owner, *data;
    size_t bytes;
} block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static block blocks[1 << 14];
static size_t block_count, allocations;
static const void *current_owner;

static void *remember(void *data, size_t bytes)
{
    if (!data || !current_owner)
        return data;
    pthread_mutex_lock(&lock);
    if (block_count == BENCH_COUNT(blocks))
        bench_fail("too many live allocations to follow");
    blocks[block_count++] = (block){current_owner, data, bytes};
    allocations++;
    pthread_mutex_unlock(&lock);
    return data;
}

static void forget(const void *data)
{
    pthread_mutex_lock(&lock);
    for (size_t i = block_count; data && i--;) {
        if (blocks[i].data == data) {
            blocks[i] = blocks[--block_count];
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *data, size_t bytes);
void *__real_aligned_alloc(size_t alignment, size_t bytes);
void __real_free(void *data);

void *__wrap_malloc(size_t bytes)
{
    return remember(__real_malloc(bytes), bytes);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return remember(__real_calloc(count, size), count * size);
}

void *__wrap_realloc(void *data, size_t bytes)
{
    forget(data);
    return remember(__real_realloc(data, bytes), bytes);
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes)
{
    return remember(__real_aligned_alloc(alignment, bytes), bytes);
}

void __wrap_free(void *data)
{
    forget(data);
    __real_free(data);
}

void memory_set_owner(const void *owner)
{
    current_owner = owner;
}

size_t memory_allocations(void)
{
    return allocations;
}

static void flush_line(const char *byte)
{
#if defined(__x86_64__)
    _mm_clflush(byte);
#elif defined(__aarch64__)
    __asm__ volatile("dc civac, %0" : : "r"(byte) : "memory");
#else
    bench_fail("cannot flush %p: cold cases need x86-64 or AArch64", (const void *)byte);
#endif
}

static void wait_for_flushes(void)
{
#if defined(__x86_64__)
    _mm_mfence();
#elif defined(__aarch64__)
    __asm__ volatile("dsb sy" : : : "memory");
#endif
}

void memory_flush(const void *data, size_t bytes)
{
    if (!bytes)
        return;
    for (size_t offset = 0; offset < bytes; offset += CACHE_LINE)
        flush_line((const char *)data + offset);
    flush_line((const char *)data + bytes - 1);
    wait_for_flushes();
}

void memory_flush_owned(const void *owner)
{
    for (size_t i = 0; i < block_count; i++)
        if (blocks[i].owner == owner)
            memory_flush(blocks[i].data, blocks[i].bytes);
}
