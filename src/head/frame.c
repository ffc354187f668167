#include "head/frame.h"

#include "base/hash.h"
#include "cpu/backend.h"

/* A round spreads a coordinate over 64 others. Three rounds cover the widest hidden state, and the
 * fourth evens them out. An even number also ends in the array that it began in. */
#define ROUNDS ((size_t)4)

static lk_frame *allocate_frame(const lk_index_shape *shape)
{
    const size_t n = shape->coordinates;
    lk_frame *frame = NULL, carved = {.shape = *shape};
    for (lk_arena arena = {0}; lk_arena_next_pass(&arena);) {
        frame = lk_carve(&arena, 1, sizeof *frame);
        carved.mean = lk_carve(&arena, n, sizeof(double));
        carved.other_mean = lk_carve(&arena, n, sizeof(double));
        carved.scales = lk_carve(&arena, n, sizeof(double));
        carved.measure = lk_carve(&arena, n * shape->directions, sizeof(float));
        carved.rebuild = lk_carve(&arena, n * shape->directions, sizeof(float));
        carved.shuffle = lk_carve(&arena, ROUNDS * n, sizeof(uint32_t));
        carved.signs = lk_carve(&arena, ROUNDS * n, sizeof(double));
    }
    if (frame)
        *frame = carved;
    return frame;
}

static void draw_rotation(lk_frame *frame, uint64_t seed)
{
    const size_t n = frame->shape.coordinates;
    seed = lk_mix(seed); /* or seeds that differ by the generator's step would share numbers */
    for (size_t round = 0; round < ROUNDS; round++) {
        uint32_t *shuffle = frame->shuffle + round * n;
        for (size_t i = 0; i < n; i++) {
            const uint64_t random = lk_next_random(&seed);
            const size_t other = (size_t)((random >> 1) % (i + 1));
            shuffle[i] = (uint32_t)i;
            shuffle[i] = shuffle[other];
            shuffle[other] = (uint32_t)i;
            /* The factor 1/8 makes the Hadamard transform of size 64 preserve lengths. */
            frame->signs[round * n + i] = random & 1 ? -0.125 : 0.125;
        }
    }
}

lk_frame *lk_frame_load(const lk_index_header *header, const uint8_t *bytes, lk_frame_kind kind)
{
    lk_frame *frame = allocate_frame(&header->shape);
    if (!frame)
        return NULL;

    const lk_index_layout at = header->layout;
    const bool rows = kind == LK_FRAME_OF_ROWS;
    const uint8_t *own = bytes + (rows ? at.row_directions : at.state_directions);
    const uint8_t *other = bytes + (rows ? at.state_directions : at.row_directions);
    const size_t n = header->shape.coordinates, directions = header->shape.directions;
    for (size_t j = 0; j < n; j++) {
        frame->mean[j] = lk_get_f32(bytes + (rows ? at.mean_row : at.mean_state) + 4 * j);
        frame->other_mean[j] = lk_get_f32(bytes + (rows ? at.mean_state : at.mean_row) + 4 * j);
        const double scale = lk_get_f32(bytes + at.scales + 4 * j);
        frame->scales[j] = rows ? scale : 1 / scale;
        for (size_t k = 0; k < directions; k++) {
            frame->rebuild[k * n + j] = lk_get_f32(own + 4 * (k * n + j));
            frame->measure[j * directions + k] = lk_get_f32(other + 4 * (k * n + j));
        }
    }
    draw_rotation(frame, header->seed);
    return frame;
}

void lk_frame_split(const lk_frame *frame, const float *vector, double *leading, double *remainder)
{
    const lk_head_kernels *kernels = lk_active_head();
    const size_t n = frame->shape.coordinates, directions = frame->shape.directions;
    for (size_t j = 0; j < n; j++)
        remainder[j] = vector[j] - frame->mean[j];
    memset(leading, 0, directions * sizeof *leading);
    kernels->add_rows(frame->measure, n, directions, remainder, leading);

    double negated[LK_MAX_DIRECTIONS];
    for (size_t k = 0; k < directions; k++)
        negated[k] = -leading[k];
    kernels->add_rows(frame->rebuild, directions, n, negated, remainder);
}

/* Two of a Hadamard transform's six steps, into four elements that are `gap` apart. */
static inline void butterfly(double w, double x, double y, double z, double *out, size_t gap)
{
    out[0] = (w + x) + (y + z);
    out[gap] = (w - x) + (y - z);
    out[2 * gap] = (w + x) - (y + z);
    out[3 * gap] = (w - x) - (y - z);
}

static void rotate_once(const double *restrict from, const uint32_t *shuffle, const double *signs,
                        size_t n, double *restrict to)
{
    for (size_t j = 0; j < n; j += 4)
        butterfly(from[shuffle[j]] * signs[j], from[shuffle[j + 1]] * signs[j + 1],
                  from[shuffle[j + 2]] * signs[j + 2], from[shuffle[j + 3]] * signs[j + 3], to + j,
                  1);
    for (double *x = to; x < to + n; x += 16)
        for (size_t i = 0; i < 4; i++)
            butterfly(x[i], x[i + 4], x[i + 8], x[i + 12], x + i, 4);
    for (double *x = to; x < to + n; x += 64)
        for (size_t i = 0; i < 16; i++)
            butterfly(x[i], x[i + 16], x[i + 32], x[i + 48], x + i, 16);
}

void lk_frame_rotate(const lk_frame *frame, double *remainder, double *spare)
{
    const size_t n = frame->shape.coordinates;
    for (size_t j = 0; j < n; j++)
        remainder[j] *= frame->scales[j];
    for (size_t round = 0; round < ROUNDS; round++)
        rotate_once(round % 2 ? spare : remainder, frame->shuffle + round * n,
                    frame->signs + round * n, n, round % 2 ? remainder : spare);
}

double lk_dot(const double *x, const double *y, size_t n)
{
    double lanes[8] = {0};
    for (size_t i = 0; i < n; i += 8)
        for (size_t lane = 0; lane < 8; lane++)
            lanes[lane] += x[i + lane] * y[i + lane];
    return ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) +
           ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
}
