#include "head/code.h"

/* The points are where Lloyd's algorithm settles for a normal in three dimensions. With 4/3 bits a
 * weight the error is 0.55 of a row's length, and with the signs 0.31. Plain signs, at 1 bit and
 * 0.76, leave so many tokens that the step is slower. */
static const lk_code with_risk = {
    .group = 3,
    .planes = 1,
    .points = {{-54, -37, -32, -31, -20, -16, -9, 3, 5, 9, 15, 16, 24, 31, 44, 53},
               {-9, 33, -22, 30, -21, -48, 2, 49, -1, -2, 16, -46, 39, -30, 21, -10},
               {-6, -30, 33, 26, -50, -9, -13, -10, 57, 12, -51, 25, 31, -25, -15, 23}},
    .unit = 1.0 / 32,
    .sign = 0.386 * 32,
    .least_error = 0.2 * 32,
};

/* A proof's margin is several times wider, and takes more bits to make up for. Corners of a cube,
 * halved from plane to plane, round each coordinate to even levels. The unit is the best gap
 * between 16 of those (Max, 1960). The error is 0.20 of a row's length, and then 0.11. */
static const lk_code with_proof = {
    .group = 4,
    .planes = 3,
    .points = {{-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1},
               {-1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1},
               {-1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1},
               {-1, -1, -1, -1, -1, -1, -1, -1, 1, 1, 1, 1, 1, 1, 1, 1}},
    .unit = 0.3352,
    .sign = 0.5,
};

const lk_code *lk_code_for(double risk)
{
    return risk > 0 ? &with_risk : &with_proof;
}

size_t lk_coordinates_for(size_t width)
{
    return lk_div_up(width, 64) * 64;
}

lk_index_shape lk_shape_for(size_t width, size_t directions, double risk)
{
    const lk_code *code = lk_code_for(risk);
    const size_t coordinates = lk_coordinates_for(width);
    return (lk_index_shape){coordinates, directions, code->planes,
                            lk_div_up(coordinates, 2 * code->group)};
}
