/* The kernels that pick tokens by comparing them. */
#ifndef LK_SIMD_FILTER_H
#define LK_SIMD_FILTER_H

#include "simd/vector.h"

static inline vmask between(vf32 v, vf32 low, vf32 high)
{
    return vmask_and(vf32_ge(v, low), vf32_ge(high, v));
}

static inline vi32 load_tags(const void *tags, size_t i)
{
    return vi32_load((const char *)tags + i * sizeof(int32_t));
}

static void trim(const lk_items *items, lk_rank first, lk_rank last, float *out)
{
    const lk_items in = *items;
    const vf32 high = vf32_splat(first.logit), low = vf32_splat(last.logit);
    const vi32 before_first = vi32_splat((uint32_t)first.id - 1);
    const vi32 last_id = vi32_splat((uint32_t)last.id);
    FOR_EACH_VECTOR(i, z, in.values, in.n, {
        vi32 ids = in.tags ? load_tags(in.tags, i) : vi32_count_from((size_t)in.first + i);
        vmask entered = vmask_or(vf32_gt(high, z), vi32_gt(ids, before_first));
        vmask passed = vmask_and(vf32_ge(low, z), vi32_gt(ids, last_id));
        vf32 kept = vf32_select(vmask_and(between(z, low, high), entered), z, OUT);
        vf32_store(out + i, vf32_select(passed, OUT, kept));
    });
}

/* No branch on the data: every vector is packed and stored, and only the hits move the end on. */
SPECIALIZED size_t collect_as(const float *keys, lk_items in, bool tagged, float low, float high,
                              float *values, char *tags)
{
    const vf32 lows = vf32_splat(low), highs = vf32_splat(high);
    vi32 first = vi32_splat((uint32_t)in.first);
    size_t found = 0;
    FOR_EACH_VECTOR(i, key, keys, in.n, {
        vmask hit = between(key, lows, highs);
        vi32 packed_values = vi32_pack(hit, vi32_load(in.values + i));
        vi32 packed_tags =
            tagged ? vi32_pack(hit, load_tags(in.tags, i)) : vi32_add(vmask_lanes(hit), first);
        vi32_store(values + found, packed_values);
        vi32_store(tags + found * sizeof(int32_t), packed_tags);
        found += vmask_count(hit);
        first = vi32_add(first, vi32_splat(WIDTH));
    });
    return found;
}

static size_t collect(const float *keys, const lk_items *items, float low, float high,
                      float *values, void *tags)
{
    return items->tags ? collect_as(keys, *items, true, low, high, values, tags)
                       : collect_as(keys, *items, false, low, high, values, tags);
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
