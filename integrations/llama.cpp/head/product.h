/* Single logits, with the very bits of ggml's product. */
#ifndef LOGITKIT_LLAMA_PRODUCT_H
#define LOGITKIT_LLAMA_PRODUCT_H

#include "scorer.h"
#include "tail.h"

typedef struct {
    lk_llama_recipe recipe;
    lk_llama_scorer scorer;
    void *rounded; /* the state, in the type that ggml multiplies these weights by */
    float *state;  /* its values, times the scale: what the index has to bound */
} lk_llama_product;

bool lk_llama_product_knows(enum ggml_type weights);

lk_status lk_llama_product_open(lk_llama_product *product, const lk_llama_recipe *recipe);
void lk_llama_product_close(lk_llama_product *product);

/* Takes a hidden state in `state`, and rounds and scales it there. */
void lk_llama_product_round_state(lk_llama_product *product);

/* The scorer of a query. */
bool lk_llama_product_score(void *product, const int32_t *ids, size_t n, float *logits);

#endif
