/* Public structs that start with their own size, and so may grow from release to release. */
#ifndef LK_BASE_SIZED_H
#define LK_BASE_SIZED_H

#include <logitkit/logitkit.h>
#include <string.h>

/* A size this far past ours was never set, and reading up to it could fault. */
#define LK_MAX_GROWTH ((size_t)1 << 16)

/* A caller built against a later release may have fields that we do not know. Zero leaves such a
 * field off. Anything else asks for what we cannot do, and must not pass in silence. */
static inline lk_status lk_sized_check(const void *given, size_t our_size)
{
    size_t size = 0;
    if (given)
        memcpy(&size, given, sizeof size);
    if (size < our_size || size - our_size > LK_MAX_GROWTH)
        return LK_ERR_ARGUMENT;
    for (size_t i = our_size; i < size; i++)
        if (((const unsigned char *)given)[i] != 0)
            return LK_ERR_UNSUPPORTED;
    return LK_OK;
}

/* A caller built against an earlier release has a shorter struct. Gives `grown`, which starts as
 * zeros, with that struct's fields; or `given` itself if it is of any other size. */
static inline const void *lk_sized_grow(const void *given, size_t released_size, void *grown,
                                        size_t our_size)
{
    if (!given || memcmp(given, &released_size, sizeof released_size) != 0)
        return given;
    memcpy(grown, given, released_size);
    return memcpy(grown, &our_size, sizeof our_size);
}

/* lk_sized_check, and then a check of the fields, which runs only if they are all there. */
#define LK_SIZED_CHECK(given, fields_valid)                                                   \
    (lk_sized_check(given, sizeof *(given)) != LK_OK ? lk_sized_check(given, sizeof *(given)) \
     : (fields_valid)                                ? LK_OK                                  \
                                                     : LK_ERR_ARGUMENT)

#endif
