/* What the CPU and the operating system support. */
#ifndef LK_CPU_FEATURES_H
#define LK_CPU_FEATURES_H

#include <stdint.h>

enum {
    LK_CPU_SSE42 = 1 << 0, /* with SSE3, SSSE3 and SSE4.1 */
    LK_CPU_POPCNT = 1 << 1,
    LK_CPU_AVX = 1 << 2,
    LK_CPU_FMA = 1 << 3,
    LK_CPU_F16C = 1 << 4,
    LK_CPU_AVX2 = 1 << 5,
    LK_CPU_AVX512F = 1 << 6,
    LK_CPU_AVX512BW = 1 << 7,
    LK_CPU_AVX512DQ = 1 << 8,
    LK_CPU_AVX512VL = 1 << 9,
    LK_CPU_NEON = 1 << 10,

    /* All that each backend's LK_TARGET_BEGIN lets the compiler use. */
    LK_NEEDS_AVX2 =
        LK_CPU_SSE42 | LK_CPU_POPCNT | LK_CPU_AVX | LK_CPU_FMA | LK_CPU_F16C | LK_CPU_AVX2,
    LK_NEEDS_AVX512 =
        LK_NEEDS_AVX2 | LK_CPU_AVX512F | LK_CPU_AVX512BW | LK_CPU_AVX512DQ | LK_CPU_AVX512VL,
};

typedef struct {
    uint32_t highest_leaf;
    uint32_t leaf1_ecx;
    uint32_t leaf7_ebx;
    uint64_t (*read_xcr0)(void); /* a function, because XGETBV faults without OSXSAVE */
} lk_cpuid;

/* Depends on nothing but its argument, so that tests can play any x86 CPU. */
unsigned lk_x86_features(const lk_cpuid *cpuid);

unsigned lk_cpu_features(void);

#endif
