#include "cpu/features.h"

#include <logitkit/logitkit.h>
#include <stdatomic.h>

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

#if defined(__x86_64__)
#include <cpuid.h>

static uint64_t read_xcr0(void)
{
    uint32_t low, high;
    /* Volatile, or the compiler may hoist it above the test of OSXSAVE. */
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
#if defined(__APPLE__)
    low &= XCR0_YMM; /* some macOS releases lose the mask registers in signal handlers */
#endif
    return (uint64_t)high << 32 | low;
}

static unsigned detect(void)
{
    lk_cpuid cpuid = {.highest_leaf = (uint32_t)__get_cpuid_max(0, NULL), .read_xcr0 = read_xcr0};
    unsigned eax, ebx, ecx, edx;
    __get_cpuid(1, &eax, &ebx, &cpuid.leaf1_ecx, &edx);
    __get_cpuid_count(7, 0, &eax, &cpuid.leaf7_ebx, &ecx, &edx);
    return lk_x86_features(&cpuid);
}
#else
static unsigned detect(void)
{
#if defined(__aarch64__)
    return LK_CPU_NEON; /* part of the architecture */
#else
    return 0;
#endif
}
#endif

/* Kept, as CPUID traps in a virtual machine. Threads that race all store the same value. */
unsigned lk_cpu_features(void)
{
    static atomic_int known = -1;
    int features = atomic_load_explicit(&known, memory_order_relaxed);
    if (features < 0) {
        features = (int)detect();
        atomic_store_explicit(&known, features, memory_order_relaxed);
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
