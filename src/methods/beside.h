/* Reading one row beside another's survivors. */
#ifndef LK_METHODS_BESIDE_H
#define LK_METHODS_BESIDE_H

#include "select/run.h"

/* A view's logits at the places of a span, which may come from a row with another bitmask: in the
 * row itself if they can be, else in `scratch`. */
const float *lk_read_beside(const lk_view *view, const lk_span *span, float *scratch);

#endif
