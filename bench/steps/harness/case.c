/* The open case's rows, bitmasks and buffers, which all its contestants share. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

enum { HISTORY_TURNS = 64 };

static bench_job shared;
static void *halves;
static uint32_t *bitmask, *bitmasks;

/* A grammar gives a new bitmask at every step, so each row has its own. */
static void make_bitmasks(void)
{
    size_t words = (shared.vocab + 31) / 32;
    bitmasks = allocate(shared.rows->count * words, sizeof *bitmasks);
    uint64_t random = 7;
    for (size_t bit = 0; bit < shared.rows->count * words * 32; bit++) {
        bool allowed = (double)(bench_random(&random) >> 11) * 0x1p-53 < shared.workload->allowed;
        bitmasks[bit / 32] |= (uint32_t)allowed << bit % 32;
    }
    shared.row.allowed = bitmask = allocate(words, sizeof *bitmask);
    shared.row.allowed_words = words;
}

const bench_job *case_open(const bench_case *c, const char *user_settings)
{
    const bench_rows *rows = rows_get(c->rows, c->vocab, c->dtype);
    shared = (bench_job){.vocab = c->vocab,
                         .turns = rows->count,
                         .floats = allocate(c->vocab, sizeof(float)),
                         .workload = c->workload,
                         .rows = rows,
                         .user_settings = user_settings};
    /* What a step costs depends on its place in the text too, so visit more places. */
    if (c->workload->history && shared.turns < HISTORY_TURNS)
        shared.turns *= HISTORY_TURNS / shared.turns;
    if (c->workload->one_turn)
        shared.turns = 1;

    if (c->dtype != LK_F32)
        halves = allocate(c->vocab, rows->element_size);
    shared.row = (lk_row){halves ? halves : shared.floats, c->vocab, c->dtype};
    if (c->workload->allowed > 0)
        make_bitmasks();
    return &shared;
}

void case_close(void)
{
    drawable_forget();
    free(shared.floats);
    free(halves);
    free(bitmask);
    free(bitmasks);
    halves = bitmask = bitmasks = NULL;
}

/* In small pieces, because a large memcpy may write past the caches. */
static void write_through_cache(void *to, const void *rows, size_t turn, size_t bytes)
{
    const char *from = (const char *)rows + turn % shared.rows->count * bytes;
    for (size_t done = 0, piece = 1024; done < bytes; done += piece)
        memcpy((char *)to + done, from + done, bytes - done < piece ? bytes - done : piece);
}

void case_write_row(size_t turn, bool as_floats)
{
    const bench_rows *rows = shared.rows;
    if (as_floats || !halves)
        write_through_cache(shared.floats, rows->floats, turn, rows->vocab * sizeof(float));
    else
        write_through_cache(halves, rows->typed, turn, rows->vocab * rows->element_size);
    if (bitmask)
        write_through_cache(bitmask, bitmasks, turn, shared.row.allowed_words * sizeof *bitmask);
}
