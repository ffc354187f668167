/* The candidates that a chain has left after its first cut, found without looking at every token.
 * llama.cpp's own samplers then go on from there, so a seed gives llama.cpp's own token. */
#ifndef LOGITKIT_PLUGIN_SHORTLIST_H
#define LOGITKIT_PLUGIN_SHORTLIST_H

#include "chain.h"
#include "outputs.h"

/* llama.cpp's bucket sort overflows at about 3e8. A row with such a logit is left to llama.cpp, so
 * that the result is the same. */
#define LKP_GREATEST_LOGIT 1e8F

/* Memory for the steps of one context. Each array has an entry for each token. */
typedef struct {
    size_t vocab;
    lk_sampler *selector; /* only finds the best tokens: it has no history and never draws */
    lk_workspace *workspace;
    llama_candidate *candidates;
    llama_candidate *in_place; /* each at its id; only the logits change */
    int32_t *ids;
    float *logits, *row;
    uint32_t *allowed;
} lkp_scratch;

/* Close it after a failure too. */
bool lkp_scratch_open(lkp_scratch *scratch, size_t vocab);
void lkp_scratch_close(lkp_scratch *scratch);

/* The logits that a short list is taken from. */
typedef struct {
    lk_row row;
    const lkp_output *output; /* if the LM head was skipped; NULL for a row of floats */
} lkp_logits;

/* Whether the chain's first cut can be found from a short list. If so, it sets the selector to
 * what lkp_shortlist will ask first, for lk_head_pays. */
bool lkp_shortlist_prepare(lkp_scratch *scratch, lkp_chain *chain);

/* After lkp_shortlist_prepare. Writes the list, in the scratch's candidates, and returns how many
 * of the chain's links it has been through. 0 if the whole row is needed. No sampler's state
 * changes. */
size_t lkp_shortlist(lkp_scratch *scratch, const lkp_chain *chain, const lkp_logits *logits,
                     llama_candidates *list);

#endif
