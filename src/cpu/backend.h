/* The choice of backend. A switch may land inside a call, since all give the same bits. */
#ifndef LK_CPU_BACKEND_H
#define LK_CPU_BACKEND_H

#include "base/head_kernels.h"
#include "base/method_kernels.h"

/* From worst to best. */
typedef enum { LK_SCALAR, LK_AVX2, LK_AVX512, LK_NEON, LK_BACKENDS } lk_backend_id;

/* An array, by lk_backend_id, of this build's tables named lk_<backend>_<kind>. */
#if defined(LK_BUILD_X86)
#define LK_TABLES(kind)                                               \
    {                                                                 \
        [LK_SCALAR] = &lk_scalar_##kind, [LK_AVX2] = &lk_avx2_##kind, \
        [LK_AVX512] = &lk_avx512_##kind                               \
    }
#elif defined(LK_BUILD_NEON)
#define LK_TABLES(kind)                                              \
    {                                                                \
        [LK_SCALAR] = &lk_scalar_##kind, [LK_NEON] = &lk_neon_##kind \
    }
#else
#define LK_TABLES(kind)                 \
    {                                   \
        [LK_SCALAR] = &lk_scalar_##kind \
    }
#endif

/* The best backend of this build for a CPU with these features. */
lk_backend_id lk_best_backend(unsigned features);

lk_backend_id lk_active_backend(void);
const lk_kernels *lk_active_kernels(void);
const lk_method_kernels *lk_active_methods(void);
const lk_head_kernels *lk_active_head(void);

/* NULL in a build without SLEEF. */
const lk_sleef_kernels *lk_active_sleef(void);

#endif
