#include "head/probe.h"

#include "cpu/backend.h"
#include "head/encode.h"

/* Added to each size that a rounding error is a share of, for what underflows instead. */
#define TINY 0x1p-90
#define FAR_FROM_OVERFLOW 1e30

/* In n dimensions a cosine has the density c (1 - t^2)^((n - 3) / 2), with c <= sqrt(n / 2 pi).
 * This integrates s / t times it, from s = t on. It needs no function that differs by platform. */
static double chance_past(double t, size_t coordinates)
{
    const double n = (double)coordinates - 1;
    double power = 1, square = 1 - t * t;
    for (size_t exponent = coordinates / 2 - 1; exponent > 0; exponent /= 2, square *= square)
        power *= exponent % 2 ? square : 1;
    return sqrt(n / 6.283185307179586) * power / (t * (n - 1));
}

double lk_cosine_for(double chance, size_t coordinates)
{
    double low = 0, high = 1;
    for (int i = 0; i < 20 && chance > 1e-290; i++) {
        const double middle = (low + high) / 2;
        *(chance_past(middle, coordinates) > chance ? &low : &high) = middle;
    }
    return high;
}

static double sum_of_sizes(const double *values, size_t n)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += fabs(values[i]);
    return sum;
}

static double larger(double a, double b)
{
    return a > b ? a : b;
}

/* A bit counts its coordinate as -1/2 or 1/2. An entry holds the sum under its bits less the least
 * such sum, in steps that let the widest table fill a byte. Each table's worst rounding goes into
 * the base, so that the sum is never too low. */
static void fill_tables(const double *rest, double sizes, lk_probe *probe)
{
    const size_t n = probe->shape.coordinates;
    double widest = TINY;
    for (size_t j = 0; j < n; j += 4)
        widest = larger(widest, sum_of_sizes(rest + j, 4));
    const float step = lk_round_up(widest / 255);
    const double per_step = 1 / (double)step;

    double lost = 0;
    for (size_t j = 0; j < n; j += 4) {
        double sums[16] = {0}, worst = 0;
        for (size_t bit = 0; bit < 4; bit++)
            sums[0] += larger(-rest[j + bit], 0) * per_step;
        for (size_t bit = 0; bit < 4; bit++)
            for (size_t lower = 0; lower < (size_t)1 << bit; lower++)
                sums[lower + ((size_t)1 << bit)] = sums[lower] + rest[j + bit] * per_step;
        for (size_t pattern = 0; pattern < 16; pattern++) {
            const int entry = (int)(sums[pattern] + 0.5);
            probe->tables[4 * j + pattern] = (uint8_t)entry;
            worst = larger(worst, sums[pattern] - entry);
        }
        lost += worst;
    }
    const double planes_weight = (1 << probe->shape.planes) - 1;
    probe->of_tables = (lk_unrounding){step, (float)(planes_weight * (lost * step - sizes / 2))};
}

/* The same for the records' plane, which picks among the coordinates rounded to bytes. */
static void fill_rounded(const double *rest, lk_probe *probe)
{
    const size_t n = probe->shape.coordinates;
    double largest = TINY;
    for (size_t j = 0; j < n; j++)
        largest = larger(largest, fabs(rest[j]));
    const float step = lk_round_up(largest / 127);
    const double per_step = 1 / (double)step;

    double base = 0;
    for (size_t j = 0; j < n; j++) {
        const int rounded = (int)(rest[j] * per_step + 128.5) - 128;
        probe->rounded[lk_place_in_word(j)] = (int8_t)rounded;
        base += larger(rest[j] - rounded * (double)step, 0) - rest[j] / 2;
    }
    probe->of_rounded = (lk_unrounding){step, (float)base};
}

bool lk_probe_prepare(const lk_head *head, const lk_probe_request *request, lk_probe *probe)
{
    const lk_frame *frame = head->frame;
    const size_t n = frame->shape.coordinates, directions = frame->shape.directions;
    double *rest = request->rest, leading[LK_MAX_DIRECTIONS];
    for (size_t j = 0; j < n; j++)
        rest[j] = request->state[j];
    const double length = sqrt(lk_dot(rest, rest, n)) + TINY;
    const double with_mean_row = lk_dot(rest, frame->other_mean, n);

    /* The directions are floats, so a trace of them is left in the rest. Counting it makes the
     * split exact, whatever the directions are. */
    lk_frame_split(frame, request->state, leading, rest);
    lk_active_head()->add_rows(frame->measure, n, directions, rest, leading);
    lk_frame_rotate(frame, rest, request->spare);
    const double leading_sizes = sum_of_sizes(leading, directions) + TINY;
    const double rest_sizes = sum_of_sizes(rest, n), rest_length = sqrt(lk_dot(rest, rest, n));

    /* No operand in the screen's float arithmetic is larger than `reach`. */
    const lk_extremes *most = &head->header.extremes;
    const double row = most->row + TINY, mean_length = sqrt(lk_dot(frame->mean, frame->mean, n));
    const double planes_weight = 1 << frame->shape.planes;
    const double reach = 2 * row * (length + mean_length) +
                         (most->unit + TINY) * 128 * leading_sizes +
                         (most->factor + TINY) * planes_weight * (rest_sizes + (double)n * TINY) +
                         (most->error + TINY) * (rest_length + TINY);
    if (!(fabs(reach) + leading_sizes + rest_sizes + length < FAR_FROM_OVERFLOW))
        return false;

    for (size_t k = 0; k < directions; k++)
        probe->along[k] = (float)leading[k];
    /* Each byte is within 1/2 of the truth, and each float sum of them rounds. */
    probe->along_error = lk_round_up(leading_sizes * (0.5 + (double)(directions + 2) * 0x1p-17));
    probe->margin = lk_round_up(request->cosine * rest_length);
    probe->shared = lk_round_up(with_mean_row + request->score_error * row * length +
                                LK_FLOAT_ROOM * reach + TINY);
    fill_tables(rest, rest_sizes, probe);
    fill_rounded(rest, probe);
    return true;
}
