/* All that is particular to a compiler. With it, the sources need no flag and no definition.
 * Include it before any arithmetic; floats.h and sizes.h do. */
#ifndef LK_BASE_COMPILER_H
#define LK_BASE_COMPILER_H

/* Microsoft's C library: without these, NAN may not be a constant, and getenv gives a warning. */
#if defined(_MSC_VER) && !defined(_UCRT_NOISY_NAN)
#define _UCRT_NOISY_NAN
#endif
#if defined(_MSC_VER) && !defined(_CRT_SECURE_NO_WARNINGS)
#define _CRT_SECURE_NO_WARNINGS
#endif

#include <float.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- The compiler, and the backends that it builds ----------------------- */

#if defined(__GNUC__) || defined(__clang__) /* clang-cl too */
#define LK_GNU_C
#elif defined(_MSC_VER)
#define LK_MSVC
#include <intrin.h>
#elif !defined(LK_SCALAR_ONLY)
#error "logitkit has no vector backend for this compiler: define LK_SCALAR_ONLY to go without"
#endif

#if defined(__clang__) ? __clang_major__ < 11 : defined(__GNUC__) && __GNUC__ < 10
#error "logitkit needs gcc 10 or clang 11, or later"
#endif
#if !defined(__STDC_VERSION__) || __STDC_VERSION__ < 199901L
#error "logitkit is C11: with MSVC, use /std:c11"
#endif

#if !defined(LK_GNU_C) && !defined(LK_MSVC)
#elif (defined(__aarch64__) && !defined(__AARCH64EB__)) || defined(_M_ARM64) || defined(_M_ARM64EC)
#define LK_ARM64
#elif defined(__x86_64__) || defined(_M_X64)
#define LK_X86_64
#endif

/* LK_WITH_<PART> is 1 or 0 for a backend, or a part of src/parts.txt, that the user has named.
 * LK_MINIMAL leaves out the others, but for one vector backend. */
#if defined(LK_MINIMAL)
#define LK_UNNAMED_PARTS 0
#else
#define LK_UNNAMED_PARTS 1
#endif

#if defined(LK_SCALAR_ONLY)
#elif defined(LK_ARM64)
#if !defined(LK_WITH_NEON) || LK_WITH_NEON
#define LK_BUILD_NEON
#endif
#elif defined(LK_X86_64)
#define LK_BUILD_X86
#if defined(LK_WITH_AVX512) ? LK_WITH_AVX512 : LK_UNNAMED_PARTS
#define LK_BUILD_AVX512
#endif
#if defined(LK_WITH_AVX2) ? LK_WITH_AVX2 : LK_UNNAMED_PARTS || !defined(LK_BUILD_AVX512)
#define LK_BUILD_AVX2
#endif
#elif defined(LK_MSVC)
#error "with MSVC, logitkit's vector backends need 64 bits: define LK_SCALAR_ONLY to go without"
#endif

/* Generic vectors serve every other CPU, but for those known to have no IEEE float vectors under
 * these flags. There the compiler would take them apart, and the scalar backend is quicker. */
#if !defined(LK_GNU_C) || defined(LK_SCALAR_ONLY) || defined(LK_ARM64)
#elif defined(__arm__) || (defined(__powerpc__) && !defined(__VSX__))
#elif defined(__s390__) && !(defined(__VX__) && __ARCH__ >= 12)
#elif defined(__riscv) && !defined(__riscv_v)
#elif defined(LK_WITH_PORTABLE) ? LK_WITH_PORTABLE : LK_UNNAMED_PARTS || !defined(LK_X86_64)
#define LK_BUILD_PORTABLE
#endif

/* ---- Arithmetic ---------------------------------------------------------- */

/* Results have the same bits everywhere only if each operation rounds once, as it is written. This
 * sets that for the code after it, whatever the flags, or else stops the build. */
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || \
    defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || defined(_M_FP_FAST)
#error "logitkit needs NaN, infinities and exact rounding: build it without -ffast-math"
#endif
#if FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16
#error "logitkit needs float arithmetic without excess precision: on x86, use -mfpmath=sse"
#endif
_Static_assert(sizeof 0.1 == sizeof(double), "logitkit refuses -fsingle-precision-constant");

