#include "head/encode.h"

/* Stores a bf16 that is not below x, for x >= 0, and returns it. */
static float put_bf16_up(uint8_t *at, double x)
{
    lk_put16(at, (lk_bits(lk_round_up(x)) + 0xffff) >> 16);
    return lk_get_bf16(at);
}

static float put_leading(const double *leading, size_t directions, uint8_t *panel, size_t slot)
{
    double largest = 0;
    for (size_t k = 0; k < directions; k++)
        largest = fmax(largest, fabs(leading[k]));
    const float unit = put_bf16_up(panel + LK_PANEL_UNITS + 2 * slot, largest / 127);
    for (size_t k = 0; k < directions && unit > 0; k++)
        panel[LK_PANEL_LINES + k * LK_PANEL + slot] = (uint8_t)(int)floor(leading[k] / unit + 0.5);
    return unit;
}

/* Rounds each coordinate to one of 2^(planes + 1) even levels. The last bit goes to the record and
 * the others, which are a coarser rounding of their own, to the panel. */
static void put_bits(lk_encoder *e, const lk_index_shape *shape, double square, uint8_t *lines,
                     uint8_t *bits)
{
    /* The best gap between 4, 8, 16 and 32 even levels for a unit normal (Max, 1960). */
    static const double gaps[LK_MAX_PLANES] = {0.9957, 0.5860, 0.3352, 0.1881};
    const size_t n = shape->coordinates, planes = shape->planes;
    const double gap = gaps[planes - 1] * sqrt(square / (double)n), per_gap = gap > 0 ? 1 / gap : 0;
    const double middle = (double)(1U << planes), top = 2 * middle - 1;
    for (size_t byte = 0; byte < n / 8; byte++) {
        uint64_t levels = 0;
        for (size_t bit = 0, j = 8 * byte; bit < 8; bit++, j++) {
            const double place = e->rest[j] * per_gap + middle, capped = place < top ? place : top;
            const int level = (int)(capped > 0 ? capped : 0);
            e->fine[j] = level - top / 2;
            e->coarse[j] = (level >> 1) - (middle - 1) / 2;
            levels |= (uint64_t)level << 8 * bit;
        }
        for (size_t plane = 0; plane <= planes; plane++) {
            /* The product gathers one bit of each byte in its top byte. */
            const uint64_t ones = levels >> (planes - plane) & 0x0101010101010101U;
            uint8_t *at = plane < planes ? lines + (plane * n / 8 + byte) * LK_PANEL : bits + byte;
            *at = (uint8_t)(ones * 0x0102040810204080U >> 56);
        }
    }
}

typedef struct {
    double factor, error;
} estimate;

/* The multiple of the levels whose error is at right angles to the rest, and that error's norm. */
static estimate estimate_by(const double *levels, const double *rest, double square, size_t n)
{
    const double along = lk_dot(levels, rest, n);
    const double factor = along > 0 ? square / along : 0;
    const double excess = factor * factor * lk_dot(levels, levels, n) - square;
    return (estimate){factor, sqrt(fmax(excess, 0) + 1e-10 * square)}; /* for the cancellation */
}

void lk_encode(lk_encoder *e, const lk_frame *frame, float bias, uint8_t *panel, size_t slot,
               uint8_t *record)
{
    const lk_index_shape *shape = &frame->shape;
    const size_t n = shape->coordinates;
    for (size_t j = 0; j < n; j++) {
        e->fine[j] = e->row[j];
        e->coarse[j] = e->row[j] - frame->mean[j];
    }
    const double norm = sqrt(lk_dot(e->fine, e->fine, n));
    const double offset = lk_dot(e->coarse, frame->other_mean, n) + bias;
    lk_put_f32(panel + LK_PANEL_OFFSETS + 4 * slot,
               bias == -INFINITY ? bias : lk_narrow(offset + LK_FLOAT_ROOM * fabsf(bias)));

    double leading[LK_MAX_DIRECTIONS];
    lk_frame_split(frame, e->row, leading, e->rest);
    const float unit = put_leading(leading, shape->directions, panel, slot);

    lk_frame_rotate(frame, e->rest, e->fine);
    const double square = lk_dot(e->rest, e->rest, n);
    uint8_t *lines = panel + LK_PANEL_LINES + shape->directions * LK_PANEL;
    put_bits(e, shape, square, lines + lk_place_in_line(slot), record + LK_RECORD_BITS);
    const estimate coarse = estimate_by(e->coarse, e->rest, square, n);
    const estimate fine = estimate_by(e->fine, e->rest, square, n);

    const float error = put_bf16_up(panel + LK_PANEL_ERRORS + 2 * slot, coarse.error);
    lk_put_f32(panel + LK_PANEL_FACTORS + 4 * slot, lk_narrow(coarse.factor));
    lk_put_f32(record + LK_RECORD_GAIN, lk_narrow(2 * fine.factor - coarse.factor));
    lk_put_f32(record + LK_RECORD_ERROR, lk_round_up(fine.error - error));
    lk_put_f32(record + LK_RECORD_FACTOR, lk_narrow(fine.factor));

    lk_extremes *most = &e->extremes;
    most->row = lk_max(most->row, lk_round_up(norm));
    most->unit = lk_max(most->unit, unit);
    most->factor = lk_max(most->factor, lk_round_up(fmax(coarse.factor, 2 * fine.factor)));
    most->error = lk_max(most->error, lk_max(error, lk_round_up(fine.error)));
}
