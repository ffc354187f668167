/* Whole steps: the public call from raw logits to a token, with accept. */
#include "bench.h"

#include <stdlib.h>
#include <string.h>

enum { TOP_N = 20, LIST_LENGTH = 1000 };

typedef struct step step;

typedef struct {
    lk_status (*call)(step *s);
    void (*set_lists)(step *s); /* optional */
    bool writes_row;
} step_kind;

struct step {
    const bench_case *c;
    const step_kind *kind;
    lk_sampler *sampler;
    lk_workspace *workspace;
    int32_t next_in_text;
    float *row_out, *dense_bias;
    lk_trace *trace;
    struct {
        double entropy;
        size_t count;
        int32_t token, ids[TOP_N];
        float values[TOP_N], logprob;
    } answer;
};

/* With a history, the text goes on in place of the token drawn. Random tokens would repeat
 * nothing, and leave n-gram blocking and DRY with no work. */
static lk_status accept(step *s, lk_status drawn)
{
    if (drawn != LK_OK)
        return drawn;
    return lk_sampler_accept(s->sampler,
                             s->c->workload->history ? s->next_in_text : s->answer.token);
}

static lk_status call_sample(step *s)
{
    return accept(s, lk_sample(s->sampler, &s->c->row, s->workspace, &s->answer.token));
}

static lk_status with_logprobs(step *s, lk_logprobs_mode mode)
{
    lk_logprobs logprobs = {.size = sizeof logprobs,
                            .mode = mode,
                            .top_n = TOP_N,
                            .top_ids = s->answer.ids,
                            .top_logprobs = s->answer.values};
    lk_status status =
        lk_sample_logprobs(s->sampler, &s->c->row, s->workspace, &s->answer.token, &logprobs);
    s->answer.count = logprobs.rank;
    s->answer.logprob = logprobs.logprob;
    return accept(s, status);
}

static lk_status call_raw_logprobs(step *s)
{
    return with_logprobs(s, LK_LOGPROBS_RAW);
}

static lk_status call_processed_logprobs(step *s)
{
    return with_logprobs(s, LK_LOGPROBS_PROCESSED);
}

static lk_status call_survivors(step *s)
{
    return lk_survivors(s->sampler, &s->c->row, s->workspace, s->answer.ids, s->answer.values,
                        TOP_N, &s->answer.count);
}

static lk_status call_entropy(step *s)
{
    return lk_entropy(s->sampler, &s->c->row, s->workspace, &s->answer.entropy);
}

static lk_status call_edited(step *s)
{
    return lk_edited(s->sampler, &s->c->row, s->workspace, s->row_out);
}

static lk_status call_distribution(step *s)
{
    return lk_distribution(s->sampler, &s->c->row, s->workspace, s->row_out);
}

static lk_status call_trace(step *s)
{
    lk_status status = lk_sample_trace(s->sampler, &s->c->row, s->workspace, s->trace);
    if (status == LK_OK) {
        const lk_trace_phase *last = &s->trace->phases[s->trace->phase_count - 1];
        s->answer.count = last->survivors;
        s->answer.entropy = last->entropy;
        s->answer.token = s->trace->tokens[0].id;
    }
    return status;
}

static void make_trace(step *s)
{
    s->trace = bench_alloc(1, sizeof(lk_trace) + TOP_N * sizeof(lk_trace_token));
    *s->trace = (lk_trace){.size = sizeof(lk_trace), .n = TOP_N, .tokens = (void *)(s->trace + 1)};
}

static void random_ids(const step *s, int32_t ids[LIST_LENGTH])
{
    uint64_t random = 3;
    for (size_t i = 0; i < LIST_LENGTH; i++)
        ids[i] = (int32_t)(bench_random(&random) % s->c->vocab);
}

static void set_bias(step *s)
{
    int32_t ids[LIST_LENGTH];
    float bias[LIST_LENGTH];
    random_ids(s, ids);
    for (size_t i = 0; i < LIST_LENGTH; i++)
        bias[i] = (float)(i % 9) - 4;
    BENCH_MUST(lk_sampler_set_bias(s->sampler, ids, bias, 300)); /* the most OpenAI's API takes */
}

/* A watermark's green list: a quarter of the tokens. */
static void set_dense_bias(step *s)
{
    uint64_t random = 3;
    s->dense_bias = bench_alloc(s->c->vocab, sizeof(float));
    for (size_t id = 0; id < s->c->vocab; id++)
        s->dense_bias[id] = bench_random(&random) % 4 ? 0 : 2;
    BENCH_MUST(lk_sampler_set_dense_bias(s->sampler, s->dense_bias));
}

