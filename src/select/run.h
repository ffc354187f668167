/* The survivors: one unbroken run of a row's ranking.
 *
 * Many survivors stay in the row and are known by the run's two ends. Few become a list. Either
 * way they are read as chunks of float32 in id order, so each algorithm is written once. */
#ifndef LK_SELECT_RUN_H
#define LK_SELECT_RUN_H

#include "select/view.h"

#define LK_SHORT_ROW ((size_t)2048) /* rows up to this long become a list at once */

/* More survivors than this stay in the row. */
static inline size_t lk_list_limit(size_t vocab)
{
    return lk_greatest(LK_SHORT_ROW, vocab / 4);
}

/* The memory that a run has to itself. */
typedef struct {
    lk_list list;         /* room for lk_list_limit; none in a run that only measures */
    uint64_t *chunk_mass; /* room for each chunk of the row */
} lk_run_room;

typedef struct {
    const lk_kernels *kernels;
    size_t vocab;
    lk_run_room room;

    const lk_view *view; /* scanned; not read once the run is a list */
    lk_list list;        /* n is 0 while the survivors are in the row */
    lk_rank first, last; /* both are inside, and need not be tokens */
    lk_rank reach;       /* no cut ends before this: min_keep */
    bool forced;         /* the survivors were +inf, and read as 0 */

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

/* All tokens of a scanned view, or of a judged list, at temperature 1. The run reads that list
 * until it is narrowed, and never writes to it. */
lk_run lk_run_of_view(const lk_view *view, lk_run_room room);
lk_run lk_run_of_list(const lk_kernels *kernels, size_t vocab, lk_list list, float best,
                      bool forced, lk_run_room room);

/* The same survivors, to be weighed or searched apart from the original, but not narrowed. It is
 * good until the original is narrowed, or for ever if that has not been narrowed yet. */
lk_run lk_run_to_measure(const lk_run *run, lk_scratch *scratch);

/* Weights become exp((z - best) / temperature). No survivor may be above `best`. */
void lk_run_rescale(lk_run *run, float best, double temperature);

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

/* The places that the run is read from: at least the number of its survivors. */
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

/* A chunk: where it lies if it can be, and otherwise in `buffer`. It is empty if its maxima show
 * that no token of it reaches `floor`. */
lk_span lk_run_read(const lk_run *run, size_t chunk, float floor, float *buffer);

static inline int32_t lk_span_id(const lk_span *span, size_t i)
{
    return span->tags ? ((const int32_t *)span->tags)[i] : span->first + (int32_t)i;
}

/* A token's logit if it survives, and otherwise -inf. */
float lk_run_at(const lk_run *run, int32_t id);

/* Makes a list of the survivors, if they are few, from one that holds them all and is used up. */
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

/* Makes a list of a short row, which is then quicker than its maxima. */
void lk_run_list_if_short(lk_run *run, lk_scratch scratch);

/* Narrows the run to first..last, whatever its reach. Some survivor must lie between them.
 * `holder`, if not NULL, lists every such survivor, saves looking for them, and is used up. */
void lk_run_narrow(lk_run *run, lk_rank first, lk_rank last, lk_list *holder, lk_scratch scratch);

/* The same, to end at `last` or at the run's reach, whichever is later. */
void lk_run_end_at(lk_run *run, lk_rank last, lk_list *holder, lk_scratch scratch);

#endif
