/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Its output is a pure function of a counter,
 * so a sampler has no random state to save, clone or rewind. */
#ifndef LK_SAMPLER_PHILOX_H
#define LK_SAMPLER_PHILOX_H

#include <stdint.h>

/* Turns the counter into four random words. The key's low half is its first word. */
static inline void lk_philox(uint32_t words[4], uint64_t key)
{
    uint32_t key0 = (uint32_t)key, key1 = (uint32_t)(key >> 32);
    for (int round = 0; round < 10; round++) {
        uint64_t first = (uint64_t)words[0] * 0xd2511f53U,
                 second = (uint64_t)words[2] * 0xcd9e8d57U;
        words[0] = (uint32_t)(second >> 32) ^ words[1] ^ key0;
        words[1] = (uint32_t)second;
        words[2] = (uint32_t)(first >> 32) ^ words[3] ^ key1;
        words[3] = (uint32_t)first;
        key0 += 0x9e3779b9U;
        key1 += 0xbb67ae85U;
    }
}

#endif
