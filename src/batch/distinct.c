/* A hash table on the stack takes a group of samplers at a time, and all later ones are looked
 * up in it. One group is the usual batch; at LK_MAX_BATCH a row costs 32 probes on average. */
#include "batch/distinct.h"

#include "base/sizes.h"

#include <string.h>

#define GROUP ((size_t)1024)
#define SLOTS_EACH 4 /* keeps probes short */

typedef struct {
    lk_sampler *const *group;
    size_t size;
    uint16_t slots[GROUP * SLOTS_EACH]; /* a place in the group, from 1; 0 is empty */
} table;

/* The sampler's slot, or the empty one where it belongs. */
static uint16_t *slot_of(table *t, const lk_sampler *s)
{
    uint64_t hash = (uint64_t)(uintptr_t)s * 0x9E3779B97F4A7C15U >> 32;
    size_t at = (size_t)(hash * t->size >> 32);
    while (t->slots[at] && t->group[t->slots[at] - 1] != s)
        at = at + 1 < t->size ? at + 1 : 0;
    return &t->slots[at];
}

/* Whether any of the first GROUP samplers comes again. */
static bool group_repeats(lk_sampler *const *samplers, size_t n)
{
    table t;
    t.group = samplers;
    t.size = lk_least(n, GROUP) * SLOTS_EACH;
    memset(t.slots, 0, t.size * sizeof *t.slots);
    for (size_t i = 0; i < n; i++) {
        if (!samplers[i])
            continue;
        uint16_t *slot = slot_of(&t, samplers[i]);
        if (*slot)
            return true;
        if (i < GROUP)
            *slot = (uint16_t)(i + 1);
    }
    return false;
}

bool lk_samplers_distinct(lk_sampler *const *samplers, size_t n)
{
    for (size_t first = 0; first < n; first += GROUP)
        if (group_repeats(samplers + first, n - first))
            return false;
    return true;
}
