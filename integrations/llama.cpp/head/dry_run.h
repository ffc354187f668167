/* A temporary llama_context, in which the model is run before the user's context exists. It shows
 * how the model computes its logits, and gives sample hidden states for building the index. */
#ifndef LOGITKIT_LLAMA_DRY_RUN_H
#define LOGITKIT_LLAMA_DRY_RUN_H

#include "matmul.h"

#include <llama.h>
#include <logitkit/cache.h>

typedef struct {
    struct llama_context *context;
    lk_llama_tail tail;
    float *states; /* of the last batch, end to end */
    size_t count, width;
} lk_llama_dry_run;

/* Runs one token. If the model's LM head can be skipped, opens `matmul` for it; if not, sets `idle`
 * to the reason. Do not move the struct afterwards, and close it after a failure too. */
lk_status lk_llama_dry_run_open(lk_llama_dry_run *run, struct llama_model *model, int threads,
                                lk_llama_matmul *matmul, const char **idle);

/* The `decode` of an lk_head_setup, whose context is a dry run. */
bool lk_llama_dry_run_decode(void *context, const int32_t *tokens, size_t n, size_t position,
                             float *hidden, float *logits);

void lk_llama_dry_run_close(lk_llama_dry_run *run);

#endif
