/* The instructions that the portable backend may use, between LK_PORTABLE_BEGIN and its END. */
#ifndef LK_PORTABLE_INTRINSICS_H
#define LK_PORTABLE_INTRINSICS_H

#include "base/compiler.h"

#if defined(LK_BUILD_X86)
#include <immintrin.h>
#define LK_PORTABLE_BEGIN LK_TARGET_BEGIN("sse4.2,popcnt")
#define LK_PORTABLE_END LK_TARGET_END
#elif defined(__wasm__)
#if __clang_major__ < 13
#error "logitkit needs clang 13 for WebAssembly SIMD: define LK_SCALAR_ONLY to go without"
#endif
#include <wasm_simd128.h>
#define LK_PORTABLE_BEGIN LK_TARGET_BEGIN("simd128")
#define LK_PORTABLE_END LK_TARGET_END
#else
#define LK_PORTABLE_BEGIN
#define LK_PORTABLE_END
#endif

#endif
