/* The head's kernels, for a backend to fill LK_HEAD_TABLE with. Include its bytes.h first, which
 * adds these operations to its vec.h:
 *
 *   vi32_shift_right, vi16_shift_right   logical, of 32-bit and of 16-bit lanes
 *   vu8_look_up(table, v)                each byte of v, below 16, picks one of the table's 16
 *   vu8_bits(word, part)                 a part of 64 bytes, where byte 8i + b is bit i of word[b]
 *   vi32_add_picked(sums, bits, bytes)   adds the signed bytes whose `bits` are 1 to any lanes
 *   vi32_total                           the sum of the lanes, which does not overflow
 *   vf32_load_i8, vf32_from_signed       conversions */
#ifndef LK_SIMD_HEAD_H
#define LK_SIMD_HEAD_H

#include "base/head_kernels.h"
#include "simd/vector.h"

#define VECTOR_BYTES (4 * WIDTH)
#define LINE_PARTS (LK_PANEL / VECTOR_BYTES)
#define PANEL_VECTORS (LK_PANEL / WIDTH) /* of one float or sum for each token */

/* The hardware's prefetcher stops at each page, and alone gives far less than memory can. */
#define STREAM_AHEAD ((size_t)2048)
#define RECORDS_AHEAD ((size_t)16)

/* Two table entries a line, of up to 255 each, fit 16 bits for this long. */
#define LINES_AT_ONCE ((size_t)128)

/* The address may be past the index, where a pointer may not point. */
static inline void fetch_ahead(const uint8_t *line)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    __builtin_prefetch((const void *)((uintptr_t)line + STREAM_AHEAD));
}

/* Adds each token's table entries for some lines to its total. Widening bytes costs more than
 * looking them up. So `all` adds them as they lie, with carries between them, and `odd` adds every
 * second byte alone, which is enough to take the carries out again. */
static inline void add_lines(const uint8_t *lines, const uint8_t *tables, size_t count,
                             vi32 totals[PANEL_VECTORS])
{
    const vi32 nibble = vi32_splat(0x0f0f0f0f), half = vi32_splat(0xffff);
    vi32 all[LINE_PARTS], odd[LINE_PARTS];
    UNROLLED
    for (size_t part = 0; part < LINE_PARTS; part++)
        all[part] = odd[part] = vi32_splat(0);
    for (size_t i = 0; i < count; i++, lines += LK_PANEL, tables += 32) {
        fetch_ahead(lines);
        UNROLLED
        for (size_t part = 0; part < LINE_PARTS; part++) {
            vi32 bytes = vi32_load(lines + part * VECTOR_BYTES);
            vi32 low = vu8_look_up(tables, vi32_and(bytes, nibble));
            vi32 high = vu8_look_up(tables + 16, vi32_and(vi16_shift_right(bytes, 4), nibble));
            all[part] = vi32_add(all[part], vi32_add(low, high));
            odd[part] =
                vi32_add(odd[part], vi32_add(vi16_shift_right(low, 8), vi16_shift_right(high, 8)));
        }
    }
    UNROLLED
    for (size_t part = 0; part < LINE_PARTS; part++) {
        const vi32 even = vi32_sub(all[part], vi32_shift_left(odd[part], 8));
        const vi32 by_byte[4] = {vi32_and(even, half), vi32_and(odd[part], half),
                                 vi32_shift_right(even, 16), vi32_shift_right(odd[part], 16)};
        UNROLLED
        for (size_t b = 0; b < 4; b++)
            totals[b * LINE_PARTS + part] = vi32_add(totals[b * LINE_PARTS + part], by_byte[b]);
    }
}

static inline vf32 load_saved_f32(const uint8_t *array, size_t i)
{
    return vf32_from_bits(vi32_load(array + 4 * i));
}

/* Writes the part of each bound that needs no planes. */
static inline void start_bounds(const lk_probe *probe, const uint8_t *panel, float *bounds)
{
    vf32 along[PANEL_VECTORS];
    UNROLLED
    for (size_t v = 0; v < PANEL_VECTORS; v++)
        along[v] = vf32_splat(probe->along_error);
    for (size_t at = 0; at < LK_PANEL_LINES; at += LK_PANEL)
        fetch_ahead(panel + at);
    const uint8_t *line = panel + LK_PANEL_LINES;
    for (size_t k = 0; k < probe->shape.directions; k++, line += LK_PANEL) {
        fetch_ahead(line);
        const vf32 coordinate = vf32_splat(probe->along[k]);
        UNROLLED
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            along[v] = vf32_fma(vf32_load_i8(line + v * WIDTH), coordinate, along[v]);
    }
    UNROLLED
    for (size_t v = 0; v < PANEL_VECTORS; v++) {
        vf32 offset = load_saved_f32(panel + LK_PANEL_OFFSETS, v * WIDTH);
        vf32 unit = vf32_load_bf16(panel + LK_PANEL_UNITS + 2 * v * WIDTH);
        vf32_store(bounds + v * WIDTH,
                   vf32_fma(unit, along[v], vf32_add(offset, vf32_splat(probe->shared))));
    }
}

