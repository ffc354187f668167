/* The NEON loops whose cycles `./dev cycles` estimates, each in a function of its own. */
#include "neon/vec.h"

#include "simd/kernels.h"

const lk_kernels all_kernels = LK_KERNEL_TABLE;

float scan_f32(const float *logits, size_t n, float *maxima)
{
    return scan_groups(logits, LK_F32, NULL, n, maxima);
}
