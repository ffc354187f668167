/* Memory for a call's temporary arrays, used as a stack.
 *
 * It is passed by value. A function takes arrays from its own copy and hands what is left to the
 * functions that it calls, so nothing of theirs can overwrite its arrays, and all is given back by
 * returning. A function whose result lives in the scratch takes a pointer to its caller's copy. */
#ifndef LK_SELECT_SCRATCH_H
#define LK_SELECT_SCRATCH_H

#include "base/assert.h"
#include "base/sizes.h"

typedef struct {
    char *next, *end;
} lk_scratch;

/* The bytes for n 32-bit items and the slack that kernels need, in whole cache lines. */
static inline size_t lk_bytes_for(size_t n)
{
    return lk_div_up((n + LK_SLACK) * sizeof(uint32_t), LK_CACHE_LINE) * LK_CACHE_LINE;
}

/* Room for n 32-bit items. They hold junk, which may be read but must not affect a result. */
static inline void *lk_take(lk_scratch *scratch, size_t n)
{
    LK_ASSERT(lk_bytes_for(n) <= (size_t)(scratch->end - scratch->next));
    void *items = scratch->next;
    scratch->next += lk_bytes_for(n);
    return items;
}

static inline uint64_t *lk_take_sums(lk_scratch *scratch, size_t n)
{
    return lk_take(scratch, 2 * n);
}

#endif
