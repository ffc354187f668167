#include "head/prepare.h"

#include "base/hash.h"
#include "cpu/backend.h"

/* Added to each magnitude that a relative rounding error is taken of, to cover underflow. */
#define TINY 0x1p-90
#define LARGEST_SIZE 1e25
#define FAR_FROM_OVERFLOW 1e30

static double sum_of_sizes(const double *values, size_t n)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += fabs(values[i]);
    return sum;
}

/* The screen adds up entries of lookup tables, which are rounded to bytes. Stochastic rounding is
 * right on average, and so needs a far smaller margin than the worst case of rounding to
 * nearest. */
typedef struct {
    double decay; /* as in lk_allowance, but for each unit of the sum */
    uint64_t random;
} rounder;

/* What to add to a sum of `terms` values rounded at random, each of which is uncertain by `gap`; or
 * infinity, if rounding to the nearest would need less. */
static double room_for_chance(const rounder *r, size_t terms, double gap)
{
    const double room = r->decay * gap * gap * (double)terms / 8;
    return room < gap * (double)terms / 4 ? room : INFINITY;
}

/* In (0, 1), evenly. */
static float next_shift(rounder *r)
{
    return ((float)(int32_t)(lk_next_random(&r->random) >> 50) + 0.5f) * 0x1p-14f;
}

static float largest_size(const float *values, size_t n)
{
    int32_t largest = 0; /* on bits, so that compilers use vectors */
    for (size_t i = 0; i < n; i++) {
        const int32_t size = (int32_t)(lk_bits(values[i]) & INT32_MAX);
        largest = size > largest ? size : largest;
    }
    return lk_from_bits((uint32_t)largest);
}

/* The float arithmetic on a value, and the coarseness of the shifts, as a share of a step. */
#define STEP_ROOM 0x1p-11

static void fill_tables(const lk_code *code, const lk_prepare_request *request, rounder *r,
                        lk_prepared_state *prepared)
{
    const size_t count = 2 * prepared->shape.lines;
    for (size_t i = 0; i < count; i++) {
        const double *x = request->remainder + i * code->group;
        float entries[16] = {0};
        for (size_t j = 0; j < code->group; j++)
            for (size_t p = 0; p < 16; p++)
                entries[p] += code->points[j][p] * (float)x[j];
        memcpy(request->entries + 16 * i, entries, sizeof entries);
    }
    const float step = (largest_size(request->entries, 16 * count) + (float)TINY) / 126.9f;
    const float per_step = 1 / step;
    const double room = room_for_chance(r, count, step);

    double lost = 0;
    for (size_t i = 0; i < count; i++) {
        const float *entries = request->entries + 16 * i;
        const float shift = 127 + (room < INFINITY ? next_shift(r) : 0.5f);
        uint8_t table[16];
        for (size_t p = 0; p < 16; p++)
            table[p] = (uint8_t)(int32_t)(entries[p] * per_step + shift);
        memcpy(prepared->tables + 16 * i, table, sizeof table);
        float worst = 0;
        for (size_t p = 0; p < 16 && room == INFINITY; p++)
            worst = lk_max(worst, entries[p] * per_step + 127 - table[p]);
        lost += worst;
    }
    const double base =
        (room < INFINITY ? room : lost * step) + (STEP_ROOM - 127) * step * (double)count;
    prepared->of_tables = (lk_dequantizer){step, (float)(((1 << code->planes) - 1) * base)};
}

/* A record's bit stands for -1 or 1, so the dot product is twice the sum of the coordinates whose
 * bits are set, less the sum of all. */
static void fill_rounded(const lk_code *code, const lk_prepare_request *request, rounder *r,
                         lk_prepared_state *prepared)
{
    const size_t n = prepared->shape.coordinates;
    float *values = request->entries;
    for (size_t j = 0; j < n; j++)
        values[j] = (float)request->remainder[j];
    const float step = (largest_size(values, n) + (float)TINY) / 126.9f, per_step = 1 / step;
    const double room = room_for_chance(r, n, code->sign * step) / code->sign;

    int32_t all = 0;
    double lost = 0;
    for (size_t j = 0; j < n; j++) {
        const float exact = values[j] * per_step;
        const int32_t rounded =
            (int32_t)(exact + (127 + (room < INFINITY ? next_shift(r) : 0.5f))) - 127;
        prepared->rounded[lk_place_in_word(j)] = (int8_t)rounded;
        all += rounded;
        lost += fabsf(exact - (float)rounded);
    }
    const double base =
        (room < INFINITY ? room : lost * step) + (STEP_ROOM * (double)n - all) * step;
    prepared->of_rounded = (lk_dequantizer){2 * step, (float)base};
}

bool lk_prepare_state(const lk_head *head, const lk_prepare_request *request,
                      lk_prepared_state *prepared)
{
    const lk_frame *frame = head->frame;
    const size_t n = frame->shape.coordinates, directions = frame->shape.directions;
    double *remainder = request->remainder, leading[LK_MAX_DIRECTIONS];
    for (size_t j = 0; j < n; j++)
        remainder[j] = request->state[j];
    const double length = sqrt(lk_dot(remainder, remainder, n)) + TINY;
    const double with_mean_row = lk_dot(remainder, frame->other_mean, n);

    /* The directions are rounded to floats, so a little of them is left in the remainder. Adding
     * that to the leading coordinates makes the split exact, whatever the directions are. */
    lk_frame_split(frame, request->state, leading, remainder);
    lk_active_head()->add_rows(frame->measure, n, directions, remainder, leading);
    lk_frame_rotate(frame, remainder, request->spare);
    const double leading_sizes = sum_of_sizes(leading, directions) + TINY;
    const double remainder_length = sqrt(lk_dot(remainder, remainder, n)) + TINY;
    if (!(length + leading_sizes + remainder_length < LARGEST_SIZE))
        return false;

    const lk_code *code = lk_code_for(head->header.risk, head->header.code);
    rounder r = {code->least_error > 0
                     ? request->allowance.decay /
                           (code->least_error * sqrt((double)n) * remainder_length)
                     : INFINITY,
                 lk_mix(~head->header.seed)};
    fill_tables(code, request, &r, prepared);
    fill_rounded(code, request, &r, prepared);

    /* No operand in the kernels' float arithmetic is larger than `reach`. */
    const lk_extremes *most = &head->header.extremes;
    const double row = most->row + TINY, mean_length = sqrt(lk_dot(frame->mean, frame->mean, n));
    const double sums = 2 * fabsf(prepared->of_tables.base) +
                        code->sign * 128 * (double)n * prepared->of_rounded.step;
    const double reach = 2 * row * (length + mean_length) +
                         (most->unit + TINY) * 128 * leading_sizes + (most->factor + TINY) * sums +
                         (most->error + TINY) * remainder_length;
    if (!(fabs(reach) < FAR_FROM_OVERFLOW))
        return false;

    for (size_t k = 0; k < directions; k++)
        prepared->along[k] = (float)leading[k];
    /* Each byte is within 1/2 of the truth, and each float sum of them rounds. */
    prepared->along_error = lk_round_up(leading_sizes * (0.5 + (double)(directions + 2) * 0x1p-17));
    prepared->margin = lk_round_up(request->allowance.cosine * remainder_length);
    prepared->shared = lk_round_up(with_mean_row + request->score_error * row * length +
                                   LK_FLOAT_ROOM * reach + TINY);
    return true;
}
