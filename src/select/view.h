/* A row as the stages see it: the caller's logits, read in place, under bans and edits.
 *
 * A token is shown (its logit is the row's), patched (its logit is in `patch`) or neither, which
 * is a ban. All of this is resolved here, so the rest of the library sees plain float32. */
#ifndef LK_SELECT_VIEW_H
#define LK_SELECT_VIEW_H

#include "select/workspace.h"

typedef struct {
    const lk_kernels *kernels;
    const void *logits;
    lk_dtype dtype;
    size_t vocab;
    size_t count; /* tokens from here on are past a short bitmask, and so banned */

    const uint32_t *live;  /* the tokens that are not banned; NULL: all */
    const uint32_t *shown; /* those of them that are not patched; NULL: all */
    const float *patch;    /* NULL while no token is patched */

    /* What the scan needs of the patch. The ids may include banned tokens. They borrow the
     * workspace's candidates, and so last until a cut. */
    int32_t *patched_ids;
    size_t patched_count;
    bool patched_nan; /* one may be NaN */

    /* Set by a scan. */
    bool has_nan; /* NaN reads as -inf */
    bool forced;  /* +inf reads as 0, and all else as -inf */
} lk_view;

static inline bool lk_view_is_live(const lk_view *view, size_t id)
{
    return !view->live || lk_bit(view->live, id);
}

/* Room for what lk_view_read gives. */
typedef struct {
    _Alignas(64) float values[LK_CHUNK];
} lk_chunk;

/* Checks a row and views its first `vocab` tokens under its bitmask. */
lk_status lk_view_open(lk_view *view, const lk_kernels *kernels, const lk_row *row, size_t vocab);

/* The same row with no ban and no edit. */
lk_view lk_view_raw(const lk_view *view);

/* Up to LK_CHUNK logits from a block's start: in the row itself if it can be, else in `scratch`. */
const float *lk_view_read(const lk_view *view, size_t start, size_t n, float *scratch);

float lk_view_at(const lk_view *view, size_t id);

/* Appends the tokens that reach `floor` in up to LK_COLLECT_BLOCKS blocks, given in order. */
#define LK_COLLECT_BLOCKS ((size_t)64)
void lk_view_collect(const lk_view *view, const int32_t *blocks, size_t n, float floor,
                     lk_list *list);

/* The one pass that every step makes. Writes the maximum of each block and the best logit. */
lk_status lk_view_scan(lk_view *view, bool skip_nan, float *maxima, float *best);

/* The same pass with no workspace, for a view with no patch. Finds the first token in rank. */
lk_status lk_view_peak(lk_view *view, lk_rank *peak);

/* Bans come before edits. The view keeps using `ws` and `allowed`. */
void lk_view_ban(lk_view *view, lk_workspace *ws, int32_t id);
void lk_view_allow_only(lk_view *view, lk_workspace *ws, const uint32_t *allowed);

/* Reads logits to edit them. Those of banned tokens are junk, which lk_view_patch ignores.
 * The ids of one patch are distinct. */
void lk_view_gather(const lk_view *view, const int32_t *ids, size_t n, float *logits);
void lk_view_patch(lk_view *view, lk_workspace *ws, const int32_t *ids, const float *logits,
                   size_t n);

/* Writes `vocab` floats: what `map` makes of each chunk, or the logits themselves if it is NULL,
 * and `banned` past a short bitmask. `out` may be the row. */
typedef void lk_chunk_map(const void *context, const float *logits, size_t start, size_t n,
                          float *out);
void lk_view_write(const lk_view *view, lk_chunk_map *map, const void *context, float banned,
                   float *out);

#endif
