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

float lk_logit_of_weight(const lk_scale *scale, uint64_t weight)
{
    if (weight == 0)
        return -FLT_MAX;
    float octaves = (float)(lk_highest_bit(weight) - 40);
    return lk_saturate((octaves / scale->factor - scale->shift) / scale->gain);
}

/* At 33 temperatures down, even e * -log2(e) is under half a unit of weight. */
float lk_run_weightless(const lk_run *run)
{
    return lk_max(lk_below(lk_to_float(run->best - 33 * run->temperature)), -FLT_MAX);
}

size_t lk_run_count_from(const lk_run *run, float floor, lk_scratch scratch)
{
    float *buffer = lk_take_chunk(&scratch, run);
    size_t count = 0;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, floor, buffer);
        count += run->kernels->count(span.values, span.n, floor);
    }
    return count;
}

size_t lk_run_count(lk_run *run, lk_scratch scratch)
{
    if (!run->counted)
        run->count = lk_run_count_from(run, -FLT_MAX, scratch);
    run->counted = true;
    return run->count;
}

/* The number of survivors up to a place in rank whose ids are below `end`, or their weight. */
static uint64_t sum_through(const lk_run *run, lk_rank place, int32_t end, bool weighed,
                            lk_scratch scratch)
{
    float *buffer = lk_take_chunk(&scratch, run);
    const size_t places = lk_run_is_list(run) ? lk_ids_below(run->list.ids, run->list.n, end)
                                              : lk_least(run->view->count, (size_t)end);
    uint64_t sum = 0;
    for (size_t chunk = 0; chunk * LK_CHUNK < places; chunk++) {
        lk_span span = lk_run_read(run, chunk, place.logit, buffer);
        span.n = lk_least(span.n, places - chunk * LK_CHUNK);
        run->kernels->trim(&span, LK_RANK_TOP, place, buffer);
        sum += weighed ? run->kernels->weigh(buffer, span.n, &run->scale, buffer)
                       : run->kernels->count(buffer, span.n, -FLT_MAX);
    }
    return sum;
}

size_t lk_run_rank_of(const lk_run *run, lk_rank place, lk_scratch scratch)
{
    return (size_t)sum_through(run, place, INT32_MAX, false, scratch);
}

uint64_t lk_run_total_through(const lk_run *run, lk_rank place, int32_t end, lk_scratch scratch)
{
    return sum_through(run, place, end, true, scratch);
}

static lk_weight_sums weigh_run(lk_run *run, bool with_surprise, lk_scratch scratch)
{
    const float floor = lk_run_weightless(run);
    float *e = lk_take_chunk(&scratch, run), *buffer = lk_take_chunk(&scratch, run);
    lk_weight_sums sums = {0};
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, floor, buffer);
        lk_weight_sums part = {.mass = run->kernels->weigh(span.values, span.n, &run->scale, e)};
        if (with_surprise)
            part.surprise = run->kernels->surprise(span.values, e, span.n, &run->scale);
        run->room.chunk_mass[chunk] = part.mass;
        sums = lk_merge_weights(sums, part);
    }
    run->total = sums.mass;
    run->weighed = true;
    return sums;
}

uint64_t lk_run_total(lk_run *run, lk_scratch scratch)
{
    if (!run->weighed)
        weigh_run(run, false, scratch);
    LK_ASSERT(!lk_run_is_list(run) ||
              run->total == lk_run_total_through(run, LK_RANK_BOTTOM, INT32_MAX, scratch));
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

double lk_run_mean_gap(lk_run *run, lk_scratch scratch)
{
    lk_weight_sums sums = weigh_run(run, true, scratch);
    return LK_LN2 * (double)sums.surprise / (double)sums.mass;
}

double lk_run_entropy(lk_run *run, lk_scratch scratch)
{
    double mean_gap = lk_run_mean_gap(run, scratch);
    return mean_gap + lk_log_total(run->total);
}

/* One pass is enough: the best logit is within sqrt(n) deviations of the mean, so measuring from
 * it cancels at most 22 of a double's 53 bits. */
double lk_run_deviation(lk_run *run, lk_scratch scratch)
{
    float *buffer = lk_take_chunk(&scratch, run);
    lk_moments all = {0};
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, -FLT_MAX, buffer);
        double sums[2];
        run->kernels->spread(span.values, span.n, run->best, sums);
        size_t count = run->kernels->count(span.values, span.n, -FLT_MAX);
        all = lk_merge_moments(all, (lk_moments){count, sums[0], sums[1]});
    }
    run->count = all.count;
    run->counted = true;
    double mean = all.gaps / (double)all.count;
    double variance = all.squares / (double)all.count - mean * mean;
    return variance > 0 ? sqrt(variance) : 0;
}

void lk_to_probabilities(const lk_run *run, const float *logits, size_t n, float *probs)
{
    lk_weigh(run->kernels, logits, n, &run->scale, probs);
    run->kernels->quantize(probs, n, probs);
    run->kernels->normalize(probs, n, 0, (float)(LK_WEIGHT_ONE / (double)run->total), probs);
}
