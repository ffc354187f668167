#include "base/compiler.h"

#if defined(LK_BUILD_NEON)
#include "neon/vec.h"

#include "simd/methods.h"

const lk_method_kernels lk_neon_methods = LK_METHOD_TABLE;
#endif
