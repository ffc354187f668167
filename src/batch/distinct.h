/* Finds a sampler that is in a batch twice. */
#ifndef LK_BATCH_DISTINCT_H
#define LK_BATCH_DISTINCT_H

#include <logitkit/logitkit.h>

/* NULLs do not count. It reads no sampler, and allocates nothing. */
bool lk_samplers_distinct(lk_sampler *const *samplers, size_t n);

#endif
