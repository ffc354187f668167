#include "base/compiler.h"

#if defined(LK_BUILD_NEON)
#include "neon/bytes.h"

#include "simd/head.h"

const lk_head_kernels lk_neon_head = LK_HEAD_TABLE;
#endif
