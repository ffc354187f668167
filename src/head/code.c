#include "head/code.h"

/* From the finest to the coarsest. The points are where Lloyd's algorithm settles for a normal in
 * so many dimensions, and a sign stands for the mean size of what they leave. */
static const lk_code with_risk[LK_CODES_WITH_RISK] = {
    {.group = 3,
     .planes = 1,
     .points = {{-54, -37, -32, -31, -20, -16, -9, 3, 5, 9, 15, 16, 24, 31, 44, 53},
                {-9, 33, -22, 30, -21, -48, 2, 49, -1, -2, 16, -46, 39, -30, 21, -10},
                {-6, -30, 33, 26, -50, -9, -13, -10, 57, 12, -51, 25, 31, -25, -15, 23}},
     .unit = 1.0 / 32,
     .sign = 0.386 * 32,
     .least_error = 0.2 * 32,
     .error = 0.55,
     .tightened_error = 0.31},
    {.group = 4,
     .planes = 1,
     .points = {{-42, -38, -35, -26, -14, -13, -4, 0, 3, 6, 9, 20, 23, 31, 33, 50},
                {-27, -3, 12, 46, 3, 17, -27, 0, -50, -34, 31, 2, 24, -19, 38, -14},
                {5, 13, -39, 11, 51, -2, -32, 0, 20, -34, -18, 35, -40, 21, 19, -12},
                {20, -36, 1, -2, 13, 50, -34, 0, -11, 27, -40, -37, 17, 35, 10, -14}},
     .unit = 1.0 / 32,
     .sign = 0.465 * 32,
     .least_error = 0.29 * 32,
     .error = 0.72,
     .tightened_error = 0.38},
    {.group = 6,
     .planes = 1,
     .points = {{-42, -36, -35, -15, -8, -6, -4, -1, 6, 8, 8, 12, 16, 20, 24, 52},
                {7, -13, 15, -2, -48, 18, -11, -18, 41, -18, 36, -9, 14, -19, 13, -8},
                {22, 10, -22, -21, -7, -9, 33, -37, 27, 33, -16, 18, 13, -13, -33, 2},
                {-20, -11, 23, 7, 13, 0, 42, -33, 13, -33, -33, -4, -4, 12, 33, -3},
                {-20, 38, -4, 23, -21, -34, -2, -10, 20, 6, 14, 4, -46, 44, -9, -4},
                {-1, -11, -23, 42, 2, 39, 9, -8, 5, 20, -6, -50, -19, -10, -7, 19}},
     .unit = 1.0 / 32,
     .sign = 0.566 * 32,
     .least_error = 0.35 * 32,
     .error = 1.0,
     .tightened_error = 0.47},
};

/* At a risk of 0 the margin is several times wider, and takes more bits to make up for. The points
 * are the corners of a cube, halved from plane to plane, which rounds each coordinate to evenly
 * spaced levels. The unit is the best gap between 16 of those (Max, 1960). */
static const lk_code with_proof = {
    .group = 4,
    .planes = 3,
    .points = {{-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1},
               {-1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1},
               {-1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1},
               {-1, -1, -1, -1, -1, -1, -1, -1, 1, 1, 1, 1, 1, 1, 1, 1}},
    .unit = 0.3352,
    .sign = 0.5,
    .error = 0.20,
    .tightened_error = 0.11,
};

const lk_code *lk_code_for(double risk, size_t number)
{
    if (risk > 0)
        return number < LK_CODES_WITH_RISK ? &with_risk[number] : NULL;
    return number == 0 ? &with_proof : NULL;
}

size_t lk_coordinates_for(size_t width)
{
    return lk_div_up(width, 64) * 64;
}

lk_index_shape lk_shape_for(size_t width, size_t directions, const lk_code *code)
{
    const size_t coordinates = lk_coordinates_for(width);
    return (lk_index_shape){coordinates, directions, code->planes,
                            lk_div_up(coordinates, 2 * code->group)};
}
