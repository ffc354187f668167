/* Laying bans and edits over a view. */
#include "select/view.h"

/* Writes the live tokens' bitmap for the whole vocabulary. */
static void copy_live(const lk_view *view, uint32_t *bitmap)
{
    size_t words = lk_words(view->count);
    if (view->live)
        memcpy(bitmap, view->live, words * sizeof *bitmap);
    else
        memset(bitmap, 0xff, words * sizeof *bitmap);
    memset(bitmap + words, 0, (lk_words(view->vocab) - words) * sizeof *bitmap);
}

static void own_live(lk_view *view, const lk_view_room *room)
{
    if (view->live != room->live)
        copy_live(view, room->live);
    view->shown = view->live = room->live;
}

void lk_view_ban(lk_view *view, const lk_view_room *room, int32_t id)
{
    own_live(view, room);
    lk_clear_bit(room->live, (size_t)id);
}

void lk_view_allow_only(lk_view *view, const lk_view_room *room, const uint32_t *allowed)
{
    if (!view->live) {
        view->shown = view->live = allowed;
        return;
    }
    own_live(view, room);
    uint32_t *live = room->live;
    for (size_t i = 0, words = lk_words(view->count); i < words; i++)
        live[i] &= allowed[i];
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
    if (view->patch)
        for (size_t i = 0; i < n; i++)
            if (!lk_bit(view->shown, (size_t)ids[i]))
                logits[i] = view->patch[ids[i]];
}

static void start_patch(lk_view *view, const lk_view_room *room, const int32_t *ids, size_t n)
{
    if (view->count < view->vocab)
        own_live(view, room); /* so that every id has a bit */
    copy_live(view, room->shown);
    view->shown = room->shown;
    view->patch = room->patch;
    memcpy(view->patched_ids, ids, n * sizeof *ids);
    view->patched_count = n;
}

/* A token is listed once: while it is still shown. */
static void extend_patch(lk_view *view, const int32_t *ids, size_t n)
{
    size_t count = view->patched_count;
    for (size_t i = 0; i < n; i++) {
        view->patched_ids[count] = ids[i];
        count += lk_bit(view->shown, (size_t)ids[i]);
    }
    view->patched_count = count;
}

void lk_view_patch(lk_view *view, const lk_view_room *room, const int32_t *ids, const float *logits,
                   size_t n)
{
    if (n == 0)
        return;
    if (view->patch)
        extend_patch(view, ids, n);
    else
        start_patch(view, room, ids, n);
    uint32_t *shown = room->shown;
    float *patch = room->patch;
    for (size_t i = 0; i < n; i++) {
        uint32_t id = (uint32_t)ids[i];
        lk_clear_bit(shown, id);
        patch[id] = logits[i];
    }
    /* Neither NaN nor -inf is counted; the scan tells them apart. */
    view->patched_nan |= view->kernels->count(logits, n, -FLT_MAX) < n;
}

void lk_view_take_patch_as_row(lk_view *view, const lk_view_room *room)
{
    int32_t *patched_ids = view->patched_ids;
    *view = lk_view_raw(view);
    view->logits = room->patch;
    view->dtype = LK_F32;
    view->patched_ids = patched_ids;
}
