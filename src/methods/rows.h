/* Between a row and another's survivors: reading the one at the other's places, and writing. */
#ifndef LK_METHODS_ROWS_H
#define LK_METHODS_ROWS_H

#include "select/run.h"

/* A view's logits at the places of a span, which may come from a row with another bitmask: in the
 * row itself if they can be, else in `scratch`. */
const float *lk_read_beside(const lk_view *view, const lk_span *span, float *scratch);

/* Writes `vocab` floats: a list's logits, and -inf for every other token. */
void lk_write_list(const lk_list *list, size_t vocab, float *out);

#endif
