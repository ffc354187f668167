/* What DoLa shares with contrastive decoding. */
#ifndef LK_METHODS_CONTRAST_H
#define LK_METHODS_CONTRAST_H

#include <logitkit/methods.h>

/* The checks of a contrast's arguments that come before either row is read. */
static inline bool lk_contrast_valid(const lk_row *row, const lk_row *other, double alpha,
                                     const float *out)
{
    return row && other && row->count == other->count && alpha >= 0 && alpha <= 1 &&
           (out || row->count == 0);
}

#endif
