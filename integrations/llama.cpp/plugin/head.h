/* A context's LM head: whether it can be skipped, and all that it takes to do without it. */
#ifndef LOGITKIT_PLUGIN_HEAD_H
#define LOGITKIT_PLUGIN_HEAD_H

#include "../head/scorer.h"
#include "backend.h"

typedef struct {
    lkp_formula formula;
    lkp_backend backend;
    lk_head_threads threads;
    lk_llama_scorer scorer;
    double score_error;
    void *plain_copy; /* of repacked weights, if we had to make one */
    lk_head *index;
    const char *origin; /* where the index came from, as a phrase for the log */
} lkp_head;

/* Call it after llama.cpp has run the whole graph, because our logits are checked against its own.
 * It may take seconds. Returns why the LM head cannot be skipped, or NULL. Do not move the struct
 * afterwards, and close it in either case. */
const char *lkp_head_open(lkp_head *head, llama_context *context, const lkp_tail *tail,
                          ggml_graph *graph);
void lkp_head_close(lkp_head *head);

#endif
