#include "support/digest.h"

#include <math.h>
#include <string.h>

#include "support/floats.h"

void digest_add(uint64_t *digest, uint64_t value)
{
    uint64_t mixed = (*digest + value + 1) * 0x9e3779b97f4a7c15;
    *digest = mixed ^ mixed >> 29;
}

void digest_double(uint64_t *digest, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    digest_add(digest, bits);
}

void digest_floats(uint64_t *digest, const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        digest_add(digest, isnan(values[i]) ? 0x7fc00000 : float_bits(values[i]));
}
