/* The one pass over a view that every step makes. */
#include "select/view.h"

static float scan_shown(const lk_view *view, size_t start, size_t n, float *maxima)
{
    return view->kernels->scan(lk_advance(view->logits, view->dtype, start), view->dtype,
                               view->shown ? view->shown + start / 32 : NULL, n, maxima);
}

static bool patch_has_nan(const lk_view *view)
{
    for (size_t i = 0; view->patched_nan && i < view->patched_count; i++) {
        size_t id = (size_t)view->patched_ids[i];
        if (lk_view_is_live(view, id) && isnan(view->patch[id]))
            return true;
    }
    return false;
}

static inline void raise_maxima(const lk_view *view, const uint32_t *live, float *maxima)
{
    const float *patch = view->patch;
    for (size_t i = 0, n = view->patched_count; i < n; i++) {
        uint32_t id = (uint32_t)view->patched_ids[i];
        if (!live || lk_bit(live, id))
            maxima[id / LK_BLOCK] = lk_max(patch[id], maxima[id / LK_BLOCK]);
    }
}

static float scan_patch(const lk_view *view, float *maxima)
{
    if (patch_has_nan(view))
        return NAN;
    if (view->live)
        raise_maxima(view, view->live, maxima);
    else
        raise_maxima(view, NULL, maxima);
    return view->kernels->maximum(maxima, lk_view_blocks(view));
}

/* The slower way, for a view that reading must first clear of NaN or +inf. */
static float scan_by_reading(const lk_view *view, float *maxima)
{
    lk_chunk buffer;
    float best = -INFINITY;
    for (size_t start = 0; start < view->count; start += LK_CHUNK) {
        size_t n = lk_least(LK_CHUNK, view->count - start);
        const float *logits = lk_view_read(view, start, n, buffer.values);
        best =
            lk_max(best, view->kernels->scan(logits, LK_F32, NULL, n, maxima + start / LK_BLOCK));
    }
    return best;
}

lk_status lk_view_scan(lk_view *view, bool skip_nan, float *maxima)
{
    if (view->count == 0) /* there may be no logits to point into */
        return LK_ERR_EMPTY;
    view->has_nan = view->forced = false;
    float best = scan_shown(view, 0, view->count, maxima);
    if (view->patch && !isnan(best))
        best = scan_patch(view, maxima);
    if (isnan(best)) {
        if (!skip_nan)
            return LK_ERR_NAN;
        view->has_nan = true;
        best = scan_by_reading(view, maxima);
    }
    if (best == INFINITY) {
        view->forced = true;
        best = scan_by_reading(view, maxima);
    }
    view->maxima = maxima;
    view->best = best;
    return best > -INFINITY ? LK_OK : LK_ERR_EMPTY;
}

lk_rank lk_view_first_in_block(const lk_view *view, size_t block, float maximum)
{
    float buffer[LK_BLOCK];
    size_t start = block * LK_BLOCK, n = lk_least(LK_BLOCK, view->count - start);
    const float *logits = lk_view_read(view, start, n, buffer);
    /* It is there, unless the row has changed. */
    size_t i = lk_least(view->kernels->find(logits, n, maximum), n - 1);
    return (lk_rank){logits[i] == maximum ? logits[i] : maximum, (int32_t)(start + i)};
}

lk_status lk_view_peak(lk_view *view, lk_rank *peak)
{
    enum { SPAN_BLOCKS = 1024 };
    float maxima[SPAN_BLOCKS];
    float best = -INFINITY;
    size_t block = 0;
    for (size_t start = 0; start < view->count; start += SPAN_BLOCKS * LK_BLOCK) {
        size_t n = lk_least(SPAN_BLOCKS * LK_BLOCK, view->count - start);
        float maximum = scan_shown(view, start, n, maxima);
        if (isnan(maximum))
            return LK_ERR_NAN;
        if (maximum > best) {
            best = maximum;
            size_t blocks = lk_div_up(n, LK_BLOCK);
            block =
                start / LK_BLOCK + lk_least(view->kernels->find(maxima, blocks, best), blocks - 1);
        }
    }
    if (best == -INFINITY)
        return LK_ERR_EMPTY;
    int32_t id = lk_view_first_in_block(view, block, best).id;
    view->forced = best == INFINITY;
    *peak = (lk_rank){view->forced ? 0 : best, id};
    return LK_OK;
}
