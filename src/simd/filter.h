/* The kernels that pick tokens by comparing keys with a range. A key in the range is a "hit". */
#ifndef LK_SIMD_FILTER_H
#define LK_SIMD_FILTER_H

#include "simd/vector.h"

#define SPARSE 5 /* hits are sparse up to one key in this many */
#define RARE 32  /* and rare up to one in this many */

static inline vmask between(vf32 v, vf32 low, vf32 high)
{
    return vmask_and(vf32_ge(v, low), vf32_ge(high, v));
}

static inline vi32 load_tags(const void *tags, size_t i)
{
    return vi32_load((const char *)tags + i * sizeof(int32_t));
}

static void trim_by_id(lk_items in, lk_rank first, lk_rank last, float *out)
{
    const vf32 high = vf32_splat(first.logit), low = vf32_splat(last.logit);
    const vi32 before_first = vi32_splat((uint32_t)first.id - 1);
    const vi32 last_id = vi32_splat((uint32_t)last.id);
    FOR_EACH_VECTOR(i, z, in.values, in.n, {
        vi32 ids = in.tags ? load_tags(in.tags, i) : vi32_count_from((size_t)in.first + i);
        vmask entered = vmask_or(vf32_gt(high, z), vi32_gt(ids, before_first));
        vmask passed = vmask_and(vf32_ge(low, z), vi32_gt(ids, last_id));
        vf32 kept = vf32_select(vmask_and(between(z, low, high), entered), z, ALL_OUT);
        vf32_store(out + i, vf32_select(passed, ALL_OUT, kept));
    });
}

/* Ids matter only where an end of the run falls among the items. Elsewhere ties are all in or all
 * out, and a range of logits says which. */
static void trim(const lk_items *items, lk_rank first, lk_rank last, float *out)
{
    const lk_items in = *items;
    int32_t least_id = in.tags ? 0 : in.first,
            end_id = in.tags ? INT32_MAX : in.first + (int32_t)in.n;
    bool first_ties_in = first.id <= least_id, last_ties_in = last.id >= end_id;
    if ((!first_ties_in && first.id < end_id) ||
        (!last_ties_in && (last.id >= least_id || last.logit == INFINITY))) {
        trim_by_id(in, first, last, out);
        return;
    }
    const vf32 high = vf32_splat(first_ties_in ? first.logit : lk_below(first.logit));
    const vf32 low = vf32_splat(last_ties_in ? last.logit : lk_above(last.logit));
    FOR_EACH_VECTOR(i, z, in.values, in.n,
                    vf32_store(out + i, vf32_select(between(z, low, high), z, ALL_OUT)););
}

typedef int32_t LK_MAY_ALIAS any_int32;

typedef enum { NO_TAGS, COUNTED_TAGS, GIVEN_TAGS, COUNTED_TAGS_ALONE } tagging;

SPECIALIZED vmask is_hit(vf32 key, vf32 low, bool capped, vf32 high)
{
    return capped ? between(key, low, high) : vf32_ge(key, low);
}

/* No branch on the data: every vector is packed and stored, and only the hits move the end on. */
SPECIALIZED size_t pack_hits(const float *keys, lk_items in, tagging how, float low, bool capped,
                             float high, float *values, any_int32 *tags)
{
    const vf32 lows = vf32_splat(low), highs = vf32_splat(high);
    vi32 first = vi32_splat((uint32_t)in.first);
    size_t found = 0;
    FOR_EACH_VECTOR(i, key, keys, in.n, {
        vmask hit = is_hit(key, lows, capped, highs);
        vi32 packed_values = vi32_pack(hit, vi32_load(in.values + i));
        vi32 packed_tags = how == GIVEN_TAGS ? vi32_pack(hit, load_tags(in.tags, i))
                           : PACKS_NATIVELY  ? vi32_pack(hit, vi32_add(vi32_iota(), first))
                                             : vi32_add(vmask_lanes(hit), first);
        if (how != COUNTED_TAGS_ALONE)
            vi32_store(values + found, packed_values);
        if (how != NO_TAGS)
            vi32_store(tags + found, packed_tags);
        found += vmask_count(hit);
        first = vi32_add(first, vi32_splat(WIDTH));
    });
    return found;
}

SPECIALIZED uint64_t hits_in_word(const float *keys, vf32 low, bool capped, vf32 high)
{
    vmask hits[WORD_BITS / WIDTH];
    UNROLLED
    for (size_t i = 0; i < WORD_BITS / WIDTH; i++)
        hits[i] = is_hit(vf32_load(keys + i * WIDTH), low, capped, high);
    return vmask_word(hits);
}

