/* Adds SLEEF's sixteen-lane functions, as two calls of their eight-lane twins. SLEEF
 * promises the same bits from every function of the "cinz" family. */
#ifndef TESTS_BUILDS_SIMDE_SLEEF_H
#define TESTS_BUILDS_SIMDE_SLEEF_H

#pragma GCC system_header /* #include_next is an extension */
#include <immintrin.h>
#include_next <sleef.h>

#define SHIM_BY_HALVES(name, twin)                                              \
    static inline __m512 name(__m512 a)                                         \
    {                                                                           \
        zmm in = {.ps = a};                                                     \
        return (zmm){.ps_half = {twin(in.ps_half[0]), twin(in.ps_half[1])}}.ps; \
    }

SHIM_BY_HALVES(Sleef_cinz_expf16_u10avx512fnofma, Sleef_cinz_expf8_u10avx)
SHIM_BY_HALVES(Sleef_cinz_logf16_u10avx512fnofma, Sleef_cinz_logf8_u10avx)
SHIM_BY_HALVES(Sleef_cinz_logf16_u35avx512fnofma, Sleef_cinz_logf8_u35avx)

#endif
