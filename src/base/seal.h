/* The start of all saved bytes: what they are, their format's version, their size and a checksum.
 * Every version keeps the magic and the version where they are. */
#ifndef LK_BASE_SEAL_H
#define LK_BASE_SEAL_H

#include "base/hash.h"

#define LK_SEAL_SIZE ((size_t)32)
#define LK_SEALED_UNIT ((size_t)64) /* sealed bytes are a multiple of this long */

typedef struct {
    /* A high bit and line ends in it give away a file that was copied as text. */
    uint8_t magic[12];
    uint32_t version;
} lk_format;

/* For bytes whose others are in place. */
void lk_seal(const lk_format *format, uint8_t *bytes, size_t size);

/* Accepts every version from 1 to the format's. */
lk_status lk_check_seal(const lk_format *format, const uint8_t *bytes, size_t size);

#endif
