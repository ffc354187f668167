/* Finds a sampler that is in a batch twice.
 *
 * A hash table on the stack takes a group of samplers at a time, and all later ones are looked
 * up in it. One group is the usual batch; at LK_MAX_BATCH a row costs 32 probes on average. */
#ifndef LK_BASE_DISTINCT_H
#define LK_BASE_DISTINCT_H

#include "base/sizes.h"

#include <logitkit/logitkit.h>
#include <string.h>

/* NULLs do not count. It reads no sampler, and allocates nothing. */
static inline bool lk_samplers_distinct(lk_sampler *const *samplers, size_t n)
{
    enum { GROUP = 1024, SLOTS_EACH = 4 };
    uint16_t slots[GROUP * SLOTS_EACH]; /* an index into the group plus 1, or 0 for an empty slot */
    for (size_t first = 0; first < n; first += GROUP) {
        lk_sampler *const *group = samplers + first;
        const size_t size = lk_least(n - first, GROUP) * SLOTS_EACH;
        memset(slots, 0, size * sizeof *slots);
        for (size_t i = 0; i < n - first; i++) {
            const uint64_t hash = (uint64_t)(uintptr_t)group[i] * 0x9E3779B97F4A7C15U >> 32;
            size_t at = (size_t)(hash * size >> 32);
            for (; slots[at]; at = at + 1 < size ? at + 1 : 0)
                if (group[slots[at] - 1] == group[i])
                    return false;
            if (group[i] && i < GROUP)
                slots[at] = (uint16_t)(i + 1);
        }
    }
    return true;
}

#endif
