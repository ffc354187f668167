/* Reading a row at the places of another's survivors. */
#ifndef LK_METHODS_ROWS_H
#define LK_METHODS_ROWS_H

#include "select/run.h"

/* A view's logits at the places of a span, which may come from a row with another bitmask: in the
 * row itself if they can be, else in `buffer`. */
const float *lk_read_beside(const lk_view *view, const lk_span *span, float *buffer);

/* The same for a run, always into `out`: -inf where it has no survivor. */
void lk_read_run_beside(const lk_run *run, const lk_span *span, float *out);

#endif
