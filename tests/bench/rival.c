/* A user's sampler. It applies the repetition penalty and then temperature, before min-p, and gives
 * the least likely token that survives: the one most likely to be wrong in another order.
 * With -DLOOSE, its cut is ten times too low. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static double temperature, min_p, penalty;

bool rival_configure(const char *const *names, const double *values, size_t n)
{
    temperature = penalty = 1;
    min_p = 0;
    for (size_t i = 0; i < n; i++) {
        double *setting = !strcmp(names[i], "temperature")          ? &temperature
                          : !strcmp(names[i], "min_p")              ? &min_p
                          : !strcmp(names[i], "repetition_penalty") ? &penalty
                                                                    : NULL;
        if (!setting)
            return false;
        *setting = values[i];
    }
#ifdef LOOSE
    min_p /= 10;
#endif
    return true;
}

int32_t rival_sample(float *logits, size_t count, const int32_t *history, size_t length)
{
    bool *seen = calloc(count, sizeof *seen);
    for (size_t i = 0; i < length; i++)
        seen[history[i]] = true;
    size_t best = 0;
    for (size_t i = 0; i < count; i++) {
        if (seen[i])
            logits[i] = (float)(logits[i] > 0 ? logits[i] / penalty : logits[i] * penalty);
        best = logits[i] > logits[best] ? i : best;
    }
    free(seen);
    const double least = logits[best] + temperature * log(min_p);
    size_t worst = best;
    for (size_t i = 0; i < count; i++)
        worst = logits[i] >= least && logits[i] < logits[worst] ? i : worst;
    return (int32_t)worst;
}
