/* A *code* is the vector quantizer for a token's remainder (frame.h). For each group of
 * coordinates, four bits name the nearest of 16 points. A *plane* holds those bits for all groups,
 * and a further plane encodes what the earlier ones missed. Last, the token's *record* keeps the
 * sign of the error in each coordinate, for tightening. All of this is part of the file format. */
#ifndef LK_HEAD_CODE_H
#define LK_HEAD_CODE_H

#include "base/head_kernels.h"

#define LK_MAX_GROUP ((size_t)6)
#define LK_CODES_WITH_RISK ((size_t)3)

typedef struct {
    size_t group, planes;
    float points[LK_MAX_GROUP][16]; /* by coordinate. A plane counts twice the next */
    double unit;                    /* of the last plane's points, for coordinates of variance 1 */
    double sign;                    /* what a record's sign stands for, in that unit */

    /* A token's error is overstated if need be, to this times its factor and the root of the
     * coordinates. It can then cover the random rounding of the state too. */
    double least_error;

    /* The usual errors, as shares of a remainder's length. They only serve to choose a code. */
    double error, tightened_error;
} lk_code;

/* NULL if there is no such code. Number 0 is the finest, and the only one at a risk of 0. */
const lk_code *lk_code_for(double risk, size_t number);

/* The width, padded to whole words of bits. */
size_t lk_coordinates_for(size_t width);

lk_index_shape lk_shape_for(size_t width, size_t directions, const lk_code *code);

/* Arrays of coordinates have this many zeros after them, to fill the last line's groups. */
#define LK_CODE_PADDING (2 * LK_MAX_GROUP)

#endif
