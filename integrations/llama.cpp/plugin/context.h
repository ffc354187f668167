/* What we keep for each llama_context, and the decision to skip its LM head.
 *
 * A forward pass cannot know who will read its logits, so we assume that they will be read as the
 * last pass's were. A wrong guess only costs time: a skipped row is computed when anyone needs it.
 */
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
    bool opens_at_once;        /* see TOKENS_BEFORE_OPENING */
    const char *said[8];       /* reasons that we have logged, and will not repeat */

    enum { LKP_HEAD_UNSEEN, LKP_HEAD_OPEN, LKP_HEAD_REFUSED } stage;
    lkp_head head;
    lkp_outputs outputs;
    size_t rows;        /* of logits in the last llama_decode, skipped or not */
    bool is_new_decode; /* the running llama_decode has had no outputs yet */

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

/* Computes a row if it was skipped, for a reader that needs all of it. */
void lkp_context_fill(lkp_context *context, float *row);

/* Records one draw. `could`: its samplers can work from a short list. `was_skipped`: its LM head
 * was skipped. `did`: the index found that list without computing the whole row. */
void lkp_context_count(lkp_context *context, bool could, bool was_skipped, bool did);

/* Leaves the LM head to llama.cpp from now on. */
void lkp_context_give_up(lkp_context *context, const char *reason);

#endif
