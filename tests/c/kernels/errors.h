/* The errors of the library's float32 functions against float64, on the backend in use. */
#ifndef TESTS_C_KERNELS_ERRORS_H
#define TESTS_C_KERNELS_ERRORS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *name;
    const char *unit;
    double bound;
    uint32_t first, last; /* the bits of its inputs */
    void (*measure)(const float *inputs, size_t n, double *errors);
} measured_function;

enum { OWN_EXP2, OWN_EXP, STRAIGHT_EXP2, BENT_EXP2, SLEEF_EXP, SLEEF_LOG, MEASURED_FUNCTIONS };

extern const measured_function measured_functions[MEASURED_FUNCTIONS];

typedef struct {
    double error; /* infinite for a result of the wrong kind, such as NaN for a number */
    float input;
} worst_case;

/* Over every `stride`-th input, starting `skip` after the first. */
worst_case worst_error(const measured_function *function, uint32_t skip, uint32_t stride);

#endif
