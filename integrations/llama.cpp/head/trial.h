/* A context of our own, to see how a model computes its logits and what its states are like. */
#ifndef LOGITKIT_LLAMA_TRIAL_H
#define LOGITKIT_LLAMA_TRIAL_H

#include "product.h"

#include <llama.h>
#include <logitkit/cache.h>

typedef struct {
    struct llama_context *context;
    lk_llama_tail tail;
    float *states; /* of the last batch, end to end */
    size_t count, width;
} lk_llama_trial;

/* Runs one token. If the model's head is one that we can serve, opens `product` for it; if not,
 * sets `idle` to the reason. The trial must stay where it is, and be closed in any case. */
lk_status lk_llama_trial_open(lk_llama_trial *trial, struct llama_model *model, int threads,
                              lk_llama_product *product, const char **idle);

/* The `decode` of an lk_head_setup, whose context is a trial. */
bool lk_llama_trial_decode(void *context, const int32_t *tokens, size_t n, size_t position,
                           float *hidden, float *logits);

void lk_llama_trial_close(lk_llama_trial *trial);

#endif
