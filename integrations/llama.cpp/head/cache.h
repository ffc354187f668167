/* Indexes in a folder, each named by its weights and its risk. */
#ifndef LOGITKIT_LLAMA_CACHE_H
#define LOGITKIT_LLAMA_CACHE_H

#include <logitkit/head.h>

/* The caller frees the path. */
lk_status lk_llama_cache_path(const char *folder, const lk_head_weights *weights, double risk,
                              char **path);

/* NULL if the file is missing or of no use. The caller frees `memory` after the head. */
lk_head *lk_llama_cache_load(const char *path, const lk_head_weights *weights, double risk,
                             void **memory);

bool lk_llama_cache_save(const char *path, const lk_head *head);

#endif
