/* The worst that a request can do with its prompt, lists and settings. Each workload has a harmless
 * or shorter twin, which tools/dev/bench_targets.py holds it against. */
#include "bench.h"

#include <stdlib.h>

typedef struct request request;

typedef struct {
    void (*write_text)(const request *r, int32_t *text);
    void (*set_lists)(request *r); /* optional */
    lk_status (*call)(request *r);
    size_t listed; /* sequences or ids in the list */
} request_kind;

struct request {
    const bench_case *c;
    const request_kind *kind;
    size_t length;
    int32_t *text, *tokens, token;
    size_t *lengths;
    float *bias;
    lk_sampler *sampler;
    lk_workspace *workspace;
};

/* ---- Prompts ---- */

static void random_text(const request *r, int32_t *text)
{
    uint64_t random = 5;
    for (size_t i = 0; i < r->length; i++)
        text[i] = (int32_t)(bench_random(&random) % r->c->vocab);
}

/* The ids that the usual multiplicative hash puts in the first quarter of any table. */
static void colliding_text(const request *r, int32_t *text)
{
    uint64_t id = 0;
    for (size_t i = 0; i < r->length; id = (id + 1) % r->c->vocab)
        if ((id + 1) * 0x9e3779b97f4a7c15U >> 62 == 0)
            text[i++] = (int32_t)id;
}

/* Thue and Morse's sequence and its complement have one hash under any base modulo 2^64. */
static void thue_morse_text(const request *r, int32_t *text)
{
    uint64_t random = 5;
    for (size_t i = 0, flip = 0; i < r->length; i++) {
        flip = i % 1024 ? flip : bench_random(&random) % 2;
        text[i] = (int32_t)(((size_t)__builtin_popcountll(i % 1024) + flip) % 2);
    }
}

/* A cycle of two tokens, after the two n-grams of a quarter of its length that it is made of. Each
 * of those is followed by a token that leaves the cycle. */
static void false_starts_text(const request *r, int32_t *text)
{
    const size_t n = r->length / 4;
    for (size_t i = 0; i < r->length; i++)
        text[i] = i == n || i == 2 * n + 1 ? 7 : (int32_t)(i % 2);
}

/* Every period past a fifth of its length matches for that fifth, and then fails. */
static void near_loop_text(const request *r, int32_t *text)
{
    for (size_t i = 0; i < r->length; i++)
        text[i] = i == r->length - r->length / 5;
}

static void one_token_text(const request *r, int32_t *text)
{
    for (size_t i = 0; i < r->length; i++)
        text[i] = 7;
}

/* ---- Lists ---- */

/* Each is a token of its own and then the prompt's, so it all but matches at every place. */
static void set_breakers_of(request *r, size_t length)
{
    for (size_t i = 0; i < r->kind->listed * length; i++)
        r->tokens[i] = i % length ? 7 : (int32_t)(100 + i / length);
    for (size_t i = 0; i < r->kind->listed; i++)
        r->lengths[i] = length;
    BENCH_MUST(lk_sampler_set_dry_breakers(r->sampler, r->tokens, r->lengths, r->kind->listed));
}

static void set_short_breakers(request *r)
{
    set_breakers_of(r, 2);
}

static void set_long_breakers(request *r)
{
    set_breakers_of(r, 4000);
}

static lk_status call_set_sequences(request *r)
{
    return lk_sampler_set_banned_sequences(r->sampler, r->tokens, r->lengths, r->kind->listed);
}

static lk_status call_set_bias(request *r)
{
    return lk_sampler_set_bias(r->sampler, r->tokens, r->bias, r->kind->listed);
}

static void set_sequences(request *r)
{
    BENCH_MUST(call_set_sequences(r));
}

/* ---- Calls ---- */

static lk_status call_prompt(request *r)
{
    lk_status status = lk_sampler_rewind(r->sampler, r->length);
    return status == LK_OK ? lk_sampler_prompt(r->sampler, r->text, r->length) : status;
}

static lk_status call_step(request *r)
{
    return lk_sample_at(r->sampler, &r->c->row, r->workspace, 0.5, &r->token);
}

static lk_status call_loop(request *r)
{
    lk_status status = lk_sampler_rewind(r->sampler, r->length);
    if (status == LK_OK)
        status = lk_sampler_accept_n(r->sampler, r->text, r->length);
    r->token = (int32_t)lk_sampler_loop(r->sampler);
    return status;
}

/* So many shifts of one token that each call closes the gap several times. */
static lk_status call_shift(request *r)
{
    lk_status status = LK_OK;
    for (size_t i = 0; i < 20000 && status == LK_OK; i++) {
        status = lk_sampler_forget(r->sampler, r->length / 4, 1);
        if (status == LK_OK)
            status = lk_sampler_accept(r->sampler, r->text[i * 7 % r->length]);
    }
    return status;
}

