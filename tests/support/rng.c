#include "support/rng.h"

rng rng_seeded(uint64_t seed)
{
    return (rng){.state = seed};
}

rng rng_from_bytes(const uint8_t *bytes, size_t size)
{
    return (rng){.bytes = bytes, .bytes_left = size};
}

/* SplitMix64. */
static uint64_t generate(rng *r)
{
    uint64_t x = r->state += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

/* A value whose low `width` bytes, at least, are arbitrary. */
static uint64_t take(rng *r, size_t width)
{
    if (r->bytes_left < width) {
        r->bytes_left = 0;
        return generate(r);
    }
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | *r->bytes++;
    r->bytes_left -= width;
    return value;
}

rng rng_fork(rng *r)
{
    return rng_seeded(take(r, 2));
}

uint64_t rng_u64(rng *r)
{
    return take(r, 8);
}

uint32_t rng_u32(rng *r)
{
    return (uint32_t)take(r, 4);
}

size_t rng_below(rng *r, size_t bound)
{
    size_t width = bound <= 0x100 ? 1 : bound <= 0x10000 ? 2 : 4;
    return (size_t)(take(r, width) % bound);
}

size_t rng_between(rng *r, size_t least, size_t greatest)
{
    return least + rng_below(r, greatest - least + 1);
}

bool rng_one_in(rng *r, size_t n)
{
    return rng_below(r, n) == n - 1;
}

double rng_unit(rng *r)
{
    return (double)(rng_u64(r) >> 11) * 0x1p-53;
}
