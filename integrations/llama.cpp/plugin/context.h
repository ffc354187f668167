/* What we keep for each llama_context, and when its LM head is skipped.
 *
 * A pass does not know who will read its logits, so it takes them to be read as the last ones were.
 * A wrong guess costs only time: a skipped row is computed as soon as anyone needs it. */
#ifndef LOGITKIT_PLUGIN_CONTEXT_H
#define LOGITKIT_PLUGIN_CONTEXT_H

#include "shortlist.h"

#include <pthread.h>

typedef struct lkp_context {
    struct lkp_context *next;
    llama_context *llama;
    pthread_mutex_t reading; /* recursive: a sampler of the program's may read the logits too */
    lkp_scratch scratch;
    bool is_quiet, is_watched; /* watched: by an eval callback, which may read any node */
    bool opens_at_once;
    const char *said[8]; /* reasons that we have logged, and will not repeat */

    enum { LKP_HEAD_UNSEEN, LKP_HEAD_OPEN, LKP_HEAD_REFUSED } stage;
    lkp_head head;
    lkp_outputs outputs;
    size_t rows;        /* of logits in the last llama_decode, skipped or not */
    bool is_new_decode; /* the one that is running has had no outputs yet */

    /* How those rows have been read, and what follows from it. */
    bool had_short_list, had_whole_row, skips;
    unsigned misses, pause, passes_read_by_others;

    uint64_t tokens, skipped_tokens, next_report;
} lkp_context;

/* NULL if we do not serve this context. */
lkp_context *lkp_context_find(const llama_context *llama);

/* Starts to serve it, if need be. NULL without memory. */
lkp_context *lkp_context_add(llama_context *llama);
void lkp_context_remove(const llama_context *llama);

/* Runs a graph of its llama_decode, with or without the LM head. Returns ggml's status. */
int lkp_context_compute(lkp_context *context, ggml_scheduler *scheduler, ggml_graph *graph);

/* Makes a row true, for a reader that needs all of it. */
void lkp_context_fill(lkp_context *context, float *row);

/* Counts a draw that could have done without the whole row, if `could`, and did, if `did`. */
void lkp_context_count(lkp_context *context, bool could, bool was_skipped, bool did);

/* Leaves the LM head to llama.cpp from now on. */
void lkp_context_give_up(lkp_context *context, const char *reason);

#endif
