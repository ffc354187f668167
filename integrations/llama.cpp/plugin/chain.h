/* What a chain of llama.cpp's samplers does up to its first cut, which is the first sampler that
 * drops candidates, such as top-k. Each sampler in a chain is called a link here.
 *
 * llama.cpp has no calls that read a sampler's settings. So we know a sampler by its name, and
 * learn its settings by applying it to a few made-up candidates. That also checks what we assume of
 * it. */
#ifndef LOGITKIT_PLUGIN_CHAIN_H
#define LOGITKIT_PLUGIN_CHAIN_H

#include "host.h"

enum { LKP_LONGEST_CHAIN = 32 };

typedef enum {
    LKP_UNKNOWN,
    LKP_OFF,
    LKP_BIAS,
    LKP_LOWERS,      /* never raises a logit, and does not look at the other candidates */
    LKP_DRY,         /* the same, unless its multiplier is negative, which is not known yet */
    LKP_TEMPERATURE, /* value: the temperature, which is fixed and above 0 */
    LKP_TOP_K,       /* value: k */
    LKP_TOP_P,       /* value: p */
    LKP_MIN_P,       /* value: ln p */
    LKP_GREEDY
} lkp_role;

typedef struct {
    llama_sampler *sampler;
    lkp_role role;
    double value;
} lkp_link;

typedef struct lkp_chain {
    struct lkp_chain *next;
    const llama_sampler *key;
    size_t vocab, length;
    lkp_link links[LKP_LONGEST_CHAIN];

    /* The first link that is not an edit that we understand; `length` if there is none. */
    size_t cut;
    bool has_edits; /* before the cut, other than the bias */

    /* A logit bias that comes before any other edit, or NULL; and what it adds to each token. */
    const lkp_link *bias;
    size_t bias_count;
    int32_t *bias_ids; /* ascending */
    float *biases;
} lkp_chain;

/* What is known of this chain, which is learned on first use. NULL if it is no chain, or one that
 * only llama.cpp can run. `room` is scratch space for `vocab` candidates. */
lkp_chain *lkp_chain_of(llama_sampler *sampler, size_t vocab, llama_candidate *room);

/* For a sampler or a chain that is about to be freed or overwritten. */
void lkp_chain_forget(const llama_sampler *sampler);

/* A sampler that sets some logits to -inf, whatever they were, and leaves the others. */
bool lkp_is_mask(const llama_sampler *sampler);

/* Whether no edit before the cut, other than the bias, can raise a logit at this step. */
bool lkp_chain_only_lowers(lkp_chain *chain, llama_candidate *room);

static inline void lkp_link_apply(const lkp_link *link, llama_candidates *list)
{
    if (link->sampler->methods->apply)
        link->sampler->methods->apply(link->sampler, list);
}

#endif
