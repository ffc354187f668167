/* Turns a risk into the margin of one token's bound. docs/internals/lm-head-index.md derives it. */
#include "head/prepare.h"

#include "base/doubles.h"

/* Rounding errors fall off this many times faster than cosines do. They then add a third to the
 * chance. */
#define FASTER 4.0

/* Bounds the chance that a random direction's cosine with a fixed one exceeds t. In n dimensions
 * that cosine s has the density c (1 - s^2)^((n - 3) / 2), with c <= sqrt(n / 2 pi). This
 * integrates s / t times it from t on, and needs no function that differs by platform. */
static double chance_past(double t, size_t coordinates)
{
    const double n = (double)coordinates - 1;
    const double power = lk_double_power(1 - t * t, coordinates / 2 - 1);
    return sqrt(n / 6.283185307179586) * power / (t * (n - 1));
}

lk_allowance lk_allowance_for(double chance, size_t coordinates)
{
    double low = 0, t = 1;
    for (int i = 0; i < 20 && chance > 1e-280; i++) {
        const double middle = (low + t) / 2;
        if (chance_past(middle, coordinates) * FASTER / (FASTER - 1) > chance)
            low = middle;
        else
            t = middle;
    }
    return (lk_allowance){t, t < 1 ? FASTER * ((double)coordinates * t / (1 - t * t) + 1 / t)
                                   : INFINITY};
}
