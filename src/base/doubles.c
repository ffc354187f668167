#include "base/doubles.h"

#include "base/exp.h"

/* ln 2 in two parts, the first short enough that any exponent times it is exact. */
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

/* ln m = 2 atanh(s) with s = (m - 1) / (m + 1), and m within a factor of sqrt 2 of 1. */
double lk_double_log(double x)
{
    if (x == 0)
        return -INFINITY;
    int exponent;
    double m = frexp(x, &exponent);
    if (m < 0x1.6a09e667f3bcdp-1) {
        m *= 2;
        exponent--;
    }
    double s = (m - 1) / (m + 1);
    double series = 0;
    for (int odd = 21; odd > 1; odd -= 2)
        series = (series + 1.0 / odd) * (s * s);
    return exponent * LN2_HIGH + (2 * s + (2 * s * series + exponent * LN2_LOW));
}

double lk_double_exp(double x)
{
    if (x < -708)
        return 0;
    if (x > 709)
        return INFINITY;
    double octaves = floor(x * LK_LOG2E + 0.5);
    double reduced = (x - octaves * LN2_HIGH) - octaves * LN2_LOW;
    double series = 1;
    for (int term = 13; term > 0; term--)
        series = 1 + series * (reduced / term);
    return ldexp(series, (int)octaves);
}

double lk_double_power(double base, uint64_t exponent)
{
    double power = 1;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            power *= base;
        base *= base;
    }
    return power;
}
