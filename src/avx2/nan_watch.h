/* Finding NaN for free on x86. MAXPS drops a NaN, but it raises the invalid flag for any, even a
 * quiet one. So a scan needs no comparison of its own, which would double its arithmetic.
 * The caller's flag is put back, and no mode is changed. */
#ifndef LK_AVX2_NAN_WATCH_H
#define LK_AVX2_NAN_WATCH_H

#include "base/compiler.h"

#include <immintrin.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#if !defined(VEX_PREFIX) /* a backend without AVX makes it empty */
#define VEX_PREFIX "v"
#endif

enum { INVALID_FLAG = 1 << 0, INVALID_MASKED = 1 << 7 };

typedef uint32_t nan_watch;

/* The watched loads and stores, and so the maxima, stay between these. */
static inline uint32_t read_mxcsr(void)
{
    uint32_t mxcsr;
    LK_READ_MXCSR(VEX_PREFIX, mxcsr);
    return mxcsr;
}

static inline void write_mxcsr(uint32_t mxcsr)
{
    LK_SET_MXCSR(VEX_PREFIX, mxcsr);
}

static inline nan_watch nan_watch_start(void)
{
    uint32_t before = read_mxcsr();
    if (before & INVALID_FLAG)
        write_mxcsr(before & ~(uint32_t)INVALID_FLAG);
    return before;
}

/* False proves that no vf32_max since the start met a NaN. */
static inline bool nan_watch_end(nan_watch before)
{
    bool doubt = read_mxcsr() & INVALID_FLAG || !(before & INVALID_MASKED);
    if (!doubt) {
        /* Emulators such as Valgrind keep no flags, so silence counts only if a NaN breaks it. */
        volatile __m128 nan = _mm_set1_ps(NAN);
        nan = _mm_max_ps(nan, nan);
        doubt = !(read_mxcsr() & INVALID_FLAG);
    }
    write_mxcsr(before);
    return doubt;
}

#endif
