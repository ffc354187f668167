/* The kernels of the LM head's index, for a backend to fill LK_HEAD_TABLE with. Panels, planes and
 * records are described in docs/internals/lm-head-index.md. Include the backend's bytes.h first,
 * which adds these operations to its vec.h:
 *
 *   vi32_shift_right, vi16_shift_right   logical, of 32-bit and of 16-bit lanes
 *   vu8_look_up(table, v)                each byte of v, below 16, picks one of the table's 16
 *   vu8_bits(word, part)                 a part of 64 bytes, where byte 8i + b is bit i of word[b]
 *   vi16_add_picked(sums, bits, bytes)   adds the signed bytes whose `bits` are 1, two to a lane
 *   vi32_add_pairs(sums, v)              adds v's signed 16-bit lanes, two to a lane
 *   vi32_totals(v, out)                  the sum of the lanes of each of four vectors
 *   vf32_load_i8, vf32_from_signed       conversions */
#ifndef LK_SIMD_HEAD_H
#define LK_SIMD_HEAD_H

#include "base/head_kernels.h"
#include "simd/vector.h"

#define VECTOR_BYTES (4 * WIDTH)
#define LINE_PARTS (LK_PANEL / VECTOR_BYTES)
#define PANEL_VECTORS (LK_PANEL / WIDTH) /* of one float or sum for each token */

/* States that share the unpacking of a line. Their sums fill half the registers. */
#define STATES_AT_ONCE (4 / LINE_PARTS)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): i is a name to declare */
#define FOR_EACH(i, n) UNROLLED for (size_t i = 0; i < (n); i++)

#define PAGE ((uintptr_t)4096)
#define PREFETCH_BURST ((size_t)128)
#define RECORDS_AT_ONCE ((size_t)4)
#define WORDS_AT_ONCE ((size_t)32) /* each adds up to eight bytes to a sum of 16 bits */

/* Two table entries a line, of up to 255 each, fit 16 bits for this long. */
#define LINES_AT_ONCE ((size_t)128)

/* Called for each line in turn, this fetches the next two pages, a line of each by turns. One core
 * gets a sixth more from memory with two streams than with one. On Zen 4 a step takes a sixth
 * less if they stop at L2. */
SPECIALIZED void fetch_ahead(const uint8_t *line)
{
    const uintptr_t pair = 2 * PAGE, place = (uintptr_t)line % pair / LK_PANEL;
    const uintptr_t next = (uintptr_t)line / pair * pair + pair; /* may be past the index */
    LK_PREFETCH_L2((const void *)(next + place % 2 * PAGE + place / 2 * LK_PANEL));
}

/* Adds each token's table entries for some lines to its total. Widening bytes costs more than
 * looking them up. So `all` adds them as they lie, with carries between them, and `odd` adds every
 * second byte alone, which is enough to take the carries out again. */
SPECIALIZED void add_lines(const lk_prepared_state *const *prepared, size_t states,
                           const uint8_t *plane, size_t first, size_t end,
                           vi32 totals[][PANEL_VECTORS])
{
    const vi32 nibble = vi32_splat(0x0f0f0f0f), half = vi32_splat(0xffff);
    vi32 all[STATES_AT_ONCE][LINE_PARTS], odd[STATES_AT_ONCE][LINE_PARTS];
    const uint8_t *tables[STATES_AT_ONCE];
    FOR_EACH (s, states) {
        tables[s] = prepared[s]->tables;
        FOR_EACH (part, LINE_PARTS)
            all[s][part] = odd[s][part] = vi32_splat(0);
    }
    for (size_t i = first; i < end; i++) {
        const uint8_t *line = plane + i * LK_PANEL;
        fetch_ahead(line);
        FOR_EACH (part, LINE_PARTS) {
            const vi32 bytes = vi32_load(line + part * VECTOR_BYTES);
            const vi32 lows = vi32_and(bytes, nibble);
            const vi32 highs = vi32_and(vi16_shift_right(bytes, 4), nibble);
            FOR_EACH (s, states) {
                const vi32 low = vu8_look_up(tables[s] + 32 * i, lows);
                const vi32 high = vu8_look_up(tables[s] + 32 * i + 16, highs);
                all[s][part] = vi32_add(all[s][part], vi32_add(low, high));
                odd[s][part] = vi32_add(
                    odd[s][part], vi32_add(vi16_shift_right(low, 8), vi16_shift_right(high, 8)));
            }
        }
    }
    FOR_EACH (s, states)
        FOR_EACH (part, LINE_PARTS) {
            const vi32 even = vi32_sub(all[s][part], vi32_shift_left(odd[s][part], 8));
            const vi32 by_byte[4] = {vi32_and(even, half), vi32_and(odd[s][part], half),
                                     vi32_shift_right(even, 16),
                                     vi32_shift_right(odd[s][part], 16)};
            FOR_EACH (b, 4)
                totals[s][b * LINE_PARTS + part] =
                    vi32_add(totals[s][b * LINE_PARTS + part], by_byte[b]);
        }
}

