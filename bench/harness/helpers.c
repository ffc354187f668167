/* The small helpers of bench.h. */
#include "bench.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_LINE = 64, TEXT_PERIOD = 8192 };

void bench_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("logitkit-bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(2);
}

void bench_must(lk_status status, const char *what)
{
    if (status != LK_OK)
        bench_fail("%s: %s", what, lk_status_string(status));
}

void *bench_alloc(size_t count, size_t size)
{
    size_t bytes = (count * size / CACHE_LINE + 1) * CACHE_LINE;
    void *block = aligned_alloc(CACHE_LINE, bytes);
    if (!block)
        bench_fail("out of memory");
    return memset(block, 0, bytes);
}

/* SplitMix64. */
uint64_t bench_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

/* Fletcher's sums: they see order, and are quick enough to run after every timed call. */
uint64_t bench_digest(uint64_t so_far, const void *data, size_t bytes)
{
    const unsigned char *next = data;
    uint64_t sum = so_far, sum_of_sums = bytes, word;
    for (; bytes >= sizeof word; bytes -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        sum_of_sums += sum += word;
    }
    for (; bytes; bytes--)
        sum_of_sums += sum += *next++;
    return bench_random(&sum) ^ sum_of_sums;
}

lk_sampler *bench_sampler(const bench_case *c)
{
    lk_sampler *sampler;
    BENCH_MUST(lk_sampler_create(c->vocab, 1, &sampler));
    BENCH_MUST(lk_sampler_preset(sampler, "llama.cpp"));
    for (const char *next = c->workload->settings; next && *next; next += strspn(next, " ")) {
        char name[48], *end;
        int length = (int)strcspn(next, "=");
        snprintf(name, sizeof name, "%.*s", length, next);
        lk_param param;
        bench_must(lk_param_find(name, &param), name);
        bench_must(lk_sampler_set(sampler, param, strtod(next + length + 1, &end)), name);
        next = end;
    }
    return sampler;
}

double bench_setting(const bench_case *c, lk_param param)
{
    lk_sampler *sampler = bench_sampler(c);
    double value;
    BENCH_MUST(lk_sampler_get(sampler, param, &value));
    lk_sampler_destroy(sampler);
    return value;
}

int32_t bench_token(const bench_case *c, size_t position)
{
    const bench_workload *w = c->workload;
    if (w->equal_tokens)
        return c->rows->text[0];
    /* The steps that follow the history read on into text that it has not seen. */
    size_t index =
        position < w->history ? position % TEXT_PERIOD : TEXT_PERIOD + position - w->history;
    if (w->history < TEXT_PERIOD)
        index = position;
    return c->rows->text[index % c->rows->text_length];
}

int32_t *bench_tokens(const bench_case *c, size_t n)
{
    int32_t *tokens = bench_alloc(n, sizeof *tokens);
    for (size_t i = 0; i < n; i++)
        tokens[i] = bench_token(c, i);
    return tokens;
}
