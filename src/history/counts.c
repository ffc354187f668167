#include "history/counts.h"

#include "history/keyed_hash.h"

void lk_counts_carve(lk_counts *counts, lk_arena *arena, size_t distinct)
{
    *counts = (lk_counts){.bucket_count = distinct + distinct / 2 + 1};
    counts->buckets = lk_carve(arena, counts->bucket_count, sizeof *counts->buckets);
    counts->key = lk_hash_key(counts->buckets);
    counts->ids = lk_carve(arena, distinct, sizeof *counts->ids);
    for (int tally = 0; tally < LK_TALLIES; tally++)
        counts->times[tally] = lk_carve(arena, distinct + LK_SLACK, sizeof(uint32_t));
}

static size_t next_bucket(const lk_counts *counts, size_t bucket)
{
    return bucket + 1 == counts->bucket_count ? 0 : bucket + 1;
}

/* The token's bucket, or the empty one where it would go. */
static size_t find_bucket(const lk_counts *counts, int32_t id)
{
    size_t bucket = lk_bucket(counts->key, (uint64_t)id, counts->bucket_count);
    while (counts->buckets[bucket] && counts->ids[counts->buckets[bucket] - 1] != id)
        bucket = next_bucket(counts, bucket);
    return bucket;
}

/* Moves later entries back over the gap, so that no tombstones build up. */
static void vacate(lk_counts *counts, size_t gap)
{
    for (size_t bucket = next_bucket(counts, gap); counts->buckets[bucket];
         bucket = next_bucket(counts, bucket)) {
        size_t home = lk_bucket(counts->key, (uint64_t)counts->ids[counts->buckets[bucket] - 1],
                                counts->bucket_count);
        bool passes_gap =
            gap < bucket ? home <= gap || home > bucket : home <= gap && home > bucket;
        if (passes_gap) {
            counts->buckets[gap] = counts->buckets[bucket];
            gap = bucket;
        }
    }
    counts->buckets[gap] = 0;
}

static void count_in(lk_counts *counts, int tally, int32_t id)
{
    uint32_t *bucket = counts->buckets + find_bucket(counts, id);
    if (!*bucket) {
        counts->ids[counts->n] = id;
        counts->times[LK_REPEATS][counts->n] = counts->times[LK_FREQUENCIES][counts->n] = 0;
        *bucket = (uint32_t)++counts->n;
    }
    counts->times[tally][*bucket - 1]++;
}

static void count_out(lk_counts *counts, int tally, int32_t id)
{
    size_t bucket = find_bucket(counts, id), index = counts->buckets[bucket] - 1;
    counts->times[tally][index]--;
    if (counts->times[LK_REPEATS][index] || counts->times[LK_FREQUENCIES][index])
        return;
    vacate(counts, bucket);
    size_t last = --counts->n;
    if (index == last)
        return;
    counts->buckets[find_bucket(counts, counts->ids[last])] = (uint32_t)index + 1;
    counts->ids[index] = counts->ids[last];
    for (tally = 0; tally < LK_TALLIES; tally++)
        counts->times[tally][index] = counts->times[tally][last];
}

/* Applies `change` to the tokens of begin..end that are outside skip..skip_end. */
static inline void for_difference(lk_counts *counts, int tally, const lk_text *text,
                                  void (*change)(lk_counts *, int, int32_t), size_t begin,
                                  size_t end, size_t skip, size_t skip_end)
{
    for (size_t i = begin; i < lk_least(end, skip); i++)
        if (lk_token_at(text, i) >= 0)
            change(counts, tally, lk_token_at(text, i));
    for (size_t i = lk_greatest(begin, skip_end); i < end; i++)
        if (lk_token_at(text, i) >= 0)
            change(counts, tally, lk_token_at(text, i));
}

void lk_counts_move(lk_counts *counts, const lk_text *text, const size_t begin[LK_TALLIES],
                    size_t end)
{
    for (int tally = 0; tally < LK_TALLIES; tally++) {
        size_t old_begin = counts->begin[tally];
        for_difference(counts, tally, text, count_out, old_begin, counts->end, begin[tally], end);
        for_difference(counts, tally, text, count_in, begin[tally], end, old_begin, counts->end);
        counts->begin[tally] = begin[tally];
    }
    counts->end = end;
}

/* Where a position lies once n tokens from `start` on are gone. */
static size_t without(size_t position, size_t start, size_t n)
{
    return position <= start ? position : position - lk_least(n, position - start);
}

void lk_counts_drop(lk_counts *counts, const lk_text *text, size_t start, size_t n)
{
    for (int tally = 0; tally < LK_TALLIES; tally++) {
        for_difference(counts, tally, text, count_out, lk_greatest(counts->begin[tally], start),
                       lk_least(counts->end, start + n), 0, 0);
        counts->begin[tally] = without(counts->begin[tally], start, n);
    }
    counts->end = without(counts->end, start, n);
}

size_t lk_counts_find(const lk_counts *counts, const int32_t *ids, size_t n,
                      uint32_t *const times[LK_TALLIES])
{
    size_t found = 0;
    for (size_t i = 0; i < n; i++) {
        uint32_t entry = counts->buckets[find_bucket(counts, ids[i])];
        for (int tally = 0; tally < LK_TALLIES; tally++)
            times[tally][i] = entry ? counts->times[tally][entry - 1] : 0;
        found += entry != 0;
    }
    return found;
}
