/* For methods that combine two rows: reading one at the token ids of the other's survivors. */
#ifndef LK_METHODS_ROWS_H
#define LK_METHODS_ROWS_H

#include "select/run.h"

#include <logitkit/methods.h>

/* The checks of a contrast's arguments that come before either row is read. */
static inline bool lk_contrast_valid(const lk_row *row, const lk_row *other, double alpha,
                                     const float *out)
{
    return row && other && row->count == other->count && alpha >= 0 && alpha <= 1 &&
           (out || row->count == 0);
}

/* A view's logits at the places of a span, which may come from a row with another bitmask: in the
 * row itself if they can be, else in `buffer`. */
const float *lk_read_beside(const lk_view *view, const lk_span *span, float *buffer);

/* The same for a run, always into `out`: -inf where it has no survivor. */
void lk_read_run_beside(const lk_run *run, const lk_span *span, float *out);

#endif
