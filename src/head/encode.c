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

static unsigned nearest_point(const lk_code *code, const float squares[16], const float x[4])
{
    /* The point's number replaces the low bits of its squared distance. Such floats are ordered
     * as integers are, so one minimum finds it, with no branch to mispredict. */
    const float own = x[0] * x[0] + x[1] * x[1] + x[2] * x[2] + x[3] * x[3] + 1;
    int32_t keys[16], least = INT32_MAX;
    for (int32_t p = 0; p < 16; p++) {
        const float along = code->points[0][p] * x[0] + code->points[1][p] * x[1] +
                            code->points[2][p] * x[2] + code->points[3][p] * x[3];
        keys[p] = (int32_t)(lk_bits(own + squares[p] - 2 * along) & 0x7ffffff0) | p;
    }
    for (size_t p = 0; p < 16; p++)
        least = keys[p] < least ? keys[p] : least;
    return (unsigned)least & 15;
}

/* Writes the planes, and leaves in `coarse` what they stand for. */
static void put_planes(lk_encoder *e, const lk_index_shape *shape, double per_unit, uint8_t *lines)
{
    const lk_code *code = e->code;
    float squares[16] = {0};
    for (size_t j = 0; j < code->group; j++)
        for (size_t p = 0; p < 16; p++)
            squares[p] += code->points[j][p] * code->points[j][p];

    memset(e->coarse, 0, (shape->coordinates + LK_CODE_PADDING) * sizeof *e->coarse);
    for (size_t plane = 0; plane < shape->planes; plane++, lines += shape->lines * LK_PANEL) {
        const double weight = 1 << (shape->planes - 1 - plane), per_weight = 1 / weight;
        for (size_t i = 0; i < 2 * shape->lines; i++) {
            const double *rest = e->rest + i * code->group;
            double *coarse = e->coarse + i * code->group;
            float left[4] = {0};
            for (size_t j = 0; j < code->group; j++)
                left[j] = (float)((rest[j] * per_unit - coarse[j]) * per_weight);
            const unsigned point = nearest_point(code, squares, left);
            lines[i / 2 * LK_PANEL] |= (uint8_t)(point << i % 2 * 4);
            for (size_t j = 0; j < code->group; j++)
                coarse[j] += weight * code->points[j][point];
        }
    }
}

/* Writes the record's bits, and leaves in `fine` what they and the planes stand for. */
static void put_signs(lk_encoder *e, size_t n, double per_unit, uint8_t *bits)
{
    const double signs[2] = {-e->code->sign, e->code->sign};
    for (size_t j = 0; j < n; j++) {
        const bool above = e->rest[j] * per_unit > e->coarse[j];
        bits[j / 8] |= (uint8_t)(above << j % 8);
        e->fine[j] = e->coarse[j] + signs[above];
    }
}

typedef struct {
    double factor, error;
} estimate;

/* The multiple of `rounded` whose error is at right angles to the rest, and that error's norm. */
static estimate estimate_by(const lk_encoder *e, const double *rounded, double square, size_t n)
{
    const double along = lk_dot(rounded, e->rest, n);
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
               bias == -INFINITY ? bias : lk_narrow(offset + LK_FLOAT_ROOM * fabsf(bias)));

    double leading[LK_MAX_DIRECTIONS];
    lk_frame_split(frame, e->row, leading, e->rest);
    const float unit = put_leading(leading, shape->directions, panel, slot);

    lk_frame_rotate(frame, e->rest, e->fine);
    const double square = lk_dot(e->rest, e->rest, n);
    uint8_t *lines = panel + LK_PANEL_LINES + shape->directions * LK_PANEL;
    const double per_unit = square > 0 ? 1 / (e->code->unit * sqrt(square / (double)n)) : 0;
    put_planes(e, shape, per_unit, lines + lk_place_in_line(slot));
    put_signs(e, n, per_unit, record + LK_RECORD_BITS);
    const estimate coarse = estimate_by(e, e->coarse, square, n);
    const estimate fine = estimate_by(e, e->fine, square, n);

    const float error = put_bf16_up(panel + LK_PANEL_ERRORS + 2 * slot, coarse.error);
    lk_put_f32(panel + LK_PANEL_FACTORS + 4 * slot, lk_narrow(coarse.factor));
    lk_put_f32(record + LK_RECORD_GAIN, lk_narrow(fine.factor - coarse.factor));
    lk_put_f32(record + LK_RECORD_ERROR, lk_round_up(fine.error - error));
    lk_put_f32(record + LK_RECORD_FACTOR, lk_narrow(fine.factor * e->code->sign));

    lk_extremes *most = &e->extremes;
    most->row = lk_max(most->row, lk_round_up(norm));
    most->unit = lk_max(most->unit, unit);
    most->factor = lk_max(most->factor, lk_round_up(fmax(coarse.factor, fine.factor)));
    most->error = lk_max(most->error, lk_max(error, lk_round_up(fine.error)));
}
