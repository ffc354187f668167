#include "select/draw.h"

typedef struct {
    const lk_run *run;
    lk_reweigh *reweigh; /* or NULL */
    const void *context;
} weights;

static lk_span read_weights(const weights *w, size_t chunk, float *e, lk_scratch scratch)
{
    const lk_run *run = w->run;
    lk_span span = lk_run_read(run, chunk, lk_run_weightless(run), lk_take_chunk(&scratch, run));
    run->kernels->weigh(span.values, span.n, &run->scale, e);
    if (w->reweigh)
        w->reweigh(w->context, &span, e, scratch);
    span.values = e;
    return span;
}

/* floor(u * total) from u's top 53 bits, exactly. */
static uint64_t share_of(double u, uint64_t total)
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
    float *e = lk_take_chunk(&scratch, w->run);
    lk_span span = read_weights(w, chunk, e, scratch);
    for (; i + LK_BLOCK < span.n; i += LK_BLOCK) {
        uint64_t block_mass = w->run->kernels->mass(e + i, e + i, LK_BLOCK, 0);
        if (block_mass > ahead)
            break;
        ahead -= block_mass;
    }
    while (i + 1 < span.n && lk_weight(e[i]) <= ahead)
        ahead -= lk_weight(e[i++]);
    return lk_span_id(&span, i);
}

int32_t lk_run_draw(lk_run *run, double u, lk_scratch scratch)
{
    if (run->list.n == 1)
        return run->list.ids[0];
    uint64_t ahead = share_of(u, lk_run_total(run, scratch));
    return walk(&(weights){.run = run}, run->room.chunk_mass, ahead, scratch);
}

int32_t lk_run_draw_reweighed(const lk_run *run, lk_reweigh *reweigh, const void *context, double u,
                              lk_scratch scratch)
{
    const weights w = {run, reweigh, context};
    uint64_t *chunk_mass = lk_take_sums(&scratch, lk_run_chunks(run)), total = 0;
    float *e = lk_take_chunk(&scratch, run);
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        chunk_mass[chunk] = run->kernels->mass(e, e, read_weights(&w, chunk, e, scratch).n, 0);
        total += chunk_mass[chunk];
    }
    return total ? walk(&w, chunk_mass, share_of(u, total), scratch) : -1;
}
