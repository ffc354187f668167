/* The outputs of one llama_decode whose LM head was skipped.
 *
 * Each has a placeholder for its row: NaN throughout, with its number in the first one's payload.
 * So llama.cpp's own records of batches and outputs lead to the right state, however it orders
 * them, and a reader that we have missed gets no plausible logits. */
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

/* Gets all the memory that n more outputs could need, so that nothing fails once they are skipped.
 */
bool lkp_outputs_reserve(lkp_outputs *outputs, size_t n);

/* After lkp_tail_skip: keeps the states, and writes the placeholders. */
void lkp_outputs_add(lkp_outputs *outputs, const lkp_tail *tail);

/* The output that this row is the placeholder of, or NULL for a true row. */
lkp_output *lkp_outputs_find(lkp_outputs *outputs, const float *row);

/* Makes `output->row` stand for its logits. The first call reads the index for all outputs. */
bool lkp_outputs_screen(lkp_outputs *outputs, lkp_output *output);

/* The logits of some tokens of an output that is screened. */
void lkp_output_logits(const lkp_output *output, const int32_t *ids, size_t n, float *logits);

/* Turns a placeholder into the true row. */
void lkp_outputs_fill(lkp_outputs *outputs, float *row);

#endif