static inline vf32 load_saved_f32(const uint8_t *array, size_t i)
{
    return vf32_from_bits(vi32_load(array + 4 * i));
}

/* Writes the part of each bound that needs no planes, for `vectors` of tokens from `t` on. */
SPECIALIZED void start_bounds(const lk_prepared_state *const *prepared, size_t states,
                              const uint8_t *panel, size_t t, size_t vectors,
                              float started[][LK_PANEL])
{
    vf32 along[STATES_AT_ONCE][PANEL_VECTORS];
    FOR_EACH (s, states)
        FOR_EACH (v, vectors)
            along[s][v] = vf32_splat(prepared[s]->along_error);
    const uint8_t *line = panel + LK_PANEL_LINES;
    for (size_t k = 0; k < prepared[0]->shape.directions; k++, line += LK_PANEL) {
        if (t == 0)
            fetch_ahead(line);
        FOR_EACH (v, vectors) {
            const vf32 bytes = vf32_load_i8(line + t + v * WIDTH);
            FOR_EACH (s, states)
                along[s][v] = vf32_fma(bytes, vf32_splat(prepared[s]->along[k]), along[s][v]);
        }
    }
    FOR_EACH (v, vectors) {
        const size_t at = t + v * WIDTH;
        const vf32 offset = load_saved_f32(panel + LK_PANEL_OFFSETS, at);
        const vf32 unit = vf32_load_bf16(panel + LK_PANEL_UNITS + 2 * at);
        FOR_EACH (s, states)
            vf32_store(
                started[s] + at,
                vf32_fma(unit, along[s][v], vf32_add(offset, vf32_splat(prepared[s]->shared))));
    }
}

static inline void finish_bounds(const lk_prepared_state *prepared, const uint8_t *panel,
                                 const vi32 totals[PANEL_VECTORS], const float *started,
                                 size_t first_token)
{
    const vf32 step = vf32_splat(prepared->of_tables.step),
               base = vf32_splat(prepared->of_tables.base);
    const vf32 margin = vf32_splat(prepared->margin);
    float *const sums = prepared->sums + first_token, *const bounds =
                                                          prepared->bounds + first_token;
    FOR_EACH (v, PANEL_VECTORS) {
        const size_t t = v * WIDTH;
        vf32 sum = vf32_fma(vf32_from_signed(totals[v]), step, base);
        vf32 bound =
            vf32_fma(load_saved_f32(panel + LK_PANEL_FACTORS, t), sum, vf32_load(started + t));
        vf32_store(sums + t, sum);
        vf32_store(bounds + t,
                   vf32_fma(vf32_load_bf16(panel + LK_PANEL_ERRORS + 2 * t), margin, bound));
    }
}

SPECIALIZED void screen_panel(const lk_prepared_state *const *prepared, size_t states,
                              const uint8_t *panel, size_t first_token)
{
    for (size_t at = 0; at < LK_PANEL_LINES; at += LK_PANEL)
        fetch_ahead(panel + at);
    float started[STATES_AT_ONCE][LK_PANEL];
    const size_t vectors = WIDTH == 8 ? PANEL_VECTORS / states : PANEL_VECTORS; /* 16 registers */
    for (size_t t = 0; t < LK_PANEL; t += vectors * WIDTH)
        start_bounds(prepared, states, panel, t, vectors, started);

    const lk_index_shape *shape = &prepared[0]->shape;
    vi32 totals[STATES_AT_ONCE][PANEL_VECTORS];
    FOR_EACH (s, states)
        FOR_EACH (v, PANEL_VECTORS)
            totals[s][v] = vi32_splat(0);
    const uint8_t *plane = panel + LK_PANEL_LINES + shape->directions * LK_PANEL;
    for (size_t p = 0; p < shape->planes; p++, plane += shape->lines * LK_PANEL) {
        FOR_EACH (s, states)
            FOR_EACH (v, PANEL_VECTORS)
                totals[s][v] = vi32_shift_left(totals[s][v], 1);
        for (size_t i = 0; i < shape->lines; i += LINES_AT_ONCE)
            add_lines(prepared, states, plane, i, lk_least(i + LINES_AT_ONCE, shape->lines),
                      totals);
    }
    FOR_EACH (s, states)
        finish_bounds(prepared[s], panel, totals[s], started[s], first_token);
}

/* Prefetches the outputs of the panel after the next, which may be past the array. */
SPECIALIZED void fetch_outputs(const float *outputs)
{
    FOR_EACH (line, sizeof *outputs)
        LK_PREFETCH_L2(
            (const void *)((uintptr_t)outputs + (2 * sizeof *outputs + line) * LK_PANEL));
}

