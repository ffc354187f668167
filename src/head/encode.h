/* Turns a row of weights into its entries in the index. */
#ifndef LK_HEAD_ENCODE_H
#define LK_HEAD_ENCODE_H

#include "head/frame.h"

/* Room for the roundings of a few dozen float operations, as a share of their operands. */
#define LK_FLOAT_ROOM 0x1p-19

/* One thread's scratch, with arrays of padded coordinates, and what it has met. */
typedef struct {
    const lk_code *code;
    float *row;
    double *remainder, *coarse, *fine;
    lk_extremes extremes;
    uint64_t fingerprint;
} lk_encoder;

/* Encodes the encoder's row as token `slot` of a zeroed panel, and into its zeroed record. */
void lk_encode(lk_encoder *encoder, const lk_frame *frame, float bias, uint8_t *panel, size_t slot,
               uint8_t *record);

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
