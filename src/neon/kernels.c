#include "base/compiler.h"

#if defined(LK_BUILD_NEON)
#include "neon/vec.h"

#include "simd/kernels.h"

const lk_kernels lk_neon_kernels = LK_KERNEL_TABLE;
#endif