/* Each panel is applied to all hidden states while it is in L1. */
static void screen(const lk_prepared_state *const *prepared, size_t states, const uint8_t *panels,
                   size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        const uint8_t *panel = panels + i * lk_panel_size(&prepared[0]->shape);
        for (size_t s = 0; states > 1 && s < states; s++) { /* more streams than a CPU follows */
            fetch_outputs(prepared[s]->bounds + i * LK_PANEL);
            fetch_outputs(prepared[s]->sums + i * LK_PANEL);
        }
        size_t s = 0;
        for (; STATES_AT_ONCE > 1 && s + STATES_AT_ONCE <= states; s += STATES_AT_ONCE)
            screen_panel(prepared + s, STATES_AT_ONCE, panel, i * LK_PANEL);
        for (; s < states; s++)
            screen_panel(prepared + s, 1, panel, i * LK_PANEL);
    }
}

/* Several records at once: one alone is a long chain of dependent steps. */
static inline void tighten_group(const lk_prepared_state *prepared, const uint8_t *records,
                                 const int32_t *ids)
{
    const uint8_t *record[RECORDS_AT_ONCE];
    vi32 picked[RECORDS_AT_ONCE];
    FOR_EACH (i, RECORDS_AT_ONCE) {
        record[i] = records + (size_t)ids[i] * lk_record_size(&prepared->shape);
        picked[i] = vi32_splat(0);
    }
    const size_t words = prepared->shape.coordinates / 64;
    for (size_t first = 0; first < words; first += WORDS_AT_ONCE) {
        vi32 narrow[RECORDS_AT_ONCE];
        FOR_EACH (i, RECORDS_AT_ONCE)
            narrow[i] = vi32_splat(0);
        for (size_t word = first; word < lk_least(first + WORDS_AT_ONCE, words); word++) {
            FOR_EACH (part, LINE_PARTS) {
                const vi32 bytes = vi32_load(prepared->rounded + 64 * word + part * VECTOR_BYTES);
                FOR_EACH (i, RECORDS_AT_ONCE)
                    narrow[i] = vi16_add_picked(
                        narrow[i], vu8_bits(record[i] + LK_RECORD_BITS + 8 * word, part), bytes);
            }
        }
        FOR_EACH (i, RECORDS_AT_ONCE)
            picked[i] = vi32_add_pairs(picked[i], narrow[i]);
    }
    int32_t totals[RECORDS_AT_ONCE];
    vi32_totals(picked, totals);
    FOR_EACH (i, RECORDS_AT_ONCE)
        prepared->bounds[ids[i]] = lk_tightened(prepared, record[i], totals[i], (size_t)ids[i]);
}

/* Each record is likely to miss the TLB. A long burst of nothing but prefetches overlaps many of
 * those misses: on Zen 4 it takes two thirds of the time of one prefetch in each iteration. */
static void tighten(const lk_prepared_state *prepared, const uint8_t *records, const int32_t *ids,
                    size_t n)
{
    const size_t size = lk_record_size(&prepared->shape);
    size_t i = 0;
    for (size_t fetched = 0; i + RECORDS_AT_ONCE <= n; i += RECORDS_AT_ONCE) {
        for (; i % PREFETCH_BURST == 0 && fetched < lk_least(i + 2 * PREFETCH_BURST, n); fetched++)
            lk_prefetch(records + (size_t)ids[fetched] * size, size);
        tighten_group(prepared, records, ids + i);
    }
    lk_scalar_head.tighten(prepared, records, ids + i, n - i);
}

#define STRIP (WIDTH == 16 ? 2 : 4)

/* `vectors` of columns at once, whose sums stay in registers. */
SPECIALIZED void add_strip(const float *matrix, size_t rows, size_t columns, const double *factors,
                           size_t vectors, double *sums)
{
    vf64 halves[2 * STRIP];
    memcpy(halves, sums, vectors * WIDTH * sizeof *sums);
    for (size_t i = 0; i < rows; i++) {
        const vf64 factor = vf64_splat(factors[i]);
        FOR_EACH (v, vectors) {
            vf32 values = vf32_load(matrix + i * columns + v * WIDTH);
            halves[2 * v] = vf64_add(halves[2 * v], vf64_mul(vf64_low(values), factor));
            halves[2 * v + 1] = vf64_add(halves[2 * v + 1], vf64_mul(vf64_high(values), factor));
        }
    }
    FOR_EACH (h, 2 * vectors)
        vf64_store(sums + h * WIDTH / 2, halves[h]);
}

static void add_rows(const float *matrix, size_t rows, size_t columns, const double *factors,
                     double *sums)
{
    size_t j = 0;
    for (; j + STRIP * WIDTH <= columns; j += STRIP * WIDTH)
        add_strip(matrix + j, rows, columns, factors, STRIP, sums + j);
    for (; j < columns; j += WIDTH)
        add_strip(matrix + j, rows, columns, factors, 1, sums + j);
}

#endif
