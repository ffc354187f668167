/* What a benchmark is written against.
 *
 * A workload is something to time. A case is a workload on one set of rows, with one vocabulary
 * size, type, cache state and backend. In a case, contestants take turns on the same rows: the
 * library, both floors, and the rivals that the workload names.
 *
 * To add benchmarks, put a file with BENCH_WORKLOADS in workloads/ and list it in meson.build. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <logitkit/logitkit.h>

#define BENCH_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Settings that several workloads share. */
#define BENCH_CHAT "top_k=40 top_p=0.95 min_p=0.05 temperature=0.8 "
#define BENCH_PENALTIES "repetition_penalty=1.1 frequency_penalty=0.2 presence_penalty=0.2 "

typedef struct bench_case bench_case;

/* Only `run` is timed. Turns go from 0 to the case's last, then round again. Whatever `open`
 * allocates is flushed from the caches in a cold case. */
typedef struct {
    const char *name;
    void *(*open)(const bench_case *c);        /* NULL if it cannot do this workload */
    void (*prepare)(void *state, size_t turn); /* optional; the row is already in place */
    lk_status (*run)(void *state);
    /* One of these two. A digest must equal what the scalar backend gives for the same turn. */
    uint64_t (*digest)(void *state);
    bool (*check)(void *state, size_t turn);
    void (*close)(void *state);
} bench_contestant;

typedef struct {
    const char *name;
    const char *rows;     /* the rows to use when none are asked for */
    const char *settings; /* optional, such as "top_k=40 min_p=0.05", over the llama.cpp preset */
    const char *rivals;   /* optional names, between spaces; those not linked in are left out */
    size_t history;       /* tokens of text that come before the first step */
    bool equal_tokens;    /* the text is one token, over and over */
    double allowed;       /* the share of tokens that a bitmask allows; 0 for no bitmask */
    bool threads;         /* runs on several cores, so the thread must not be pinned */
    const void *detail;   /* the subject's own */
    const bench_contestant *subject;
} bench_workload;

/* Rows of one kind. With a 16-bit type, `floats` holds the same rounded values. */
typedef struct {
    size_t count, vocab;
    lk_dtype dtype;
    float *floats;
    void *typed;
    float *best;  /* each row's maximum */
    double *mass; /* each row's sum of exp(z - best) */
    int32_t *text;
    size_t text_length; /* a little over 8,192 */
} bench_rows;

struct bench_case {
    const bench_workload *workload;
    const bench_rows *rows; /* turn t uses row t % count */
    size_t vocab, turns;
    const char *backend;
    bool cold;
    lk_row row;    /* this turn's row and bitmask, for the library */
    float *floats; /* the same as float32, for floors and rivals, who may overwrite it */
};

void bench_add_workloads(const bench_workload *added, size_t n);
void bench_add_rival(const bench_contestant *rival);

#define BENCH_WORKLOADS(array)                                 \
    __attribute__((constructor)) static void add_##array(void) \
    {                                                          \
        bench_add_workloads(array, BENCH_COUNT(array));        \
    }

#define BENCH_RIVAL(rival)                                     \
    __attribute__((constructor)) static void add_##rival(void) \
    {                                                          \
        bench_add_rival(&(rival));                             \
    }

/* ---- Helpers. Each ends the program with a message if it fails. ---- */

_Noreturn void bench_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void bench_must(lk_status status, const char *what);
#define BENCH_MUST(call) bench_must(call, #call)

/* Zeroed, on a cache line's boundary, and given back with free. */
void *bench_alloc(size_t count, size_t size);

uint64_t bench_random(uint64_t *state);
uint64_t bench_digest(uint64_t so_far, const void *data, size_t bytes);

/* A sampler with the workload's settings and no history. */
lk_sampler *bench_sampler(const bench_case *c);
double bench_setting(const bench_case *c, lk_param param);

/* The text's token at any position. Past 8,192 tokens of history it repeats itself. */
int32_t bench_token(const bench_case *c, size_t position);
int32_t *bench_tokens(const bench_case *c, size_t n); /* the first n; the caller frees them */

/* Whether the library's step could give this token at this turn, give or take a rival's
 * rounding. It shows that a rival does the same work. */
bool bench_could_draw(const bench_case *c, size_t turn, int32_t token);

/* Writes a turn's row and bitmask into the case. The harness does so before `prepare`. */
void bench_write_row(const bench_case *c, size_t turn);

static inline bool bench_allowed(const lk_row *row, size_t token)
{
    return !row->allowed || (row->allowed[token / 32] >> (token % 32) & 1);
}

#endif
