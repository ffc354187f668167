/* The public questions about the CPU. */
#include "cpu/features.h"

#include "base/sized.h"

#include <string.h>

/* Answers are kept, as CPUID traps in a virtual machine. Threads that race store the same one. */
static bool is_supported(size_t feature)
{
    enum { UNASKED, ABSENT, PRESENT };
    static lk_shared_int answers[LK_MOST_FEATURES];
    int answer = lk_shared_get(&answers[feature]);
    if (answer == UNASKED) {
        answer = lk_feature_detect(feature) ? PRESENT : ABSENT;
        lk_shared_set(&answers[feature], answer);
    }
    return answer == PRESENT;
}

bool lk_cpu_has(const char *name)
{
    for (size_t feature = 0; name && lk_feature_name(feature); feature++)
        if (strcmp(name, lk_feature_name(feature)) == 0)
            return is_supported(feature) && lk_feature_enable(feature);
    return false;
}

const char *lk_cpu_feature(size_t index)
{
    for (size_t feature = 0; lk_feature_name(feature); feature++)
        if (is_supported(feature) && index-- == 0)
            return lk_feature_name(feature);
    return NULL;
}

lk_status lk_cpu_describe(lk_cpu_info *info)
{
    if (!LK_IS_SIZED(info))
        return LK_ERR_ARGUMENT;
    *info = (lk_cpu_info){.size = sizeof *info};
    lk_identify_cpu(info);
    return LK_OK;
}
