/* Lower and upper bounds on the weight of each chunk of a row.
 *
 * A draw or a top-p cut usually ends inside a heavy token, and then gives the same answer whatever
 * the light tokens weigh exactly. So both start from loose bounds, which the block maxima give for
 * free, and tighten them in rounds until every weight within them gives one answer. A chunk's
 * "doubt" is the distance between its bounds. */
#ifndef LK_SELECT_BOUNDS_H
#define LK_SELECT_BOUNDS_H

#include "select/sums.h"

typedef struct {
    uint64_t least, most;
} lk_weight_range;

typedef struct {
    lk_run *run;
    uint64_t *least, *most; /* by chunk */
    uint8_t *precision;     /* by chunk: how its bounds were found */
    float *buffer;
} lk_bounds;

/* Whether bounds can be had, and would save anything. */
static inline bool lk_can_bound(const lk_run *run)
{
    return !run->weighed && !lk_run_is_list(run) && lk_run_has_top(run) &&
           lk_rough_holds(&run->scale);
}

/* About the weight of some logits, for guesses. */
double lk_rough_weight(const lk_run *run, const float *logits, size_t n);

/* Bounds on the weight of up to LK_CHUNK logits. */
lk_weight_range lk_rough_range(const lk_run *run, lk_roughness roughness, const float *logits,
                               size_t n);

/* Bounds from the maxima alone. They live in the scratch and in the run's chunk_mass. */
lk_bounds lk_bound_chunks(lk_run *run, lk_scratch *scratch);

/* Weighs one chunk exactly, if that has not been done. */
void lk_weigh_chunk(const lk_bounds *bounds, size_t chunk);

/* Reads each chunk whose doubt is over `tolerance`, and returns bounds on the total. `aim` is the
 * tolerance that the last round is likely to need, so that few chunks are read twice. With a
 * tolerance of 0 the bounds meet, and the run is left weighed. */
lk_weight_range lk_tighten(const lk_bounds *bounds, uint64_t tolerance, double aim);

#endif
