/* A hash index over the slots of a token array, newest first in each chain. Slots come and go as
 * on a stack, so unlinking is as cheap as linking. A link is a slot plus 1, and 0 ends a chain. */
#ifndef LK_HISTORY_CHAINS_H
#define LK_HISTORY_CHAINS_H

#include "history/keyed_hash.h"

#include <string.h>

typedef struct {
    uint32_t *firsts, *next;
    size_t buckets;
    uint64_t key;
} lk_chains;

/* 6 bytes a slot. */
static inline void lk_chains_carve(lk_chains *chains, lk_arena *arena, size_t slots)
{
    chains->buckets = slots / 2 + 1;
    chains->firsts = lk_carve(arena, chains->buckets, sizeof *chains->firsts);
    chains->next = lk_carve(arena, slots, sizeof *chains->next);
    chains->key = lk_hash_key(chains->firsts);
}

static inline void lk_chains_clear(const lk_chains *chains)
{
    memset(chains->firsts, 0, chains->buckets * sizeof *chains->firsts);
}

static inline uint32_t *lk_chains_first(const lk_chains *chains, uint32_t value)
{
    return chains->firsts + lk_bucket(chains->key, value, chains->buckets);
}

static inline void lk_chains_link(const lk_chains *chains, uint32_t value, size_t slot)
{
    uint32_t *first = lk_chains_first(chains, value);
    chains->next[slot] = *first;
    *first = (uint32_t)slot + 1;
}

/* For the newest slot; nothing happens if it was never linked. */
static inline void lk_chains_unlink(const lk_chains *chains, uint32_t value, size_t slot)
{
    uint32_t *first = lk_chains_first(chains, value);
    if (*first == slot + 1)
        *first = chains->next[slot];
}

#endif
