/* The reference backend: each kernel as the plainest loop that gives its bits. */
#include "base/kernels.h"

static float shown_logit(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t i)
{
    return !shown || lk_bit(shown, i) ? lk_logit_at(logits, dtype, i) : -INFINITY;
}

static int32_t tag_of(const lk_items *items, size_t i)
{
    int32_t tag = items->first + (int32_t)i;
    if (items->tags)
        memcpy(&tag, (const char *)items->tags + i * sizeof tag, sizeof tag);
    return tag;
}

static void decode(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n, float *out)
{
    for (size_t i = 0; i < n; i++)
        out[i] = shown_logit(logits, dtype, shown, i);
}

static float scan(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n,
                  float *maxima)
{
    float best = -INFINITY;
    for (size_t start = 0; start < n; start += LK_BLOCK) {
        float greatest = -INFINITY;
        for (size_t i = start; i < lk_least(start + LK_BLOCK, n); i++) {
            float logit = shown_logit(logits, dtype, shown, i);
            if (isnan(logit))
                return NAN;
            greatest = lk_max(greatest, logit);
        }
        maxima[start / LK_BLOCK] = greatest + 0.0f; /* -0 becomes +0 */
        best = lk_max(best, maxima[start / LK_BLOCK]);
    }
    return best;
}

static void mark(const void *logits, lk_dtype dtype, const int32_t *blocks, size_t n, float low,
                 uint64_t *marks)
{
    for (size_t i = 0; i < n; i++) {
        marks[i] = 0;
        for (size_t bit = 0; bit < LK_BLOCK; bit++)
            if (lk_logit_at(logits, dtype, (size_t)blocks[i] * LK_BLOCK + bit) >= low)
                marks[i] |= (uint64_t)1 << bit;
    }
}

static void fold(const float *values, size_t n, size_t groups, float *out)
{
    for (size_t group = 0; group < groups; group++) {
        float greatest = -INFINITY;
        for (size_t i = group; i < n; i += groups)
            greatest = lk_max(greatest, values[i]);
        out[group] = greatest;
    }
}

static float maximum(const float *values, size_t n)
{
    float greatest = -INFINITY;
    for (size_t i = 0; i < n; i++) {
        if (isnan(values[i]))
            return NAN;
        greatest = lk_max(greatest, values[i]);
    }
    return greatest + 0.0f;
}

static void fill(float value, size_t n, float *out)
{
    for (size_t i = 0; i < n; i++)
        out[i] = value;
}

static void add_bias(const float *logits, const float *bias, size_t n, float *out)
{
    for (size_t i = 0; i < n; i++)
        out[i] = lk_biased(logits[i], bias[i]);
}

static void penalize(const float *logits, const uint32_t *repeats, const uint32_t *counts, size_t n,
                     const lk_penalties *penalties, float *out)
{
    for (size_t i = 0; i < n; i++) {
        float z = logits[i];
        if (isfinite(z) && repeats[i])
            z = lk_repeated(z, penalties->repetition);
        if (isfinite(z) && counts[i]) {
            float frequency = lk_saturate((float)counts[i] * penalties->frequency);
            z = lk_saturate(z - lk_saturate(frequency + penalties->presence));
        }
        out[i] = z;
    }
}

static void trim(const lk_items *items, lk_rank first, lk_rank last, float *out)
{
    for (size_t i = 0; i < items->n; i++) {
        lk_rank place = {items->values[i], tag_of(items, i)};
        out[i] = lk_rank_within(place, first, last) ? place.logit : -INFINITY;
    }
}

static size_t collect(const float *keys, const lk_items *items, float low, float high,
                      float *values, void *tags)
{
    size_t found = 0;
    for (size_t i = 0; i < items->n; i++) {
        if (keys[i] >= low && keys[i] <= high) {
            int32_t tag = tag_of(items, i);
            values[found] = items->values[i];
            if (tags)
                memcpy((char *)tags + found * sizeof tag, &tag, sizeof tag);
            found++;
        }
    }
    return found;
}

static size_t count(const float *keys, size_t n, float low)
{
    size_t found = 0;
    for (size_t i = 0; i < n; i++)
        found += keys[i] >= low;
    return found;
}

static size_t find(const float *keys, size_t n, float low)
{
    for (size_t i = 0; i < n; i++)
        if (keys[i] >= low)
            return i;
    return n;
}

static uint64_t mass(const float *keys, const float *e, size_t n, float low)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += keys[i] >= low ? lk_weight(e[i]) : 0;
    return sum;
}

static uint64_t weigh(const float *logits, size_t n, const lk_scale *scale, float *e)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < n; i++) {
        e[i] = lk_scaled_exp(scale, logits[i]);
        sum += lk_weight(e[i]);
    }
    return sum;
}

static uint64_t surprise(const float *logits, const float *e, size_t n, const lk_scale *scale)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += lk_weight(lk_scaled_gap(scale, logits[i]) * -scale->factor * e[i]);
    return sum;
}

static float rough(const float *logits, size_t n, const lk_scale *scale, lk_roughness roughness)
{
    float lanes[LK_LANES] = {0};
    for (size_t i = 0; i < lk_div_up(n, LK_LANES) * LK_LANES; i++)
        lanes[i % LK_LANES] =
            lk_add_rough_exp(lanes[i % LK_LANES], scale, roughness, i < n ? logits[i] : -INFINITY);
    LK_SUM_LANES(lanes);
    return lanes[0];
}

static void spread(const float *logits, size_t n, float centre, double sums[2])
{
    double lanes[2][LK_LANES] = {{0}};
    for (size_t i = 0; i < n; i++) {
        double gap = logits[i] == -INFINITY ? 0 : (double)logits[i] - centre;
        lanes[0][i % LK_LANES] += gap;
        lanes[1][i % LK_LANES] += gap * gap;
    }
    for (int power = 0; power < 2; power++) {
        LK_SUM_LANES(lanes[power]);
        sums[power] = lanes[power][0];
    }
}

static void closeness(const float *logits, size_t n, float best, float offset, float *keys)
{
    for (size_t i = 0; i < n; i++)
        keys[i] = lk_closeness(logits[i], best, offset);
}

static void quantize(const float *e, size_t n, float *out)
{
    for (size_t i = 0; i < n; i++)
        out[i] = (float)((double)lk_weight(e[i]) / LK_WEIGHT_ONE);
}

static void normalize(const float *e, size_t n, float least, float factor, float *out)
{
    for (size_t i = 0; i < n; i++)
        out[i] = e[i] >= least ? e[i] * factor : 0;
}

static void logprobs(const float *logits, size_t n, float best, double inverse_temperature,
                     double log_total, float *out)
{
    for (size_t i = 0; i < n; i++)
        out[i] = lk_logprob(logits[i], best, inverse_temperature, log_total);
}

enum { FMA_IS_EMULATED = false }; /* it may be, but then the exact exp is slower still */

const lk_kernels lk_scalar_kernels = LK_KERNEL_TABLE;
