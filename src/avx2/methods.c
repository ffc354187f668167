#include "base/compiler.h"

#if defined(LK_BUILD_AVX2)
#include <immintrin.h>
LK_TARGET_BEGIN(LK_TARGET_AVX2)

#include "avx2/vec.h"

#include "simd/methods.h"

const lk_method_kernels lk_avx2_methods = LK_METHOD_TABLE;

LK_TARGET_END
#endif
