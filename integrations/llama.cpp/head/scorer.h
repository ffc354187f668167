/* Computes the logits of chosen tokens with ggml's own dot product. It needs none of ggml's
 * headers, so the plug-in, which is built without them, uses it too. */
#ifndef LOGITKIT_LLAMA_SCORER_H
#define LOGITKIT_LLAMA_SCORER_H

#include <logitkit/head.h>

typedef void lk_llama_to_float(const void *blocks, float *values, int64_t n);

typedef struct {
    size_t vocab, width;
    const char *rows; /* as in a GGUF file */
    size_t row_size;
    const float *bias; /* may be NULL */

    /* From ggml's traits of the weights' type. `read_row` is NULL for f32. */
    lk_llama_to_float *read_row;
    void (*dot)(int n, float *out, size_t, const void *row, size_t, const void *state, size_t, int);

    /* ggml first rounds the state to the type that `dot` takes. See lk_llama_state_reader. */
    void (*round_state)(const float *values, void *blocks, int64_t n);
    lk_llama_to_float *read_state;
} lk_llama_scorer;

/* A function that dequantises a state of the type with this name and block size. ggml has none for
 * q8_K, q8_1 and f32, so those are ours. For other types it is `ggmls`, which may be NULL. */
lk_llama_to_float *lk_llama_state_reader(const char *type, size_t block_size,
                                         lk_llama_to_float *ggmls);

lk_head_weights lk_llama_scorer_weights(lk_llama_scorer *scorer);

/* Quantises a hidden state into `blocks`, and writes the values that those stand for. The index
 * must be given these values, since the logits are computed from them. `values` may be `state`. */
void lk_llama_scorer_round(const lk_llama_scorer *scorer, const float *state, void *blocks,
                           float *values);

/* The products of n tokens with a rounded state, bias included. */
void lk_llama_scorer_score(const lk_llama_scorer *scorer, const void *blocks, const int32_t *ids,
                           size_t n, float *logits);

#endif
