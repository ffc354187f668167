/* The portable backend's types, and the few operations for which the compilers' generic vectors
 * have no words. Plain loops define them, and x86 and WebAssembly name their instructions.
 *
 *   vmask_bits(m)          a bit for each lane
 *   vu8_shuffle(bytes, v)  each byte of v, below 16, picks one of the bytes */
#ifndef LK_PORTABLE_MACHINE_H
#define LK_PORTABLE_MACHINE_H

#include "base/floats.h"

typedef float vf32 __attribute__((vector_size(16)));
typedef double vf64 __attribute__((vector_size(16)));
typedef uint8_t vu8 __attribute__((vector_size(16)));
typedef int16_t vi16 __attribute__((vector_size(16)));
typedef uint16_t vu16 __attribute__((vector_size(16)));
typedef uint32_t vi32 __attribute__((vector_size(16)));
typedef uint64_t vi64 __attribute__((vector_size(16)));
typedef int32_t vmask __attribute__((vector_size(16)));

/* Four of the eight lanes of two vectors. */
#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vmask){__VA_ARGS__})
#endif

#if defined(LK_BUILD_X86)
#define MAX_HIDES_NAN false
#define VEX_PREFIX ""
#include "avx2/nan_watch.h"
#else
#define MAX_HIDES_NAN true
/* clang-format off */
typedef bool nan_watch;
static inline nan_watch nan_watch_start(void) { return false; }
static inline bool nan_watch_end(nan_watch watch) { return watch; }
static inline vmask vf32_either_nan(vf32 a, vf32 b) { return (a != a) | (b != b); }
/* clang-format on */
#endif

/* clang-format off */
#if defined(LK_BUILD_X86)

static inline vf32 vf32_max(vf32 a, vf32 b) { return _mm_max_ps(a, b); }
static inline vf32 vf32_min(vf32 a, vf32 b) { return _mm_min_ps(a, b); }
static inline vmask vf32_either_nan(vf32 a, vf32 b) { return (vmask)_mm_cmpunord_ps(a, b); }
static inline vf64 vf64_low(vf32 v) { return _mm_cvtps_pd(v); }
static inline vf32 vf32_from_f64(vf64 low, vf64 high) { return _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high)); }
static inline vi32 vi32_load_u16(const void *p) { return (vi32)_mm_cvtepu16_epi32(_mm_loadl_epi64(p)); }
static inline unsigned vmask_bits(vmask m) { return (unsigned)_mm_movemask_ps((vf32)m); }
static inline vi32 vu8_shuffle(vi32 bytes, vi32 v) { return (vi32)_mm_shuffle_epi8((__m128i)bytes, (__m128i)v); }

#elif defined(__wasm__)

static inline vf32 vf32_max(vf32 a, vf32 b) { return (vf32)wasm_f32x4_pmax((v128_t)a, (v128_t)b); }
static inline vf32 vf32_min(vf32 a, vf32 b) { return (vf32)wasm_f32x4_pmin((v128_t)a, (v128_t)b); }
static inline vf64 vf64_low(vf32 v) { return (vf64)wasm_f64x2_promote_low_f32x4((v128_t)v); }
static inline vf32 vf32_from_f64(vf64 low, vf64 high) { return (vf32)wasm_i64x2_shuffle(wasm_f32x4_demote_f64x2_zero((v128_t)low), wasm_f32x4_demote_f64x2_zero((v128_t)high), 0, 2); }
static inline unsigned vmask_bits(vmask m) { return (unsigned)wasm_i32x4_bitmask(m); }
static inline vi32 vu8_shuffle(vi32 bytes, vi32 v) { return (vi32)wasm_i8x16_swizzle((v128_t)bytes, (v128_t)v); }

static inline vi32 vi32_load_u16(const void *p)
{
    vi32 v = (vi32)wasm_u32x4_load16x4(p);
    LK_HIDE(v); /* or clang compares in 16 bits, and widens each result with shuffles */
    return v;
}

#else

static inline vf32 vf32_max(vf32 a, vf32 b) { return (vf32)(((b > a) & (vmask)b) | (~(b > a) & (vmask)a)); }
static inline vf32 vf32_min(vf32 a, vf32 b) { return (vf32)(((a < b) & (vmask)a) | (~(a < b) & (vmask)b)); }
static inline vf64 vf64_low(vf32 v) { return (vf64){v[0], v[1]}; }
static inline vf32 vf32_from_f64(vf64 low, vf64 high) { return (vf32){(float)low[0], (float)low[1], (float)high[0], (float)high[1]}; }
static inline unsigned vmask_bits(vmask m) { return (unsigned)((m[0] & 1) | (m[1] & 2) | (m[2] & 4) | (m[3] & 8)); }
/* clang-format on */

static inline vi32 vi32_load_u16(const void *p)
{
    uint16_t halves[4];
    memcpy(halves, p, sizeof halves);
    return (vi32){halves[0], halves[1], halves[2], halves[3]};
}

static inline vi32 vu8_shuffle(vi32 bytes, vi32 v)
{
#if defined(__clang__)
    vu8 picked = {0};
    for (int i = 0; i < 16; i++)
        picked[i] = ((vu8)bytes)[((vu8)v)[i]];
    return (vi32)picked;
#else
    return (vi32)__builtin_shuffle((vu8)bytes, (vu8)v);
#endif
}

#endif

#endif
