#include "matmul.h"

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

bool lk_llama_matmul_knows(enum ggml_type weights)
{
    if (weights == GGML_TYPE_F16) /* summing in f16 errs too much for a useful bound */
        return !ggml_cpu_has_fp16_va() || state_type(weights) != weights;
    return (weights == GGML_TYPE_Q8_0 || weights == GGML_TYPE_BF16 || weights == GGML_TYPE_Q6_K) &&
           state_reader(weights);
}

lk_status lk_llama_matmul_open(lk_llama_matmul *matmul, const lk_llama_formula *formula)
{
    const struct ggml_tensor *weights = formula->weights;
    matmul->formula = *formula;
    matmul->scorer = (lk_llama_scorer){
        .vocab = (size_t)weights->ne[1],
        .width = (size_t)weights->ne[0],
        .rows = weights->data,
        .row_size = weights->nb[1],
        .bias = formula->bias ? formula->bias->data : NULL,
        .read_row = ggml_get_type_traits(weights->type)->to_float,
        .dot = ggml_get_type_traits_cpu(weights->type)->vec_dot,
        .round_state = ggml_get_type_traits_cpu(state_type(weights->type))->from_float,
        .read_state = state_reader(weights->type)};
    matmul->rounded = malloc(ggml_row_size(state_type(weights->type), weights->ne[0]));
    matmul->state = malloc(matmul->scorer.width * sizeof *matmul->state);
    return matmul->rounded && matmul->state ? LK_OK : LK_ERR_MEMORY;
}

void lk_llama_matmul_close(lk_llama_matmul *matmul)
{
    free(matmul->rounded);
    free(matmul->state);
}

void lk_llama_matmul_round_state(lk_llama_matmul *matmul)
{
    lk_llama_scorer_round(&matmul->scorer, matmul->state, matmul->rounded, matmul->state);
    for (size_t i = 0; i < matmul->scorer.width; i++)
        matmul->state[i] *= matmul->formula.scale;
}

bool lk_llama_matmul_score(void *matmul, const int32_t *ids, size_t n, float *logits)
{
    const lk_llama_matmul *p = matmul;
    lk_llama_scorer_score(&p->scorer, p->rounded, ids, n, logits);
    for (size_t i = 0; p->formula.scale != 1 && i < n; i++)
        logits[i] *= p->formula.scale;
    return true;
}