static inline void screen_panel(const lk_probe *probe, const uint8_t *panel, float *sums,
                                float *bounds)
{
    float started[LK_PANEL];
    start_bounds(probe, panel, started);

    vi32 totals[PANEL_VECTORS];
    UNROLLED
    for (size_t v = 0; v < PANEL_VECTORS; v++)
        totals[v] = vi32_splat(0);
    const size_t lines = probe->shape.coordinates / 8;
    const uint8_t *plane = panel + LK_PANEL_LINES + probe->shape.directions * LK_PANEL;
    for (size_t p = 0; p < probe->shape.planes; p++, plane += lines * LK_PANEL) {
        UNROLLED
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            totals[v] = vi32_shift_left(totals[v], 1);
        for (size_t i = 0; i < lines; i += LINES_AT_ONCE)
            add_lines(plane + i * LK_PANEL, probe->tables + 32 * i,
                      lk_least(lines - i, LINES_AT_ONCE), totals);
    }

    const vf32 step = vf32_splat(probe->of_tables.step), base = vf32_splat(probe->of_tables.base);
    const vf32 margin = vf32_splat(probe->margin);
    UNROLLED
    for (size_t v = 0; v < PANEL_VECTORS; v++) {
        const size_t t = v * WIDTH;
        vf32 sum = vf32_fma(vf32_from_signed(totals[v]), step, base);
        vf32 bound =
            vf32_fma(load_saved_f32(panel + LK_PANEL_FACTORS, t), sum, vf32_load(started + t));
        vf32_store(sums + t, sum);
        vf32_store(bounds + t,
                   vf32_fma(vf32_load_bf16(panel + LK_PANEL_ERRORS + 2 * t), margin, bound));
    }
}

static void screen(const lk_probe *probe, const uint8_t *panels, size_t count, float *sums,
                   float *bounds)
{
    for (size_t i = 0; i < count; i++)
        screen_panel(probe, panels + i * lk_panel_size(&probe->shape), sums + i * LK_PANEL,
                     bounds + i * LK_PANEL);
}

static void tighten(const lk_probe *probe, const uint8_t *records, const int32_t *ids, size_t n,
                    const float *sums, float *bounds)
{
    const size_t size = lk_record_size(&probe->shape);
    for (size_t i = 0; i < n; i++) {
        if (i + RECORDS_AHEAD < n)
            lk_prefetch(records + (size_t)ids[i + RECORDS_AHEAD] * size, size);
        const size_t id = (size_t)ids[i];
        const uint8_t *record = records + id * size;
        vi32 picked = vi32_splat(0);
        for (size_t j = 0; j < probe->shape.coordinates; j += 64) {
            UNROLLED
            for (size_t part = 0; part < LINE_PARTS; part++)
                picked = vi32_add_picked(picked, vu8_bits(record + LK_RECORD_BITS + j / 8, part),
                                         vi32_load(probe->rounded + j + part * VECTOR_BYTES));
        }
        bounds[id] = lk_tightened(probe, record, vi32_total(picked), sums[id], bounds[id]);
    }
}

/* `vectors` of columns at once, whose sums stay in registers. */
SPECIALIZED void add_strip(const float *matrix, size_t rows, size_t columns, const double *factors,
                           size_t vectors, double *sums)
{
    vf64 halves[8];
    memcpy(halves, sums, vectors * WIDTH * sizeof *sums);
    for (size_t i = 0; i < rows; i++) {
        const vf64 factor = vf64_splat(factors[i]);
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            vf32 values = vf32_load(matrix + i * columns + v * WIDTH);
            halves[2 * v] = vf64_add(halves[2 * v], vf64_mul(vf64_low(values), factor));
            halves[2 * v + 1] = vf64_add(halves[2 * v + 1], vf64_mul(vf64_high(values), factor));
        }
    }
    UNROLLED
    for (size_t h = 0; h < 2 * vectors; h++)
        vf64_store(sums + h * WIDTH / 2, halves[h]);
}

static void add_rows(const float *matrix, size_t rows, size_t columns, const double *factors,
                     double *sums)
{
    for (size_t j = 0; j < columns; j += 16)
        add_strip(matrix + j, rows, columns, factors, 16 / WIDTH, sums + j);
}

#endif
