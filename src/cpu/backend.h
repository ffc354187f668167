/* The choice of backend. A switch may land inside a call, since all give the same bits. */
#ifndef LK_CPU_BACKEND_H
#define LK_CPU_BACKEND_H

#include "base/head_kernels.h"
#include "base/method_kernels.h"

/* From worst to best. */
typedef enum { LK_SCALAR, LK_PORTABLE, LK_AVX2, LK_AVX512, LK_NEON, LK_BACKENDS } lk_backend_id;

#if defined(LK_BUILD_PORTABLE)
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define lk_portable_head lk_scalar_head /* src/simd/head.h loads the index's words as they lie */
#endif
#define LK_PORTABLE_TABLE(kind) [LK_PORTABLE] = &lk_portable_##kind,
#else
#define LK_PORTABLE_TABLE(kind)
#endif

#if defined(LK_BUILD_AVX2)
#define LK_AVX2_TABLE(kind) [LK_AVX2] = &lk_avx2_##kind,
#else
#define LK_AVX2_TABLE(kind)
#endif

#if defined(LK_BUILD_AVX512)
#define LK_BEST_TABLE(kind) [LK_AVX512] = &lk_avx512_##kind,
#elif defined(LK_BUILD_NEON)
#define LK_BEST_TABLE(kind) [LK_NEON] = &lk_neon_##kind,
#else
#define LK_BEST_TABLE(kind)
#endif

/* An array, by lk_backend_id, of this build's tables named lk_<backend>_<kind>. */
#define LK_TABLES(kind)                                                 \
    {                                                                   \
        [LK_SCALAR] = &lk_scalar_##kind,                                \
        LK_PORTABLE_TABLE(kind) LK_AVX2_TABLE(kind) LK_BEST_TABLE(kind) \
    }

/* The best backend of this build for a CPU that `has` answers for, as lk_cpu_has does. */
lk_backend_id lk_best_backend(bool (*has)(const char *feature));

lk_backend_id lk_active_backend(void);
const lk_kernels *lk_active_kernels(void);
const lk_method_kernels *lk_active_methods(void);
const lk_head_kernels *lk_active_head(void);

/* NULL in a build without SLEEF. */
const lk_sleef_kernels *lk_active_sleef(void);

#endif
