#include "select/workspace.h"

#include <stdlib.h>

#define CACHE_LINE ((size_t)64)

static void *carve_items(lk_arena *arena, size_t count)
{
    return lk_carve(arena, count + LK_SLACK, sizeof(float));
}

static lk_list carve_list(lk_arena *arena, size_t count)
{
    float *logits = carve_items(arena, count);
    return (lk_list){logits, carve_items(arena, count), 0};
}

/* 22.5 bytes a token, of which a usual step touches less than one. */
static void lay_out(lk_workspace *ws, lk_arena *arena)
{
    size_t blocks = lk_div_up(ws->vocab, LK_BLOCK), chunks = lk_div_up(ws->vocab, LK_CHUNK);
    ws->chunk.logits = carve_items(arena, LK_CHUNK);
    ws->chunk.keys = carve_items(arena, LK_CHUNK);
    ws->chunk.e = carve_items(arena, LK_CHUNK);
    ws->chunk_mass = lk_carve(arena, chunks, sizeof *ws->chunk_mass);
    ws->chunk_end = carve_items(arena, chunks);
    ws->maxima = carve_items(arena, blocks);
    ws->blocks = carve_list(arena, blocks);
    ws->shown = carve_items(arena, lk_words(ws->vocab));
    ws->live = carve_items(arena, lk_words(ws->vocab));
    ws->survivors = carve_list(arena, lk_list_limit(ws->vocab));
    ws->candidates = carve_list(arena, ws->vocab + LK_SAMPLES);
    ws->keys = carve_items(arena, ws->vocab + LK_SAMPLES);
    ws->e = carve_items(arena, ws->vocab + LK_SAMPLES);
    ws->patch = carve_items(arena, ws->vocab);
}

lk_status lk_workspace_create(size_t vocab, lk_workspace **out)
{
    if (!out || vocab < 1 || vocab > LK_MAX_VOCAB)
        return LK_ERR_ARGUMENT;
    lk_arena arena = {0};
    lay_out(&(lk_workspace){.vocab = vocab}, &arena);

    /* Fresh pages stay untouched until a step needs them, and so land near its thread. */
    lk_workspace *ws = calloc(1, sizeof *ws + CACHE_LINE + arena.used);
    if (!ws)
        return LK_ERR_MEMORY;
    char *memory = (char *)(ws + 1);
    ws->vocab = vocab;
    lay_out(ws, &(lk_arena){memory + (0 - (uintptr_t)memory) % CACHE_LINE, 0});
    *out = ws;
    return LK_OK;
}

void lk_workspace_destroy(lk_workspace *ws)
{
    free(ws);
}
