/* Float bits and the 16-bit formats, written apart from the library's own. */
#ifndef TESTS_SUPPORT_FLOATS_H
#define TESTS_SUPPORT_FLOATS_H

#include <stdbool.h>
#include <stdint.h>

uint32_t float_bits(float value);
float float_from_bits(uint32_t bits);

/* Narrowing rounds to nearest, ties to even; widening is exact. */
uint16_t f16_from_float(float value);
float float_from_f16(uint16_t bits);
uint16_t bf16_from_float(float value);
float float_from_bf16(uint16_t bits);

/* Makes this thread read and write subnormals as zero, as hosts built with
 * fast-math do. False on a CPU for which the tests know no such switch. */
bool set_flush_to_zero(bool on);

#endif
