/* Sample hidden states to tune an index on, from short texts that the model writes itself. */
#ifndef LK_CACHE_STATES_H
#define LK_CACHE_STATES_H

#include <logitkit/cache.h>

/* The texts' first states are like no others, and are left out. */
#define LK_SKIPPED_POSITIONS ((size_t)2)
#define LK_SAMPLE_STATES (LK_HEAD_MAX_TEXTS * (LK_HEAD_TEXT_LENGTH - LK_SKIPPED_POSITIONS))

/* Writes LK_SAMPLE_STATES states. Their order and their tokens do not depend on the batch. */
lk_status lk_sample_states(const lk_head_setup *setup, size_t vocab, size_t width, float *states);

#endif
