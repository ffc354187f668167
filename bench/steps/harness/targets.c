/* The project's speed targets for a step. They hold on warm float32 rows of the usual size, with a
 * workload's own settings and a backend that has vectors of its own. */
#include "harness.h"

#include <string.h>

static const struct target {
    const char *workload, *rows;
    bench_role floor;
    double limit, avx512_limit; /* the first is for AVX2 and NEON */
} targets[] = {
    {"greedy", "medium", READ_FLOOR, 1.2, 1.3},
    {"chat", "medium", READ_FLOOR, 1.5, 1.7},
    {"penalties_8k", "medium", READ_FLOOR, 1.9, 2.1},
    {"ngram_dry", "medium", READ_FLOOR, 1.9, 2.1},
    {"bitmask_1", "medium", READ_FLOOR, 1.9, 2.1},
    {"bitmask_99", "medium", READ_FLOOR, 1.9, 2.1},
    {"top_p", "narrow", READ_FLOOR, 3, 3.5},
    {"top_p", "medium", EXP_FLOOR, 0.9, 1.1},
    {"top_p", "broad", EXP_FLOOR, 2.2, 2.2},
    {"top_p", "flat", EXP_FLOOR, 2.7, 2.7},
    {"draw", "narrow", EXP_FLOOR, 0.8, 0.9},
    {"draw", "broad", EXP_FLOOR, 1.3, 1.3},
    {"lk_softmax", "broad", EXP_FLOOR, 1.4, 1.5},
    {"logprobs", "medium", EXP_FLOOR, 1.3, 1.35},
    {"lk_top_k_1000", "medium", READ_FLOOR, 5, 6},
};

static const struct target *target_for(const bench_case *c)
{
    for (size_t i = 0; i < BENCH_COUNT(targets); i++)
        if (!strcmp(targets[i].workload, c->workload->code.name) &&
            !strcmp(targets[i].rows, c->rows))
            return &targets[i];
    return NULL;
}

bool has_target(const bench_case *c)
{
    return target_for(c) || c->workload->at_most;
}

/* No peer may be faster, and the engines must be far slower. vLLM's targets are for its cuts. */
static double times_wanted(const bench_case *c, const char *peer)
{
    const char *settings = c->workload->settings;
    const bool cuts = settings && strstr(settings, "top_");
    if (!target_for(c))
        return 1;
    return !strcmp(peer, "llama.cpp")      ? 10
           : !strcmp(peer, "vLLM") && cuts ? 15
           : !strcmp(peer, "vLLM's cut")   ? 5
                                           : 1;
}

double target_of(const bench_case *c, const bench_contestant *against, bench_role role)
{
    if (role == TWIN)
        return c->workload->at_most;
    if (c->cold || c->dtype != LK_F32 || c->vocab != USUAL_VOCAB || !strcmp(c->backend, "scalar") ||
        !strcmp(c->backend, "portable"))
        return 0;
    if (role == RIVAL)
        return against->peer ? times_wanted(c, against->name) : 0;
    const struct target *t = target_for(c);
    if (!t || t->floor != role)
        return 0;
    return strcmp(c->backend, "avx512") ? t->limit : t->avx512_limit;
}
