/* llama.cpp at its best: a chain of only the samplers in use, in its own order, with its timers
 * off and its candidate array allocated once. Filling that array is part of each step. */
#include "bench.h"

#include <llama.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    const bench_case *c;
    struct llama_sampler *chain;
    llama_token_data *candidates;
    int32_t *text, next_in_text, token;
} llama_rival;

/* Version 1.0.0 gave the penalties a size of vocabulary, and took the size of context from DRY. */
#ifdef LLAMA_DRY_MAX_SEQ_BREAKERS
#define PENALTIES(vocab, ...) llama_sampler_init_penalties(vocab, __VA_ARGS__)
#define DRY(context, ...) llama_sampler_init_dry(NULL, __VA_ARGS__)
#else
#define PENALTIES(vocab, ...) llama_sampler_init_penalties(__VA_ARGS__)
#define DRY(context, ...) llama_sampler_init_dry(NULL, context, __VA_ARGS__)
#endif

static void add_edits(const bench_case *c, struct llama_sampler *chain)
{
    int32_t history = (int32_t)c->workload->history;
    float repetition = (float)bench_setting(c, LK_REPETITION_PENALTY);
    float dry = (float)bench_setting(c, LK_DRY_MULTIPLIER);
    if (repetition != 1)
        llama_sampler_chain_add(chain, PENALTIES((int32_t)c->vocab, history, repetition,
                                                 (float)bench_setting(c, LK_FREQUENCY_PENALTY),
                                                 (float)bench_setting(c, LK_PRESENCE_PENALTY)));
    if (dry > 0) /* it needs a vocabulary only to spell breakers */
        llama_sampler_chain_add(chain, DRY(history, dry, (float)bench_setting(c, LK_DRY_BASE),
                                           (int32_t)bench_setting(c, LK_DRY_ALLOWED_LENGTH),
                                           history, NULL, 0));
}

static void add_stages(const bench_case *c, struct llama_sampler *chain)
{
    float sigmas = (float)bench_setting(c, LK_TOP_N_SIGMA), k = (float)bench_setting(c, LK_TOP_K),
          typical = (float)bench_setting(c, LK_TYPICAL_P),
          top_p = (float)bench_setting(c, LK_TOP_P), min_p = (float)bench_setting(c, LK_MIN_P),
          xtc = (float)bench_setting(c, LK_XTC_PROBABILITY),
          threshold = (float)bench_setting(c, LK_XTC_THRESHOLD),
          temperature = (float)bench_setting(c, LK_TEMPERATURE),
          range = (float)bench_setting(c, LK_DYNATEMP_RANGE);
    struct llama_sampler *stages[] = {
        sigmas > 0 ? llama_sampler_init_top_n_sigma(sigmas) : NULL,
        k > 0 ? llama_sampler_init_top_k((int32_t)k) : NULL,
        typical < 1 ? llama_sampler_init_typical(typical, 0) : NULL,
        top_p < 1 ? llama_sampler_init_top_p(top_p, 0) : NULL,
        min_p > 0 ? llama_sampler_init_min_p(min_p, 0) : NULL,
        xtc > 0 ? llama_sampler_init_xtc(xtc, threshold, 0, 1) : NULL,
        range > 0 || (temperature != 1 && temperature != 0)
            ? llama_sampler_init_temp_ext(temperature, range, 1)
            : NULL,
        temperature == 0 ? llama_sampler_init_greedy() : llama_sampler_init_dist(1),
    };
    for (size_t i = 0; i < BENCH_COUNT(stages); i++)
        if (stages[i])
            llama_sampler_chain_add(chain, stages[i]);
}

static struct llama_sampler *new_chain(const bench_case *c)
{
    struct llama_sampler *chain =
        llama_sampler_chain_init((llama_sampler_chain_params){.no_perf = true});
    add_edits(c, chain);
    add_stages(c, chain);
    return chain;
}

static void *open_llama(const bench_case *c)
{
    llama_rival *l = bench_alloc(1, sizeof *l);
    l->c = c;
    l->candidates = bench_alloc(c->vocab, sizeof *l->candidates);
    l->text = bench_tokens(c, c->workload->history + c->turns);
    l->chain = new_chain(c);
    return l;
}

static void prepare_prompt(void *state, size_t turn)
{
    (void)turn;
    llama_rival *l = state;
    llama_sampler_free(l->chain);
    l->chain = new_chain(l->c);
}

static lk_status run_prompt(void *state)
{
    llama_rival *l = state;
    for (size_t i = 0; i < l->c->workload->history; i++)
        llama_sampler_accept(l->chain, l->text[i]);
    return LK_OK;
}

static void prepare_step(void *state, size_t turn)
{
    llama_rival *l = state;
    const bench_case *c = l->c;
    if (turn == 0 && c->workload->history) {
        prepare_prompt(l, turn);
        run_prompt(l);
    }
    l->next_in_text = l->text[c->workload->history + turn];
    /* Applying a bitmask is xgrammar's part of the work, and is timed as such. */
    for (size_t i = 0; c->row.allowed && i < c->vocab; i++)
        c->floats[i] = bench_allowed(&c->row, i) ? c->floats[i] : -INFINITY;
}

static lk_status run_step(void *state)
{
    llama_rival *l = state;
    const float *restrict row = l->c->floats;
    llama_token_data *restrict candidates = l->candidates;
    llama_token vocab = (llama_token)l->c->vocab;
    for (llama_token id = 0; id < vocab; id++)
        candidates[id] = (llama_token_data){id, row[id], 0};
    llama_token_data_array array = {l->candidates, l->c->vocab, -1, false};
    llama_sampler_apply(l->chain, &array);
    l->token = array.data[array.selected].id;
    llama_sampler_accept(l->chain, l->c->workload->history ? l->next_in_text : l->token);
    return LK_OK;
}

static bool check_step(void *state, size_t turn)
{
    const llama_rival *l = state;
    return bench_could_draw(l->c, turn, l->token);
}

/* The history went in if it now lowers the logit of its last token. */
static bool check_prompt(void *state, size_t turn)
{
    (void)turn;
    const llama_rival *l = state;
    llama_token_data last = {l->text[l->c->workload->history - 1], 1, 0};
    llama_token_data_array array = {&last, 1, -1, false};
    llama_sampler_apply(l->chain, &array);
    return last.logit < 1;
}

static void close_llama(void *state)
{
    llama_rival *l = state;
    llama_sampler_free(l->chain);
    free(l->candidates);
    free(l->text);
    free(l);
}

static const bench_contestant stepping = {"llama.cpp", open_llama, prepare_step, run_step,
                                          NULL,        check_step, close_llama};
BENCH_RIVAL(stepping)

static const bench_contestant accepting = {
    "llama.cpp-accept", open_llama, prepare_prompt, run_prompt, NULL, check_prompt, close_llama};
BENCH_RIVAL(accepting)
