/* The portable backend against the loops that an engine would otherwise write, and against its own
 * read floor. It needs only libc, so that it runs in WebAssembly too. It prints CSV. */
#include "floors/floors.h"

#include <logitkit/logitkit.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { VOCAB = 128256, ROWS = 16, TURNS = 20 * ROWS, TOP_K = 40 };
#define TOP_P 0.9f

#ifdef __wasm__
#define BUILD "WebAssembly"
#else
#define BUILD "native"
#endif
#ifdef __clang__
#define COMPILER "clang %d", __clang_major__
#else
#define COMPILER "gcc %d", __GNUC__
#endif

typedef struct {
    float weight;
    int32_t token;
} candidate;

static float rows[ROWS][VOCAB], weights[VOCAB];
static _Alignas(64) float row[VOCAB];
static candidate candidates[VOCAB];

static void require(bool holds, const char *what)
{
    if (!holds) {
        (void)fprintf(stderr, "failed: %s\n", what);
        exit(EXIT_FAILURE);
    }
}
#define MUST(call) require((call) == LK_OK, #call)

/* Above 0, and below 1. */
static float uniform(void)
{
    static uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return ((float)(state >> 41) + 0.5f) * 0x1p-23f;
}

/* z = 15 - slope * ln(rank) + noise, shuffled. */
static void make_rows(float slope)
{
    for (size_t r = 0; r < ROWS; r++) {
        for (size_t i = 0; i < VOCAB; i++) {
            float noise = 0.3f * sqrtf(-2 * logf(uniform())) * cosf(6.2831853f * uniform());
            size_t place = (size_t)((double)uniform() * (double)(i + 1));
            rows[r][i] = rows[r][place];
            rows[r][place] = 15 - slope * logf((float)(i + 1)) + noise;
        }
    }
}

/* ---- The yardsticks. Each returns its token. ---- */

static int32_t read_floor(void)
{
    return portable_passes.maximum(row, VOCAB) > 0 ? 0 : -1;
}

static float weigh(void)
{
    float best = -INFINITY, total = 0;
    for (size_t i = 0; i < VOCAB; i++)
        best = row[i] > best ? row[i] : best;
    for (size_t i = 0; i < VOCAB; i++)
        total += weights[i] = expf(row[i] - best);
    return total;
}

static int32_t plain_draw(void)
{
    float left = weigh() * uniform();
    int32_t token = 0;
    while (token < VOCAB - 1 && (left -= weights[token]) > 0)
        token++;
    return token;
}

static int heavier_first(const void *a, const void *b)
{
    float first = ((const candidate *)a)->weight, second = ((const candidate *)b)->weight;
    return (first < second) - (first > second);
}

/* As llama2.c does, it sorts only the tokens that are heavy enough to be in the nucleus. */
static int32_t plain_top_p(void)
{
    const float total = weigh(), least = total * (1 - TOP_P) / (VOCAB - 1);
    size_t n = 0, kept = 0;
    for (int32_t token = 0; token < VOCAB; token++)
        if (weights[token] >= least)
            candidates[n++] = (candidate){weights[token], token};
    qsort(candidates, n, sizeof *candidates, heavier_first);
    float sum = 0;
    while (kept < n && sum < TOP_P * total)
        sum += candidates[kept++].weight;
    float left = sum * uniform();
    size_t i = 0;
    while (i + 1 < kept && (left -= candidates[i].weight) > 0)
        i++;
    return candidates[i].token;
}

/* ---- Timing ---- */

static const struct step {
    const char *name, *target;
    int32_t (*yardstick)(void);
    float slope;
    double top_k, top_p, min_p, temperature;
} steps[] = {
    {"greedy", "≤ 2.5", read_floor, 1.6f, 0, 1, 0, 0},
    {"chat", "≤ 2.5", read_floor, 1.6f, TOP_K, 0.95, 0.05, 0.8},
    {"plain draw", "≥ 1.5", plain_draw, 1.6f, 0, 1, 0, 1},
    {"top_p 0.9, broad", "≥ 5", plain_top_p, 1.18f, 0, TOP_P, 0, 1},
};

static lk_sampler *sampler_for(const struct step *step)
{
    lk_sampler *sampler;
    MUST(lk_sampler_create(VOCAB, 1, &sampler));
    MUST(lk_sampler_preset(sampler, "llama.cpp"));
    MUST(lk_sampler_set(sampler, LK_TOP_K, step->top_k));
    MUST(lk_sampler_set(sampler, LK_TOP_P, step->top_p));
    MUST(lk_sampler_set(sampler, LK_MIN_P, step->min_p));
    MUST(lk_sampler_set(sampler, LK_TEMPERATURE, step->temperature));
    return sampler;
}

static int32_t take_step(lk_sampler *sampler, const float *logits, lk_workspace *ws)
{
    int32_t token;
    MUST(lk_sample(sampler, &(lk_row){.logits = logits, .count = VOCAB}, ws, &token));
    MUST(lk_sampler_accept(sampler, token));
    return token;
}

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Long enough for a WebAssembly engine to optimise both sides. */
static void warm_up(const struct step *step, lk_workspace *ws)
{
    lk_sampler *sampler = sampler_for(step);
    memcpy(row, rows[0], sizeof row);
    for (double start = microseconds(); microseconds() - start < 5e5;)
        require(take_step(sampler, row, ws) >= 0 && step->yardstick() >= 0, "a token");
    lk_sampler_destroy(sampler);
}

static void measure(const struct step *step, size_t turns, lk_workspace *ws)
{
    make_rows(step->slope);
    lk_sampler *sampler = sampler_for(step), *reference = sampler_for(step);
    static double ours[TURNS], theirs[TURNS];
    static int32_t tokens[TURNS];
    MUST(lk_backend_select("portable"));
    if (turns > 1)
        warm_up(step, ws);
    for (size_t turn = 0; turn < turns; turn++) {
        memcpy(row, rows[turn % ROWS], sizeof row);
        double start = microseconds();
        tokens[turn] = take_step(sampler, row, ws);
        ours[turn] = microseconds() - start;

        memcpy(row, rows[turn % ROWS], sizeof row);
        start = microseconds();
        int32_t token = step->yardstick();
        theirs[turn] = microseconds() - start;
        require(token >= 0 && token < VOCAB, "the yardstick's answer");
    }
    MUST(lk_backend_select("scalar"));
    for (size_t turn = 0; turn < turns; turn++)
        require(take_step(reference, rows[turn % ROWS], ws) == tokens[turn], "scalar's token");
    lk_sampler_destroy(reference);
    lk_sampler_destroy(sampler);
    if (turns == 1)
        return;

    qsort(ours, turns, sizeof *ours, ascending);
    qsort(theirs, turns, sizeof *theirs, ascending);
    const double median = ours[turns / 2], other = theirs[turns / 2];
    printf(BUILD " by " COMPILER);
    printf(",\"%s\",%f,%f,", step->name, median, ours[turns * 99 / 100]);
    if (step->yardstick == read_floor)
        printf("%f,%s,,\n", median / other, step->target);
    else
        printf(",,%f,%s\n", other / median, step->target);
}

int main(int argc, char **argv)
{
    const bool once = argc == 2 && strcmp(argv[1], "--once") == 0;
    require(argc == 1 || once, "the only option is --once, which checks the answers");
    if (!once)
        puts("build,step,µs,p99,R,R target,times plain C,times plain C target");
    lk_workspace *ws;
    MUST(lk_workspace_create(VOCAB, &ws));
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        measure(&steps[i], once ? 1 : TURNS, ws);
    lk_workspace_destroy(ws);
    return 0;
}
