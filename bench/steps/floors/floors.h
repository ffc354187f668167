/* The least that a pass over a float32 row can cost on each instruction set. Nothing here comes
 * from the library. */
#ifndef BENCH_FLOORS_H
#define BENCH_FLOORS_H

#include <stddef.h>

typedef struct {
    float (*maximum)(const float *row, size_t count);
    float (*exp_sum)(const float *row, size_t count, float best); /* of exp(z - best) */
} floor_passes;

extern const floor_passes scalar_passes, portable_passes, avx2_passes, avx512_passes, neon_passes;

/* Those of the backend in use. */
const floor_passes *floor_passes_now(void);

#endif
