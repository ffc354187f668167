/* Finding a walk's crossing in a whole run. */
#ifndef LK_SELECT_SEARCH_H
#define LK_SELECT_SEARCH_H

#include "select/crossing.h"

typedef struct {
    lk_crossing crossing;
    lk_list nearby; /* tokens around the crossing, with as many of its ties as the goal needs */
    bool complete;  /* `nearby` also holds all survivors before the crossing */

    /* If not, and the walk was weighed, for each chunk: the mass of the survivors that come before
     * all of `nearby`, and where its tokens end in `nearby`. */
    uint64_t *mass_before;
    uint32_t *nearby_end;
} lk_search;

/* The result lives in the scratch, or in the run if that is a list. */
lk_search lk_search_run(lk_run *run, const lk_walk *walk, lk_scratch *scratch);

/* The `holder` for lk_run_narrow, if the search has one. */
static inline lk_list *lk_holder_of(lk_search *search)
{
    return search->complete ? &search->nearby : NULL;
}

/* Call after narrowing the run to exactly a weighed search's crossing. A sweep has already weighed
 * the survivors above its bracket; this adds those inside it, and so spares the draw a pass. */
void lk_reuse_sweep(lk_run *run, const lk_search *search, lk_scratch scratch);

#endif