#if defined(__clang__)

/* clang has no macro for most parts of -ffast-math, but this pragma is an error under them. */
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma float_control(except, on, push) /* logitkit needs a build without -ffast-math's parts */
#pragma float_control(pop)
#pragma clang diagnostic pop

#pragma clang fp contract(off) reassociate(off)

/* Never called. It fails to assemble under the flags that neither a macro nor a pragma sees. */
#if defined(LK_BUILD_X86)
__attribute__((target("fma")))
#endif
__attribute__((used)) static void
lk_refuse_inexact_flags(float a, float b, float c)
{
    if (__builtin_constant_p(__builtin_isnan(a)) || __builtin_constant_p(__builtin_isinf(a)))
        __asm__(".error \"logitkit needs NaN and infinities: drop -ffast-math's parts\"");
#if defined(LK_BUILD_X86) || defined(__FMA__) || defined(__aarch64__)
    /* -ffp-contract=fast overrides the pragma. The two are then one value, in one register. */
    __asm__(".ifc %0, %1\n"
            ".error \"logitkit needs exact rounding: drop -ffp-contract=fast and -ffast-math\"\n"
            ".endif"
            :
#if defined(__aarch64__)
            : "w"(a * b + c), "w"(__builtin_fmaf(a, b, c)));
#else
            : "x"(a * b + c), "x"(__builtin_fmaf(a, b, c)));
#endif
#endif
    (void)b, (void)c;
}

/* gcc fuses a multiply and an add by default, except in strict ISO C. */
#elif defined(__GNUC__) && !(defined(__STRICT_ANSI__) && __GCC_IEC_559 > 0)
#pragma GCC optimize("fp-contract=off", "no-unsafe-math-optimizations", "signed-zeros")
#elif defined(LK_MSVC)
#pragma float_control(precise, on)
#pragma fp_contract(off)
#elif !defined(LK_GNU_C)
#pragma STDC FP_CONTRACT OFF
#endif

/* ---- Instruction sets ---------------------------------------------------- */

#define LK_PRAGMA(...) _Pragma(#__VA_ARGS__)

/* Only the functions between these two may use the named instructions, so that one binary runs on
 * every CPU. Include the intrinsics before them. MSVC allows any intrinsic anywhere. */
#if defined(__clang__)
#define LK_TARGET_BEGIN(names) \
    LK_PRAGMA(clang attribute push(__attribute__((target(names))), apply_to = function))
#define LK_TARGET_END LK_PRAGMA(clang attribute pop)
#elif defined(__GNUC__)
#define LK_TARGET_BEGIN(names) LK_PRAGMA(GCC push_options) LK_PRAGMA(GCC target(names))
#define LK_TARGET_END LK_PRAGMA(GCC pop_options)
#else
#define LK_TARGET_BEGIN(names)
#define LK_TARGET_END
#endif

/* clang-cl's <immintrin.h> may hold only what the flags of the whole file allow. */
#if defined(LK_BUILD_X86) && defined(__clang__) && defined(_MSC_VER)
/* clang-format off */
#include <immintrin.h>
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#include <avx512vlintrin.h>
#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
#include <avx512vlbwintrin.h>
#include <avx512vldqintrin.h>
/* clang-format on */
#endif

/* Windows aligns the stack to 16 bytes, yet gcc spills wider vectors there with moves that fault
 * unless aligned. These make the assembler write the unaligned ones, which are as fast. */
#if defined(LK_BUILD_X86) && defined(__SEH__) && !defined(__clang__)
#define LK_ASSEMBLE_AS(written, meant) ".macro " written " all:vararg\n" meant " \\all\n.endm\n"
/* clang-format off */
__asm__(".ifndef .Llk_moves_are_unaligned\n"
        ".set .Llk_moves_are_unaligned, 1\n"
        LK_ASSEMBLE_AS("vmovaps", "vmovups")
        LK_ASSEMBLE_AS("vmovapd", "vmovupd")
        LK_ASSEMBLE_AS("vmovdqa", "vmovdqu")
        LK_ASSEMBLE_AS("vmovdqa32", "vmovdqu32")
        LK_ASSEMBLE_AS("vmovdqa64", "vmovdqu64")
        ".endif");
