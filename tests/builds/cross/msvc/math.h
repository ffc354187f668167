/* This folder stands in for Microsoft's headers, with their traps, so that clang's MSVC mode can
 * compile the library here. It declares only what the library uses. */
#pragma once

#define INFINITY __builtin_inff()
#if defined(_UCRT_NOISY_NAN)
#define NAN __builtin_nanf("")
#else
float nan_that_is_no_constant(void);
#define NAN nan_that_is_no_constant()
#endif

#define isfinite(x) __builtin_isfinite(x)
#define isinf(x) __builtin_isinf(x)
#define isnan(x) __builtin_isnan(x)
#define signbit(x) __builtin_signbit(x)

float copysignf(float, float), floorf(float), fminf(float, float);
double ceil(double), fabs(double), floor(double), sqrt(double);
double fmax(double, double), fmin(double, double), frexp(double, int *), ldexp(double, int);
float fabsf(float), sqrtf(float);
