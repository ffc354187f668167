#include "select/workspace.h"

#include <stdlib.h>

/* What the scratch has besides four rows: chunks, probes, and arrays by block or by chunk. */
#define SHORT_ARRAYS(vocab) ((size_t)32768 + (vocab) / 8)

static void *carve_items(lk_arena *arena, size_t count)
{
    return lk_carve(arena, lk_bytes_for(count), 1);
}

static lk_list carve_list(lk_arena *arena, size_t count)
{
    float *logits = carve_items(arena, count);
    return (lk_list){logits, carve_items(arena, count), 0};
}

/* 23.3 bytes a token, of which a usual step touches less than one. */
static void lay_out(lk_workspace *ws, lk_arena *arena)
{
    const size_t vocab = ws->vocab, scratch_items = 4 * vocab + SHORT_ARRAYS(vocab);
    ws->view.maxima = carve_items(arena, lk_div_up(vocab, LK_BLOCK));
    ws->view.shown = carve_items(arena, lk_words(vocab));
    ws->view.live = carve_items(arena, lk_words(vocab));
    ws->view.patch = carve_items(arena, vocab);
    ws->run.chunk_mass = lk_carve(arena, lk_div_up(vocab, LK_CHUNK), sizeof(uint64_t));
    ws->run.list = carve_list(arena, lk_list_limit(vocab));
    ws->listed = carve_list(arena, lk_listed_limit(vocab));
    char *scratch = carve_items(arena, scratch_items);
    ws->scratch = (lk_scratch){scratch, scratch ? scratch + lk_bytes_for(scratch_items) : NULL};
}

lk_status lk_workspace_create(size_t vocab, lk_workspace **out)
{
    if (!out || vocab < 1 || vocab > LK_MAX_VOCAB)
        return LK_ERR_ARGUMENT;
    lk_arena arena = {0};
    lay_out(&(lk_workspace){.vocab = vocab}, &arena);

    /* Fresh pages stay untouched until a step needs them, and so land near its thread. */
    lk_workspace *ws = calloc(1, sizeof *ws + LK_CACHE_LINE + arena.used);
    if (!ws)
        return LK_ERR_MEMORY;
    ws->vocab = vocab;
    lay_out(ws, &(lk_arena){lk_line_aligned(ws + 1), 0});
    *out = ws;
    return LK_OK;
}

void lk_workspace_destroy(lk_workspace *ws)
{
    free(ws);
}
