/* Arrays between two pages that fault when touched. */
#ifndef TESTS_C_KERNELS_GUARDED_H
#define TESTS_C_KERNELS_GUARDED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GUARDED_ARRAYS 8
#define GUARDED_ALIGNMENT ((size_t)64) /* the widest vector */
#define AT_LAST_BYTE SIZE_MAX

/* An array full of `junk`, `offset` bytes after the first guard, or ending at the
 * second for AT_LAST_BYTE. It lasts until guarded_release. */
void *guarded_array(size_t bytes, size_t offset, uint8_t junk);

/* Frees all arrays. False if a byte next to one of them was written. */
bool guarded_release(void);

#endif