/* Writes a bit for each key, a block to a word, and returns the number of hits. */
SPECIALIZED size_t mark_hits(const float *keys, size_t n, float low, bool capped, float high,
                             uint64_t *marks)
{
    const vf32 lows = vf32_splat(low), highs = vf32_splat(high);
    size_t hits = 0;
    for (; n >= LK_BLOCK; n -= LK_BLOCK, keys += LK_BLOCK) {
        *marks = hits_in_word(keys, lows, capped, highs) |
                 hits_in_word(keys + WORD_BITS, lows, capped, highs) << WORD_BITS;
        hits += (size_t)lk_count_bits(*marks++);
    }
    if (n == 0)
        return hits;
    uint64_t second = n > WORD_BITS ? hits_in_word(keys + WORD_BITS, lows, capped, highs) : 0;
    *marks =
        (hits_in_word(keys, lows, capped, highs) | second << WORD_BITS) & (((uint64_t)1 << n) - 1);
    return hits + (size_t)lk_count_bits(*marks);
}

static size_t mark_range(const float *keys, size_t n, float low, float high, uint64_t *marks)
{
    return high == INFINITY ? mark_hits(keys, n, low, false, high, marks)
                            : mark_hits(keys, n, low, true, high, marks);
}

/* Writes the tags of the marked keys. It takes three bits at a time whether they are there or not,
 * so that most blocks cost no mispredicted branch. */
static inline void take_marked(const uint64_t *marks, lk_items in, any_int32 *tags)
{
    for (size_t start = 0; start < in.n; start += LK_BLOCK) {
        uint64_t bits = marks[start / LK_BLOCK];
        int32_t first = in.first + (int32_t)start;
        volatile any_int32 *tag = tags; /* or gcc builds a vector of the three, slowly */
        tags += lk_count_bits(bits);
        do {
            UNROLLED
            for (int i = 0; i < 3; i++, bits &= bits - 1)
                *tag++ = first + lk_lowest_bit(bits | (uint64_t)1 << 63);
        } while (bits);
    }
}

/* Returns the number of hits in a chunk and writes their tags, or returns SIZE_MAX if the hits are
 * not sparse. Rare hits are quickest to find as bits, and others by packing each vector's tags, if
 * vectors are wide. The first blocks show which to expect. */
static inline size_t tag_hits(const float *keys, lk_items in, float low, float high,
                              any_int32 *tags)
{
    uint64_t marks[LK_CHUNK / LK_BLOCK];
    const size_t first = lk_least(in.n, 4 * LK_BLOCK);
    size_t hits = mark_range(keys, first, low, high, marks);
    if (hits > first / SPARSE)
        return SIZE_MAX;
    if (WIDTH >= 8 && hits > first / RARE)
        return high == INFINITY
                   ? pack_hits(keys, in, COUNTED_TAGS_ALONE, low, false, high, NULL, tags)
                   : pack_hits(keys, in, COUNTED_TAGS_ALONE, low, true, high, NULL, tags);
    hits += mark_range(keys + first, in.n - first, low, high, marks + first / LK_BLOCK);
    if (hits > in.n / SPARSE)
        return SIZE_MAX;
    take_marked(marks, in, tags);
    return hits;
}

/* Each array that is packed costs a misaligned store a vector. Where hits are sparse, as they are
 * in a row, it is quicker to fetch their values by their tags. */
static size_t collect(const float *keys, const lk_items *items, float low, float high,
                      float *values, void *tags)
{
    if (!tags)
        return pack_hits(keys, *items, NO_TAGS, low, true, high, values, NULL);
    if (items->tags)
        return pack_hits(keys, *items, GIVEN_TAGS, low, true, high, values, tags);
    size_t found = 0;
    for (size_t i = 0; i < items->n; i += LK_CHUNK) {
        lk_items in = {items->values + i, NULL, items->first + (int32_t)i,
                       lk_least(LK_CHUNK, items->n - i)};
        any_int32 *next_tags = (any_int32 *)tags + found;
        size_t hits = tag_hits(keys + i, in, low, high, next_tags);
        if (hits == SIZE_MAX) {
            found +=
                pack_hits(keys + i, in, COUNTED_TAGS, low, true, high, values + found, next_tags);
            continue;
        }
        UNROLLED_4
        for (size_t hit = 0; hit < hits; hit++)
            values[found + hit] = in.values[(ptrdiff_t)next_tags[hit] - in.first];
        found += hits;
    }
    return found;
}

static size_t count(const float *keys, size_t n, float low)
{
    const vf32 lows = vf32_splat(low);
    vi32 found = vi32_splat(0);
    FOR_EACH_VECTOR(i, key, keys, n, found = vi32_tally(found, vf32_ge(key, lows)););
    return (size_t)vi32_sum_of_lanes(found);
}

static size_t find(const float *keys, size_t n, float low)
{
    const vf32 lows = vf32_splat(low);
    FOR_EACH_VECTOR(i, key, keys, n, {
        vmask hit = vf32_ge(key, lows);
        if (vmask_any(hit)) {
            uint32_t lanes[WIDTH];
            vi32_store(lanes, vmask_lanes(hit));
            return i + lanes[0];
        }
    });
    return n;
}

#endif
