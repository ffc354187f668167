/* What x86.c and arm.c each provide: a table of features, and the way to ask about them. */
#ifndef LK_CPU_FEATURES_H
#define LK_CPU_FEATURES_H

#include "base/compiler.h"

#include <logitkit/cpu.h>

#define LK_MOST_FEATURES 64

#if defined(LK_X86_64) || defined(LK_ARM64)

/* NULL past the table's end. */
const char *lk_feature_name(size_t feature);

/* Whether both the CPU and the operating system support it. This changes nothing. */
bool lk_feature_detect(size_t feature);

/* Gets any permission that the process needs for a supported feature. False if it is refused. */
bool lk_feature_enable(size_t feature);

/* Fills in what it can of a zeroed struct. */
void lk_identify_cpu(lk_cpu_info *info);

#else /* no feature of another architecture is known */
static inline const char *lk_feature_name(size_t feature)
{
    (void)feature;
    return NULL;
}
#define lk_feature_detect(feature) false
#define lk_feature_enable(feature) false
#define lk_identify_cpu(info) (void)0
#endif

#endif
