/* Adaptive-p, with llama.cpp's constants. The target moves against the running mean of the accepted
 * tokens' probabilities, so that the mean comes to it. */
#include "sampler/sampler.h"

#define PEAK_LOGIT 5.0f
#define SHARPNESS 10.0f
#define WIDTH 0.3f /* of probability: within it the logit falls as a square, and then as a line */

bool lk_adaptive_is_on(const lk_sampler *s)
{
    return lk_param_of(s, LK_ADAPTIVE_TARGET) >= 0 && lk_param_of(s, LK_MIROSTAT) == 0;
}

static double mean_of(const lk_sampler *s)
{
    double mean = s->state.learnt.values[LK_MEAN_PROBABILITY];
    return isinf(mean) ? lk_param_of(s, LK_ADAPTIVE_TARGET) : mean;
}

double lk_adaptive_next_mean(const lk_sampler *s, double probability)
{
    double decay = lk_param_of(s, LK_ADAPTIVE_DECAY);
    return decay * mean_of(s) + (1 - decay) * probability;
}

void lk_adaptive_transform(const lk_sampler *s, lk_run *run, const lk_list *list,
                           float *probabilities, lk_scratch scratch)
{
    const float target =
        (float)fmin(fmax(2 * lk_param_of(s, LK_ADAPTIVE_TARGET) - mean_of(s), 0), 1);
    float *values = list->logits;
    lk_run_total(run, scratch);
    lk_to_probabilities(run, values, list->n, values);
    for (size_t i = 0; probabilities && i < list->n; i++)
        probabilities[list->ids[i]] = values[i];
    for (size_t i = 0; i < list->n; i++) {
        float distance = fabsf((values[i] - target) * (1 / WIDTH));
        values[i] = PEAK_LOGIT - SHARPNESS * distance * distance / (1 + distance);
    }
}
