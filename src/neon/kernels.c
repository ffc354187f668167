#include "base/compiler.h"

#if defined(LK_BUILD_NEON)
#include "neon/vec.h"

#include "simd/kernels.h"

const lk_kernels lk_neon_kernels = LK_KERNEL_TABLE;

/* The four byte indices of each lane. */
enum { A = 0x03020100, B = 0x07060504, C = 0x0b0a0908, D = 0x0f0e0d0c };

const uint32_t lk_neon_packed_bytes[16][4] = {
    {0}, {A},    {B},    {A, B},    {C},    {A, C},    {B, C},    {A, B, C},
    {D}, {A, D}, {B, D}, {A, B, D}, {C, D}, {A, C, D}, {B, C, D}, {A, B, C, D},
};
#endif
