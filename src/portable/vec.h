/* Four lanes of gcc's and clang's generic vectors. src/simd/vector.h documents each operation. */
#ifndef LK_PORTABLE_VEC_H
#define LK_PORTABLE_VEC_H

#include "portable/machine.h"
#include "simd/packed_bytes.h"

#define WIDTH ((size_t)4)
#define PACKS_NATIVELY false
#define ABREAST ((size_t)4)

/* clang-format off */
static inline vf32 vf32_splat(float x) { return (vf32){x, x, x, x}; }
static inline vf32 vf32_load(const float *p) { vf32 v; memcpy(&v, p, sizeof v); return v; }
static inline void vf32_store(float *p, vf32 v) { memcpy(p, &v, sizeof v); }
static inline vf32 vf32_add(vf32 a, vf32 b) { return a + b; }
static inline vf32 vf32_sub(vf32 a, vf32 b) { return a - b; }
static inline vf32 vf32_mul(vf32 a, vf32 b) { return a * b; }
static inline vf32 vf32_div(vf32 a, vf32 b) { return a / b; }
static inline vmask vf32_gt(vf32 a, vf32 b) { return a > b; }
static inline vmask vf32_ge(vf32 a, vf32 b) { return a >= b; }
static inline vf32 vf32_select(vmask m, vf32 a, vf32 b) { return (vf32)((m & (vmask)a) | (~m & (vmask)b)); }
static inline vf32 vf32_keep(vmask m, vf32 v) { return (vf32)(m & (vmask)v); }
static inline vi32 vf32_bits(vf32 v) { return (vi32)v; }
static inline vf32 vf32_from_bits(vi32 v) { return (vf32)v; }
static inline vf32 vf32_from_unsigned(vi32 v) { return __builtin_convertvector(v, vf32); }
static inline vf32 vf32_load_bf16(const void *p) { return (vf32)(vi32_load_u16(p) << 16); }

static inline vi32 vi32_splat(uint32_t x) { return (vi32){x, x, x, x}; }
static inline vi32 vi32_iota(void) { return (vi32){0, 1, 2, 3}; }
static inline vi32 vi32_load(const void *p) { vi32 v; memcpy(&v, p, sizeof v); return v; }
static inline void vi32_store(void *p, vi32 v) { memcpy(p, &v, sizeof v); }
static inline vi32 vi32_add(vi32 a, vi32 b) { return a + b; }
static inline vi32 vi32_and(vi32 a, vi32 b) { return a & b; }
static inline vi32 vi32_or(vi32 a, vi32 b) { return a | b; }
static inline vmask vi32_gt(vi32 a, vi32 b) { return (vmask)a > (vmask)b; }
static inline vmask vi32_eq(vi32 a, vi32 b) { return a == b; }
static inline vi32 vi32_tally(vi32 n, vmask m) { return n - (vi32)m; }
#define vi32_shift_left(v, bits) ((v) << (bits))

static inline vmask vmask_none(void) { return (vmask){0}; }
static inline vmask vmask_and(vmask a, vmask b) { return a & b; }
static inline vmask vmask_or(vmask a, vmask b) { return a | b; }
static inline bool vmask_any(vmask m) { return vmask_bits(m) != 0; }
static inline size_t vmask_count(vmask m) { return (size_t)lk_count_bits(vmask_bits(m)); }

static inline vf64 vf64_splat(double x) { return (vf64){x, x}; }
static inline void vf64_store(double *p, vf64 v) { memcpy(p, &v, sizeof v); }
static inline vf64 vf64_add(vf64 a, vf64 b) { return a + b; }
static inline vf64 vf64_sub(vf64 a, vf64 b) { return a - b; }
static inline vf64 vf64_mul(vf64 a, vf64 b) { return a * b; }
static inline vf64 vf64_high(vf32 v) { return vf64_low(SHUFFLE(v, v, 2, 3, 2, 3)); }
/* clang-format on */

/* lk_from_f16, with no subnormal float on the way, which a host may be flushing to zero. */
static inline vf32 vf32_load_f16(const void *p)
{
    const vi32 half = vi32_load_u16(p), magnitude = half & 0x7fff;
    const vf32 normal = (vf32)((magnitude << 13) + ((127 - 15) << 23));
    const vf32 finite = vf32_min(normal, normal + normal - 0x1p-14f); /* the second if subnormal */
    const vi32 infinite = (vi32)((vmask)magnitude > 0x7bff) & 0x7f800000;
    const vi32 quiet = (vi32)((vmask)magnitude > 0x7c00) & 1 << 22;
    return (vf32)((vi32)finite | infinite | quiet | (half ^ magnitude) << 16);
}

static inline vf32 vf32_show(vf32 v, uint32_t word, unsigned first_bit)
{
    const vi32 bits = (vi32){1, 2, 4, 8} << first_bit;
    return vf32_select((bits & word) == 0, vf32_splat(-INFINITY), v);
}

static inline vf32 max_of_pairs(vf32 a, vf32 b)
{
    return vf32_max(SHUFFLE(a, b, 0, 2, 4, 6), SHUFFLE(a, b, 1, 3, 5, 7));
}

static inline vf32 vf32_max_of_each(const vf32 v[WIDTH])
{
    return max_of_pairs(max_of_pairs(v[0], v[1]), max_of_pairs(v[2], v[3]));
}

static inline float vf32_max_of_lanes(vf32 v)
{
    v = max_of_pairs(v, v);
    return max_of_pairs(v, v)[0];
}

static inline int64_t vi32_sum_of_lanes(vi32 v)
{
    const vmask lanes = (vmask)v;
    return (int64_t)lanes[0] + lanes[1] + lanes[2] + lanes[3];
}

static inline uint32_t vmask_word(const vmask m[8])
{
    uint32_t word = 0;
    UNROLLED
    for (size_t i = 0; i < 8; i++)
        word |= vmask_bits(m[i]) << WIDTH * i;
    return word;
}

static inline vi32 vi32_pack(vmask m, vi32 v)
{
    return vu8_shuffle(v, vi32_load(packed_bytes[vmask_bits(m)]));
}

static inline vi32 vmask_lanes(vmask m)
{
    return vi32_pack(m, vi32_iota());
}

#include "portable/fma.h"

#endif
