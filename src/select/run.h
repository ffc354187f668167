/* The survivors: one unbroken run of a view's ranking.
 *
 * Many survivors stay in the row and are known by the run's two ends. Few become a list. Either
 * way they are read as chunks of float32 in id order, so each algorithm is written once. */
#ifndef LK_SELECT_RUN_H
#define LK_SELECT_RUN_H

#include "select/view.h"

typedef struct {
    const lk_kernels *kernels;
    lk_workspace *ws;
    const lk_view *view; /* its maxima are in the workspace */

    lk_rank first, last; /* both are inside, and need not be tokens */
    lk_rank reach;       /* no cut ends before this: min_keep */
    lk_list list;        /* n is 0 while the survivors are in the row */

    float best;
    double temperature;
    lk_scale scale;

    /* 0 until needed. Weighing also fills the workspace's chunk_mass. */
    size_t count;
    uint64_t total;
} lk_run;

/* Up to LK_CHUNK places of a run. -inf marks those that hold no survivor. */
typedef lk_items lk_span;

/* All tokens of a view that was scanned into ws->maxima, at temperature 1. */
lk_run lk_run_whole(const lk_view *view, lk_workspace *ws, float best);

/* Makes a list of a short row, which is then quicker than its maxima. */
void lk_run_list_if_short(lk_run *run);

void lk_run_set_temperature(lk_run *run, double temperature);

static inline bool lk_run_is_list(const lk_run *run)
{
    return run->list.n != 0;
}

static inline bool lk_run_has_top(const lk_run *run)
{
    return run->first.logit == INFINITY;
}

static inline bool lk_run_is_narrowed(const lk_run *run)
{
    return !lk_run_has_top(run) || lk_rank_before(run->last, LK_RANK_BOTTOM);
}

static inline size_t lk_run_chunks(const lk_run *run)
{
    return lk_div_up(lk_run_is_list(run) ? run->list.n : run->view->count, LK_CHUNK);
}

/* A chunk, good until the next is read. It is empty if its maxima show that none reach `floor`. */
lk_span lk_run_read(const lk_run *run, size_t chunk, float floor);

static inline int32_t lk_span_id(const lk_span *span, size_t i)
{
    return span->tags ? ((const int32_t *)span->tags)[i] : span->first + (int32_t)i;
}

/* A token's logit if it survives, and otherwise -inf. */
float lk_run_at(const lk_run *run, int32_t id);

/* Lists, in ws->candidates, the survivors that reach `floor`. Once it has `enough` it may skip
 * further ties with the floor, which could not be among the first `enough` in rank. */
lk_list lk_run_gather(const lk_run *run, float floor, size_t enough);

/* Its two steps for a run in the row: the blocks whose maxima reach `floor`, then their tokens. */
lk_list lk_run_blocks(const lk_run *run, float floor);
lk_list lk_run_gather_in(const lk_run *run, const lk_list *blocks, float floor, size_t enough);

/* Lists, in ws->candidates, those of `from` that rank from `first` to `last`. */
lk_list lk_list_between(const lk_run *run, const lk_list *from, lk_rank first, lk_rank last);

/* Makes a list of the survivors, if they are few, from one that holds them all. */
void lk_run_adopt(lk_run *run, const lk_list *holder);

/* Narrows the run to end at `last`, or at its reach if that is later. `holder`, if not NULL, lists
 * every survivor down to `last`, and saves looking for them. */
void lk_run_end_at(lk_run *run, lk_rank last, const lk_list *holder);

/* Narrows the run to first..last, whatever its reach. Some survivor must lie between them. */
void lk_run_narrow(lk_run *run, lk_rank first, lk_rank last, const lk_list *holder);

#endif
