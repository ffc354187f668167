#include "base/compiler.h"

#if defined(LK_BUILD_PORTABLE) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#include "portable/intrinsics.h"
LK_PORTABLE_BEGIN

#include "portable/bytes.h"

#include "simd/head.h"

const lk_head_kernels lk_portable_head = LK_HEAD_TABLE;

LK_PORTABLE_END
#endif
