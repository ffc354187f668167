#include "support/floats.h"

#include <math.h>
#include <string.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t shift_to_nearest_even(uint32_t value, uint32_t shift)
{
    return (value + (1U << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

static uint32_t f16_magnitude(uint32_t magnitude)
{
    uint32_t exponent = magnitude >> 23;
    if (magnitude > 0x7f800000)
        return 0x7e00;
    if (exponent > 127 + 15)
        return 0x7c00;
    if (exponent >= 127 - 14)
        return shift_to_nearest_even(magnitude - ((127U - 15) << 23), 13);
    if (exponent >= 127 - 25)
        return shift_to_nearest_even((magnitude & 0x7fffff) | 0x800000, 126 - exponent);
    return 0;
}

uint16_t f16_from_float(float value)
{
    uint32_t bits = float_bits(value);
    return (uint16_t)((bits >> 16 & 0x8000) | f16_magnitude(bits & 0x7fffffff));
}

float float_from_f16(uint16_t bits)
{
    uint32_t exponent = bits >> 10 & 31;
    uint32_t fraction = bits & 0x3ffU;
    uint32_t magnitude = (exponent + 127 - 15) << 23 | fraction << 13;
    if (exponent == 0)
        magnitude = float_bits((float)fraction * 0x1p-24F);
    if (exponent == 31)
        magnitude = 0x7f800000 | fraction << 13;
    return float_from_bits((bits & 0x8000U) << 16 | magnitude);
}

uint16_t bf16_from_float(float value)
{
    return isnan(value) ? 0x7fc0 : (uint16_t)shift_to_nearest_even(float_bits(value), 16);
}

float float_from_bf16(uint16_t bits)
{
    return float_from_bits((uint32_t)bits << 16);
}

bool set_flush_to_zero(bool on)
{
#if defined(__x86_64__)
    const unsigned ftz_and_daz = 0x8040;
    _mm_setcsr(on ? _mm_getcsr() | ftz_and_daz : _mm_getcsr() & ~ftz_and_daz);
    return true;
#elif defined(__aarch64__)
    const uint64_t fz = 1U << 24;
    uint64_t fpcr;
    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    __asm__ volatile("msr fpcr, %0" : : "r"(on ? fpcr | fz : fpcr & ~fz) : "memory");
    return true;
#else
    (void)on;
    return false;
#endif
}
