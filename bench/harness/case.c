/* From a case's name to its rows, bitmasks and buffers. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORKLOAD, ROWS, VOCAB, TYPE, CACHE, BACKEND, FIELDS };
enum { LEAST_VOCAB = 2048, HISTORY_TURNS = 64 };

static char fields[FIELDS][96];
static bench_case current;
static void *typed;
static uint32_t *bitmask, *bitmasks;

static size_t choose(const char *field, const char *const *names, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (!strcmp(field, names[i]))
            return i;
    bench_fail("'%s' is not a type (f32, f16, bf16) or a cache state (warm, cold)", field);
}

static const bench_workload *find_workload(const char *name)
{
    for (size_t i = 0; registry_workload(i); i++)
        if (!strcmp(registry_workload(i)->name, name))
            return registry_workload(i);
    bench_fail("there is no workload '%s'", name);
}

void case_validate(const char *name)
{
    static const char *const types[] = {[LK_F32] = "f32", [LK_F16] = "f16", [LK_BF16] = "bf16"};
    static const char *const caches[] = {"warm", "cold"};
    if (sscanf(name, "%95[^/]/%95[^/]/%95[0-9]/%95[^/]/%95[^/]/%95s", fields[WORKLOAD],
               fields[ROWS], fields[VOCAB], fields[TYPE], fields[CACHE], fields[BACKEND]) != FIELDS)
        bench_fail("'%s' is not workload/rows/vocabulary/type/cache/backend", name);

    current = (bench_case){
        .workload = find_workload(fields[WORKLOAD]),
        .vocab = strtoull(fields[VOCAB], NULL, 10),
        .row.dtype = (lk_dtype)choose(fields[TYPE], types, BENCH_COUNT(types)),
        .cold = choose(fields[CACHE], caches, BENCH_COUNT(caches)),
        .backend = fields[BACKEND],
    };
    if (current.vocab < LEAST_VOCAB || current.vocab > LK_MAX_VOCAB)
        bench_fail("a vocabulary is from %d to %zu, not %s", LEAST_VOCAB, LK_MAX_VOCAB,
                   fields[VOCAB]);
    bench_must(lk_backend_select(current.backend), current.backend);
    current.backend = lk_backend();
}

/* A grammar gives a new bitmask at every step, so each row has its own. */
static void make_bitmasks(void)
{
    size_t words = (current.vocab + 31) / 32;
    bitmasks = bench_alloc(current.rows->count * words, sizeof *bitmasks);
    uint64_t random = 7;
    for (size_t bit = 0; bit < current.rows->count * words * 32; bit++) {
        bool allowed = (double)(bench_random(&random) >> 11) * 0x1p-53 < current.workload->allowed;
        bitmasks[bit / 32] |= (uint32_t)allowed << bit % 32;
    }
    current.row.allowed = bitmask = bench_alloc(words, sizeof *bitmask);
    current.row.allowed_words = words;
}

const bench_case *case_open(const char *name, const char *folder)
{
    case_validate(name);
    current.rows = rows_get(fields[ROWS], current.vocab, current.row.dtype, folder);
    current.turns = current.rows->count;
    /* What a step costs depends on its place in the text too, so visit more places. */
    if (current.workload->history && current.turns < HISTORY_TURNS)
        current.turns *= HISTORY_TURNS / current.turns;

    current.floats = bench_alloc(current.vocab, sizeof(float));
    if (current.row.dtype != LK_F32)
        typed = bench_alloc(current.vocab, rows_element_size(current.row.dtype));
    current.row.logits = typed ? typed : current.floats;
    current.row.count = current.vocab;
    if (current.workload->allowed > 0)
        make_bitmasks();
    return &current;
}

void case_close(void)
{
    drawable_forget();
    free(current.floats);
    free(typed);
    free(bitmask);
    free(bitmasks);
    typed = bitmask = bitmasks = NULL;
}

/* In small pieces, because a large memcpy may write past the caches. */
static void write_through_cache(void *to, const void *rows, size_t turn, size_t bytes)
{
    const char *from = (const char *)rows + turn % current.rows->count * bytes;
    for (size_t done = 0, piece = 1024; done < bytes; done += piece)
        memcpy((char *)to + done, from + done, bytes - done < piece ? bytes - done : piece);
}

static void write_bitmask(size_t turn)
{
    if (bitmask)
        write_through_cache(bitmask, bitmasks, turn, current.row.allowed_words * sizeof *bitmask);
}

void case_write_floats(size_t turn)
{
    write_through_cache(current.floats, current.rows->floats, turn, current.vocab * sizeof(float));
    write_bitmask(turn);
}

void bench_write_row(const bench_case *c, size_t turn)
{
    write_through_cache((void *)c->row.logits, c->rows->typed, turn,
                        c->vocab * rows_element_size(c->row.dtype));
    write_bitmask(turn);
}
