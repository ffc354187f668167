/* A hash index over positions of a token array, newest first in each chain. Positions come and go
 * as on a stack, so unlinking is as cheap as linking. A link is a position plus 1, and 0 ends. */
#ifndef LK_HISTORY_CHAINS_H
#define LK_HISTORY_CHAINS_H

#include "base/sizes.h"

#include <string.h>

typedef struct {
    uint32_t *heads, *next;
    size_t head_count;
} lk_chains;

/* Spreads a hash over 0..n-1, for n below 2^32. */
static inline size_t lk_bucket(uint64_t hash, size_t n)
{
    return (size_t)(((hash + 1) * 0x9e3779b97f4a7c15U >> 32) * n >> 32);
}

/* 6 bytes a position. */
static inline void lk_chains_carve(lk_chains *chains, lk_arena *arena, size_t positions)
{
    chains->head_count = positions / 2 + 1;
    chains->heads = lk_carve(arena, chains->head_count, sizeof *chains->heads);
    chains->next = lk_carve(arena, positions, sizeof *chains->next);
}

static inline void lk_chains_clear(const lk_chains *chains)
{
    memset(chains->heads, 0, chains->head_count * sizeof *chains->heads);
}

static inline uint32_t *lk_chains_head(const lk_chains *chains, uint64_t hash)
{
    return chains->heads + lk_bucket(hash, chains->head_count);
}

static inline void lk_chains_link(const lk_chains *chains, uint64_t hash, size_t position)
{
    uint32_t *head = lk_chains_head(chains, hash);
    chains->next[position] = *head;
    *head = (uint32_t)position + 1;
}

/* For the newest position; nothing happens if it was never linked. */
static inline void lk_chains_unlink(const lk_chains *chains, uint64_t hash, size_t position)
{
    uint32_t *head = lk_chains_head(chains, hash);
    if (*head == position + 1)
        *head = chains->next[position];
}

#endif
