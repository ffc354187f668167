/* Results have the same bits everywhere only if each operation rounds once, as it is written. This
 * sets that for the code after it, whatever the flags, or else stops the build. Include it before
 * any arithmetic; floats.h and sizes.h do. */
#ifndef LK_BASE_ARITHMETIC_H
#define LK_BASE_ARITHMETIC_H

#include <float.h>

#if defined(__clang__) ? __clang_major__ < 11 : defined(__GNUC__) && __GNUC__ < 10
#error "logitkit needs gcc 10 or clang 11, or later"
#endif
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || \
    defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__)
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
__attribute__((used)) static void lk_refuse_inexact_flags(float a, float b, float c)
{
    if (__builtin_constant_p(__builtin_isnan(a)) || __builtin_constant_p(__builtin_isinf(a)))
        __asm__(".error \"logitkit needs NaN and infinities: drop -ffast-math's parts\"");
#if defined(__FMA__) || defined(__aarch64__)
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
#endif

#endif
