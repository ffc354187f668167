/* The kernels that read a row in its own type, and the maxima that they leave. */
#ifndef LK_SIMD_SCAN_H
#define LK_SIMD_SCAN_H

#include "simd/vector.h"

#define GROUP (WIDTH * LK_BLOCK) /* tokens whose maxima fill one vector */

SPECIALIZED void decode_word(const void *logits, lk_dtype dtype, bool masked, uint32_t word,
                             float *out)
{
    UNROLLED
    for (unsigned i = 0; i < WORD_BITS; i += WIDTH) {
        vf32 v = load_logits(logits, dtype, i);
        vf32_store(out + i, masked ? vf32_show(v, word, i) : v);
    }
}

SPECIALIZED void decode_as(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n,
                           float *out)
{
    size_t whole = n - n % WORD_BITS;
    if (shown) {
        for (size_t i = 0; i < whole; i += WORD_BITS)
            decode_word(lk_advance(logits, dtype, i), dtype, true, shown[i / WORD_BITS], out + i);
    } else {
        for (size_t i = 0; i < whole; i += WORD_BITS)
            decode_word(lk_advance(logits, dtype, i), dtype, false, 0, out + i);
    }
    if (whole < n) {
        float tail[WORD_BITS] = {0};
        memcpy(tail, lk_advance(logits, dtype, whole), (n - whole) * lk_dtype_size(dtype));
        float decoded[WORD_BITS];
        decode_word(tail, dtype, true, shown ? shown[whole / WORD_BITS] : UINT32_MAX, decoded);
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

/* The lane-wise maximum of a block. Where MAX_HIDES_NAN, a NaN counts as +inf. */
SPECIALIZED vf32 block_maximum(const void *logits, lk_dtype dtype, bool masked,
                               const uint32_t *shown, size_t start)
{
    vf32 greatest = ALL_OUT;
#if MAX_HIDES_NAN
    vmask no_nan = vf32_ge(ALL_OUT, ALL_OUT);
#endif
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
            uint32_t word = shown[start / WORD_BITS + i / WORD_BITS];
            a = vf32_show(a, word, i % WORD_BITS);
            b = vf32_show(b, word, i % WORD_BITS + WIDTH);
        }
        vf32 greater = vf32_max(a, b);
        greatest = i ? vf32_max(greatest, greater) : greater;
#if MAX_HIDES_NAN
        no_nan = vmask_and(no_nan, vf32_ge(greater, b));
#endif
    }
#if MAX_HIDES_NAN
    greatest = vf32_select(no_nan, greatest, vf32_splat(INFINITY));
#endif
    return greatest;
}

/* A group takes its blocks in turn from LK_STREAMS parts of the row, `apart` tokens apart. */
#define PER_STREAM (GROUP / LK_STREAMS) /* its tokens from each part */

SPECIALIZED vf32 group_maxima(const void *logits, lk_dtype dtype, bool masked,
                              const uint32_t *shown, size_t apart)
{
    const void *starts[LK_STREAMS];
    UNROLLED
    for (size_t stream = 0; stream < LK_STREAMS; stream++) {
        starts[stream] = lk_advance(logits, dtype, stream * apart);
        LK_HIDE(starts[stream]); /* or gcc runs out of registers, with an offset for each load */
    }
    vf32 blocks[WIDTH];
    FOR_UNROLLED_NATIVELY (i, WIDTH) {
        const size_t stream = i % LK_STREAMS, block = i / LK_STREAMS;
        blocks[stream * WIDTH / LK_STREAMS + block] =
            block_maximum(starts[stream], dtype, masked,
                          masked ? shown + stream * (apart / WORD_BITS) : NULL, block * LK_BLOCK);
        LK_BARRIER(); /* or the compiler reads one stream after the other */
    }
    return vf32_add(vf32_max_of_each(blocks), vf32_splat(0)); /* -0 becomes +0 */
}

/* Under penalties most groups are all shown, and under a grammar all hidden: both skip the mask. */
SPECIALIZED vf32 shown_maxima(const void *logits, lk_dtype dtype, const uint32_t *shown,
                              size_t apart)
{
    if (shown) {
        uint64_t all = UINT64_MAX, any = 0;
        UNROLLED
        for (size_t i = 0; i < WIDTH; i++) {
            uint64_t block;
            memcpy(&block,
                   shown + i % LK_STREAMS * (apart / WORD_BITS) +
                       i / LK_STREAMS * (LK_BLOCK / WORD_BITS),
                   sizeof block);
            all &= block;
            any |= block;
        }
        if (all != UINT64_MAX)
            return any ? group_maxima(logits, dtype, true, shown, apart) : ALL_OUT;
    }
    return group_maxima(logits, dtype, false, NULL, apart);
}

