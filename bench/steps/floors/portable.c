/* Generic 128-bit vectors, with no fused multiply-add, as the portable backend has. */
#include <stdint.h>
#include <string.h>

typedef float vec __attribute__((vector_size(16)));
typedef int32_t ints __attribute__((vector_size(16)));
#define LANES 4
#define PASSES portable_passes

#define fused(a, b, c) ((a) * (b) + (c))

#if defined(__SSE2__)
#include <immintrin.h>
#define greater _mm_max_ps
#elif defined(__wasm_simd128__)
#include <wasm_simd128.h>
#define greater(a, b) ((vec)wasm_f32x4_pmax((v128_t)(a), (v128_t)(b)))
#else
static inline vec greater(vec a, vec b)
{
    return (vec)(((a > b) & (ints)a) | (~(a > b) & (ints)b));
}
#endif

static inline vec splat(float value)
{
    return (vec){value, value, value, value};
}

static inline vec load(const float *address)
{
    vec loaded;
    memcpy(&loaded, address, sizeof loaded);
    return loaded;
}

/* Adding this rounds to a whole number, which is left in the low bits. */
#define ROUNDER 0x1.8p23f

static inline vec fraction_of(vec power)
{
    return power - ((power + ROUNDER) - ROUNDER);
}

static inline vec scale(vec series, vec power)
{
    typedef uint32_t bits __attribute__((vector_size(16)));
    return (vec)((bits)series + ((bits)(power + ROUNDER) << 23));
}

#include "passes.h"
