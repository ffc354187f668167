/* Watches the allocations of a program linked with --wrap, and makes them fail. */
#ifndef TESTS_SUPPORT_HEAP_H
#define TESTS_SUPPORT_HEAP_H

#include <stddef.h>

typedef struct {
    size_t requests; /* so far, failed ones too */
    size_t bytes;    /* held now */
    size_t peak;     /* the most held since a test last lowered this */
    size_t failing;  /* the request that is to fail; 0 for none */
} heap_state;

/* For programs with one thread. */
extern heap_state heap;

#endif
