#include "base/compiler.h"

#if defined(LK_BUILD_AVX2)
#include <immintrin.h>
LK_TARGET_BEGIN(LK_TARGET_AVX2)

#include "avx2/bytes.h"

#include "simd/head.h"

const lk_head_kernels lk_avx2_head = LK_HEAD_TABLE;

LK_TARGET_END
#endif
