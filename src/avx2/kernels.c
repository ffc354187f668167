#include "base/compiler.h"

#if defined(LK_BUILD_AVX2)
#include <immintrin.h>
LK_TARGET_BEGIN(LK_TARGET_AVX2)

#include "avx2/vec.h"

#include "simd/kernels.h"

const lk_kernels lk_avx2_kernels = LK_KERNEL_TABLE;

/* Lane i, if set, goes to the byte numbered by the set lanes below it. */
#define BITS_IN_NIBBLE(x) (0x4332322132212110U >> 4 * ((x)&15) & 15)
#define BITS_IN_BYTE(x) (BITS_IN_NIBBLE(x) + BITS_IN_NIBBLE((x) >> 4))
#define BELOW(mask, i) BITS_IN_BYTE((mask) & ((1U << (i)) - 1))
#define LANE(mask, i) ((uint64_t)(((mask) >> (i)) & 1) * (i) << 8 * BELOW(mask, i))
#define LANES(m) \
    (LANE(m, 1) | LANE(m, 2) | LANE(m, 3) | LANE(m, 4) | LANE(m, 5) | LANE(m, 6) | LANE(m, 7))
#define LANES_4(m) LANES(m), LANES((m) + 1), LANES((m) + 2), LANES((m) + 3)
#define LANES_16(m) LANES_4(m), LANES_4((m) + 4), LANES_4((m) + 8), LANES_4((m) + 12)
#define LANES_64(m) LANES_16(m), LANES_16((m) + 16), LANES_16((m) + 32), LANES_16((m) + 48)

const uint64_t lk_avx2_packed_lanes[256] = {LANES_64(0), LANES_64(64), LANES_64(128),
                                            LANES_64(192)};

LK_TARGET_END
#endif
