#include "select/draw.h"

#include "select/bounds.h"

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

/* The chunk in which the running weight exceeds `ahead`; the weight before it is subtracted from
 * `ahead`. Like find_token it stops at the last in any case, since the row may have changed. */
static size_t find_chunk(const lk_run *run, const uint64_t *chunk_mass, uint64_t *ahead)
{
    size_t chunk = 0;
    while (chunk + 1 < lk_run_chunks(run) && chunk_mass[chunk] <= *ahead)
        *ahead -= chunk_mass[chunk++];
    return chunk;
}

typedef struct {
    int32_t id;
    uint64_t end; /* its chunk's running weight, up to and including it */
} drawn_token;

/* The same for the token within a chunk, found by block and then by token. */
static drawn_token find_token(const weights *w, size_t chunk, uint64_t ahead, lk_scratch scratch)
{
    float *e = lk_take(&scratch, LK_BLOCK), *buffer = lk_take_chunk(&scratch, w->run);
    const lk_span span = lk_run_read(w->run, chunk, -FLT_MAX, buffer);
    uint64_t sum = 0;
    lk_span block;
    for (size_t start = 0;; start += LK_BLOCK) {
        block = part_of(&span, start, LK_BLOCK);
        uint64_t mass = weigh_span(w, &block, e, scratch);
        if (sum + mass > ahead || start + LK_BLOCK >= span.n)
            break;
        sum += mass;
    }
    size_t i = 0;
    while (i < block.n && (sum += lk_weight(e[i])) <= ahead && i + 1 < block.n)
        i++;
    return (drawn_token){lk_span_id(&block, i), sum};
}

static int32_t draw_exactly(const weights *w, const uint64_t *chunk_mass, uint64_t ahead,
                            lk_scratch scratch)
{
    const size_t chunk = find_chunk(w->run, chunk_mass, &ahead);
    return find_token(w, chunk, ahead, scratch).id;
}

/* The token if the bounds prove it, and otherwise -1. Take a chunk of exact weight C, with B before
 * it and A after it. The draw lands floor(u * (B + C + A)) - B into it. As u < 1, that never rises
 * with B and never falls with A, so two corners of the bounds give its extremes. */
static int32_t proven_token(const lk_bounds *bounds, double u, lk_scratch scratch)
{
    const lk_run *run = bounds->run;
    const size_t chunks = lk_run_chunks(run);
    uint64_t total = 0, doubt_before = 0, doubt_after = 0, before = 0;
    for (size_t i = 0; i < chunks; i++)
        total += bounds->least[i];
    const size_t chunk = find_chunk(run, bounds->least, &(uint64_t){lk_share_of(u, total)});
    total -= bounds->least[chunk];
    for (size_t i = 0; i < chunk; i++) {
        before += bounds->least[i];
        doubt_before += bounds->most[i] - bounds->least[i];
    }
    for (size_t i = chunk + 1; i < chunks; i++)
        doubt_after += bounds->most[i] - bounds->least[i];
    /* The extremes are further apart than the chunk is heavy, so it is not worth weighing yet. */
    if ((1 - u) * (double)doubt_before + u * (double)doubt_after > (double)bounds->most[chunk])
        return -1;

    lk_weigh_chunk(bounds, chunk);
    total += bounds->least[chunk];
    const uint64_t earliest = lk_share_of(u, total + doubt_before);
    const uint64_t latest = lk_share_of(u, total + doubt_after) - before;
    if (earliest < before + doubt_before || latest >= bounds->least[chunk])
        return -1;
    const drawn_token token =
        find_token(&(weights){.run = run}, chunk, earliest - before - doubt_before, scratch);
    return latest < token.end ? token.id : -1;
}

/* The token, or -1 if the row is too flat for bounds to pay. The constants only pick the path. */
static int32_t draw_by_bounds(lk_run *run, double u, lk_scratch scratch)
{
    /* The maxima hold much of the total, so this is roughly 1 over the best token's probability. */
    const double flatness =
        lk_rough_weight(run, run->view->maxima, lk_view_blocks(run->view)) / LK_WEIGHT_ONE;
    if (!(flatness < 12))
        return -1;
    const lk_bounds bounds = lk_bound_chunks(run, &scratch);
    /* The flatter the row, the lighter the drawn token, and the less doubt it allows. */
    const double per_chunk = LK_WEIGHT_ONE / (double)lk_run_chunks(run);
    const double aim = per_chunk / (flatness * flatness);
    int32_t token = -1;
    for (uint64_t tolerance = lk_to_weight(4 * per_chunk); token < 0 && !run->weighed;
         tolerance /= 8) {
        lk_tighten(&bounds, tolerance, aim);
        token = proven_token(&bounds, u, scratch);
    }
    return token;
}

int32_t lk_run_draw(lk_run *run, double u, lk_scratch scratch)
{
    if (run->list.n == 1)
        return run->list.ids[0];
    const int32_t token = lk_can_bound(run) ? draw_by_bounds(run, u, scratch) : -1;
    if (token >= 0)
        return token;
    return lk_run_draw_after(run, lk_share_of(u, lk_run_total(run, scratch)), scratch);
}

int32_t lk_run_draw_after(lk_run *run, uint64_t ahead, lk_scratch scratch)
{
    lk_run_total(run, scratch);
    return draw_exactly(&(weights){.run = run}, run->room.chunk_mass, ahead, scratch);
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
    return total ? draw_exactly(&w, chunk_mass, lk_share_of(u, total), scratch) : -1;
}
