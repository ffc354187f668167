#include <logitkit/logitkit.h>

#define TEXT(number) #number
#define VERSION(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *lk_version(void)
{
    return VERSION(LK_VERSION_MAJOR, LK_VERSION_MINOR, LK_VERSION_PATCH);
}

const char *lk_status_string(lk_status status)
{
    switch (status) {
    case LK_OK:
        return "success";
    case LK_ERR_ARGUMENT:
        return "an argument is missing, unknown or out of range";
    case LK_ERR_NAN:
        return "a token that is not banned has a NaN logit";
    case LK_ERR_EMPTY:
        return "every token is banned";
    case LK_ERR_MEMORY:
        return "out of memory";
    case LK_ERR_UNSUPPORTED:
        return "not supported by this CPU or this build";
    case LK_ERR_INCOMPLETE:
        return "the row's listed tokens do not settle the result";
    case LK_ERR_CALLBACK:
        return "a function of the caller's has failed";
    case LK_ERR_FORMAT:
        return "the bytes are not in the expected format";
    case LK_ERR_VERSION:
        return "the bytes were saved by a later version of logitkit";
    case LK_ERR_TRUNCATED:
        return "the saved bytes are truncated";
    case LK_ERR_DAMAGED:
        return "the bytes are damaged";
    case LK_ERR_MISMATCH:
        return "the saved bytes belong to other weights or another bias, or to another kind of "
               "sampler";
    case LK_ERR_DISAGREE:
        return "the ranks differ in their samplers or arguments, or their slices do not make one "
               "row";
    case LK_ERR_FILE:
        return "a file cannot be read or written";
    }
    return "unknown status";
}
