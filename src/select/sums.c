#include "select/sums.h"

#include "base/doubles.h"

uint64_t lk_weigh(const lk_kernels *kernels, const float *logits, size_t n, const lk_scale *scale,
                  float *e)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < n; i += LK_CHUNK)
        sum += kernels->weigh(logits + i, lk_least(LK_CHUNK, n - i), scale, e + i);
    return sum;
}

uint64_t lk_mass(const lk_kernels *kernels, const float *keys, const float *e, size_t n, float low)
{
    if (!e)
        return kernels->count(keys, n, low);
    uint64_t sum = 0;
    for (size_t i = 0; i < n; i += LK_CHUNK)
        sum += kernels->mass(keys + i, e + i, lk_least(LK_CHUNK, n - i), low);
    return sum;
}

/* At 33 temperatures down, even e * -log2(e) is under half a unit of weight. */
float lk_run_weightless(const lk_run *run)
{
    return lk_max(lk_below(lk_narrow(run->best - 33 * run->temperature)), -FLT_MAX);
}

size_t lk_run_count_from(const lk_run *run, float floor)
{
    size_t count = 0;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, floor);
        count += run->kernels->count(span.values, span.n, floor);
    }
    return count;
}

size_t lk_run_count(lk_run *run)
{
    if (!run->count)
        run->count = lk_run_count_from(run, -FLT_MAX);
    return run->count;
}

size_t lk_run_rank_of(const lk_run *run, lk_rank place)
{
    size_t rank = 0;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, place.logit);
        run->kernels->trim(&span, LK_RANK_TOP, place, run->ws->chunk.keys);
        rank += run->kernels->count(run->ws->chunk.keys, span.n, -FLT_MAX);
    }
    return rank;
}

/* Returns the sum of the `surprise` kernel if that is wanted. */
static uint64_t weigh_chunks(lk_run *run, bool with_surprise)
{
    const float floor = lk_run_weightless(run);
    float *e = run->ws->chunk.e;
    uint64_t surprise = 0;
    run->total = 0;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, floor);
        run->ws->chunk_mass[chunk] = run->kernels->weigh(span.values, span.n, &run->scale, e);
        run->total += run->ws->chunk_mass[chunk];
        if (with_surprise)
            surprise += run->kernels->surprise(span.values, e, span.n, &run->scale);
    }
    return surprise;
}

uint64_t lk_run_total(lk_run *run)
{
    if (!run->total)
        weigh_chunks(run, false);
    return run->total;
}

double lk_log_total(uint64_t total)
{
    return lk_double_log((double)total / LK_WEIGHT_ONE);
}

double lk_inverse_temperature(double temperature)
{
    return temperature > 1e-200 ? 1 / temperature : 1e200;
}

double lk_run_mean_gap(lk_run *run)
{
    uint64_t surprise = weigh_chunks(run, true);
    return LK_LN2 * (double)surprise / (double)run->total;
}

double lk_run_entropy(lk_run *run)
{
    double mean_gap = lk_run_mean_gap(run);
    return mean_gap + lk_log_total(run->total);
}

/* One pass is enough: the best logit is within sqrt(n) deviations of the mean, so measuring from
 * it cancels at most 22 of a double's 53 bits. */
double lk_run_deviation(lk_run *run)
{
    double gaps = 0, squares = 0;
    run->count = 0;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, -FLT_MAX);
        double sums[2];
        run->kernels->spread(span.values, span.n, run->best, sums);
        run->count += run->kernels->count(span.values, span.n, -FLT_MAX);
        gaps += sums[0];
        squares += sums[1];
    }
    double mean = gaps / (double)run->count;
    double variance = squares / (double)run->count - mean * mean;
    return variance > 0 ? sqrt(variance) : 0;
}

uint64_t lk_share_of(double u, uint64_t total)
{
    uint64_t fraction = (uint64_t)(u * 0x1p53) << 11;
    uint64_t a = fraction >> 32, b = fraction & UINT32_MAX, c = total >> 32, d = total & UINT32_MAX;
    uint64_t middle = a * d + (b * d >> 32);
    return a * c + (middle >> 32) + ((b * c + (middle & UINT32_MAX)) >> 32);
}

/* Walks down the prefix sums: by chunk, by block, then by token. */
int32_t lk_run_draw(lk_run *run, double u)
{
    if (run->list.n == 1)
        return run->list.ids[0];
    uint64_t ahead = lk_share_of(u, lk_run_total(run));
    size_t chunk = 0;
    while (run->ws->chunk_mass[chunk] <= ahead)
        ahead -= run->ws->chunk_mass[chunk++];

    lk_span span = lk_run_read(run, chunk, -FLT_MAX);
    float *e = run->ws->chunk.e;
    size_t start = 0;
    for (;; start += LK_BLOCK) {
        size_t n = lk_least(LK_BLOCK, span.n - start);
        uint64_t block_mass = run->kernels->weigh(span.values + start, n, &run->scale, e);
        if (block_mass > ahead)
            break;
        ahead -= block_mass;
    }
    size_t i = 0;
    while (lk_weight(e[i]) <= ahead)
        ahead -= lk_weight(e[i++]);
    return lk_span_id(&span, start + i);
}
