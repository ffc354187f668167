#include "cpu/features.h"

#include "base/compiler.h"

#include <logitkit/logitkit.h>

enum {
    ECX_SSE3_TO_42 = 1 << 0 | 1 << 9 | 1 << 19 | 1 << 20,
    ECX_OSXSAVE = 1 << 27,
    XCR0_YMM = 0x06,
    XCR0_ZMM = 0xe6,
};

static bool has_all(uint64_t bits, uint64_t wanted)
{
    return (bits & wanted) == wanted;
}

static unsigned if_bit(uint32_t bits, int bit, unsigned feature)
{
    return bits >> bit & 1 ? feature : 0;
}

unsigned lk_x86_features(const lk_cpuid *cpuid)
{
    uint32_t ecx = cpuid->highest_leaf >= 1 ? cpuid->leaf1_ecx : 0;
    uint32_t ebx = cpuid->highest_leaf >= 7 ? cpuid->leaf7_ebx : 0;
    uint64_t xcr0 = ecx & ECX_OSXSAVE ? cpuid->read_xcr0() : 0;

    unsigned features = if_bit(ecx, 23, LK_CPU_POPCNT);
    if (has_all(ecx, ECX_SSE3_TO_42))
        features |= LK_CPU_SSE42;
    if (has_all(xcr0, XCR0_YMM))
        features |= if_bit(ecx, 28, LK_CPU_AVX) | if_bit(ecx, 12, LK_CPU_FMA) |
                    if_bit(ecx, 29, LK_CPU_F16C) | if_bit(ebx, 5, LK_CPU_AVX2);
    if (has_all(xcr0, XCR0_ZMM))
        features |= if_bit(ebx, 16, LK_CPU_AVX512F) | if_bit(ebx, 17, LK_CPU_AVX512DQ) |
                    if_bit(ebx, 30, LK_CPU_AVX512BW) | if_bit(ebx, 31, LK_CPU_AVX512VL);
    return features;
}

#if defined(LK_BUILD_X86)
static uint64_t read_xcr0(void)
{
    uint32_t xcr0;
    LK_READ_XCR0(xcr0);
#if defined(__APPLE__)
    xcr0 &= XCR0_YMM; /* some macOS releases lose the mask registers in signal handlers */
#endif
    return xcr0;
}

/* A leaf past the highest gives junk, which lk_x86_features ignores. */
static unsigned detect(void)
{
    uint32_t leaf0[4], leaf1[4], leaf7[4];
    LK_CPUID(0, leaf0);
    LK_CPUID(1, leaf1);
    LK_CPUID(7, leaf7);
    return lk_x86_features(&(lk_cpuid){leaf0[0], leaf1[2], leaf7[1], read_xcr0});
}
#else
static unsigned detect(void)
{
#if defined(LK_BUILD_NEON)
    return LK_CPU_NEON; /* part of the architecture */
#else
    return 0;
#endif
}
#endif

/* Kept, as CPUID traps in a virtual machine. Threads that race all store the same value. */
unsigned lk_cpu_features(void)
{
    static lk_shared_int known = -1;
    int features = lk_shared_get(&known);
    if (features < 0) {
        features = (int)detect();
        lk_shared_set(&known, features);
    }
    return (unsigned)features;
}

const char *lk_cpu_feature(size_t index)
{
    static const char *const names[] = {"sse4.2",   "popcnt",   "avx",     "fma",
                                        "f16c",     "avx2",     "avx512f", "avx512bw",
                                        "avx512dq", "avx512vl", "neon"};
    unsigned features = lk_cpu_features();
    for (size_t bit = 0; bit < sizeof names / sizeof *names; bit++)
        if (features >> bit & 1 && index-- == 0)
            return names[bit];
    return NULL;
}
