/* One run of a chain on one row, in the fastest way that gives llama.cpp's own result. */
#ifndef LOGITKIT_PLUGIN_DRAW_H
#define LOGITKIT_PLUGIN_DRAW_H

#include "context.h"

/* Runs the chain on `list`, which the program has copied from `row`. That may be a placeholder.
 * If `is_masked`, samplers such as a grammar have since set some of the list's logits to -inf. */
void lkp_draw_from_list(lkp_context *context, llama_sampler *sampler, float *row, bool is_masked,
                        llama_candidates *list);

/* The token that the chain selects from a row, which is not accepted yet. -1 if it selects none. */
int32_t lkp_draw_from_row(lkp_context *context, llama_sampler *sampler, float *row);

/* Gives a list that was copied from a placeholder its real logits, and keeps its bans. */
void lkp_fill_list(lkp_context *context, float *row, llama_candidates *list);

#endif
