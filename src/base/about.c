/* The version, and a sentence for each status. */
#include "base/sizes.h"

#include <logitkit/logitkit.h>

#define TEXT(number) #number
#define VERSION(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *lk_version(void)
{
    return VERSION(LK_VERSION_MAJOR, LK_VERSION_MINOR, LK_VERSION_PATCH);
}

const char *lk_status_string(lk_status status)
{
    static const char *const sentences[] = {
        [LK_OK] = "success",
        [LK_ERR_ARGUMENT] = "an argument is missing, unknown or out of range",
        [LK_ERR_NAN] = "a token that is not banned has a NaN logit",
        [LK_ERR_EMPTY] = "every token is banned",
        [LK_ERR_MEMORY] = "out of memory",
        [LK_ERR_UNSUPPORTED] = "not supported by this CPU or this build",
        [LK_ERR_INCOMPLETE] = "the row's listed tokens do not settle the result",
        [LK_ERR_CALLBACK] = "a function of the caller's has failed",
        [LK_ERR_FORMAT] = "the bytes are not in the expected format",
        [LK_ERR_VERSION] = "the bytes were saved by a later version of logitkit",
        [LK_ERR_TRUNCATED] = "the saved bytes are truncated",
        [LK_ERR_DAMAGED] = "the bytes are damaged",
        [LK_ERR_MISMATCH] = ("the saved bytes belong to other weights or another bias, or to "
                             "another kind of sampler"),
        [LK_ERR_DISAGREE] =
            "the ranks differ in their samplers or arguments, or their slices do not make one row",
        [LK_ERR_FILE] = "a file cannot be read or written",
    };
    return (size_t)status < LK_COUNT(sentences) ? sentences[status] : "unknown status";
}