static void set_allowed(step *s)
{
    int32_t ids[LIST_LENGTH];
    random_ids(s, ids);
    BENCH_MUST(lk_sampler_set_allowed(s->sampler, ids, LIST_LENGTH));
}

static void set_stop_tokens(step *s)
{
    int32_t ids[LIST_LENGTH];
    random_ids(s, ids);
    BENCH_MUST(lk_sampler_set_stop_tokens(s->sampler, ids, 8));
}

/* Only the stop tokens are allowed, so that every step runs twice. */
static void set_dead_end(step *s)
{
    int32_t ids[LIST_LENGTH];
    random_ids(s, ids);
    BENCH_MUST(lk_sampler_set_stop_tokens(s->sampler, ids, 8));
    BENCH_MUST(lk_sampler_set_allowed(s->sampler, ids, 8));
}

static void set_source(step *s)
{
    BENCH_MUST(lk_sampler_set_source(s->sampler, s->c->rows->text, 8192));
}

/* Phrases of 1 to 4 tokens, cut from the text. */
static void set_banned_sequences(step *s)
{
    size_t lengths[LIST_LENGTH];
    for (size_t i = 0; i < LIST_LENGTH; i++)
        lengths[i] = i % 4 + 1;
    BENCH_MUST(lk_sampler_set_banned_sequences(s->sampler, s->c->rows->text, lengths, LIST_LENGTH));
}

static const step_kind sample = {.call = call_sample}, raw_logprobs = {.call = call_raw_logprobs},
                       processed_logprobs = {.call = call_processed_logprobs},
                       survivors = {.call = call_survivors}, entropy = {.call = call_entropy},
                       edited = {call_edited, .writes_row = true},
                       distribution = {call_distribution, .writes_row = true},
                       trace = {call_trace, .set_lists = make_trace},
                       bias = {call_sample, .set_lists = set_bias},
                       dense_bias = {call_sample, .set_lists = set_dense_bias},
                       allowed_ids = {call_sample, .set_lists = set_allowed},
                       stop_tokens = {call_sample, .set_lists = set_stop_tokens},
                       dead_end = {call_sample, .set_lists = set_dead_end},
                       source = {call_sample, .set_lists = set_source},
                       banned_sequences = {call_sample, .set_lists = set_banned_sequences};

static void *open_step(const bench_case *c)
{
    size_t history = c->workload->history;
    step *s = bench_alloc(1, sizeof *s);
    s->c = c;
    s->kind = c->workload->detail;
    s->sampler = bench_sampler(c);
    BENCH_MUST(lk_workspace_create(c->vocab, &s->workspace));
    if (s->kind->set_lists)
        s->kind->set_lists(s);
    if (s->kind->writes_row)
        s->row_out = bench_alloc(c->vocab, sizeof(float));

    int32_t *prompt = bench_tokens(c, history);
    BENCH_MUST(lk_sampler_reserve(s->sampler, history + c->turns));
    BENCH_MUST(lk_sampler_prompt(s->sampler, prompt, history));
    free(prompt);
    return s;
}

/* A rewound sampler repeats itself, so every round of turns has the same answers. */
static void prepare_step(void *state, size_t turn)
{
    step *s = state;
    size_t history = s->c->workload->history;
    if (turn == 0)
        BENCH_MUST(lk_sampler_rewind(s->sampler, lk_sampler_length(s->sampler) - history));
    s->next_in_text = bench_token(s->c, history + turn);
    memset(&s->answer, 0, sizeof s->answer);
}

static lk_status run_step(void *state)
{
    step *s = state;
    return s->kind->call(s);
}

static uint64_t digest_step(void *state)
{
    const step *s = state;
    uint64_t digest = bench_digest(0, &s->answer, sizeof s->answer);
    return s->row_out ? bench_digest(digest, s->row_out, s->c->vocab * sizeof(float)) : digest;
}

static void close_step(void *state)
{
    step *s = state;
    lk_sampler_destroy(s->sampler);
    lk_workspace_destroy(s->workspace);
    free(s->row_out);
    free(s->dense_bias);
    free(s->trace);
    free(s);
}

static const bench_contestant subject = {"logitkit",  open_step, prepare_step, run_step,
                                         digest_step, NULL,      close_step};

#define DRY "dry_multiplier=0.8 "
#define NGRAM "no_repeat_ngram_size=4 "
#define ENGINES "llama.cpp transformers"
#define AS(kind) .detail = &(kind), .subject = &subject

