/* A *frame* is the index's change of coordinates. A vector, less its mean, becomes a few *leading*
 * coordinates along fitted directions, and a *remainder* that is scaled and rotated. Hidden states
 * and rows of weights each have a frame, and the pair preserves their dot products
 * (docs/internals/lm-head-index.md, "The bound"). */
#ifndef LK_HEAD_FRAME_H
#define LK_HEAD_FRAME_H

#include "head/format.h"

typedef struct {
    lk_index_shape shape;
    double *mean, *other_mean;
    double *scales;
    float *measure; /* coordinates x directions: gives a vector's leading coordinates */
    float *rebuild; /* directions x coordinates: gives the vector that those stand for */

    /* For each round of the rotation, a signed shuffle. */
    uint32_t *shuffle;
    double *signs;
} lk_frame;

typedef enum { LK_FRAME_OF_STATES, LK_FRAME_OF_ROWS } lk_frame_kind;

/* From an index whose means, scales and directions are in place. NULL if memory runs out. The
 * caller frees it. */
lk_frame *lk_frame_load(const lk_index_header *header, const uint8_t *bytes, lk_frame_kind kind);

/* Gives a vector's leading coordinates, and what they and the mean leave of it. */
void lk_frame_split(const lk_frame *frame, const float *vector, double *leading, double *remainder);

/* Scales and rotates a remainder in place. `spare` is as long. */
void lk_frame_rotate(const lk_frame *frame, double *remainder, double *spare);

/* For n a multiple of 8. It adds in a fixed order, so every platform gets the same bits. */
double lk_dot(const double *x, const double *y, size_t n);

/* Covers the rounding of a few dozen float operations, as a share of their operands. */
#define LK_FLOAT_ROOM 0x1p-19

/* The least float that is not below x. A host may take subnormals for zero, so none is given. */
static inline float lk_round_up(double x)
{
    if (x > FLT_MAX)
        return INFINITY;
    if (fabs(x) < FLT_MIN)
        return x > 0 ? FLT_MIN : 0;
    const float nearest = lk_to_float(x);
    return nearest < x ? lk_above(nearest) : nearest;
}

#endif
