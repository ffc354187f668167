#include "base/compiler.h"

#if defined(LK_BUILD_PORTABLE)
#include "portable/intrinsics.h"
LK_PORTABLE_BEGIN

#include "portable/vec.h"

#include "simd/methods.h"

const lk_method_kernels lk_portable_methods = LK_METHOD_TABLE;

LK_PORTABLE_END
#endif
