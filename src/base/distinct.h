/* Finds a sampler that is in a batch twice.
 *
 * A hash table on the stack takes a group of samplers at a time, and all later ones are looked
 * up in it. One group is the usual batch; at LK_MAX_BATCH a row costs 32 probes on average. */
#ifndef LK_BASE_DISTINCT_H
#define LK_BASE_DISTINCT_H

#include "base/sizes.h"

#include <logitkit/logitkit.h>
#include <string.h>

#define LK_SEEN_AT_ONCE ((size_t)1024)
#define LK_SEEN_SLOTS 4 /* keeps probes short */

typedef struct {
    lk_sampler *const *group;
    size_t size;
    uint16_t slots[LK_SEEN_AT_ONCE * LK_SEEN_SLOTS]; /* a place in the group, from 1; 0 is empty */
} lk_seen;

/* The sampler's slot, or the empty one where it belongs. */
static inline uint16_t *lk_seen_slot(lk_seen *t, const lk_sampler *s)
{
    uint64_t hash = (uint64_t)(uintptr_t)s * 0x9E3779B97F4A7C15U >> 32;
    size_t at = (size_t)(hash * t->size >> 32);
    while (t->slots[at] && t->group[t->slots[at] - 1] != s)
        at = at + 1 < t->size ? at + 1 : 0;
    return &t->slots[at];
}

/* Whether any of the first LK_SEEN_AT_ONCE samplers comes again. */
static inline bool lk_first_repeat(lk_sampler *const *samplers, size_t n)
{
    lk_seen t;
    t.group = samplers;
    t.size = lk_least(n, LK_SEEN_AT_ONCE) * LK_SEEN_SLOTS;
    memset(t.slots, 0, t.size * sizeof *t.slots);
    for (size_t i = 0; i < n; i++) {
        if (!samplers[i])
            continue;
        uint16_t *slot = lk_seen_slot(&t, samplers[i]);
        if (*slot)
            return true;
        if (i < LK_SEEN_AT_ONCE)
            *slot = (uint16_t)(i + 1);
    }
    return false;
}

/* NULLs do not count. It reads no sampler, and allocates nothing. */
static inline bool lk_samplers_distinct(lk_sampler *const *samplers, size_t n)
{
    for (size_t first = 0; first < n; first += LK_SEEN_AT_ONCE)
        if (lk_first_repeat(samplers + first, n - first))
            return false;
    return true;
}

#endif
