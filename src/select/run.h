/* The survivors of a step, as a "run": rank a row's tokens by logit, ties by lower id, and every
 * cut leaves one unbroken stretch of that ranking.
 *
 * While the survivors are many they stay in the row, and only the run's first and last places are
 * stored. Once they are few they are copied to a list. Either way they are read as chunks of
 * float32 in id order, so each algorithm is written once. */
#ifndef LK_SELECT_RUN_H
#define LK_SELECT_RUN_H

#include "select/view.h"

#define LK_SHORT_ROW ((size_t)2048) /* rows up to this long become a list at once */

/* The most survivors that are copied to a list. */
static inline size_t lk_list_limit(size_t vocab)
{
    return lk_greatest(LK_SHORT_ROW, vocab / 4);
}

/* The part of a workspace that a run owns. */
typedef struct {
    lk_list list;         /* room for lk_list_limit tokens; none after lk_run_to_measure */
    uint64_t *chunk_mass; /* room for the weight of each chunk of the row */
} lk_run_room;

typedef struct {
    const lk_kernels *kernels;
    size_t vocab;
    lk_run_room room;

    const lk_view *view; /* scanned; not read once the run is a list */
    lk_list list;        /* n is 0 while the survivors are in the row */
    lk_rank first, last; /* both are included; they need not be actual tokens */
    lk_rank reach;       /* min_keep: no cut may end the run before this place */
    bool forced;         /* the survivors' logits were +inf, and read as 0 */

    float best;
    double temperature;
    lk_scale scale;

    /* Sums that are kept until the survivors or the scale change. */
    bool counted, weighed;
    size_t count;
    uint64_t total; /* with its parts in the room's chunk_mass */
} lk_run;

/* Up to LK_CHUNK places of a run. -inf marks those that hold no survivor. */
typedef lk_items lk_span;

/* All tokens of a scanned view, or of a list after lk_list_scan, at temperature 1. The run reads
 * that list until it is narrowed, and never writes to it. */
lk_run lk_run_of_view(const lk_view *view, lk_run_room room);
lk_run lk_run_of_list(const lk_kernels *kernels, size_t vocab, lk_list list, float best,
                      bool forced, lk_run_room room);

/* A copy that can be rescaled, weighed and searched without disturbing the original, but not
 * narrowed. It shares the original's list, so it is valid until that is next narrowed. A copy of a
 * run that was never narrowed stays valid. */
lk_run lk_run_to_measure(const lk_run *run, lk_scratch *scratch);

/* Weights become exp((z - best) / temperature). No survivor may be above `best`. */
void lk_run_rescale(lk_run *run, float best, double temperature);

static inline bool lk_run_is_list(const lk_run *run)
{
    return run->list.n != 0;
}

/* False once a cut such as XTC or typical has dropped the best tokens. */
static inline bool lk_run_has_top(const lk_run *run)
{
    return run->first.logit == INFINITY;
}

static inline bool lk_run_is_narrowed(const lk_run *run)
{
    return !lk_run_has_top(run) || lk_rank_before(run->last, LK_RANK_BOTTOM);
}

/* The length of the list or row that the run is read from. */
static inline size_t lk_run_places(const lk_run *run)
{
    return lk_run_is_list(run) ? run->list.n : run->view->count;
}

static inline size_t lk_run_chunks(const lk_run *run)
{
    return lk_div_up(lk_run_places(run), LK_CHUNK);
}

/* Room for a float for each place of a chunk. */
static inline float *lk_take_chunk(lk_scratch *scratch, const lk_run *run)
{
    return lk_take(scratch, lk_least(LK_CHUNK, lk_run_places(run)));
}

/* Reads a chunk: in place if possible, and otherwise into `buffer`. The span is empty if the block
 * maxima show that no token of the chunk reaches `floor`. */
lk_span lk_run_read(const lk_run *run, size_t chunk, float floor, float *buffer);

static inline int32_t lk_span_id(const lk_span *span, size_t i)
{
    return span->tags ? ((const int32_t *)span->tags)[i] : span->first + (int32_t)i;
}

/* A token's logit if it survives, and otherwise -inf. */
float lk_run_at(const lk_run *run, int32_t id);

/* Turns the run into a list, if its survivors are few. `holder` contains them all, and perhaps
 * other tokens; it is overwritten. */
void lk_run_adopt(lk_run *run, lk_list *holder, lk_scratch scratch);

/* ---- gather.c ---- */

/* Fills `list`, which has room for the run's places, with the survivors that reach `floor`. It may
 * leave out ties with the floor that are not among the first `enough` in rank. */
void lk_run_gather(const lk_run *run, float floor, size_t enough, lk_list *list,
                   lk_scratch scratch);

/* Its two steps for a run in the row: the maxima that reach `floor`, with their blocks' numbers
 * for ids; then those blocks' tokens. */
lk_list lk_run_blocks(const lk_run *run, float floor, lk_scratch *scratch);
void lk_run_gather_in(const lk_run *run, const lk_list *blocks, float floor, size_t enough,
                      lk_list *list, lk_scratch scratch);

/* All the survivors, in a list of the caller's own. */
static inline lk_list lk_run_listed(const lk_run *run, lk_scratch *scratch)
{
    lk_list list = lk_take_list(scratch, lk_run_places(run));
    lk_run_gather(run, -FLT_MAX, SIZE_MAX, &list, *scratch);
    return list;
}

/* ---- narrow.c ---- */

/* Turns a short row into a list, which is quicker to search than its blocks. */
void lk_run_list_if_short(lk_run *run, lk_scratch scratch);

/* Narrows the run to first..last, ignoring min_keep. Some survivor must lie between them. A caller
 * that has them all in a list passes it as `holder`, which saves a search and is overwritten. */
void lk_run_narrow(lk_run *run, lk_rank first, lk_rank last, lk_list *holder, lk_scratch scratch);

/* The same, to end at `last`, or later if min_keep requires it. */
void lk_run_end_at(lk_run *run, lk_rank last, lk_list *holder, lk_scratch scratch);

#endif
