#include "base/compiler.h"

#if defined(LK_BUILD_PORTABLE)
#include "portable/intrinsics.h"
LK_PORTABLE_BEGIN

#include "portable/vec.h"

#include "simd/kernels.h"

const lk_kernels lk_portable_kernels = LK_KERNEL_TABLE;

LK_PORTABLE_END
#endif
