/* Public structs that start with their own size. A wrong size means that the caller has not set the
 * struct up, or was compiled against other headers than this library's. */
#ifndef LK_BASE_SIZED_H
#define LK_BASE_SIZED_H

#include <logitkit/logitkit.h>

#define LK_IS_SIZED(given) ((given) && (given)->size == sizeof *(given))

/* The fields are looked at only if they are all there. */
#define LK_SIZED_CHECK(given, fields_valid) \
    (LK_IS_SIZED(given) && (fields_valid) ? LK_OK : LK_ERR_ARGUMENT)

#endif
