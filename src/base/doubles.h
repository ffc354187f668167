/* Logs and powers in double. libm's differ between systems; these use only exactly rounded
 * operations, and are good to a few units in the last place. */
#ifndef LK_BASE_DOUBLES_H
#define LK_BASE_DOUBLES_H

#include <stdint.h>

double lk_double_log(double x); /* x >= 0 and finite; -inf at 0 */
double lk_double_exp(double x); /* any x but NaN */
double lk_double_power(double base, uint64_t exponent);

#endif
