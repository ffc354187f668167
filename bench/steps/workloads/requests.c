/* Long histories, and the worst that a request can do with its prompt, lists and settings. Each is
 * held against a shorter or harmless twin, to show that no cost grows faster than linearly. */
#include "bench.h"

/* ---- Prompts ---- */

static void random_text(const bench_job *j, int32_t *text, size_t n)
{
    uint64_t random = 5;
    for (size_t i = 0; i < n; i++)
        text[i] = (int32_t)(bench_random(&random) % j->vocab);
}

/* The ids that the usual multiplicative hash puts in the first quarter of any table. */
static void colliding(const bench_job *j, int32_t *text, size_t n)
{
    uint64_t id = 0;
    for (size_t i = 0; i < n; id = (id + 1) % j->vocab)
        if ((id + 1) * 0x9e3779b97f4a7c15U >> 62 == 0)
            text[i++] = (int32_t)id;
}

/* Thue and Morse's sequence and its complement have one hash under any base modulo 2^64. */
static void thue_morse(const bench_job *j, int32_t *text, size_t n)
{
    uint64_t random = j->vocab;
    for (size_t i = 0, flip = 0; i < n; i++) {
        flip = i % 1024 ? flip : bench_random(&random) % 2;
        text[i] = (int32_t)(((size_t)__builtin_popcountll(i % 1024) + flip) % 2);
    }
}

/* A cycle of two tokens, after the two n-grams of a quarter of its length that it is made of. Each
 * of those is followed by a token that leaves the cycle. */
static void false_starts(const bench_job *j, int32_t *text, size_t n)
{
    const size_t quarter = j->history / 4;
    for (size_t i = 0; i < n; i++)
        text[i] = i == quarter || i == 2 * quarter + 1 ? 7 : (int32_t)(i % 2);
}

/* Every period past a fifth of its length matches for that fifth, and then fails. */
static void near_loop(const bench_job *j, int32_t *text, size_t n)
{
    for (size_t i = 0; i < n; i++)
        text[i] = i == j->history - j->history / 5;
}

static void one_token(const bench_job *j, int32_t *text, size_t n)
{
    (void)j;
    for (size_t i = 0; i < n; i++)
        text[i] = 7;
}

/* ---- Calls on the whole history ---- */

static lk_status rewind_all(bench_job *j)
{
    return lk_sampler_rewind(j->sampler, lk_sampler_length(j->sampler));
}

static lk_status prompt(bench_job *j)
{
    return lk_sampler_prompt(j->sampler, j->text, j->history);
}

static void empty(bench_job *j)
{
    BENCH_MUST(rewind_all(j));
}

static void fill(bench_job *j)
{
    if (!lk_sampler_length(j->sampler))
        BENCH_MUST(prompt(j));
}

static lk_status accept_each(bench_job *j)
{
    lk_status status = LK_OK;
    for (size_t i = 0; i < j->history && status == LK_OK; i++)
        status = lk_sampler_accept(j->sampler, j->text[i]);
    j->token = (int32_t)lk_sampler_loop(j->sampler);
    return status;
}

/* So many shifts of one token that each call closes the gap several times. */
static lk_status shift(bench_job *j)
{
    lk_status status = LK_OK;
    for (size_t i = 0; i < 20000 && status == LK_OK; i++) {
        status = lk_sampler_forget(j->sampler, j->history / 4, 1);
        if (status == LK_OK)
            status = lk_sampler_accept(j->sampler, j->text[i * 7 % j->history]);
    }
    return status;
}

static lk_status step(bench_job *j)
{
    return lk_sample_at(j->sampler, &j->row, j->workspace, 0.5, &j->token);
}

/* For these two, the state is the other sampler. */
static lk_status clone(bench_job *j)
{
    lk_sampler *made = NULL;
    const lk_status status = lk_sampler_clone(j->sampler, &made);
    j->state = made;
    return status;
}

static lk_status copy(bench_job *j)
{
    return lk_sampler_copy(j->state, j->sampler);
}

static void drop_clone(bench_job *j)
{
    lk_sampler_destroy(j->state);
    j->state = NULL;
}

