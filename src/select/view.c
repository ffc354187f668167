/* Reading a view. */
#include "select/view.h"

lk_status lk_view_open(lk_view *view, const lk_kernels *kernels, const lk_row *row, size_t vocab)
{
    if (!row || row->count < vocab || vocab > LK_MAX_VOCAB || (!row->logits && vocab) ||
        (unsigned)row->dtype > LK_BF16 || (!row->allowed && row->allowed_words))
        return LK_ERR_ARGUMENT;
    bool short_mask = row->allowed && row->allowed_words < lk_words(vocab);
    *view = (lk_view){.kernels = kernels,
                      .logits = row->logits,
                      .dtype = row->dtype,
                      .vocab = vocab,
                      .count = short_mask ? row->allowed_words * 32 : vocab,
                      .shown = row->allowed};
    return LK_OK;
}

lk_view lk_view_raw(const lk_view *view)
{
    return (lk_view){.kernels = view->kernels,
                     .logits = view->logits,
                     .dtype = view->dtype,
                     .vocab = view->vocab,
                     .count = view->vocab};
}

static float as_forced(float logit)
{
    return logit == INFINITY ? 0 : -INFINITY;
}

static bool all_set(const uint32_t *words, size_t n)
{
    uint32_t all = UINT32_MAX;
    for (size_t i = 0; i < n; i++)
        all &= words[i];
    return all == UINT32_MAX;
}

static void lay_patches(const lk_view *view, size_t start, size_t n, float *out)
{
    for (size_t word = 0; word < lk_words(n); word++) {
        for (uint32_t bits = view->patched[start / 32 + word]; bits; bits &= bits - 1) {
            size_t i = word * 32 + (size_t)__builtin_ctz(bits);
            out[i] = view->patch[start + i];
        }
    }
}

const float *lk_view_read(const lk_view *view, size_t start, size_t n, float *scratch)
{
    const void *logits = lk_advance(view->logits, view->dtype, start);
    const uint32_t *shown = view->shown ? view->shown + start / 32 : NULL;
    if (shown && all_set(shown, lk_words(n)))
        shown = NULL;
    /* Kernels read past a ragged end, which only the scratch allows. */
    if (view->dtype == LK_F32 && !shown && n % LK_SLACK == 0 && !view->has_nan && !view->forced)
        return logits;

    view->kernels->decode(logits, view->dtype, shown, n, scratch);
    if (shown && view->patched)
        lay_patches(view, start, n, scratch);
    if (view->has_nan)
        view->kernels->trim(&(lk_items){.values = scratch, .n = n}, LK_RANK_TOP, LK_RANK_BOTTOM,
                            scratch);
    if (view->forced)
        for (size_t i = 0; i < n; i++)
            scratch[i] = as_forced(scratch[i]);
    return scratch;
}

float lk_view_at(const lk_view *view, size_t id)
{
    float logit = -INFINITY;
    if (id < view->count && (!view->shown || lk_bit(view->shown, id)))
        logit = lk_logit_at(view->logits, view->dtype, id);
    else if (view->patched && lk_bit(view->patched, id))
        logit = view->patch[id];
    return view->forced ? as_forced(logit) : isnan(logit) ? -INFINITY : logit;
}

static float scan_shown(const lk_view *view, size_t start, size_t n, float *maxima)
{
    return view->kernels->scan(lk_advance(view->logits, view->dtype, start), view->dtype,
                               view->shown ? view->shown + start / 32 : NULL, n, maxima);
}

static float scan_patches(const lk_view *view, float *maxima, float best)
{
    bool nan = false;
    for (size_t i = 0; i < view->patched_count; i++) {
        size_t id = (size_t)view->patched_ids[i];
        float logit = view->patch[id] + 0.0f; /* maxima are never -0 */
        nan |= isnan(logit);
        maxima[id / LK_BLOCK] = lk_max(logit, maxima[id / LK_BLOCK]);
        best = lk_max(logit, best);
    }
    return nan ? NAN : best;
}

/* The slower way, for a view that reading must first clear of NaN or +inf. */
static float scan_by_reading(const lk_view *view, float *maxima)
{
    lk_chunk scratch;
    float best = -INFINITY;
    for (size_t start = 0; start < view->count; start += LK_CHUNK) {
        size_t n = lk_least(LK_CHUNK, view->count - start);
        const float *logits = lk_view_read(view, start, n, scratch.values);
        best =
            lk_max(best, view->kernels->scan(logits, LK_F32, NULL, n, maxima + start / LK_BLOCK));
    }
    return best;
}

lk_status lk_view_scan(lk_view *view, bool skip_nan, float *maxima, float *best)
{
    view->has_nan = view->forced = false;
    *best = scan_shown(view, 0, view->count, maxima);
    if (!isnan(*best))
        *best = scan_patches(view, maxima, *best);
    if (isnan(*best)) {
        if (!skip_nan)
            return LK_ERR_NAN;
        view->has_nan = true;
        *best = scan_by_reading(view, maxima);
    }
    if (*best == INFINITY) {
        view->forced = true;
        *best = scan_by_reading(view, maxima);
    }
    return *best == -INFINITY ? LK_ERR_EMPTY : LK_OK;
}

lk_status lk_view_peak(lk_view *view, lk_rank *peak)
{
    enum { SPAN_BLOCKS = 256 };
    float maxima[SPAN_BLOCKS];
    float best = -INFINITY;
    size_t id = 0;
    for (size_t start = 0; start < view->count; start += SPAN_BLOCKS * LK_BLOCK) {
        size_t n = lk_least(SPAN_BLOCKS * LK_BLOCK, view->count - start);
        float maximum = scan_shown(view, start, n, maxima);
        if (isnan(maximum))
            return LK_ERR_NAN;
        if (maximum > best) {
            best = maximum;
            id = start + view->kernels->find(maxima, lk_div_up(n, LK_BLOCK), best) * LK_BLOCK;
        }
    }
    if (best == -INFINITY)
        return LK_ERR_EMPTY;
    size_t n = lk_least(LK_BLOCK, view->count - id);
    id += view->kernels->find(lk_view_read(view, id, n, maxima), n, best);
    view->forced = best == INFINITY;
    *peak = (lk_rank){view->forced ? 0 : best, (int32_t)id};
    return LK_OK;
}

void lk_view_write(const lk_view *view, lk_chunk_map *map, const void *context, float banned,
                   float *out)
{
    lk_chunk scratch;
    for (size_t start = 0; start < view->count; start += LK_CHUNK) {
        size_t n = lk_least(LK_CHUNK, view->count - start);
        const float *values = lk_view_read(view, start, n, scratch.values);
        if (map) {
            /* Kernels also write past a ragged end. */
            float *mapped = n % LK_SLACK ? scratch.values : out + start;
            map(context, values, start, n, mapped);
            values = mapped;
        }
        if (values != out + start)
            memcpy(out + start, values, n * sizeof *out);
    }
    for (size_t id = view->count; id < view->vocab; id++)
        out[id] = banned;
}
