/* The kernels that read a row in its own type, and the maxima that they leave. */
#ifndef LK_SIMD_SCAN_H
#define LK_SIMD_SCAN_H

#include "simd/vector.h"

#define GROUP (WIDTH * LK_BLOCK) /* tokens whose maxima fill one vector */

SPECIALIZED vf32 load_logits(const void *logits, lk_dtype dtype, size_t i)
{
    const void *at = lk_advance(logits, dtype, i);
    return dtype == LK_F32   ? vf32_load(at)
           : dtype == LK_F16 ? vf32_load_f16(at)
                             : vf32_load_bf16(at);
}

SPECIALIZED void decode_word(const void *logits, lk_dtype dtype, bool masked, uint32_t word,
                             float *out)
{
    UNROLLED
    for (unsigned i = 0; i < WORD; i += WIDTH) {
        vf32 v = load_logits(logits, dtype, i);
        vf32_store(out + i, masked ? vf32_show(v, word, i) : v);
    }
}

SPECIALIZED void decode_as(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n,
                           float *out)
{
    size_t whole = n - n % WORD;
    if (shown) {
        for (size_t i = 0; i < whole; i += WORD)
            decode_word(lk_advance(logits, dtype, i), dtype, true, shown[i / WORD], out + i);
    } else {
        for (size_t i = 0; i < whole; i += WORD)
            decode_word(lk_advance(logits, dtype, i), dtype, false, 0, out + i);
    }
    if (whole < n) {
        float tail[WORD] = {0};
        memcpy(tail, lk_advance(logits, dtype, whole), (n - whole) * lk_dtype_size(dtype));
        float decoded[WORD];
        decode_word(tail, dtype, true, shown ? shown[whole / WORD] : UINT32_MAX, decoded);
        memcpy(out + whole, decoded, (n - whole) * sizeof *out);
    }
}

static void decode(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n, float *out)
{
    if (dtype == LK_F32)
        decode_as(logits, LK_F32, shown, n, out);
    else if (dtype == LK_F16)
        decode_as(logits, LK_F16, shown, n, out);
    else
        decode_as(logits, LK_BF16, shown, n, out);
}

/* The lane-wise maximum of a block. Vectors go in pairs, as one comparison finds NaN in two. */
SPECIALIZED vf32 block_maximum(const void *logits, lk_dtype dtype, bool masked,
                               const uint32_t *shown, size_t start, vmask *nan)
{
    vf32 maximum = OUT;
    UNROLLED
    for (unsigned i = 0; i < LK_BLOCK; i += 2 * WIDTH) {
        vf32 a, b;
        if (dtype == LK_BF16 && !masked) {
            /* A maximum ignores order, so even and odd tokens can be widened where they lie. */
            vi32 pairs = vi32_load(lk_advance(logits, dtype, start + i));
            a = vf32_from_bits(vi32_shift_left(pairs, 16));
            b = vf32_from_bits(vi32_and(pairs, vi32_splat(0xffff0000U)));
        } else {
            a = load_logits(logits, dtype, start + i);
            b = load_logits(logits, dtype, start + i + WIDTH);
        }
        if (masked) {
            uint32_t word = shown[start / WORD + i / WORD];
            a = vf32_show(a, word, i % WORD);
            b = vf32_show(b, word, i % WORD + WIDTH);
        }
        if (!MAX_KEEPS_NAN)
            *nan = vmask_or(*nan, vf32_either_nan(a, b));
        maximum = i ? vf32_max(maximum, vf32_max(a, b)) : vf32_max(a, b);
    }
    return maximum;
}

SPECIALIZED vf32 group_maxima(const void *logits, lk_dtype dtype, bool masked,
                              const uint32_t *shown, vmask *nan)
{
    vf32 blocks[WIDTH];
    UNROLLED
    for (size_t block = 0; block < WIDTH; block++)
        blocks[block] = block_maximum(logits, dtype, masked, shown, block * LK_BLOCK, nan);
    return vf32_add(vf32_max_of_each(blocks), vf32_splat(0)); /* -0 becomes +0 */
}

/* Penalties leave most groups whole and grammars most groups empty, so it pays to look first. */
SPECIALIZED vf32 shown_maxima(const void *logits, lk_dtype dtype, const uint32_t *shown, vmask *nan)
{
    if (shown) {
        vi32 a = vi32_load(shown), b = vi32_load(shown + WIDTH);
        if (vmask_count(vi32_eq(vi32_and(a, b), vi32_splat(UINT32_MAX))) < WIDTH) {
            if (vmask_count(vi32_eq(vi32_or(a, b), vi32_splat(0))) == WIDTH)
                return OUT;
            return group_maxima(logits, dtype, true, shown, nan);
        }
    }
    return group_maxima(logits, dtype, false, NULL, nan);
}

SPECIALIZED float scan_groups(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n,
                              float *maxima)
{
    vmask nan = vmask_none();
    vf32 best = OUT;
    for (size_t i = 0; i < n; i += GROUP) {
        const uint32_t *words = shown ? shown + i / WORD : NULL;
        vf32 group = shown_maxima(lk_advance(logits, dtype, i), dtype, words, &nan);
        vf32_store(maxima + i / LK_BLOCK, group);
        best = vf32_max(best, group);
    }
    return vmask_any(vmask_or(nan, vf32_either_nan(best, best))) ? NAN : vf32_max_of_lanes(best);
}

static float scan_whole_groups(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n,
                               float *maxima)
{
    if (dtype == LK_F32)
        return scan_groups(logits, LK_F32, shown, n, maxima);
    if (dtype == LK_F16)
        return scan_groups(logits, LK_F16, shown, n, maxima);
    return scan_groups(logits, LK_BF16, shown, n, maxima);
}

static float scan(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n,
                  float *maxima)
{
    size_t whole = n - n % GROUP;
    float best = scan_whole_groups(logits, dtype, shown, whole, maxima);
    if (whole == n || isnan(best))
        return best;

    float tail[GROUP];
    for (size_t i = (n - whole) / WIDTH * WIDTH; i < GROUP; i += WIDTH)
        vf32_store(tail + i, OUT);
    decode(lk_advance(logits, dtype, whole), dtype, shown ? shown + whole / WORD : NULL, n - whole,
           tail);
    /* lk_max gives its second argument if that is NaN. */
    return lk_max(best, scan_whole_groups(tail, LK_F32, NULL, GROUP, maxima + whole / LK_BLOCK));
}

static void fold(const float *values, size_t n, size_t groups, float *out)
{
    for (size_t group = 0; group < groups; group += WIDTH) {
        vf32 maximum = vf32_load(values + group);
        size_t i = group + groups;
        for (; i + WIDTH <= n; i += groups)
            maximum = vf32_max(maximum, vf32_load(values + i));
        if (i < n)
            maximum = vf32_max(maximum, vf32_load_padded(values, i, n));
        vf32_store(out + group, maximum);
    }
}

#endif
