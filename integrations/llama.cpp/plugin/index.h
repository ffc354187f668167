/* The LM head's index: from the cache, or else built on states of text that the model writes by
 * itself, in a context of ours. So nothing that is saved comes from a user's text. */
#ifndef LOGITKIT_PLUGIN_INDEX_H
#define LOGITKIT_PLUGIN_INDEX_H

#include "host.h"

#include <logitkit/head.h>

/* Sets `origin` to a phrase for the log: the index was found in the cache, was built and saved, or
 * was built but could not be saved. */
lk_status lkp_index_open(llama_context *context, const lk_head_weights *weights,
                         lk_head_threads threads, const char **origin, lk_head **out);

/* Whether this thread is generating that text. Its graphs must then go to lkp_index_compute. */
bool lkp_index_is_writing(void);
int lkp_index_compute(ggml_scheduler *scheduler, ggml_graph *graph);

#endif
