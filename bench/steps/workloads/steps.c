/* Whole steps: the public call from raw logits to a token, with accept. */
#include "bench.h"

#include <logitkit/trace.h>

enum { TOP_N = 20, LIST_LENGTH = 1000 };

/* ---- What else a step can report ---- */

static lk_status with_logprobs(bench_job *j, lk_logprobs_mode mode)
{
    lk_logprobs logprobs = {.size = sizeof logprobs,
                            .mode = mode,
                            .top_n = TOP_N,
                            .top_ids = bench_ids(j, TOP_N),
                            .top_logprobs = bench_values(j, TOP_N)};
    lk_status status = lk_sample_logprobs(j->sampler, &j->row, j->workspace, &j->token, &logprobs);
    j->value = (double)logprobs.rank - logprobs.logprob;
    j->id_count = j->value_count = logprobs.top_count;
    return status == LK_OK ? lk_sampler_accept(j->sampler, j->token) : status;
}

static lk_status raw_logprobs(bench_job *j)
{
    return with_logprobs(j, LK_LOGPROBS_RAW);
}

static lk_status processed_logprobs(bench_job *j)
{
    return with_logprobs(j, LK_LOGPROBS_PROCESSED);
}

static lk_status survivors(bench_job *j)
{
    size_t count = 0;
    lk_status status = lk_survivors(j->sampler, &j->row, j->workspace, bench_ids(j, 0),
                                    bench_values(j, 0), TOP_N, &count);
    j->id_count = j->value_count = count < TOP_N ? count : TOP_N;
    j->value = (double)count;
    return status;
}

static lk_status entropy(bench_job *j)
{
    return lk_entropy(j->sampler, &j->row, j->workspace, &j->value);
}

static lk_status edited(bench_job *j)
{
    return lk_edited(j->sampler, &j->row, j->workspace, bench_values(j, j->vocab));
}

static lk_status distribution(bench_job *j)
{
    return lk_distribution(j->sampler, &j->row, j->workspace, bench_values(j, j->vocab));
}

static bool make_trace(bench_job *j)
{
    lk_trace *t = j->state = bench_alloc(j, 1, sizeof *t);
    *t = (lk_trace){sizeof *t, .n = TOP_N, .tokens = bench_alloc(j, TOP_N, sizeof *t->tokens)};
    return true;
}

static lk_status trace(bench_job *j)
{
    lk_trace *t = j->state;
    lk_status status = lk_sample_trace(j->sampler, &j->row, j->workspace, t);
    if (status == LK_OK) {
        const lk_trace_phase *last = &t->phases[t->phase_count - 1];
        j->value = (double)last->survivors + last->entropy;
        j->token = t->tokens[0].id;
    }
    return status;
}

/* ---- Lists ---- */

static const int32_t *random_ids(bench_job *j)
{
    int32_t *ids = bench_alloc(j, LIST_LENGTH, sizeof *ids);
    uint64_t random = 3;
    for (size_t i = 0; i < LIST_LENGTH; i++)
        ids[i] = (int32_t)(bench_random(&random) % j->vocab);
    return ids;
}

static bool set_bias(bench_job *j)
{
    float bias[300]; /* the most that OpenAI's API takes */
    for (size_t i = 0; i < BENCH_COUNT(bias); i++)
        bias[i] = (float)(i % 9) - 4;
    return lk_sampler_set_bias(j->sampler, random_ids(j), bias, BENCH_COUNT(bias)) == LK_OK;
}

/* A watermark's green list: a quarter of the tokens. */
static bool set_dense_bias(bench_job *j)
{
    uint64_t random = 3;
    float *bias = bench_alloc(j, j->vocab, sizeof *bias);
    for (size_t id = 0; id < j->vocab; id++)
        bias[id] = bench_random(&random) % 4 ? 0 : 2;
    return lk_sampler_set_dense_bias(j->sampler, bias) == LK_OK;
}

static bool set_allowed(bench_job *j)
{
    return lk_sampler_set_allowed(j->sampler, random_ids(j), LIST_LENGTH) == LK_OK;
}

static bool set_stop_tokens(bench_job *j)
{
    return lk_sampler_set_stop_tokens(j->sampler, random_ids(j), 8) == LK_OK;
}

/* Only the stop tokens are allowed, so that every step runs twice. */
static bool set_dead_end(bench_job *j)
{
    return set_stop_tokens(j) && lk_sampler_set_allowed(j->sampler, random_ids(j), 8) == LK_OK;
}

static bool set_source(bench_job *j)
{
    return lk_sampler_set_source(j->sampler, j->rows->text, 8192) == LK_OK;
}

