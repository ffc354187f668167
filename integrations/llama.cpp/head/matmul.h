/* The LM head's matrix multiplication for one hidden state, a few tokens at a time. The logits are
 * bit for bit those that ggml computes. */
#ifndef LOGITKIT_LLAMA_MATMUL_H
#define LOGITKIT_LLAMA_MATMUL_H

#include "scorer.h"
#include "tail.h"

typedef struct {
    lk_llama_formula formula;
    lk_llama_scorer scorer;
    void *rounded; /* the hidden state, quantised as ggml does before it multiplies */
    float *state;  /* the quantised values times the scale, which is what the index is given */
} lk_llama_matmul;

bool lk_llama_matmul_knows(enum ggml_type weights);

lk_status lk_llama_matmul_open(lk_llama_matmul *matmul, const lk_llama_formula *formula);
void lk_llama_matmul_close(lk_llama_matmul *matmul);

/* Takes a hidden state in `state`, and rounds and scales it there. */
void lk_llama_matmul_round_state(lk_llama_matmul *matmul);

/* The `score` callback of an lk_head_query. */
bool lk_llama_matmul_score(void *matmul, const int32_t *ids, size_t n, float *logits);

#endif
