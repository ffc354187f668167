/* A row as the stages see it: the caller's logits, read in place, with bans and edits laid over.
 *
 * Each token is "shown" (its logit is the row's), "patched" (its edited logit is in `patch`) or
 * banned. All of this is resolved here, so the rest of the library sees plain float32.
 *
 * The caller may overwrite the row at any time, from another thread. Results are then junk, but no
 * loop or index may go wrong: that is what checks for a row that "has changed" are for. */
#ifndef LK_SELECT_VIEW_H
#define LK_SELECT_VIEW_H

#include "select/list.h"

/* The part of a workspace that a view needs for bans, edits and its scan. */
typedef struct {
    uint32_t *live, *shown; /* bitmaps */
    float *patch;           /* by id; only the patched entries are touched */
    float *maxima;          /* by block */
} lk_view_room;

typedef struct {
    const lk_kernels *kernels;
    const void *logits;
    lk_dtype dtype;
    size_t vocab;
    size_t count; /* tokens from here on are past a short bitmask, and so banned */

    const uint32_t *live;  /* the tokens that are not banned; NULL: all */
    const uint32_t *shown; /* those of them that are not patched; NULL: all */
    const float *patch;    /* NULL while no token is patched */

    /* What the scan needs of the patch. The ids may include banned tokens. Whoever patches
     * the view gives them room for the vocabulary, which must last until the view's last scan. */
    int32_t *patched_ids;
    size_t patched_count;
    bool patched_nan; /* a patched logit may be NaN */

    /* Set by a scan. */
    const float *maxima; /* of each block */
    float best;
    bool has_nan; /* NaN reads as -inf */
    bool forced;  /* some logit is +inf: those read as 0, and all others as -inf */
} lk_view;

static inline float lk_as_forced(float logit)
{
    return logit == INFINITY ? 0 : -INFINITY;
}

static inline bool lk_view_is_live(const lk_view *view, size_t id)
{
    return !view->live || lk_bit(view->live, id);
}

static inline size_t lk_view_blocks(const lk_view *view)
{
    return lk_div_up(view->count, LK_BLOCK);
}

/* Room for what lk_view_read gives. */
typedef struct {
    _Alignas(64) float values[LK_CHUNK];
} lk_chunk;

/* Checks a dense row and views its first `vocab` tokens under its bitmask. */
lk_status lk_view_open(lk_view *view, const lk_kernels *kernels, const lk_row *row, size_t vocab);

/* The same row with no ban and no edit. */
lk_view lk_view_raw(const lk_view *view);

/* Up to LK_CHUNK logits from a block's start: in the row itself if it can be, else in `buffer`. */
const float *lk_view_read(const lk_view *view, size_t start, size_t n, float *buffer);

float lk_view_at(const lk_view *view, size_t id);

/* Appends the tokens that reach `floor` in up to LK_COLLECT_BLOCKS blocks, given in order. */
#define LK_COLLECT_BLOCKS ((size_t)64)
void lk_view_collect(const lk_view *view, const int32_t *blocks, size_t n, float floor,
                     lk_list *list);

/* The one pass over the row that every step makes: it finds each block's maximum, the best logit,
 * and any NaN or +inf. The view keeps using `maxima`, which has room for each block. */
lk_status lk_view_scan(lk_view *view, bool skip_nan, float *maxima);

/* The same pass with no workspace, for a view with no patch. Finds the first token in rank. */
lk_status lk_view_peak(lk_view *view, lk_rank *peak);

/* The first token of a block that has its maximum. */
lk_rank lk_view_first_in_block(const lk_view *view, size_t block, float maximum);

/* All bans must come before the first patch. The view keeps using `room` and `allowed`. */
void lk_view_ban(lk_view *view, const lk_view_room *room, int32_t id);
void lk_view_allow_only(lk_view *view, const lk_view_room *room, const uint32_t *allowed);

/* Reads logits to edit them. Those of banned tokens are junk, which lk_view_patch ignores.
 * The ids of one patch are distinct. */
void lk_view_gather(const lk_view *view, const int32_t *ids, size_t n, float *logits);
void lk_view_patch(lk_view *view, const lk_view_room *room, const int32_t *ids, const float *logits,
                   size_t n);

/* Becomes a view of the `vocab` floats in its room's patch, which hold all its bans and edits. */
void lk_view_take_patch_as_row(lk_view *view, const lk_view_room *room);

/* Writes `vocab` floats: what `map` makes of each chunk, or the logits themselves if it is NULL,
 * and `banned` past a short bitmask. `out` may be the row. */
typedef void lk_chunk_map(const void *context, const float *logits, size_t start, size_t n,
                          float *out);
void lk_view_write(const lk_view *view, lk_chunk_map *map, const void *context, float banned,
                   float *out);

#endif