/* clang-format on */
#endif

#define LK_TARGET_AVX2 "avx2,fma,f16c,popcnt"
#if defined(LK_BUILD_SIMDE) /* emulated, for tests */
#define LK_TARGET_AVX512 LK_TARGET_AVX2
#else
#define LK_TARGET_AVX512 "avx2,fma,f16c,popcnt,avx512f,avx512bw,avx512dq,avx512vl"
#endif

/* ---- Hints --------------------------------------------------------------- */

/* SPECIALIZED     for a function whose constant arguments must choose its code
 * UNROLLED        before a loop with a small, constant count
 * UNROLLED_4      before a long loop with a short body
 * LK_MAY_ALIAS    for a type through which memory of another type is used
 * LK_BARRIER      no load or store moves across it
 * LK_HIDE         the optimiser forgets how a value was made
 * LK_PREFETCH     starts loading a cache line, and never faults */
#if defined(LK_GNU_C)
#define SPECIALIZED static inline __attribute__((always_inline))
#if defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif
#define UNROLLED_4 _Pragma("GCC unroll 4")
#define LK_MAY_ALIAS __attribute__((may_alias))
#define LK_BARRIER() __asm__ volatile("" ::: "memory")
#define LK_HIDE(value) __asm__("" : "+r"(value))
#define LK_PREFETCH(address) __builtin_prefetch(address)
#define LK_PREFETCH_L2(address) __builtin_prefetch(address, 0, 2)
#else
#define UNROLLED
#define UNROLLED_4
#define LK_MAY_ALIAS
#define LK_HIDE(value) (void)0
#if defined(LK_MSVC)
#define SPECIALIZED static __forceinline
#define LK_BARRIER() _ReadWriteBarrier()
#else
#define SPECIALIZED static inline
#endif
#if defined(LK_BUILD_X86)
#define LK_PREFETCH(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#define LK_PREFETCH_L2(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
#elif defined(LK_BUILD_NEON)
#define LK_PREFETCH(address) __prefetch(address)
#define LK_PREFETCH_L2(address) __prefetch(address)
#else
#define LK_PREFETCH(address) ((void)(address))
#define LK_PREFETCH_L2(address) ((void)(address))
#endif
#endif

/* A loop from 0 to n that is UNROLLED, but not in WebAssembly, whose engines would spill the loads
 * of its copies. There the counter is hidden, since clang can lose a pragma against unrolling. */
/* NOLINTBEGIN(bugprone-macro-parentheses): i is a name to declare */
#if defined(__wasm__)
static inline size_t lk_hidden(size_t value)
{
    LK_HIDE(value);
    return value;
}
#define FOR_UNROLLED_NATIVELY(i, n) for (size_t i = 0; i < (n); i = lk_hidden(i + 1))
#else
#define FOR_UNROLLED_NATIVELY(i, n) UNROLLED for (size_t i = 0; i < (n); i++)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

/* What malloc aligns to. MSVC's C has no max_align_t. */
#if defined(_MSC_VER)
#define LK_MALLOC_ALIGNMENT (2 * sizeof(void *))
#else
#define LK_MALLOC_ALIGNMENT _Alignof(max_align_t)
#endif

/* ---- Counting bits ------------------------------------------------------- */

/* The lowest and the highest are of the bits that are set, and there must be one. */
#if defined(LK_GNU_C)
#define lk_count_bits(bits) __builtin_popcountll(bits)
#define lk_lowest_bit(bits) __builtin_ctzll(bits)
#define lk_highest_bit(bits) (63 - __builtin_clzll(bits))
#else
/* Not MSVC's __popcnt64, which faults on a CPU without the instruction. */
static inline int lk_count_bits(uint64_t bits)
{
    bits -= bits >> 1 & 0x5555555555555555U;
    bits = (bits & 0x3333333333333333U) + (bits >> 2 & 0x3333333333333333U);
    return (int)(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010101U >> 56);
}

static inline int lk_lowest_bit(uint64_t bits)
{
#if defined(LK_MSVC) && defined(_WIN64)
    unsigned long place;
    _BitScanForward64(&place, bits);
    return (int)place;
#else
    return lk_count_bits(~bits & (bits - 1));
#endif
}

