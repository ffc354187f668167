#include "head/weights.h"

#include "base/hash.h"
#include "base/sized.h"
#include "cpu/backend.h"
#include "head/code.h"

#include <stdlib.h>

#define LARGEST_VALUE 1e12f

/* Scattered rows are prefetched in runs of about this many bytes. The CPU then looks their pages
 * up side by side, which halves the time. */
#define BYTES_A_RUN ((size_t)16384)

#define ROWS_AHEAD ((size_t)2) /* are prefetched, to hide the next page's TLB miss */

static bool values_valid(const lk_head_weights *w)
{
    if (w->dtype != LK_F32 && w->dtype != LK_F16 && w->dtype != LK_BF16)
        return false;
    return (w->stride == 0 || w->stride >= w->width) &&
           lk_greatest(w->stride, w->width) <= SIZE_MAX / sizeof(float) / w->vocab;
}

static bool weights_valid(const lk_head_weights *w)
{
    if (w->vocab == 0 || w->vocab > LK_MAX_VOCAB || w->width == 0 || w->width > LK_HEAD_MAX_WIDTH)
        return false;
    if (w->values ? w->read_row || !values_valid(w) : !w->read_row)
        return false;
    for (size_t i = 0; w->bias && i < w->vocab; i++)
        if (!(w->bias[i] <= FLT_MAX))
            return false;
    return true;
}

lk_status lk_weights_accept(const lk_head_weights *given, lk_head_weights *weights)
{
    lk_status status = LK_SIZED_CHECK(given, weights_valid(given));
    if (status != LK_OK)
        return status;
    *weights = *given;
    weights->size = sizeof *weights;
    weights->stride = lk_greatest(given->stride, given->width);
    return LK_OK;
}

bool lk_values_moderate(const float *values, size_t n)
{
    uint32_t excess = 0; /* on bits and with no branch, so that compilers use vectors */
    for (size_t i = 0; i < n; i++)
        excess |= lk_bits(LARGEST_VALUE) - (lk_bits(values[i]) & INT32_MAX);
    return excess >> 31 == 0;
}

static const void *row_of(const lk_head_weights *weights, size_t token)
{
    return lk_advance(weights->values, weights->dtype, token * weights->stride);
}

lk_status lk_weights_read(const lk_head_weights *weights, size_t token, float *row)
{
    const size_t width = weights->width;
    if (weights->values)
        lk_active_kernels()->decode(row_of(weights, token), weights->dtype, NULL, width, row);
    else if (!weights->read_row(weights->context, token, row))
        return LK_ERR_CALLBACK;
    memset(row + width, 0, (lk_coordinates_for(width) - width) * sizeof *row);
    return lk_values_moderate(row, width) ? LK_OK : LK_ERR_ARGUMENT;
}

uint64_t lk_token_hash(const lk_head_weights *weights, size_t token, float *row)
{
    const size_t n = lk_coordinates_for(weights->width);
    uint8_t *bytes = (uint8_t *)row;
    const uint32_t one = 1;
    if (*(const uint8_t *)&one == 0) /* big-endian */
        for (size_t i = 0; i < n; i++)
            lk_put_f32(bytes + 4 * i, row[i]);
    const uint64_t bias = weights->bias ? lk_bits(weights->bias[token]) : 0;
    return lk_hash(bytes, 4 * n, lk_mix(bias << 32 | token) + weights->width);
}

lk_status lk_head_fingerprint(const lk_head_weights *weights, uint64_t *out)
{
    lk_head_weights accepted;
    lk_status status = out ? lk_weights_accept(weights, &accepted) : LK_ERR_ARGUMENT;
    if (status != LK_OK)
        return status;
    float *row = malloc(lk_coordinates_for(accepted.width) * sizeof *row);
    if (!row)
        return LK_ERR_MEMORY;
    uint64_t sum = 0;
    for (size_t token = 0; token < accepted.vocab; token++) {
        status = lk_weights_read(&accepted, token, row);
        if (status != LK_OK)
            break;
        sum += lk_token_hash(&accepted, token, row);
    }
    free(row);
    if (status == LK_OK)
        *out = sum;
    return status;
}

uint64_t lk_weights_checksum(const lk_head_weights *weights, size_t group)
{
    const size_t first = group * LK_CHECKED_ROWS;
    const size_t n = lk_least(weights->vocab - first, LK_CHECKED_ROWS);
    const size_t row_size = weights->width * lk_dtype_size(weights->dtype);
    uint64_t sum =
        weights->bias ? lk_hash_any_size(weights->bias + first, n * sizeof(float), 0) : 0;
    for (size_t token = first; token < first + n; token++)
        sum = lk_hash_any_size(row_of(weights, token), row_size, sum);
    return sum;
}

/* Rows from far apart are read side by side: one core gets a third more from memory that way. */
static void score_run(const lk_head_weights *weights, const float *state, const int32_t *ids,
                      size_t n, float *logits)
{
    const lk_method_kernels *kernels = lk_active_methods();
    const size_t apart = lk_div_up(n, LK_TILE);
    for (size_t first = 0; first < apart; first++) {
        const void *rows[LK_TILE];
        for (size_t t = 0, i = first; t < LK_TILE; t++, i += apart) {
            rows[t] = row_of(weights, (size_t)ids[lk_least(i, n - 1)]);
            LK_PREFETCH(row_of(weights, (size_t)ids[lk_least(i + ROWS_AHEAD, n - 1)]));
        }
        float dots[LK_TILE];
        kernels->row_dots(rows, weights->dtype, weights->width, state, dots);
        for (size_t t = 0, i = first; i < n; t++, i += apart)
            logits[i] = weights->bias ? dots[t] + weights->bias[ids[i]] : dots[t];
    }
}

void lk_weights_score(const lk_head_weights *weights, const float *state, const int32_t *ids,
                      size_t n, float *logits)
{
    const size_t row_size = weights->width * lk_dtype_size(weights->dtype);
    const bool scattered = n > 0 && (size_t)(ids[n - 1] - ids[0]) >= 2 * n;
    const size_t run = scattered ? lk_div_up(BYTES_A_RUN, LK_TILE * row_size) * LK_TILE : n;
    for (size_t first = 0, fetched = 0; first < n; first += run) {
        for (; scattered && fetched < lk_least(first + 2 * run, n); fetched++)
            lk_prefetch(row_of(weights, (size_t)ids[fetched]), row_size);
        score_run(weights, state, ids + first, lk_least(run, n - first), logits + first);
    }
}

/* A product is rounded once for each sum in its lane, and five times as the lanes are added. */
double lk_weights_score_error(size_t width)
{
    return (double)(lk_div_up(width, LK_LANES) + 6) * 0x1p-24;
}
