#pragma once
#include <stddef.h>

#define max(a, b) ((a) > (b) ? (a) : (b))
#define min(a, b) ((a) < (b) ? (a) : (b))

void *calloc(size_t, size_t), *malloc(size_t), *realloc(void *, size_t), free(void *);
void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
#if !defined(_CRT_SECURE_NO_WARNINGS)
__declspec(deprecated)
#endif
    char *getenv(const char *);
