/* The outputs of one llama_decode whose LM head was skipped.
 *
 * Each output's row of logits gets a placeholder: NaN throughout, with the output's number in the
 * payload of the first. So whichever row llama.cpp hands out, we can find its hidden state, and a
 * reader that we have overlooked sees NaN instead of plausible logits. */
#ifndef LOGITKIT_PLUGIN_OUTPUTS_H
#define LOGITKIT_PLUGIN_OUTPUTS_H

#include "head.h"

enum { LKP_MOST_OUTPUTS = 16 };

typedef struct {
    const lkp_head *head;
    lk_head_query *query;
    void *rounded; /* the state, as ggml's dot product takes it */
    lk_row row;
    size_t first, together; /* the outputs of its pass */
    bool is_screened, is_computed;
} lkp_output;

typedef struct {
    lkp_head *head;
    lkp_output each[LKP_MOST_OUTPUTS];
    size_t count;   /* set it to 0 to forget them */
    size_t room;    /* so many have a query and memory */
    float *states;  /* as llama.cpp computed them */
    float *rounded; /* their values after rounding */
    float *logits;  /* of the outputs that had to be computed after all */
} lkp_outputs;

void lkp_outputs_close(lkp_outputs *outputs);

/* Allocates all that n more outputs could need, so that nothing can fail once they are skipped. */
bool lkp_outputs_reserve(lkp_outputs *outputs, size_t n);

/* After lkp_tail_skip: keeps the states, and writes the placeholders. */
void lkp_outputs_add(lkp_outputs *outputs, const lkp_tail *tail);

/* The output that this row is the placeholder of, or NULL if it has real logits. */
lkp_output *lkp_outputs_find(lkp_outputs *outputs, const float *row);

/* Sets `output->row` to a row that computes its logits on demand, from the index's bounds. The
 * first call after a llama_decode does so for all outputs, in one read of the index. */
bool lkp_outputs_screen(lkp_outputs *outputs, lkp_output *output);

/* The logits of some tokens of an output that is screened. */
void lkp_output_logits(const lkp_output *output, const int32_t *ids, size_t n, float *logits);

/* Replaces a placeholder by the real logits. */
void lkp_outputs_fill(lkp_outputs *outputs, float *row);

#endif
