/* What a workload or a rival is written against.
 *
 * A workload is a use of the library to time. A case is a workload on one set of rows, with one
 * vocabulary size, type, cache state and backend. In a case, contestants take turns on the same
 * rows: the workload, both floors, and each rival that can do the same work. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <logitkit/logitkit.h>

#define BENCH_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Settings that several workloads share. */
#define BENCH_CHAT "top_k=40 top_p=0.95 min_p=0.05 temperature=0.8 "
#define BENCH_PENALTIES "repetition_penalty=1.1 frequency_penalty=0.2 presence_penalty=0.2 "

enum { BENCH_TEXT = 8448, BENCH_MOST_SETTINGS = 128 };

typedef struct bench_job bench_job;

/* Only `call` is timed, and only it and the name are required. */
typedef struct {
    const char *name;
    lk_status (*call)(bench_job *j);
    bool (*open)(bench_job *j);    /* false if it cannot do this case */
    void (*prepare)(bench_job *j); /* before each call, with the turn's row in place */
    bool (*check)(bench_job *j);   /* without it, the answer must be the scalar backend's */
    void (*close)(bench_job *j);
    bool peer; /* someone else's code, which the library must not be slower than */
} bench_contestant;

typedef struct {
    bench_contestant code;
    const char *rows;     /* its usual kinds, between commas */
    const char *settings; /* such as "top_k=40 min_p=0.05", over the llama.cpp preset */
    size_t history;       /* tokens of text that come before the first step */
    const char *title;    /* for the manual's tables */
    void (*write_text)(const bench_job *j, int32_t *text, size_t n); /* in place of prose */
    double allowed;   /* the share of tokens that a bitmask allows; 0 for no bitmask */
    size_t size;      /* of whatever the workload counts: a list, a batch */
    bool threads;     /* it runs on several cores, so the thread must not be pinned */
    bool one_turn;    /* every call does the same work */
    const char *twin; /* a shorter or harmless workload, timed beside it */
    double at_most;   /* times the twin's time, or 0 */
} bench_workload;

/* Rows of one kind. With a 16-bit type, `floats` holds the same rounded values. */
typedef struct {
    size_t count, vocab, element_size;
    lk_dtype dtype;
    float *floats;
    void *typed;
    float *best;  /* each row's maximum */
    double *mass; /* each row's sum of exp(z - best) */
    int32_t text[BENCH_TEXT];
} bench_rows;

/* One contestant's part in a case. peers/host.py mirrors the fields up to `row`. */
struct bench_job {
    const char *name; /* the workload's */
    size_t vocab, history;
    size_t turn, turns; /* turns go round and round, and turn t has row t % rows->count */
    int32_t *text;      /* the history, and then a token for each turn */
    float *floats;      /* the turn's row for floors and rivals, who may overwrite it */
    lk_row row;         /* the same for the library, in the case's type and with its bitmask */

    const bench_workload *workload;
    const bench_contestant *code;
    const bench_rows *rows;
    const char *user_settings;
    lk_sampler *sampler;     /* with the settings; a workload's has the history too */
    lk_workspace *workspace; /* a workload's only */
    void *state;             /* the contestant's own */

    /* The answer. */
    int32_t token, *ids;
    float *values;
    size_t id_count, value_count;
    double value;

    void *blocks[16];
    size_t block_count;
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

__attribute__((noreturn, format(printf, 1, 2))) void bench_fail(const char *format, ...);
void bench_must(lk_status status, const char *what);
#define BENCH_MUST(call) bench_must(call, #call)

uint64_t bench_random(uint64_t *state);

/* Zeroed, and on a cache line's boundary. It lasts as long as the job. */
void *bench_alloc(bench_job *j, size_t count, size_t size);

/* Room for V values or ids of the answer, of which the first `count` are checked. */
float *bench_values(bench_job *j, size_t count);
int32_t *bench_ids(bench_job *j, size_t count);

/* Another sampler with the job's settings and no history, for the caller to destroy. */
lk_sampler *bench_sampler(const bench_job *j, size_t vocab);
double bench_setting(const bench_job *j, const char *name);

/* The settings that differ from the library's defaults and bear on the token; gives their count. */
size_t bench_changed_settings(const bench_job *j, const char **names, double *values);

/* The usual call: draws a token and accepts one. */
lk_status bench_step(bench_job *j);

/* For a rival's `open`: whether the workload is bench_step with no lists, and changes no setting
 * beyond those named, between spaces. NULL allows any. */
bool bench_is_step(const bench_job *j, const char *known);

/* Whether a correct sampler could draw this token at this turn. bench_check_token asks that of the
 * job's own answer. It shows that a rival does the same work. */
bool bench_could_draw(const bench_job *j, size_t turn, int32_t token);
bool bench_check_token(bench_job *j);

static inline bool bench_allowed(const lk_row *row, size_t token)
{
    return !row->allowed || (row->allowed[token / 32] >> (token % 32) & 1);
}

#endif
