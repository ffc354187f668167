#include "scorer.h"

#include <math.h>
#include <string.h>

enum { ROWS_AHEAD = 2, PAGES_AHEAD = 8, BYTES_A_RUN = 16384, CACHE_LINE = 64 };

/* ---- States -------------------------------------------------------------- */

typedef struct {
    float scale;
    int8_t values[256];
    int16_t sums[16];
} q8_k_block;

typedef struct {
    uint16_t scale, sum; /* f16 */
    int8_t values[32];
} q8_1_block;

static void read_q8_k(const void *blocks, float *values, int64_t n)
{
    for (const q8_k_block *block = blocks; n > 0; block++, n -= sizeof block->values)
        for (size_t i = 0; i < sizeof block->values; i++)
            *values++ = block->scale * block->values[i];
}

static void read_q8_1(const void *blocks, float *values, int64_t n)
{
    for (const q8_1_block *block = blocks; n > 0; block++, n -= sizeof block->values) {
        const int exponent = block->scale >> 10,
                  fraction = block->scale & 1023; /* it has no sign */
        const float scale = exponent >= 31  ? NAN
                            : exponent == 0 ? ldexpf(fraction, -24)
                                            : ldexpf(1024 + fraction, exponent - 25);
        for (size_t i = 0; i < sizeof block->values; i++)
            *values++ = scale * block->values[i];
    }
}

static void read_f32(const void *blocks, float *values, int64_t n)
{
    memcpy(values, blocks, (size_t)n * sizeof *values);
}

lk_llama_to_float *lk_llama_state_reader(const char *type, size_t block_size,
                                         lk_llama_to_float *ggmls)
{
    if (strcmp(type, "q8_K") == 0)
        return block_size == sizeof(q8_k_block) ? read_q8_k : NULL;
    if (strcmp(type, "q8_1") == 0)
        return block_size == sizeof(q8_1_block) ? read_q8_1 : NULL;
    return strcmp(type, "f32") == 0 ? read_f32 : ggmls;
}

void lk_llama_scorer_round(const lk_llama_scorer *scorer, const float *state, void *blocks,
                           float *values)
{
    scorer->round_state(state, blocks, (int64_t)scorer->width);
    scorer->read_state(blocks, values, (int64_t)scorer->width);
}

/* ---- Rows ---------------------------------------------------------------- */

static const char *row_of(const lk_llama_scorer *scorer, size_t token)
{
    return scorer->rows + token * scorer->row_size;
}

static bool read_row(void *context, size_t token, float *row)
{
    const lk_llama_scorer *scorer = context;
    lk_llama_to_float *read = scorer->read_row ? scorer->read_row : read_f32;
    read(row_of(scorer, token), row, (int64_t)scorer->width);
    return true;
}

lk_head_weights lk_llama_scorer_weights(lk_llama_scorer *scorer)
{
    return (lk_head_weights){.size = sizeof(lk_head_weights),
                             .vocab = scorer->vocab,
                             .width = scorer->width,
                             .bias = scorer->bias,
                             .read_row = read_row,
                             .context = scorer};
}

/* Into L2. gcc drops a call that only prefetches, so this must be inlined. */
#if defined(__GNUC__)
static inline __attribute__((always_inline)) void prefetch_row(const char *row, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        __builtin_prefetch(row + offset, 0, 2);
    __builtin_prefetch(row + size - 1, 0, 2);
}
#else
#define prefetch_row(row, size) (void)0
#endif

void lk_llama_scorer_score(const lk_llama_scorer *scorer, const void *blocks, const int32_t *ids,
                           size_t n, float *logits)
{
    /* Scattered rows are prefetched several at a time, so that their TLB misses overlap. */
    const bool scattered = n > 0 && (size_t)(ids[n - 1] - ids[0]) >= 2 * n;
    const size_t run = BYTES_A_RUN / scorer->row_size + 1;
    for (size_t i = 0, fetched = 0, next_run = 0; i < n; i++) {
        if (scattered && i == next_run) {
            next_run += run;
            for (; fetched < n && fetched < next_run + run; fetched++)
                prefetch_row(row_of(scorer, (size_t)ids[fetched]), scorer->row_size);
        }
#if defined(__GNUC__)
        if (!scattered && i + PAGES_AHEAD < n) { /* for consecutive rows, L1 is faster */
            for (size_t at = 0; at < scorer->row_size; at += CACHE_LINE)
                __builtin_prefetch(row_of(scorer, (size_t)ids[i + ROWS_AHEAD]) + at);
            __builtin_prefetch(row_of(scorer, (size_t)ids[i + PAGES_AHEAD]));
        }
#endif
        scorer->dot((int)scorer->width, &logits[i], 0, row_of(scorer, (size_t)ids[i]), 0, blocks, 0,
                    1);
        if (scorer->bias)
            logits[i] += scorer->bias[ids[i]];
    }
}