static void change_clone(bench_job *j)
{
    if (!j->state)
        BENCH_MUST(clone(j));
    BENCH_MUST(lk_sampler_rewind(j->state, 1));
}

static bool has_history(bench_job *j)
{
    return lk_sampler_length(j->state ? j->state : j->sampler) == j->history;
}

static bool is_empty(bench_job *j)
{
    return lk_sampler_length(j->sampler) == 0;
}

/* ---- Lists, of the workload's size ---- */

typedef struct {
    int32_t *tokens;
    size_t *lengths;
    float *bias;
} sequences;

static sequences *random_sequences(bench_job *j, size_t length)
{
    const size_t n = j->workload->size;
    sequences *s = j->state = bench_alloc(j, 1, sizeof *s);
    s->tokens = bench_alloc(j, n * length, sizeof *s->tokens);
    s->lengths = bench_alloc(j, n, sizeof *s->lengths);
    s->bias = bench_alloc(j, n, sizeof *s->bias);
    uint64_t random = 9;
    for (size_t i = 0; i < n * length; i++) {
        s->tokens[i] = (int32_t)(bench_random(&random) % j->vocab);
        s->lengths[i / length] = length;
    }
    return s;
}

static bool make_list(bench_job *j)
{
    return random_sequences(j, 4);
}

static lk_status ban(bench_job *j)
{
    const sequences *s = j->state;
    return lk_sampler_set_banned_sequences(j->sampler, s->tokens, s->lengths, j->workload->size);
}

static lk_status bias(bench_job *j)
{
    const sequences *s = j->state;
    return lk_sampler_set_bias(j->sampler, s->tokens, s->bias, j->workload->size);
}

static bool ban_list(bench_job *j)
{
    return make_list(j) && ban(j) == LK_OK;
}

/* Each is a token of its own and then the prompt's, so it all but matches at every place. */
static bool set_breakers(bench_job *j, size_t length)
{
    const sequences *s = random_sequences(j, length);
    for (size_t i = 0; i < j->workload->size * length; i++)
        s->tokens[i] = i % length ? 7 : (int32_t)((100 + i / length) % j->vocab);
    return lk_sampler_set_dry_breakers(j->sampler, s->tokens, s->lengths, j->workload->size) ==
           LK_OK;
}

static bool short_breakers(bench_job *j)
{
    return set_breakers(j, 2);
}

static bool long_breakers(bench_job *j)
{
    return set_breakers(j, 4000);
}

#define COUNTS "repetition_penalty=1.1 frequency_penalty=0.2 penalty_window=-1 "
#define INDEXES(n) COUNTS "dry_multiplier=0.8 no_repeat_ngram_size=" #n
#define DRY(base) BENCH_CHAT "dry_multiplier=0.8 dry_base=" #base
#define LOOPS(n) "loop_count=2 loop_max_period=1e9 loop_min_period=" #n

#define PROMPT prompt, NULL, empty, has_history
#define ACCEPT accept_each, NULL, empty, has_history
#define REWIND rewind_all, NULL, fill, is_empty
#define CLONE clone, NULL, drop_clone, has_history, drop_clone
#define COPY copy, NULL, change_clone, has_history, drop_clone
#define ONCE .rows = "medium", .one_turn = true, .settings =
/* Linear is taken as within 1.5 of ten times. */
#define TENFOLD(shorter) .twin = (shorter), .at_most = 15

