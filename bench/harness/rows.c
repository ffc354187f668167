/* The current set of rows: rounded to its type, with the facts that answers are checked by. */
#include "harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bench_rows rows;
static char rows_name[96];

size_t rows_element_size(lk_dtype dtype)
{
    return dtype == LK_F32 ? sizeof(float) : sizeof(uint16_t);
}

/* Rounds a finite value in place, and returns its 16 bits. For f16 it must be in range, and one
 * that would be subnormal becomes 0. */
static uint16_t narrow(float *value, lk_dtype dtype)
{
    int dropped = dtype == LK_BF16 ? 16 : 13;
    uint32_t bits;
    memcpy(&bits, value, sizeof bits);
    bits = (bits + (1u << (dropped - 1))) >> dropped << dropped;
    if (dtype == LK_F16 && fabsf(*value) < 0x1p-14f)
        bits = 0;
    memcpy(value, &bits, sizeof bits);
    if (dtype == LK_BF16 || !bits)
        return (uint16_t)(bits >> 16);
    uint32_t rebiased = (bits & 0x7FFFFFFF) - ((127u - 15u) << 23);
    return (uint16_t)((bits >> 16 & 0x8000) | rebiased >> dropped);
}

static void make_typed(void)
{
    rows.typed = rows.floats;
    if (rows.dtype == LK_F32)
        return;
    uint16_t *halves = rows.typed = bench_alloc(rows.count * rows.vocab, sizeof *halves);
    for (size_t i = 0; i < rows.count * rows.vocab; i++)
        halves[i] = narrow(&rows.floats[i], rows.dtype);
}

static void note_facts(void)
{
    rows.best = bench_alloc(rows.count, sizeof *rows.best);
    rows.mass = bench_alloc(rows.count, sizeof *rows.mass);
    for (size_t r = 0; r < rows.count; r++) {
        const float *row = rows.floats + r * rows.vocab;
        float best = row[0];
        double mass = 0;
        for (size_t i = 0; i < rows.vocab; i++)
            best = row[i] > best ? row[i] : best;
        for (size_t i = 0; i < rows.vocab; i++)
            mass += row[i] - best > -80 ? expf(row[i] - best) : 0;
        rows.best[r] = best;
        rows.mass[r] = mass;
    }
}

static void release(void)
{
    if (rows.typed != rows.floats)
        free(rows.typed);
    free(rows.floats);
    free(rows.best);
    free(rows.mass);
    free(rows.text);
}

const bench_rows *rows_get(const char *name, size_t vocab, lk_dtype dtype, const char *folder)
{
    if (!strcmp(name, rows_name) && vocab == rows.vocab && dtype == rows.dtype)
        return &rows;
    release();
    snprintf(rows_name, sizeof rows_name, "%s", name);
    rows = (bench_rows){.vocab = vocab, .dtype = dtype};
    if (!synthetic_rows(name, &rows))
        real_rows(name, folder, &rows);
    make_typed();
    note_facts();
    return &rows;
}