static inline int lk_highest_bit(uint64_t bits)
{
    for (int shift = 1; shift < 64; shift *= 2)
        bits |= bits >> shift;
    return lk_count_bits(bits) - 1;
}
#endif

/* ---- An int that threads share ------------------------------------------- */

/* They order no other memory. lk_shared_replace stores only in place of `expected`. */
#if defined(LK_GNU_C)
typedef int lk_shared_int;
#define lk_shared_get(shared) __atomic_load_n(shared, __ATOMIC_RELAXED)
#define lk_shared_set(shared, value) __atomic_store_n(shared, value, __ATOMIC_RELAXED)
#define lk_shared_replace(shared, expected, value) \
    (void)__sync_val_compare_and_swap(shared, expected, value)
#elif defined(LK_MSVC) /* whose <stdatomic.h> needs an experimental flag */
typedef volatile long lk_shared_int;
#define lk_shared_get(shared) ((int)*(shared))
#define lk_shared_set(shared, value) (void)_InterlockedExchange(shared, value)
#define lk_shared_replace(shared, expected, value) \
    (void)_InterlockedCompareExchange(shared, value, expected)
#else
#include <stdatomic.h>
typedef atomic_int lk_shared_int;
#define lk_shared_get(shared) atomic_load(shared)
#define lk_shared_set(shared, value) atomic_store(shared, value)
#define lk_shared_replace(shared, expected, value) \
    (void)atomic_compare_exchange_strong(shared, &(int){expected}, value)
#endif

/* ---- x86-64 -------------------------------------------------------------- */

/* LK_CPUID                    writes EAX, EBX, ECX and EDX of a leaf to four uint32_t
 * LK_READ_XCR0                writes its low half; it stays below the test that it is safe
 * LK_READ_MXCSR, LK_SET_MXCSR loads and stores stay on their side of them; `vex` is "v" with AVX
 * LK_OPAQUE                   hides from the optimiser how a vector was made */
#if defined(LK_X86_64) && defined(LK_GNU_C)
#define LK_CPUID(leaf, subleaf, out)                                         \
    __asm__("cpuid"                                                          \
            : "=a"((out)[0]), "=b"((out)[1]), "=c"((out)[2]), "=d"((out)[3]) \
            : "a"(leaf), "c"(subleaf))
#define LK_READ_XCR0(out) __asm__ volatile("xgetbv" : "=a"(out) : "c"(0) : "edx")
#define LK_READ_MXCSR(vex, out) __asm__ volatile(vex "stmxcsr %0" : "=m"(out) : : "memory")
#define LK_SET_MXCSR(vex, value) __asm__ volatile(vex "ldmxcsr %0" : : "m"(value) : "memory")
#define LK_OPAQUE(v) __asm__("" : "+v"(v))
#elif defined(LK_X86_64)
#define LK_CPUID(leaf, subleaf, out) __cpuidex((int *)(out), (int)(leaf), (int)(subleaf))
#define LK_READ_XCR0(out) ((out) = (uint32_t)_xgetbv(0))
#define LK_READ_MXCSR(vex, out) (LK_BARRIER(), (out) = _mm_getcsr(), LK_BARRIER())
#define LK_SET_MXCSR(vex, value) (LK_BARRIER(), _mm_setcsr(value), LK_BARRIER())
#define LK_OPAQUE(v) ((void)0)
#endif

/* ---- AArch64 ------------------------------------------------------------- */

/* LK_READ_MIDR  writes the core's identity to a uint64_t, where the kernel allows that
 * LK_READ_VL    the same for the bytes of an SVE vector, or if `streaming` of an SME one. RDVL and
 *               RDSVL are given as numbers, which need no flag */
#if defined(LK_ARM64) && defined(LK_GNU_C)
#define LK_READ_MIDR(out) __asm__ volatile("mrs %0, midr_el1" : "=r"(out))
#define LK_READ_VL(streaming, out) \
    __asm__ volatile(".inst 0x04bf5020 + 0x800 * " #streaming "\nmov %0, x0" : "=r"(out) : : "x0")
#else
#define LK_READ_VL(streaming, out) ((out) = 0)
#endif

#endif
