#include "select/draw.h"

typedef struct {
    const lk_run *run;
    lk_reweigh *reweigh; /* or NULL */
    const void *context;
} weights;

/* Writes the e of a span's places, and returns their mass. */
static uint64_t weigh_span(const weights *w, const lk_span *span, float *e, lk_scratch scratch)
{
    const lk_run *run = w->run;
    uint64_t mass = run->kernels->weigh(span->values, span->n, &run->scale, e);
    if (!w->reweigh)
        return mass;
    w->reweigh(w->context, span, e, scratch);
    return run->kernels->mass(e, e, span->n, 0);
}

static lk_span part_of(const lk_span *span, size_t start, size_t most)
{
    return (lk_span){span->values + start, span->tags ? (const int32_t *)span->tags + start : NULL,
                     span->first + (int32_t)start, lk_least(most, span->n - start)};
}

uint64_t lk_share_of(double u, uint64_t total)
{
    uint64_t fraction = (uint64_t)(u * 0x1p53) << 11;
    uint64_t a = fraction >> 32, b = fraction & UINT32_MAX, c = total >> 32, d = total & UINT32_MAX;
    uint64_t middle = a * d + (b * d >> 32);
    return a * c + (middle >> 32) + ((b * c + (middle & UINT32_MAX)) >> 32);
}

/* Walks down the prefix sums: by chunk, by block, then by token. No walk takes its last step, which
 * it would need only if the row had changed since it was weighed. */
static int32_t walk(const weights *w, const uint64_t *chunk_mass, uint64_t ahead,
                    lk_scratch scratch)
{
    size_t chunk = 0, i = 0;
    while (chunk + 1 < lk_run_chunks(w->run) && chunk_mass[chunk] <= ahead)
        ahead -= chunk_mass[chunk++];
    float *e = lk_take(&scratch, LK_BLOCK), *buffer = lk_take_chunk(&scratch, w->run);
    const lk_span span = lk_run_read(w->run, chunk, -FLT_MAX, buffer);
    lk_span block;
    for (size_t start = 0;; start += LK_BLOCK) {
        block = part_of(&span, start, LK_BLOCK);
        uint64_t mass = weigh_span(w, &block, e, scratch);
        if (mass > ahead || start + LK_BLOCK >= span.n)
            break;
        ahead -= mass;
    }
    while (i + 1 < block.n && lk_weight(e[i]) <= ahead)
        ahead -= lk_weight(e[i++]);
    return lk_span_id(&block, i);
}

int32_t lk_run_draw(lk_run *run, double u, lk_scratch scratch)
{
    if (run->list.n == 1)
        return run->list.ids[0];
    return lk_run_draw_after(run, lk_share_of(u, lk_run_total(run, scratch)), scratch);
}

int32_t lk_run_draw_after(lk_run *run, uint64_t ahead, lk_scratch scratch)
{
    lk_run_total(run, scratch);
    return walk(&(weights){.run = run}, run->room.chunk_mass, ahead, scratch);
}

int32_t lk_run_draw_reweighed(const lk_run *run, lk_reweigh *reweigh, const void *context, double u,
                              lk_scratch scratch)
{
    const weights w = {run, reweigh, context};
    uint64_t *chunk_mass = lk_take_sums(&scratch, lk_run_chunks(run)), total = 0;
    float *e = lk_take_chunk(&scratch, run), *buffer = lk_take_chunk(&scratch, run);
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, lk_run_weightless(run), buffer);
        chunk_mass[chunk] = weigh_span(&w, &span, e, scratch);
        total += chunk_mass[chunk];
    }
    return total ? walk(&w, chunk_mass, lk_share_of(u, total), scratch) : -1;
}
