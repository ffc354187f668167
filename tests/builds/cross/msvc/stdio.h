#pragma once
#include <stddef.h>

typedef struct _iobuf FILE;

int snprintf(char *, size_t, const char *, ...);
