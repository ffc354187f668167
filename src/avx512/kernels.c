#include "base/compiler.h"

#if defined(LK_BUILD_AVX512)
#include <immintrin.h>
LK_TARGET_BEGIN(LK_TARGET_AVX512)

#include "avx512/vec.h"

#include "simd/kernels.h"

const lk_kernels lk_avx512_kernels = LK_KERNEL_TABLE;

LK_TARGET_END
#endif
