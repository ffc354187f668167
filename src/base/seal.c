#include "base/seal.h"

#include "base/sizes.h"

enum { AT_VERSION = 12, AT_SIZE = 16, AT_CHECKSUM = 24 };

/* Of all the bytes, with zeros in its own place. */
static uint64_t checksum_of(const uint8_t *bytes, size_t size)
{
    uint8_t first[LK_SEALED_UNIT];
    memcpy(first, bytes, sizeof first);
    lk_put64(first + AT_CHECKSUM, 0);
    return lk_hash(bytes + sizeof first, size - sizeof first, lk_hash(first, sizeof first, 0));
}

void lk_seal(const lk_format *format, uint8_t *bytes, size_t size)
{
    memcpy(bytes, format->magic, sizeof format->magic);
    lk_put32(bytes + AT_VERSION, format->version);
    lk_put64(bytes + AT_SIZE, size);
    lk_put64(bytes + AT_CHECKSUM, checksum_of(bytes, size));
}

lk_status lk_check_seal(const lk_format *format, const uint8_t *bytes, size_t size)
{
    if (size > 0 && memcmp(bytes, format->magic, lk_least(size, sizeof format->magic)) != 0)
        return LK_ERR_FORMAT;
    if (size < LK_SEAL_SIZE)
        return LK_ERR_TRUNCATED;
    const uint32_t version = lk_get32(bytes + AT_VERSION);
    if (version > format->version)
        return LK_ERR_VERSION;
    const uint64_t stated = lk_get64(bytes + AT_SIZE);
    if (stated > size)
        return LK_ERR_TRUNCATED;
    const bool intact = version > 0 && stated == size && size % LK_SEALED_UNIT == 0 &&
                        lk_get64(bytes + AT_CHECKSUM) == checksum_of(bytes, size);
    return intact ? LK_OK : LK_ERR_DAMAGED;
}
