/* Judges a rival's token against the library's survivors. Engines run the stages in different
 * orders, and the token is right if it survives in the case's order or in any engine's. */
#include "harness.h"

#include <math.h>
#include <stdlib.h>

/* In logit. Rivals sum probabilities in float32, which moves a wide cut a little. */
#define SLACK 0.13f

static bool *drawable; /* turns by vocabulary */

/* Only the order: a preset would write the penalties' window too. */
static void take_order(lk_sampler *sampler, const char *engine)
{
    lk_sampler *theirs;
    lk_stage order[BENCH_MOST_SETTINGS];
    size_t n = 0;
    BENCH_MUST(lk_sampler_create(1, 1, &theirs));
    BENCH_MUST(lk_sampler_preset(theirs, engine));
    while (lk_sampler_get_order(theirs, n, &order[n]) == LK_OK)
        n++;
    BENCH_MUST(lk_sampler_set_order(sampler, order, n));
    lk_sampler_destroy(theirs);
}

/* With no engine, the case's own order. A rival's XTC has its own coin and its mirostat its own
 * state, so the judges allow both sides of the coin, and whatever mirostat might keep. */
static lk_sampler *judge(const bench_job *j, const char *engine)
{
    lk_sampler *sampler = bench_sampler(j, j->vocab);
    const double xtc = bench_setting(j, "xtc_probability");
    BENCH_MUST(lk_sampler_set(sampler, LK_XTC_PROBABILITY, engine ? floor(xtc) : ceil(xtc)));
    BENCH_MUST(lk_sampler_set(sampler, LK_MIROSTAT, 0));
    if (engine)
        take_order(sampler, engine);
    /* llama.cpp, which has DRY, cannot block n-grams. */
    if (engine && bench_setting(j, "dry_multiplier") > 0)
        BENCH_MUST(lk_sampler_set(sampler, LK_NO_REPEAT_NGRAM_SIZE, 0));
    BENCH_MUST(lk_sampler_accept_n(sampler, j->text, j->history));
    return sampler;
}

static void mark(const float *edited, const float *probs, size_t vocab, bool *marks)
{
    float least = INFINITY, greatest = -INFINITY;
    for (size_t i = 0; i < vocab; i++) {
        least = probs[i] > 0 && edited[i] < least ? edited[i] : least;
        greatest = probs[i] > 0 && edited[i] > greatest ? edited[i] : greatest;
    }
    for (size_t i = 0; i < vocab; i++)
        marks[i] |= (edited[i] >= least - SLACK) & (edited[i] <= greatest + SLACK);
}

static void mark_all(const bench_job *j)
{
    static const char *const engines[] = {NULL, "transformers", "vllm", "llama.cpp"};
    drawable = allocate(j->turns * j->vocab, sizeof *drawable);
    float *edited = allocate(j->vocab, sizeof(float)), *probs = allocate(j->vocab, sizeof(float));
    for (size_t i = 0; i < BENCH_COUNT(engines); i++) {
        lk_sampler *sampler = judge(j, engines[i]);
        for (size_t turn = 0; turn < j->turns; turn++) {
            case_write_row(turn, false);
            BENCH_MUST(lk_edited(sampler, &j->row, NULL, edited));
            BENCH_MUST(lk_distribution(sampler, &j->row, NULL, probs));
            BENCH_MUST(lk_sampler_accept(sampler, j->text[j->history + turn]));
            mark(edited, probs, j->vocab, drawable + turn * j->vocab);
        }
        lk_sampler_destroy(sampler);
    }
    free(probs);
    free(edited);
}

bool bench_could_draw(const bench_job *j, size_t turn, int32_t token)
{
    if (!drawable)
        mark_all(j);
    return token >= 0 && (size_t)token < j->vocab && drawable[turn * j->vocab + (size_t)token];
}

bool bench_check_token(bench_job *j)
{
    return bench_could_draw(j, j->turn, j->token);
}

void drawable_forget(void)
{
    free(drawable);
    drawable = NULL;
}
