#include <arm_neon.h>

typedef float32x4_t vec;
#define LANES 4
#define PASSES neon_passes

#define splat vdupq_n_f32
#define load vld1q_f32
#define greater vmaxq_f32
#define fused(a, b, c) vfmaq_f32(c, a, b)

static inline vec fraction_of(vec power)
{
    return power - vrndnq_f32(power);
}

static inline vec scale(vec series, vec power)
{
    int32x4_t exponent = vshlq_n_s32(vcvtnq_s32_f32(power), 23);
    return vreinterpretq_f32_s32(vaddq_s32(vreinterpretq_s32_f32(series), exponent));
}

#include "passes.h"
