#include "base/compiler.h"

#if defined(LK_BUILD_AVX512)
#include <immintrin.h>
LK_TARGET_BEGIN(LK_TARGET_AVX512)

#include "avx512/bytes.h"

#include "simd/head.h"

const lk_head_kernels lk_avx512_head = LK_HEAD_TABLE;

LK_TARGET_END
#endif
