#include "select/bounds.h"

/* From the cheapest to the most precise. On AVX2 the last three cost about 1 : 2 : 4. */
enum { BY_MAXIMA, BY_STRAIGHT_EXP, BY_BENT_EXP, EXACT };

#define CHUNK_BLOCKS (LK_CHUNK / LK_BLOCK)

double lk_rough_weight(const lk_run *run, const float *logits, size_t n)
{
    return run->kernels->rough(logits, n, &run->scale, LK_STRAIGHT) * LK_WEIGHT_ONE;
}

/* Each term is lk_rough_least to lk_rough_most times its e, and there are two more errors. Each of
 * the float sum's terms goes through at most 69 additions, so the sum is off by under 2^-17 of
 * itself. And each weight is rounded to an integer, by at most 1/2. The slack that is left in both
 * covers the padding, whose terms are 2^-64, and the roundings here. */
lk_weight_range lk_rough_range(const lk_run *run, lk_roughness roughness, const float *logits,
                               size_t n)
{
    const double sum = run->kernels->rough(logits, n, &run->scale, roughness) * LK_WEIGHT_ONE;
    const double rounding = (double)n + 1;
    return (lk_weight_range){
        lk_to_weight(sum * ((1 - 0x1p-16) / lk_rough_most(roughness)) - rounding),
        lk_to_weight(sum * ((1 + 0x1p-16) / lk_rough_least(roughness)) + rounding)};
}

/* The straight exp never falls as the logit rises, so its bound for a block's maximum also holds
 * for each other token of the block. */
lk_bounds lk_bound_chunks(lk_run *run, lk_scratch *scratch)
{
    const size_t chunks = lk_run_chunks(run), blocks = lk_view_blocks(run->view);
    lk_bounds bounds = {.run = run, .least = run->room.chunk_mass};
    bounds.most = lk_take_sums(scratch, chunks);
    bounds.precision = lk_take(scratch, chunks);
    bounds.buffer = lk_take_chunk(scratch, run);
    for (size_t chunk = 0, first = 0; chunk < chunks; chunk++, first += CHUNK_BLOCKS) {
        const size_t n = lk_least(CHUNK_BLOCKS, blocks - first);
        bounds.least[chunk] = 0;
        bounds.most[chunk] =
            LK_BLOCK * lk_rough_range(run, LK_STRAIGHT, run->view->maxima + first, n).most;
        bounds.precision[chunk] = BY_MAXIMA;
    }
    return bounds;
}

static void measure(const lk_bounds *bounds, size_t chunk, int precision)
{
    const lk_run *run = bounds->run;
    const lk_span span = lk_run_read(run, chunk, -FLT_MAX, bounds->buffer);
    lk_weight_range range;
    if (precision == EXACT)
        range.least = range.most =
            run->kernels->weigh(span.values, span.n, &run->scale, bounds->buffer);
    else
        range = lk_rough_range(run, precision == BY_BENT_EXP ? LK_BENT : LK_STRAIGHT, span.values,
                               span.n);
    bounds->least[chunk] = range.least;
    bounds->most[chunk] = range.most;
    bounds->precision[chunk] = (uint8_t)precision;
}

void lk_weigh_chunk(const lk_bounds *bounds, size_t chunk)
{
    if (bounds->precision[chunk] != EXACT)
        measure(bounds, chunk, EXACT);
}

/* The cheapest next step that is likely to meet the aim; a wrong guess only costs time. The bent
 * exp may exceed it, because only a few heavy chunks will, and those are cheap to read again. */
static int next_precision(const lk_bounds *bounds, size_t chunk, double aim)
{
    const int now = bounds->precision[chunk];
    /* A block usually weighs about twice its maximum, not LK_BLOCK times. */
    const double weight = (double)bounds->most[chunk] * (now == BY_MAXIMA ? 2.0 / LK_BLOCK : 1);
    if (now < BY_STRAIGHT_EXP && weight * lk_rough_error(LK_STRAIGHT) < aim)
        return BY_STRAIGHT_EXP;
    if (now < BY_BENT_EXP && weight * lk_rough_error(LK_BENT) < 12 * aim &&
        !bounds->run->kernels->emulates_fma)
        return BY_BENT_EXP;
    return EXACT;
}

lk_weight_range lk_tighten(const lk_bounds *bounds, uint64_t tolerance, double aim)
{
    lk_run *run = bounds->run;
    aim = aim < (double)tolerance ? aim : (double)tolerance;
    lk_weight_range total = {0};
    for (size_t chunk = 0, chunks = lk_run_chunks(run); chunk < chunks; chunk++) {
        while (bounds->most[chunk] - bounds->least[chunk] > tolerance)
            measure(bounds, chunk, next_precision(bounds, chunk, aim));
        total.least += bounds->least[chunk];
        total.most += bounds->most[chunk];
    }
    run->weighed = total.least == total.most;
    run->total = total.least;
    return total;
}
