/* Turns one token's weights into its entries in the index. */
#include "head/build.h"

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

/* Groups that are rounded side by side, so that compilers use vectors. */
#define TILE ((size_t)32)

/* For each group, a float that is its least squared distance from a point, but for the low four
 * bits, which are that point's number. So one minimum finds both, with no branch. */
static void find_nearest(const lk_code *code, float x[LK_MAX_GROUP][TILE], float *restrict nearest)
{
    for (size_t i = 0; i < TILE; i++)
        nearest[i] = INFINITY;
    for (uint32_t p = 0; p < 16; p++) {
        float squares[TILE];
        for (size_t i = 0; i < TILE; i++)
            squares[i] = 1; /* keeps the keys from being subnormal */
        for (size_t j = 0; j < code->group; j++)
            for (size_t i = 0; i < TILE; i++)
                squares[i] += (x[j][i] - code->points[j][p]) * (x[j][i] - code->points[j][p]);
        for (size_t i = 0; i < TILE; i++) {
            const float key = lk_from_bits((lk_bits(squares[i]) & 0x7ffffff0) | p);
            nearest[i] = key < nearest[i] ? key : nearest[i];
        }
    }
}

/* Rounds what `coarse` leaves of some groups to `weight` times a point, and adds that to it. */
static void put_tile(lk_encoder *e, size_t first, size_t count, double per_unit, double weight,
                     uint8_t *lines)
{
    const size_t group = e->code->group;
    const double *remainder = e->remainder + first * group, per_weight = 1 / weight;
    double *coarse = e->coarse + first * group;
    float left[LK_MAX_GROUP][TILE] = {{0}}, nearest[TILE];
    for (size_t j = 0; j < group; j++)
        for (size_t i = 0; i < count; i++)
            left[j][i] =
                (float)((remainder[i * group + j] * per_unit - coarse[i * group + j]) * per_weight);
    find_nearest(e->code, left, nearest);
    for (size_t j = 0; j < group; j++)
        for (size_t i = 0; i < count; i++)
            coarse[i * group + j] += weight * e->code->points[j][lk_bits(nearest[i]) & 15];
    for (size_t i = 0; i < count; i += 2)
        lines[(first + i) / 2 * LK_PANEL] =
            (uint8_t)((lk_bits(nearest[i]) & 15) | lk_bits(nearest[i + 1]) << 4);
}

/* Writes the planes, and leaves in `coarse` what they stand for. */
static void put_planes(lk_encoder *e, const lk_index_shape *shape, double per_unit, uint8_t *lines)
{
    const size_t groups = 2 * shape->lines;
    memset(e->coarse, 0, (shape->coordinates + LK_CODE_PADDING) * sizeof *e->coarse);
    for (size_t plane = 0; plane < shape->planes; plane++, lines += shape->lines * LK_PANEL)
        for (size_t first = 0; first < groups; first += TILE)
            put_tile(e, first, lk_least(groups - first, TILE), per_unit,
                     1 << (shape->planes - 1 - plane), lines);
}

/* Writes the record's bits, and leaves in `fine` what they and the planes stand for. */
static void put_signs(lk_encoder *e, size_t n, double per_unit, uint8_t *bits)
{
    const double signs[2] = {-e->code->sign, e->code->sign};
    for (size_t byte = 0; byte < n / 8; byte++) {
        unsigned eight = 0;
        for (size_t bit = 0, j = 8 * byte; bit < 8; bit++, j++) {
            const bool above = e->remainder[j] * per_unit > e->coarse[j];
            eight |= (unsigned)above << bit;
            e->fine[j] = e->coarse[j] + signs[above];
        }
        bits[byte] = (uint8_t)eight;
    }
}

typedef struct {
    double factor, error;
} estimate;

/* The multiple of `rounded` whose error is orthogonal to the remainder, and that error's norm. */
static estimate estimate_by(const lk_encoder *e, const double *rounded, double square, size_t n)
{
    const double along = lk_dot(rounded, e->remainder, n);
    const double factor = square > 0 ? square / along : 0;
    const double excess = factor * factor * lk_dot(rounded, rounded, n) - square;
    const double error = sqrt(fmax(excess, 0) + 1e-10 * square); /* room for the cancellation */
    return (estimate){factor, fmax(error, e->code->least_error * factor * sqrt((double)n))};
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
               bias == -INFINITY ? bias : lk_to_float(offset + LK_FLOAT_ROOM * fabsf(bias)));

    double leading[LK_MAX_DIRECTIONS];
    lk_frame_split(frame, e->row, leading, e->remainder);
    const float unit = put_leading(leading, shape->directions, panel, slot);

    lk_frame_rotate(frame, e->remainder, e->fine);
    const double square = lk_dot(e->remainder, e->remainder, n);
    uint8_t *lines = panel + LK_PANEL_LINES + shape->directions * LK_PANEL;
    const double per_unit = square > 0 ? 1 / (e->code->unit * sqrt(square / (double)n)) : 0;
    put_planes(e, shape, per_unit, lines + lk_place_in_line(slot));
    put_signs(e, n, per_unit, record + LK_RECORD_BITS);
    const estimate coarse = estimate_by(e, e->coarse, square, n);
    const estimate fine = estimate_by(e, e->fine, square, n);

    const float error = put_bf16_up(panel + LK_PANEL_ERRORS + 2 * slot, coarse.error);
    lk_put_f32(panel + LK_PANEL_FACTORS + 4 * slot, lk_to_float(coarse.factor));
    lk_put_f32(record + LK_RECORD_GAIN, lk_to_float(fine.factor - coarse.factor));
    lk_put_f32(record + LK_RECORD_ERROR, lk_round_up(fine.error - error));
    lk_put_f32(record + LK_RECORD_FACTOR, lk_to_float(fine.factor * e->code->sign));

    lk_extremes *most = &e->extremes;
    most->row = lk_max(most->row, lk_round_up(norm));
    most->unit = lk_max(most->unit, unit);
    most->factor = lk_max(most->factor, lk_round_up(fmax(coarse.factor, fine.factor)));
    most->error = lk_max(most->error, lk_max(error, lk_round_up(fine.error)));
}
