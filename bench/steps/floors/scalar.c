/* Plain C, with no flag of its own, as the scalar backend is. */
#include <stdint.h>
#include <string.h>

typedef float vec;
#define LANES 1
#define PASSES scalar_passes

#define splat(value) ((float)(value))
#define load(address) (*(address))
#define fused(a, b, c) ((a) * (b) + (c)) /* fmaf would be a call on baseline x86-64 */

static inline vec greater(vec a, vec b)
{
    return a > b ? a : b;
}

static inline vec fraction_of(vec power)
{
    return power - (float)(int32_t)power;
}

static inline vec scale(vec series, vec power)
{
    uint32_t bits = (uint32_t)((int32_t)power + 127) << 23;
    float factor;
    memcpy(&factor, &bits, sizeof factor);
    return series * factor;
}

#include "passes.h"
