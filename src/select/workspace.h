/* One thread's memory, divided among its owners. What an earlier call left in it may be read, and
 * never affects a result. */
#ifndef LK_SELECT_WORKSPACE_H
#define LK_SELECT_WORKSPACE_H

#include "select/run.h"

struct lk_workspace {
    size_t vocab;
    lk_view_room view; /* for the one view that a call has scanned or edited */
    lk_run_room run;   /* for the one run that it narrows */
    lk_list listed;    /* for a row that is a list from the start; room for lk_listed_limit */

    /* Four arrays as long as the row, and some short ones. A search needs that much if every token
     * is near the cut: a logit, an id, a key and a weight for each. */
    lk_scratch scratch;
};

/* A longer list is laid out as a row, which then costs about as much as the list would. */
static inline size_t lk_listed_limit(size_t vocab)
{
    return lk_greatest(LK_SHORT_ROW, vocab / 16);
}

#endif
