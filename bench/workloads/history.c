/* Calls that move a whole history: loading, cloning and rewinding. Each comes in two lengths,
 * one ten times the other, to show that its cost is linear. */
#include "bench.h"

#include <stdlib.h>

typedef struct {
    const bench_case *c;
    size_t length;
    int32_t *text;
    lk_sampler *sampler, *clone;
} history;

typedef struct {
    lk_status (*call)(history *h);
    bool starts_full, ends_full;
} history_kind;

static lk_status call_prompt(history *h)
{
    return lk_sampler_prompt(h->sampler, h->text, h->length);
}

static lk_status call_accept(history *h)
{
    lk_status status = LK_OK;
    for (size_t i = 0; i < h->length && status == LK_OK; i++)
        status = lk_sampler_accept(h->sampler, h->text[i]);
    return status;
}

static lk_status call_rewind(history *h)
{
    return lk_sampler_rewind(h->sampler, h->length);
}

static lk_status call_clone(history *h)
{
    return lk_sampler_clone(h->sampler, &h->clone);
}

static lk_status call_copy(history *h)
{
    return lk_sampler_copy(h->clone, h->sampler);
}

static const history_kind prompt = {call_prompt, false, true}, accept = {call_accept, false, true},
                          rewinding = {call_rewind, true, false}, clone = {call_clone, true, true},
                          copy = {call_copy, true, true};

static void *open_history(const bench_case *c)
{
    history *h = bench_alloc(1, sizeof *h);
    h->c = c;
    h->length = c->workload->history;
    h->text = bench_tokens(c, h->length);
    h->sampler = bench_sampler(c);
    BENCH_MUST(lk_sampler_reserve(h->sampler, h->length));
    if (c->workload->detail == &copy)
        h->clone = bench_sampler(c);
    return h;
}

static void prepare_history(void *state, size_t turn)
{
    (void)turn;
    history *h = state;
    const history_kind *kind = h->c->workload->detail;
    size_t length = lk_sampler_length(h->sampler);
    if (!kind->starts_full)
        BENCH_MUST(lk_sampler_rewind(h->sampler, length));
    else if (!length)
        BENCH_MUST(call_prompt(h));

    if (kind == &copy && lk_sampler_length(h->clone))
        BENCH_MUST(lk_sampler_rewind(h->clone, 1));
    if (kind == &clone) {
        lk_sampler_destroy(h->clone);
        h->clone = NULL;
    }
}

static lk_status run_history(void *state)
{
    history *h = state;
    const history_kind *kind = h->c->workload->detail;
    return kind->call(h);
}

static bool check_history(void *state, size_t turn)
{
    (void)turn;
    const history *h = state;
    const history_kind *kind = h->c->workload->detail;
    return lk_sampler_length(h->clone ? h->clone : h->sampler) == (kind->ends_full ? h->length : 0);
}

static void close_history(void *state)
{
    history *h = state;
    lk_sampler_destroy(h->sampler);
    lk_sampler_destroy(h->clone);
    free(h->text);
    free(h);
}

static const bench_contestant subject = {"logitkit", open_history,  prepare_history, run_history,
                                         NULL,       check_history, close_history};

#define PENALTIES "repetition_penalty=1.1 frequency_penalty=0.2 penalty_window=-1 "
#define INDEXES PENALTIES "no_repeat_ngram_size=4 dry_multiplier=0.8"
#define AS(kind) .detail = &(kind), .subject = &subject

static const bench_workload histories[] = {
    {"prompt_32k", "medium", PENALTIES, "llama.cpp-accept", 32768, AS(prompt)},
    {"prompt_320k", "medium", PENALTIES, NULL, 327680, AS(prompt)},
    {"prompt_indexed_32k", "medium", INDEXES, NULL, 32768, AS(prompt)},
    {"prompt_indexed_320k", "medium", INDEXES, NULL, 327680, AS(prompt)},
    {"accept_equal_10k", "medium", INDEXES, NULL, 10000, .equal_tokens = true, AS(accept)},
    {"accept_equal_100k", "medium", INDEXES, NULL, 100000, .equal_tokens = true, AS(accept)},
    {"rewind_8k", "medium", INDEXES, NULL, 8192, AS(rewinding)},
    {"rewind_80k", "medium", INDEXES, NULL, 81920, AS(rewinding)},
    {"clone_8k", "medium", INDEXES, NULL, 8192, AS(clone)},
    {"clone_80k", "medium", INDEXES, NULL, 81920, AS(clone)},
    {"copy_8k", "medium", INDEXES, NULL, 8192, AS(copy)},
    {"copy_80k", "medium", INDEXES, NULL, 81920, AS(copy)},
};
BENCH_WORKLOADS(histories)
