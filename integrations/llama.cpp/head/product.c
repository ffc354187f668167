#include "product.h"

#include <ggml-cpu.h>
#include <stdlib.h>

static enum ggml_type state_type(enum ggml_type weights)
{
    return ggml_get_type_traits_cpu(weights)->vec_dot_type;
}

static lk_llama_to_float *state_reader(enum ggml_type weights)
{
    const struct ggml_type_traits *state = ggml_get_type_traits(state_type(weights));
    return lk_llama_state_reader(state->type_name, state->type_size, state->to_float);
}

bool lk_llama_product_knows(enum ggml_type weights)
{
    if (weights == GGML_TYPE_F16) /* where ggml also sums in f16, no bound is tight enough */
        return !ggml_cpu_has_fp16_va() || state_type(weights) != weights;
    return (weights == GGML_TYPE_Q8_0 || weights == GGML_TYPE_BF16 || weights == GGML_TYPE_Q6_K) &&
           state_reader(weights);
}

lk_status lk_llama_product_open(lk_llama_product *product, const lk_llama_recipe *recipe)
{
    const struct ggml_tensor *weights = recipe->weights;
    product->recipe = *recipe;
    product->scorer = (lk_llama_scorer){
        .vocab = (size_t)weights->ne[1],
        .width = (size_t)weights->ne[0],
        .rows = weights->data,
        .row_size = weights->nb[1],
        .bias = recipe->bias ? recipe->bias->data : NULL,
        .read_row = ggml_get_type_traits(weights->type)->to_float,
        .dot = ggml_get_type_traits_cpu(weights->type)->vec_dot,
        .round_state = ggml_get_type_traits_cpu(state_type(weights->type))->from_float,
        .read_state = state_reader(weights->type)};
    product->rounded = malloc(ggml_row_size(state_type(weights->type), weights->ne[0]));
    product->state = malloc(product->scorer.width * sizeof *product->state);
    return product->rounded && product->state ? LK_OK : LK_ERR_MEMORY;
}

void lk_llama_product_close(lk_llama_product *product)
{
    free(product->rounded);
    free(product->state);
}

void lk_llama_product_round_state(lk_llama_product *product)
{
    lk_llama_scorer_round(&product->scorer, product->state, product->rounded, product->state);
    for (size_t i = 0; i < product->scorer.width; i++)
        product->state[i] *= product->recipe.scale;
}

bool lk_llama_product_score(void *product, const int32_t *ids, size_t n, float *logits)
{
    const lk_llama_product *p = product;
    lk_llama_scorer_score(&p->scorer, p->rounded, ids, n, logits);
    for (size_t i = 0; p->recipe.scale != 1 && i < n; i++)
        logits[i] *= p->recipe.scale;
    return true;
}
