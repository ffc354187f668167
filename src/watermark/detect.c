/* The detector. Without the watermark each token's u is uniform, so -ln(1 - u) is exponential, and
 * the sum over n distinct contexts has the gamma distribution of shape n. */
#include "base/doubles.h"
#include "watermark/noise.h"

#include <math.h>
#include <stdlib.h>

/* The chance that a sum of n exponentials passes x: e^-x times the first n terms of e^x. */
static double gamma_tail(size_t n, double x)
{
    const double too_large = 0x1p900;
    double term = 1, sum = 1, rescalings = 0;
    for (size_t i = 1; i < n && term > sum * 0x1p-60; i++) {
        term *= x / (double)i;
        sum += term;
        if (sum > too_large) {
            term /= too_large;
            sum /= too_large;
            rescalings++;
        }
    }
    return fmin(1, lk_double_exp(lk_double_log(sum) + rescalings * lk_double_log(too_large) - x));
}

/* A hash set of whole contexts, each known by the position after it. 0 is an empty place. */
typedef struct {
    const int32_t *tokens;
    size_t width, mask;
    uint32_t *ends;
} contexts;

/* Adds a context, and says whether it is new. */
static bool add(contexts *seen, size_t end, uint32_t hash)
{
    const int32_t *context = seen->tokens + end - seen->width;
    size_t place = hash & seen->mask;
    for (; seen->ends[place]; place = (place + 1) & seen->mask)
        if (memcmp(seen->tokens + seen->ends[place] - seen->width, context,
                   seen->width * sizeof *context) == 0)
            return false;
    seen->ends[place] = (uint32_t)end;
    return true;
}

lk_status lk_detect_watermark(const lk_watermark *watermark, const int32_t *tokens, size_t n,
                              lk_watermark_evidence *evidence)
{
    lk_status status = lk_watermark_check(watermark);
    if (status == LK_OK)
        status = LK_SIZED_CHECK(evidence, n <= LK_MAX_HISTORY &&
                                              lk_ids_valid(tokens, n, (size_t)INT32_MAX + 1));
    if (status != LK_OK)
        return status;
    contexts seen = {.tokens = tokens, .width = lk_context_width(watermark)};
    while (seen.mask + 1 < 2 * n)
        seen.mask = 2 * seen.mask + 1;
    seen.ends = calloc(seen.mask + 1, sizeof *seen.ends);
    if (!seen.ends)
        return LK_ERR_MEMORY;

    size_t scored = 0;
    double score = 0;
    for (size_t i = 0; i < n; i++) {
        const lk_noise noise = lk_noise_of(watermark->key, seen.width, tokens + i, i);
        /* No two short contexts are alike, as their lengths differ. */
        if (i >= seen.width && !add(&seen, i, noise.counter[0]))
            continue;
        uint32_t bits[LK_NOISE_GROUP];
        lk_noise_bits(&noise, (uint32_t)tokens[i] / LK_NOISE_GROUP, bits);
        score -= lk_double_log(1 - lk_noise_uniform(bits[(uint32_t)tokens[i] % LK_NOISE_GROUP]));
        scored++;
    }
    free(seen.ends);
    evidence->scored = scored;
    evidence->score = score;
    evidence->p_value = gamma_tail(scored, score);
    return LK_OK;
}
