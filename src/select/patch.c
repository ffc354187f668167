/* Laying bans and edits over a view. */
#include "select/view.h"

static void own_shown(lk_view *view, lk_workspace *ws)
{
    if (view->shown == ws->shown)
        return;
    size_t words = lk_words(view->count);
    if (view->shown)
        memcpy(ws->shown, view->shown, words * sizeof *ws->shown);
    else
        memset(ws->shown, 0xff, words * sizeof *ws->shown);
    memset(ws->shown + words, 0, (lk_words(view->vocab) - words) * sizeof *ws->shown);
    view->shown = ws->shown;
}

void lk_view_ban(lk_view *view, lk_workspace *ws, int32_t id)
{
    own_shown(view, ws);
    ws->shown[id / 32] &= ~(1U << id % 32);
}

void lk_view_allow_only(lk_view *view, lk_workspace *ws, const uint32_t *allowed)
{
    if (!view->shown) {
        view->shown = allowed;
        return;
    }
    own_shown(view, ws);
    uint32_t *shown = ws->shown;
    for (size_t i = 0, words = lk_words(view->count); i < words; i++)
        shown[i] &= allowed[i];
}

void lk_view_gather(const lk_view *view, const int32_t *ids, size_t n, float *logits)
{
    const void *row = view->logits;
    if (view->dtype == LK_F32) {
        for (size_t i = 0; i < n; i++)
            logits[i] = ((const float *)row)[ids[i]];
    } else {
        uint16_t halves[LK_CHUNK];
        for (size_t start = 0; start < n; start += LK_CHUNK) {
            size_t some = lk_least(LK_CHUNK, n - start);
            for (size_t i = 0; i < some; i++)
                halves[i] = ((const uint16_t *)row)[ids[start + i]];
            view->kernels->decode(halves, view->dtype, NULL, some, logits + start);
        }
    }
    if (view->patched)
        for (size_t i = 0; i < n; i++)
            if (lk_bit(view->patched, (size_t)ids[i]))
                logits[i] = view->patch[ids[i]];
}

void lk_view_patch(lk_view *view, lk_workspace *ws, const int32_t *ids, const float *logits,
                   size_t n)
{
    if (n == 0)
        return;
    own_shown(view, ws);
    if (!view->patched) {
        view->patched = memset(ws->patched, 0, lk_words(view->vocab) * sizeof *ws->patched);
        view->patch = ws->patch;
        view->patched_ids = ws->candidates.ids;
    }
    uint32_t *shown = ws->shown, *patched = ws->patched;
    int32_t *listed = view->patched_ids + view->patched_count;
    float *patch = ws->patch;
    /* A token moves from shown to patched once. A banned one is in neither, and stays so. */
    for (size_t i = 0; i < n; i++) {
        uint32_t id = (uint32_t)ids[i];
        uint32_t moved = shown[id / 32] & 1U << id % 32;
        shown[id / 32] ^= moved;
        patched[id / 32] |= moved;
        patch[id] = logits[i];
        *listed = (int32_t)id;
        listed += moved != 0;
    }
    view->patched_count = (size_t)(listed - view->patched_ids);
}
