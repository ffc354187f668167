/* The units in which a row is walked, bitmaps of tokens, and arrays that share an allocation. */
#ifndef LK_BASE_SIZES_H
#define LK_BASE_SIZES_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define LK_BLOCK ((size_t)64)   /* tokens that share a maximum */
#define LK_CHUNK ((size_t)2048) /* tokens worked on at once: they stay in L1 between kernels */
#define LK_SLACK ((size_t)32)   /* spare items after an array, in place of a tail loop */

#define LK_COUNT(array) (sizeof(array) / sizeof *(array))

static inline size_t lk_least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t lk_greatest(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t lk_div_up(size_t n, size_t unit)
{
    return (n + unit - 1) / unit;
}

static inline size_t lk_words(size_t tokens)
{
    return lk_div_up(tokens, 32);
}

static inline bool lk_bit(const uint32_t *bitmap, size_t id)
{
    return bitmap[id / 32] >> id % 32 & 1;
}

static inline void lk_set_bit(uint32_t *bitmap, size_t id)
{
    bitmap[id / 32] |= 1U << id % 32;
}

static inline void lk_clear_bit(uint32_t *bitmap, size_t id)
{
    bitmap[id / 32] &= ~(1U << id % 32);
}

static inline uint64_t lk_block_bits(const uint32_t *bitmap, size_t block)
{
    return bitmap[2 * block] | (uint64_t)bitmap[2 * block + 1] << 32;
}

/* About what share of a long bitmap's first n bits is set, by a few of its words. */
static inline double lk_share_set(const uint32_t *bitmap, size_t n)
{
    enum { PICKS = 16 };
    int set = 0;
    for (size_t i = 0; i < PICKS; i++)
        set += lk_count_bits(bitmap[n / 32 / PICKS * i]);
    return set / (32.0 * PICKS);
}

/* Whether a caller's array is there, and holds only tokens of the vocabulary. */
static inline bool lk_ids_valid(const int32_t *ids, size_t n, size_t vocab)
{
    for (size_t i = 0; i < n; i++)
        if (!ids || ids[i] < 0 || (size_t)ids[i] >= vocab)
            return false;
    return true;
}

#define LK_CACHE_LINE ((size_t)64)

/* Where the first whole cache line starts, in memory that has a line to spare. */
static inline void *lk_line_aligned(void *memory)
{
    return (char *)memory + (0 - (uintptr_t)memory) % LK_CACHE_LINE;
}

/* Hands out several arrays from one allocation. While `memory` is NULL it only adds up sizes. */
typedef struct {
    char *memory;
    size_t used;
} lk_arena;

static inline void *lk_carve(lk_arena *arena, size_t count, size_t item_size)
{
    size_t start = arena->used;
    arena->used += lk_div_up(count * item_size, LK_CACHE_LINE) * LK_CACHE_LINE;
    return arena->memory ? arena->memory + start : NULL;
}

/* For a loop around the calls to lk_carve. Its first pass measures them, and its second gets zeroed
 * memory of that size. Afterwards `memory` is the caller's to free, or NULL if there was none. */
static inline bool lk_arena_next_pass(lk_arena *arena)
{
    if (arena->memory || arena->used == 0)
        return !arena->memory;
    *arena = (lk_arena){calloc(arena->used, 1), 0};
    return arena->memory != NULL;
}

#endif
