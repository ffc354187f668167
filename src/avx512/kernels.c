#include "avx512/vec.h"

#include "simd/kernels.h"

const lk_kernels lk_avx512_kernels = LK_KERNEL_TABLE;
