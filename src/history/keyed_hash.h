/* Hashing for the indexes. A client chooses the tokens, and with a fixed hash could choose ones
 * that all collide. So each table has a key that the client cannot know. Every match is confirmed
 * on the tokens themselves: a key changes times, never results. */
#ifndef LK_HISTORY_KEYED_HASH_H
#define LK_HISTORY_KEYED_HASH_H

#include "base/sizes.h"

/* 32 bits, each of which depends on all of the value and the key. */
static inline uint64_t lk_keyed_hash(uint64_t key, uint64_t value)
{
    uint64_t mixed = (value ^ key) * 0x9e3779b97f4a7c15U;
    return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93U >> 32;
}

/* A place in 0..n-1, for n below 2^32. */
static inline size_t lk_bucket(uint64_t key, uint64_t value, size_t n)
{
    return (size_t)(lk_keyed_hash(key, value) * n >> 32);
}

/* A key for a table in this memory. The system lays out heap, stack and code at random, which
 * gives a secret with no system call. */
static inline uint64_t lk_hash_key(const void *memory)
{
    static const char in_code = 0;
    uint64_t heap = (uintptr_t)memory, stack = (uintptr_t)&memory;
    uint64_t high = lk_keyed_hash(lk_keyed_hash(1, heap), stack);
    return high << 32 | lk_keyed_hash(high ^ heap, (uintptr_t)&in_code);
}

/* A run of tokens is hashed as a polynomial in a secret base, modulo this prime. Modulo a power of
 * two, some texts would collide whatever the base. */
#define LK_HASH_PRIME 0x7fffffffU

static inline uint32_t lk_hash_base(const void *memory)
{
    return (uint32_t)(lk_hash_key(memory) % (LK_HASH_PRIME - 2)) + 2;
}

/* a * b + c modulo the prime, for a and b below it. 2^31 is 1 there, so high bits fold onto low. */
static inline uint32_t lk_hash_mul_add(uint32_t a, uint32_t b, uint32_t c)
{
    uint64_t sum = (uint64_t)a * b + c;
    sum = (sum & LK_HASH_PRIME) + (sum >> 31);
    sum = (sum & LK_HASH_PRIME) + (sum >> 31);
    return (uint32_t)(sum >= LK_HASH_PRIME ? sum - LK_HASH_PRIME : sum);
}

#endif
