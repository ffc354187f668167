/* Synthetic rows: ordinary ones, with z = 15 - slope * ln(rank) + noise, and hostile ones. */
#include "harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NOISE 0.3f
#define TAU 6.2831853f

typedef enum {
    SHUFFLED,
    LEANING,
    ONE_BLOCK,
    ASCENDING,
    DESCENDING,
    EQUAL,
    TWO_VALUES,
    TAIL
} layout;

static const struct {
    const char *name;
    layout layout;
    float slope;
} kinds[] = {
    {"narrow", SHUFFLED, 2.6f},     {"narrow-low", LEANING, 2.6f}, {"medium", SHUFFLED, 1.6f},
    {"medium-low", LEANING, 1.6f},  {"broad", SHUFFLED, 1.18f},    {"broad-low", LEANING, 1.18f},
    {"flat", SHUFFLED, 0.5f},       {"flat-low", LEANING, 0.5f},   {"ascending", ASCENDING, 0},
    {"descending", DESCENDING, 0},  {"equal", EQUAL, 0},           {"two-values", TWO_VALUES, 0},
    {"one-block", ONE_BLOCK, 1.6f}, {"tail", TAIL, 1.6f},
};

static size_t below(uint64_t *random, size_t limit)
{
    return (size_t)((bench_random(random) >> 32) * limit >> 32);
}

static float uniform(uint64_t *random)
{
    return (float)(below(random, 1 << 24) + 1) * 0x1p-24f;
}

static void swap(float *a, float *b)
{
    float kept = *a;
    *a = *b;
    *b = kept;
}

/* Moves a row that is in rank order into its layout. */
static void arrange(float *row, size_t vocab, layout how, uint64_t *random)
{
    enum { BLOCK = 64 };
    size_t fixed = how == ONE_BLOCK ? BLOCK : 0;
    /* Shuffling from the far end, with a short reach, keeps rank r within about 8 r of id 0. */
    for (size_t i = vocab; i-- > fixed;) {
        size_t reach = how == LEANING && 7 * i + 512 < vocab - i ? 7 * i + 512 : vocab - i;
        swap(&row[i], &row[i + below(random, reach)]);
    }
    size_t place = below(random, vocab / BLOCK) * BLOCK;
    for (size_t i = 0; i < fixed; i++)
        swap(&row[i], &row[place + i]);
}

static float logit(layout how, size_t i, size_t vocab, float by_rank, float noise, float offset)
{
    switch (how) {
    case ASCENDING:
        return offset + 20 * (float)i / (float)vocab;
    case DESCENDING:
        return offset - 20 * (float)i / (float)vocab;
    case EQUAL:
        return offset;
    case TWO_VALUES:
        return offset + (float)(noise > 0);
    case TAIL: /* far enough below the best for exp to be subnormal */
        return (i < 8 ? by_rank - 15 : -95) + noise;
    default:
        return by_rank + noise;
    }
}

static void fill(bench_rows *rows, layout how, float slope)
{
    size_t vocab = rows->vocab;
    uint64_t random = 1;
    float *by_rank = allocate(vocab, sizeof *by_rank);
    float *noise = allocate(2 * vocab, sizeof *noise);
    for (size_t i = 0; i < vocab; i++) {
        by_rank[i] = 15 - slope * logf((float)(i + 1));
        float radius = NOISE * sqrtf(-2 * logf(uniform(&random)));
        noise[i] = noise[vocab + i] = radius * cosf(TAU * uniform(&random));
    }
    for (size_t r = 0; r < rows->count; r++) {
        float *row = rows->floats + r * vocab, offset = uniform(&random);
        const float *own_noise = noise + below(&random, vocab);
        for (size_t i = 0; i < vocab; i++)
            row[i] = logit(how, i, vocab, by_rank[i], own_noise[i], offset);
        if (slope > 0)
            arrange(row, vocab, how, &random);
    }
    free(noise);
    free(by_rank);
}

const char *synthetic_kind(size_t index)
{
    return index < BENCH_COUNT(kinds) ? kinds[index].name : NULL;
}

bool synthetic_rows(const char *name, bench_rows *rows)
{
    for (size_t k = 0; k < BENCH_COUNT(kinds); k++) {
        if (strcmp(name, kinds[k].name) != 0)
            continue;
        rows->count = rows->vocab > 1 << 20 ? 16 : 32;
        rows->floats = allocate(rows->count * rows->vocab, sizeof(float));
        fill(rows, kinds[k].layout, kinds[k].slope);
        return true;
    }
    return false;
}
