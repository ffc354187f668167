#include "support/heap.h"

#include <stdint.h>
#include <string.h>

void *__real_calloc(size_t count, size_t size);
void __real_free(void *memory);

heap_state heap;

/* Before each block, so that sizes are those asked for and not the allocator's. */
typedef union {
    size_t size;
    max_align_t alignment;
} header;

void *__wrap_calloc(size_t count, size_t size)
{
    if (++heap.requests == heap.failing || (size && count > PTRDIFF_MAX / size))
        return NULL;
    header *block = __real_calloc(1, sizeof *block + count * size);
    if (!block)
        return NULL;
    block->size = count * size;
    heap.bytes += block->size;
    heap.peak = heap.bytes > heap.peak ? heap.bytes : heap.peak;
    return block + 1;
}

void __wrap_free(void *memory)
{
    if (!memory)
        return;
    header *block = (header *)memory - 1;
    heap.bytes -= block->size;
    __real_free(block);
}

void *__wrap_malloc(size_t size)
{
    void *memory = __wrap_calloc(1, size);
    return memory ? memset(memory, 0xa5, size) : NULL;
}

/* It always moves, so that a pointer kept across it shows. */
void *__wrap_realloc(void *old, size_t size)
{
    void *memory = __wrap_malloc(size);
    if (memory && old) {
        size_t old_size = ((header *)old - 1)->size;
        memcpy(memory, old, old_size < size ? old_size : size);
        __wrap_free(old);
    }
    return memory;
}