static void *open_request(const bench_case *c)
{
    enum { MOST_TOKENS = 400000, EACH = 4 };
    request *r = bench_alloc(1, sizeof *r);
    *r = (request){c, c->workload->detail, c->workload->history, .sampler = bench_sampler(c)};
    BENCH_MUST(lk_workspace_create(c->vocab, &r->workspace));
    r->text = bench_alloc(r->length, sizeof *r->text);
    r->kind->write_text(r, r->text);
    BENCH_MUST(lk_sampler_reserve(r->sampler, r->length));
    BENCH_MUST(lk_sampler_prompt(r->sampler, r->text, r->length));

    r->tokens = bench_alloc(r->kind->listed ? MOST_TOKENS : 0, sizeof *r->tokens);
    r->lengths = bench_alloc(r->kind->listed, sizeof *r->lengths);
    r->bias = bench_alloc(r->kind->listed, sizeof *r->bias);
    uint64_t random = 9;
    for (size_t i = 0; i < r->kind->listed * EACH; i++) {
        r->tokens[i] = (int32_t)(bench_random(&random) % c->vocab);
        r->lengths[i / EACH] = EACH;
    }
    if (r->kind->set_lists)
        r->kind->set_lists(r);
    return r;
}

static lk_status run_request(void *state)
{
    request *r = state;
    return r->kind->call(r);
}

static uint64_t digest_request(void *state)
{
    const request *r = state;
    return (uint64_t)r->token << 32 | lk_sampler_length(r->sampler);
}

static void close_request(void *state)
{
    request *r = state;
    lk_sampler_destroy(r->sampler);
    lk_workspace_destroy(r->workspace);
    free(r->text);
    free(r->tokens);
    free(r->lengths);
    free(r->bias);
    free(r);
}

static const bench_contestant subject = {"logitkit",     open_request, NULL,         run_request,
                                         digest_request, NULL,         close_request};

#define COUNTS "repetition_penalty=1.1 penalty_window=-1 "
#define INDEXES COUNTS "dry_multiplier=0.8 no_repeat_ngram_size="
#define DRY(base) BENCH_CHAT "dry_multiplier=0.8 dry_base=" #base
#define LOOPS "loop_count=2 loop_max_period=1e9 loop_min_period="
#define AS(...) .detail = &(const request_kind){__VA_ARGS__}, .subject = &subject

/* clang-format off */
static const bench_workload requests[] = {
    {"request_random", "medium", INDEXES "1", NULL, 32768, AS(random_text, .call = call_prompt)},
    {"request_colliding", "medium", INDEXES "1", NULL, 32768, AS(colliding_text, .call = call_prompt)},
    {"request_long_ngrams", "medium", INDEXES "4096", NULL, 32768, AS(thue_morse_text, .call = call_prompt)},
    {"request_false_starts", "medium", INDEXES "32768", NULL, 131072, AS(false_starts_text, .call = call_prompt)},
    {"request_random_128k", "medium", INDEXES "32768", NULL, 131072, AS(random_text, .call = call_prompt)},
    {"request_loop_8k", "medium", LOOPS "2048", NULL, 8192, AS(near_loop_text, .call = call_loop)},
    {"request_loop_80k", "medium", LOOPS "20480", NULL, 81920, AS(near_loop_text, .call = call_loop)},
    {"request_shift_8k", "medium", INDEXES "4", NULL, 8192, AS(random_text, .call = call_shift)},
    {"request_shift_80k", "medium", INDEXES "4", NULL, 81920, AS(random_text, .call = call_shift)},
    {"request_dry_32k", "medium", DRY(1), NULL, 32768, AS(one_token_text, .call = call_step)},
    {"request_dry_320k", "medium", DRY(1), NULL, 327680, AS(one_token_text, .call = call_step)},
    {"request_breakers", "medium", DRY(1), NULL, 32768, AS(one_token_text, set_short_breakers, call_step, 1000)},
    {"request_dry_rising", "medium", DRY(1.0001), NULL, 32768, AS(one_token_text, .call = call_step)},
    {"request_long_breakers", "medium", DRY(1.0001), NULL, 32768, AS(one_token_text, set_long_breakers, call_step, 100)},
    {"request_sequences", "medium", BENCH_CHAT, NULL, 64, AS(random_text, set_sequences, call_step, 100000)},
    {"request_set_sequences_10k", "medium", "", NULL, 0, AS(random_text, NULL, call_set_sequences, 10000)},
    {"request_set_sequences_100k", "medium", "", NULL, 0, AS(random_text, NULL, call_set_sequences, 100000)},
    {"request_set_bias_3k", "medium", "", NULL, 0, AS(random_text, NULL, call_set_bias, 3200)},
    {"request_set_bias_32k", "medium", "", NULL, 0, AS(random_text, NULL, call_set_bias, 32000)},
};
/* clang-format on */
BENCH_WORKLOADS(requests)
