/* llama.cpp 1.0.0 at its best: a chain of only the samplers in use, in its own order, with its
 * timers off and its candidate array allocated once. Filling that array is part of each step. */
#include "bench.h"

#include <llama.h>
#include <math.h>

typedef struct {
    struct llama_sampler *chain;
    llama_token_data candidates[];
} llama_rival;

static float setting(const bench_job *j, const char *name)
{
    return (float)bench_setting(j, name);
}

static int32_t window(const bench_job *j, const char *name)
{
    return setting(j, name) < 0 ? (int32_t)(j->history + j->turns) : (int32_t)setting(j, name);
}

static struct llama_sampler *new_chain(const bench_job *j)
{
    const float repetition = setting(j, "repetition_penalty"), dry = setting(j, "dry_multiplier"),
                frequency = setting(j, "frequency_penalty"),
                presence = setting(j, "presence_penalty"), sigmas = setting(j, "top_n_sigma"),
                k = setting(j, "top_k"), typical = setting(j, "typical_p"),
                top_p = setting(j, "top_p"), min_p = setting(j, "min_p"),
                xtc = setting(j, "xtc_probability"), temperature = setting(j, "temperature"),
                range = setting(j, "dynatemp_range");
    struct llama_sampler *samplers[] = {
        repetition != 1 || frequency != 0 || presence != 0
            ? llama_sampler_init_penalties((int32_t)j->vocab, window(j, "penalty_window"),
                                           repetition, frequency, presence)
            : NULL,
        /* It needs a vocabulary only to spell breakers. */
        dry > 0 ? llama_sampler_init_dry(NULL, dry, setting(j, "dry_base"),
                                         (int32_t)setting(j, "dry_allowed_length"),
                                         window(j, "dry_window"), NULL, 0)
                : NULL,
        sigmas > 0 ? llama_sampler_init_top_n_sigma(sigmas) : NULL,
        k > 0 ? llama_sampler_init_top_k((int32_t)k) : NULL,
        typical < 1 ? llama_sampler_init_typical(typical, 0) : NULL,
        top_p < 1 ? llama_sampler_init_top_p(top_p, 0) : NULL,
        min_p > 0 ? llama_sampler_init_min_p(min_p, 0) : NULL,
        xtc > 0 ? llama_sampler_init_xtc(xtc, setting(j, "xtc_threshold"), 0, 1) : NULL,
        range > 0 || (temperature != 1 && temperature != 0)
            ? llama_sampler_init_temp_ext(temperature, range, 1)
            : NULL,
        temperature == 0 ? llama_sampler_init_greedy() : llama_sampler_init_dist(1),
    };
    struct llama_sampler *chain =
        llama_sampler_chain_init((llama_sampler_chain_params){.no_perf = true});
    for (size_t i = 0; i < BENCH_COUNT(samplers); i++)
        if (samplers[i])
            llama_sampler_chain_add(chain, samplers[i]);
    return chain;
}

#define KNOWN                                                                                     \
    "repetition_penalty frequency_penalty presence_penalty penalty_window dry_multiplier "        \
    "dry_base dry_allowed_length dry_window top_n_sigma top_k typical_p top_p min_p temperature " \
    "xtc_probability xtc_threshold dynatemp_range"

/* It has no n-gram blocking, so beside DRY with that it is charged for DRY alone. */
static bool open_llama(bench_job *j)
{
    if (!bench_is_step(j, setting(j, "dry_multiplier") > 0 ? KNOWN " no_repeat_ngram_size" : KNOWN))
        return false;
    llama_rival *l = j->state = bench_alloc(j, 1, sizeof *l + j->vocab * sizeof *l->candidates);
    l->chain = new_chain(j);
    return true;
}

static void close_llama(bench_job *j)
{
    llama_sampler_free(((llama_rival *)j->state)->chain);
}

static void prepare_llama(bench_job *j)
{
    llama_rival *l = j->state;
    if (j->turn == 0 && j->history) {
        close_llama(j);
        l->chain = new_chain(j);
        for (size_t i = 0; i < j->history; i++)
            llama_sampler_accept(l->chain, j->text[i]);
    }
    /* It is not charged for applying a grammar's bitmask. */
    for (size_t i = 0; j->row.allowed && i < j->vocab; i++)
        j->floats[i] = bench_allowed(&j->row, i) ? j->floats[i] : -INFINITY;
}

static lk_status call_llama(bench_job *j)
{
    llama_rival *l = j->state;
    const float *restrict row = j->floats;
    llama_token_data *restrict candidates = l->candidates;
    for (llama_token id = 0, vocab = (llama_token)j->vocab; id < vocab; id++)
        candidates[id] = (llama_token_data){id, row[id], 0};
    llama_token_data_array array = {l->candidates, j->vocab, -1, false};
    llama_sampler_apply(l->chain, &array);
    j->token = array.data[array.selected].id;
    llama_sampler_accept(l->chain, j->history ? j->text[j->history + j->turn] : j->token);
    return LK_OK;
}

static const bench_contestant llama = {"llama.cpp",       call_llama,  open_llama,  prepare_llama,
                                       bench_check_token, close_llama, .peer = true};
BENCH_RIVAL(llama)