/* Phrases of 1 to 4 tokens, cut from the text. */
static bool set_phrases(bench_job *j)
{
    size_t lengths[LIST_LENGTH];
    for (size_t i = 0; i < LIST_LENGTH; i++)
        lengths[i] = i % 4 + 1;
    return lk_sampler_set_banned_sequences(j->sampler, j->rows->text, lengths, LIST_LENGTH) ==
           LK_OK;
}

#define DRY "dry_multiplier=0.8 "
#define NGRAM "no_repeat_ngram_size=4 "

/* clang-format off */
static const bench_workload steps[] = {
    {{"greedy", bench_step}, "medium", "temperature=0"},
    {{"chat", bench_step}, "medium", BENCH_CHAT},

    /* Edits and bans. */
    {{"penalties_64", bench_step}, "medium", BENCH_CHAT BENCH_PENALTIES "penalty_window=64", 64, "chat, penalties over 64 tokens"},
    {{"penalties_8k", bench_step}, "medium", BENCH_CHAT BENCH_PENALTIES "penalty_window=8192", 8192, "chat, penalties over 8,192 tokens"},
    {{"penalties_80k", bench_step}, "medium", BENCH_CHAT BENCH_PENALTIES "penalty_window=81920", 81920, "chat, penalties over 81,920 tokens", .twin = "penalties_8k", .at_most = 1.5},
    {{"penalties_top_p", bench_step}, "broad", "top_p=0.9 " BENCH_PENALTIES "penalty_window=8192", 8192},
    {{"dry", bench_step}, "medium", BENCH_CHAT DRY "dry_window=8192", 8192},
    {{"ngram", bench_step}, "medium", BENCH_CHAT NGRAM, 8192},
    {{"ngram_dry", bench_step}, "medium", BENCH_CHAT NGRAM DRY "dry_window=8192", 8192, "chat, DRY and 4-gram blocking"},
    {{"bitmask_1", bench_step}, "medium", BENCH_CHAT, 0, "chat, a grammar that allows 1%", .allowed = 0.01},
    {{"bitmask_99", bench_step}, "medium", BENCH_CHAT, 0, "chat, a grammar that allows 99%", .allowed = 0.99},
    {{"bias", bench_step, set_bias}, "medium", BENCH_CHAT},
    {{"dense_bias", bench_step, set_dense_bias}, "medium", BENCH_CHAT},
    {{"source_ngram", bench_step, set_source}, "medium", BENCH_CHAT "source_ngram_size=4", 64},
    {{"banned_sequences", bench_step, set_phrases}, "medium", BENCH_CHAT, 64},
    {{"allowed_ids", bench_step, set_allowed}, "medium", BENCH_CHAT},
    {{"min_tokens", bench_step, set_stop_tokens}, "medium", BENCH_CHAT "min_tokens=1000"},
    {{"bans_yield", bench_step, set_dead_end}, "medium", BENCH_CHAT "min_tokens=1000 bans_yield=1"},

    /* Stages, each alone. */
    {{"top_k", bench_step}, "medium", "top_k=40", 0, "top-k 40"},
    {{"min_p", bench_step}, "medium", "min_p=0.05", 0, "min-p 0.05"},
    {{"top_p", bench_step}, "narrow,medium,broad,flat", "top_p=0.9", 0, "top-p 0.9"},
    {{"top_p_joint", bench_step}, "broad", "top_k=40 top_p=0.9 top_p_joint=1"},
    {{"typical", bench_step}, "broad", "typical_p=0.9", 0, "typical-p 0.9"},
    {{"top_n_sigma", bench_step}, "medium", "top_n_sigma=1"},
    {{"epsilon", bench_step}, "broad", "epsilon_cutoff=3e-4"},
    {{"eta", bench_step}, "broad", "eta_cutoff=3e-4"},
    {{"xtc", bench_step}, "medium", "xtc_probability=1"},
    {{"dynatemp", bench_step}, "broad", "dynatemp_range=0.5"},
    {{"mirostat_1", bench_step}, "broad", "mirostat=1"},
    {{"mirostat_2", bench_step}, "broad", "mirostat=2"},
    {{"draw", bench_step}, "narrow,broad", "", 0, "a draw with no cut"},

    {{"logprobs", raw_logprobs}, "medium", BENCH_CHAT, 0, "chat with the top 20 logprobs"},
    {{"logprobs_processed", processed_logprobs}, "medium", BENCH_CHAT},
    {{"survivors", survivors}, "broad", "top_p=0.9"},
    {{"entropy", entropy}, "broad"},
    {{"edited", edited}, "medium", BENCH_PENALTIES, 64},
    {{"distribution", distribution}, "broad", "top_p=0.9"},
    {{"trace", trace, make_trace}, "medium", BENCH_CHAT BENCH_PENALTIES, 64},

    /* For --set and --preset, which start from the library's defaults. */
    {{"custom", bench_step}, "narrow,medium,broad", "transformers", 1024},
};
/* clang-format on */
BENCH_WORKLOADS(steps)
