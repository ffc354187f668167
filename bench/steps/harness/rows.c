/* The current set of rows: rounded to its type, with the facts that answers are checked by. */
#include "harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define F16_MAX 65504.0f

static const uint16_t gpt2_tokens[BENCH_TEXT] = {
#include "gpt2_tokens.inc"
};

static bench_rows rows;
static const char *rows_name = "";

/* Rounds a value in place, and returns its 16 bits. In f16, one that would be subnormal becomes 0,
 * and one that is too low becomes -inf. */
static uint16_t narrow(float *value, lk_dtype dtype)
{
    if (dtype == LK_F16 && *value < -F16_MAX) {
        *value = -INFINITY;
        return 0xFC00;
    }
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
    rows.element_size = rows.dtype == LK_F32 ? sizeof(float) : sizeof(uint16_t);
    if (rows.dtype == LK_F32)
        return;
    uint16_t *halves = rows.typed = allocate(rows.count * rows.vocab, sizeof *halves);
    for (size_t i = 0; i < rows.count * rows.vocab; i++)
        halves[i] = narrow(&rows.floats[i], rows.dtype);
}

static void note_facts(void)
{
    rows.best = allocate(rows.count, sizeof *rows.best);
    rows.mass = allocate(rows.count, sizeof *rows.mass);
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

const bench_rows *rows_get(const char *name, size_t vocab, lk_dtype dtype)
{
    if (!strcmp(name, rows_name) && vocab == rows.vocab && dtype == rows.dtype)
        return &rows;
    if (rows.typed != rows.floats)
        free(rows.typed);
    free(rows.floats);
    free(rows.best);
    free(rows.mass);
    rows_name = name;
    rows = (bench_rows){.vocab = vocab, .dtype = dtype};
    if (synthetic_rows(name, &rows) || !npy_rows(name, &rows))
        for (size_t i = 0; i < BENCH_TEXT; i++)
            rows.text[i] = (int32_t)(gpt2_tokens[i] % rows.vocab);
    make_typed();
    note_facts();
    return &rows;
}