SPECIALIZED float scan_groups(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n,
                              float *maxima)
{
    const size_t apart = n / LK_STREAMS;
    vf32 best = ALL_OUT;
    for (size_t i = 0; i < apart; i += PER_STREAM) {
        const uint32_t *words = shown ? shown + i / WORD_BITS : NULL;
        const vf32 group = shown_maxima(lk_advance(logits, dtype, i), dtype, words, apart);
        float lanes[WIDTH];
        vf32_store(lanes, group);
        UNROLLED
        for (size_t stream = 0; stream < LK_STREAMS; stream++)
            memcpy(maxima + (stream * apart + i) / LK_BLOCK, lanes + stream * WIDTH / LK_STREAMS,
                   sizeof lanes / LK_STREAMS);
        best = vf32_max(best, group);
    }
    return vf32_max_of_lanes(best);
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

static bool has_nan(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n)
{
    float decoded[GROUP];
    vmask nan = vmask_none();
    for (size_t start = 0; start < n && !vmask_any(nan); start += GROUP) {
        size_t some = lk_least(GROUP, n - start);
        decode(lk_advance(logits, dtype, start), dtype, shown ? shown + start / WORD_BITS : NULL,
               some, decoded);
        FOR_EACH_VECTOR(i, v, decoded, some, nan = vmask_or(nan, vf32_either_nan(v, v)););
    }
    return vmask_any(nan);
}

static float scan_tail(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n,
                       float *maxima)
{
    float padded[GROUP];
    for (size_t i = n - n % WIDTH; i < GROUP; i += WIDTH)
        vf32_store(padded + i, ALL_OUT);
    decode(logits, dtype, shown, n, padded);
    return scan_whole_groups(padded, LK_F32, NULL, GROUP, maxima);
}

static float scan(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n,
                  float *maxima)
{
    size_t whole = n - n % GROUP;
    nan_watch watch = nan_watch_start();
    float best = scan_whole_groups(logits, dtype, shown, whole, maxima), tail = -INFINITY;
    if (whole < n)
        tail = scan_tail(lk_advance(logits, dtype, whole), dtype,
                         shown ? shown + whole / WORD_BITS : NULL, n - whole,
                         maxima + whole / LK_BLOCK);
    bool doubt = nan_watch_end(watch) || isnan(best) || isnan(tail) ||
                 (MAX_HIDES_NAN && lk_max(best, tail) == INFINITY);
    return doubt && has_nan(logits, dtype, shown, n) ? NAN : lk_max(best, tail);
}

SPECIALIZED void mark_as(const void *logits, lk_dtype dtype, const int32_t *blocks, size_t n,
                         float low, uint64_t *marks)
{
    const vf32 lows = vf32_splat(low);
    for (size_t i = 0; i < n; i++) {
        const void *block = lk_advance(logits, dtype, (size_t)blocks[i] * LK_BLOCK);
        vmask hits[LK_BLOCK / WIDTH];
        UNROLLED
        for (size_t j = 0; j < LK_BLOCK / WIDTH; j++)
            hits[j] = vf32_ge(load_logits(block, dtype, j * WIDTH), lows);
        marks[i] = vmask_word(hits) | (uint64_t)vmask_word(hits + WORD_BITS / WIDTH) << WORD_BITS;
    }
}

static void mark(const void *logits, lk_dtype dtype, const int32_t *blocks, size_t n, float low,
                 uint64_t *marks)
{
    if (dtype == LK_F32)
        mark_as(logits, LK_F32, blocks, n, low, marks);
    else if (dtype == LK_F16)
        mark_as(logits, LK_F16, blocks, n, low, marks);
    else
        mark_as(logits, LK_BF16, blocks, n, low, marks);
}

static void fold(const float *values, size_t n, size_t groups, float *out)
{
    for (size_t group = 0; group < groups; group += LK_LANES) {
        vf32 maxima[LK_LANES / WIDTH];
        FOR_EACH_PART (part)
            maxima[part] = ALL_OUT;
        size_t i = group;
        for (; i + LK_LANES <= n; i += groups)
            FOR_EACH_PART (part)
                maxima[part] = vf32_max(maxima[part], vf32_load(values + i + part * WIDTH));
        if (i < n)
            FOR_EACH_PART (part)
                maxima[part] =
                    vf32_max(maxima[part], vf32_load_padded(values, i + part * WIDTH, n));
        FOR_EACH_PART (part)
            vf32_store(out + group + part * WIDTH, maxima[part]);
    }
}

static float maximum(const float *values, size_t n)
{
    vf32 greatest = ALL_OUT;
    vmask nan = vmask_none();
    FOR_EACH_VECTOR(i, v, values, n, {
        nan = vmask_or(nan, vf32_either_nan(v, v));
        greatest = vf32_max(greatest, v);
    });
    return vmask_any(nan) ? NAN : vf32_max_of_lanes(greatest) + 0.0f;
}

#endif
