#include "history/counts.h"

#include "history/chains.h"

void lk_counts_carve(lk_counts *counts, lk_arena *arena, size_t distinct)
{
    *counts = (lk_counts){.slot_count = distinct + distinct / 2 + 1};
    counts->slots = lk_carve(arena, counts->slot_count, sizeof *counts->slots);
    counts->ids = lk_carve(arena, distinct, sizeof *counts->ids);
    for (int tally = 0; tally < LK_TALLIES; tally++)
        counts->times[tally] = lk_carve(arena, distinct + LK_SLACK, sizeof(uint32_t));
}

static size_t next_slot(const lk_counts *counts, size_t slot)
{
    return slot + 1 == counts->slot_count ? 0 : slot + 1;
}

/* The token's slot, or the empty one where it would go. */
static size_t find_slot(const lk_counts *counts, int32_t id)
{
    size_t slot = lk_bucket((uint64_t)id, counts->slot_count);
    while (counts->slots[slot] && counts->ids[counts->slots[slot] - 1] != id)
        slot = next_slot(counts, slot);
    return slot;
}

/* Moves later entries back over the gap, so that no tombstones build up. */
static void vacate(lk_counts *counts, size_t gap)
{
    for (size_t slot = next_slot(counts, gap); counts->slots[slot];
         slot = next_slot(counts, slot)) {
        size_t home = lk_bucket((uint64_t)counts->ids[counts->slots[slot] - 1], counts->slot_count);
        bool passes_gap = gap < slot ? home <= gap || home > slot : home <= gap && home > slot;
        if (passes_gap) {
            counts->slots[gap] = counts->slots[slot];
            gap = slot;
        }
    }
    counts->slots[gap] = 0;
}

static void count_in(lk_counts *counts, int tally, int32_t id)
{
    uint32_t *slot = counts->slots + find_slot(counts, id);
    if (!*slot) {
        counts->ids[counts->n] = id;
        counts->times[LK_REPEATS][counts->n] = counts->times[LK_FREQUENCIES][counts->n] = 0;
        *slot = (uint32_t)++counts->n;
    }
    counts->times[tally][*slot - 1]++;
}

static void count_out(lk_counts *counts, int tally, int32_t id)
{
    size_t slot = find_slot(counts, id), index = counts->slots[slot] - 1;
    counts->times[tally][index]--;
    if (counts->times[LK_REPEATS][index] || counts->times[LK_FREQUENCIES][index])
        return;
    vacate(counts, slot);
    size_t last = --counts->n;
    if (index == last)
        return;
    counts->slots[find_slot(counts, counts->ids[last])] = (uint32_t)index + 1;
    counts->ids[index] = counts->ids[last];
    for (tally = 0; tally < LK_TALLIES; tally++)
        counts->times[tally][index] = counts->times[tally][last];
}

/* Applies `change` to the tokens of begin..end that are outside skip..skip_end. */
static inline void for_difference(lk_counts *counts, int tally, const int32_t *tokens,
                                  void (*change)(lk_counts *, int, int32_t), size_t begin,
                                  size_t end, size_t skip, size_t skip_end)
{
    for (size_t i = begin; i < lk_least(end, skip); i++)
        if (tokens[i] >= 0)
            change(counts, tally, tokens[i]);
    for (size_t i = lk_greatest(begin, skip_end); i < end; i++)
        if (tokens[i] >= 0)
            change(counts, tally, tokens[i]);
}

void lk_counts_move(lk_counts *counts, const int32_t *tokens, const size_t begin[LK_TALLIES],
                    size_t end)
{
    for (int tally = 0; tally < LK_TALLIES; tally++) {
        size_t old_begin = counts->begin[tally];
        for_difference(counts, tally, tokens, count_out, old_begin, counts->end, begin[tally], end);
        for_difference(counts, tally, tokens, count_in, begin[tally], end, old_begin, counts->end);
        counts->begin[tally] = begin[tally];
    }
    counts->end = end;
}