/* clang-format off */
static const bench_workload requests[] = {
    {{"prompt_32k", PROMPT}, ONCE COUNTS, 32768},
    {{"prompt_320k", PROMPT}, ONCE COUNTS, 327680, "load a prompt of 327,680 tokens", TENFOLD("prompt_32k")},
    {{"prompt_indexed_32k", PROMPT}, ONCE INDEXES(4), 32768},
    {{"prompt_indexed_320k", PROMPT}, ONCE INDEXES(4), 327680, "the same with DRY and 4-gram blocking", TENFOLD("prompt_indexed_32k")},
    {{"accept_equal_10k", ACCEPT}, ONCE INDEXES(4), 10000, NULL, one_token},
    {{"accept_equal_100k", ACCEPT}, ONCE INDEXES(4), 100000, "accept one token 100,000 times", one_token, TENFOLD("accept_equal_10k")},
    {{"rewind_8k", REWIND}, ONCE INDEXES(4), 8192},
    {{"rewind_80k", REWIND}, ONCE INDEXES(4), 81920, "rewind 81,920 tokens", TENFOLD("rewind_8k")},
    {{"clone_8k", CLONE}, ONCE INDEXES(4), 8192},
    {{"clone_80k", CLONE}, ONCE INDEXES(4), 81920, "clone a sampler that holds 81,920 tokens", TENFOLD("clone_8k")},
    {{"copy_8k", COPY}, ONCE INDEXES(4), 8192},
    {{"copy_80k", COPY}, ONCE INDEXES(4), 81920, "copy such a sampler", TENFOLD("copy_8k")},
    {{"request_loop_8k", ACCEPT}, ONCE LOOPS(2048), 8192, NULL, near_loop},
    {{"request_loop_80k", ACCEPT}, ONCE LOOPS(20480), 81920, "seek loops in 81,920 tokens that nearly loop", near_loop, TENFOLD("request_loop_8k")},
    {{"request_shift_8k", shift, .check = has_history}, ONCE INDEXES(4), 8192, NULL, random_text},
    {{"request_shift_80k", shift, .check = has_history}, ONCE INDEXES(4), 81920, "shift a context of 81,920 tokens 20,000 times", random_text, .twin = "request_shift_8k", .at_most = 1.5},
    {{"request_dry_32k", step}, "medium", DRY(1), 32768, NULL, one_token},
    {{"request_dry_320k", step}, "medium", DRY(1), 327680, "a DRY step after 327,680 equal tokens", one_token, TENFOLD("request_dry_32k")},
    {{"request_set_bias_3k", bias, make_list}, ONCE "", .size = 3200},
    {{"request_set_bias_32k", bias, make_list}, ONCE "", 0, "set 32,000 biases", .size = 32000, TENFOLD("request_set_bias_3k")},
    /* The longer list outgrows the caches. */
    {{"request_set_sequences_10k", ban, make_list}, ONCE "", .size = 10000},
    {{"request_set_sequences_100k", ban, make_list}, ONCE "", 0, "set 100,000 banned sequences", .size = 100000, .twin = "request_set_sequences_10k", .at_most = 30},

    {{"request_random", PROMPT}, ONCE INDEXES(1), 32768, NULL, random_text},
    {{"request_colliding", PROMPT}, ONCE INDEXES(1), 32768, "a prompt of ids that collide in a usual hash table", colliding, .twin = "request_random", .at_most = 5},
    {{"request_long_ngrams", PROMPT}, ONCE INDEXES(4096), 32768, "a prompt of n-grams that collide in a rolling hash", thue_morse, .twin = "request_random", .at_most = 5},
    {{"request_random_128k", PROMPT}, ONCE INDEXES(32768), 131072, NULL, random_text},
    {{"request_false_starts", PROMPT}, ONCE INDEXES(32768), 131072, "a prompt of long n-grams that nearly repeat", false_starts, .twin = "request_random_128k", .at_most = 5},
    {{"request_breakers", step, short_breakers}, "medium", DRY(1), 32768, "a DRY step with 1,000 breakers that nearly match", one_token, .size = 1000, .twin = "request_dry_32k", .at_most = 3},
    {{"request_dry_rising", step}, "medium", DRY(1.0001), 32768, NULL, one_token},
    {{"request_long_breakers", step, long_breakers}, "medium", DRY(1.0001), 32768, "a DRY step with 100 breakers of 4,000 tokens", one_token, .size = 100, .twin = "request_dry_rising", .at_most = 10},
    {{"request_sequences", step, ban_list}, "medium", BENCH_CHAT, 64, "a step with 100,000 banned sequences", random_text, .size = 100000, .twin = "chat", .at_most = 1.5},
};
/* clang-format on */
BENCH_WORKLOADS(requests)