/* clang-format off */
static const bench_workload steps[] = {
    {"greedy", "medium", "temperature=0", "baseline vllm " ENGINES, AS(sample)},
    {"chat", "medium", BENCH_CHAT, "baseline vllm highway " ENGINES, AS(sample)},
    {"draw", "broad", "", "vllm " ENGINES, AS(sample)},

    /* Stages, each alone. */
    {"top_k", "medium", "top_k=40", "baseline vllm highway " ENGINES, AS(sample)},
    {"top_p", "broad", "top_p=0.9", "vllm " ENGINES, AS(sample)},
    {"top_p_joint", "broad", "top_k=40 top_p=0.9 top_p_joint=1", AS(sample)},
    {"min_p", "medium", "min_p=0.05", ENGINES, AS(sample)},
    {"typical", "broad", "typical_p=0.9", ENGINES, AS(sample)},
    {"top_n_sigma", "medium", "top_n_sigma=1", "llama.cpp", AS(sample)},
    {"epsilon", "broad", "epsilon_cutoff=3e-4", "transformers", AS(sample)},
    {"eta", "broad", "eta_cutoff=3e-4", "transformers", AS(sample)},
    {"xtc", "medium", "xtc_probability=1", "llama.cpp", AS(sample)},
    {"dynatemp", "broad", "dynatemp_range=0.5", "llama.cpp", AS(sample)},
    {"mirostat_1", "broad", "mirostat=1", AS(sample)},
    {"mirostat_2", "broad", "mirostat=2", AS(sample)},

    /* Edits. */
    {"bias", "medium", BENCH_CHAT, AS(bias)},
    {"dense_bias", "medium", BENCH_CHAT, AS(dense_bias)},
    {"penalties_64", "medium", BENCH_CHAT BENCH_PENALTIES "penalty_window=64", "baseline llama.cpp", 64, AS(sample)},
    {"penalties_8k", "medium", BENCH_CHAT BENCH_PENALTIES "penalty_window=8192", "baseline llama.cpp", 8192, AS(sample)},
    {"penalties_80k", "medium", BENCH_CHAT BENCH_PENALTIES "penalty_window=81920", NULL, 81920, AS(sample)},
    {"penalties_top_p", "broad", "top_p=0.9 " BENCH_PENALTIES "penalty_window=8192", "llama.cpp", 8192, AS(sample)},
    {"dry", "medium", BENCH_CHAT DRY "dry_window=8192", "llama.cpp", 8192, AS(sample)},
    {"dry_worst", "medium", BENCH_CHAT DRY, NULL, 100000, .equal_tokens = true, AS(sample)},

    /* Bans. */
    {"ngram", "medium", BENCH_CHAT NGRAM, "transformers", 8192, AS(sample)},
    {"ngram_dry", "medium", BENCH_CHAT NGRAM DRY "dry_window=8192", "llama.cpp", 8192, AS(sample)},
    {"source_ngram", "medium", BENCH_CHAT "source_ngram_size=4", NULL, 64, AS(source)},
    {"banned_sequences", "medium", BENCH_CHAT, NULL, 64, AS(banned_sequences)},
    {"allowed_ids", "medium", BENCH_CHAT, AS(allowed_ids)},
    {"min_tokens", "medium", BENCH_CHAT "min_tokens=1000", AS(stop_tokens)},
    {"bans_yield", "medium", BENCH_CHAT "min_tokens=1000 bans_yield=1", AS(dead_end)},
    {"bitmask_1", "medium", BENCH_CHAT, "baseline xgrammar llama.cpp", .allowed = 0.01, AS(sample)},
    {"bitmask_99", "medium", BENCH_CHAT, "baseline xgrammar llama.cpp", .allowed = 0.99, AS(sample)},

    /* What else a step can report. */
    {"logprobs", "medium", BENCH_CHAT, "torch", AS(raw_logprobs)},
    {"logprobs_processed", "medium", BENCH_CHAT, AS(processed_logprobs)},
    {"survivors", "broad", "top_p=0.9", AS(survivors)},
    {"entropy", "broad", "", AS(entropy)},
    {"edited", "medium", BENCH_PENALTIES, NULL, 64, AS(edited)},
    {"distribution", "broad", "top_p=0.9", AS(distribution)},
    {"trace", "medium", BENCH_CHAT BENCH_PENALTIES, NULL, 64, AS(trace)},
};
/* clang-format on */
BENCH_WORKLOADS(steps)
