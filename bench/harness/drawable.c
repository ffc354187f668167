/* Judges a rival's token against the library's survivors. */
#include "harness.h"

#include <math.h>
#include <stdlib.h>

/* Rivals sum probabilities in float32, which moves a wide cut a little. */
#define SLACK 0.13f

static float *edited, *probs;
static bool *drawable; /* turns by vocabulary */

static void mark_turn(const bench_case *c, bool *marks)
{
    float least = INFINITY, greatest = -INFINITY;
    for (size_t i = 0; i < c->vocab; i++) {
        least = probs[i] > 0 && edited[i] < least ? edited[i] : least;
        greatest = probs[i] > 0 && edited[i] > greatest ? edited[i] : greatest;
    }
    for (size_t i = 0; i < c->vocab; i++)
        marks[i] = edited[i] >= least - SLACK && edited[i] <= greatest + SLACK;
}

static void mark_all(const bench_case *c)
{
    size_t history = c->workload->history;
    drawable = bench_alloc(c->turns * c->vocab, sizeof *drawable);
    edited = bench_alloc(c->vocab, sizeof *edited);
    probs = bench_alloc(c->vocab, sizeof *probs);
    int32_t *text = bench_tokens(c, history + c->turns);
    lk_sampler *sampler = bench_sampler(c);
    /* llama.cpp, the only rival with DRY, cannot block n-grams. */
    if (bench_setting(c, LK_DRY_MULTIPLIER) > 0)
        BENCH_MUST(lk_sampler_set(sampler, LK_NO_REPEAT_NGRAM_SIZE, 0));
    BENCH_MUST(lk_sampler_prompt(sampler, text, history));
    for (size_t turn = 0; turn < c->turns; turn++) {
        bench_write_row(c, turn);
        BENCH_MUST(lk_edited(sampler, &c->row, NULL, edited));
        BENCH_MUST(lk_distribution(sampler, &c->row, NULL, probs));
        BENCH_MUST(lk_sampler_accept(sampler, text[history + turn]));
        mark_turn(c, drawable + turn * c->vocab);
    }
    lk_sampler_destroy(sampler);
    free(text);
    free(probs);
    free(edited);
}

bool bench_could_draw(const bench_case *c, size_t turn, int32_t token)
{
    if (!drawable)
        mark_all(c);
    return token >= 0 && (size_t)token < c->vocab && drawable[turn * c->vocab + (size_t)token];
}

void drawable_forget(void)
{
    free(drawable);
    drawable = NULL;
}
