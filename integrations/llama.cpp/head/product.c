#include "product.h"

#include <ggml-cpu.h>
#include <stdlib.h>

enum { ROWS_AHEAD = 4, BYTES_A_RUN = 16384, CACHE_LINE = 64 };

/* ggml rounds the state to these for Q6_K, and has no public way back. */
typedef struct {
    float scale;
    int8_t values[256];
    int16_t sums[16];
} q8_k_block;

bool lk_llama_product_knows(enum ggml_type weights)
{
    if (weights == GGML_TYPE_F16) /* where ggml also sums in f16, no bound is tight enough */
        return !ggml_cpu_has_fp16_va() ||
               ggml_get_type_traits_cpu(weights)->vec_dot_type != weights;
    return weights == GGML_TYPE_Q8_0 || weights == GGML_TYPE_BF16 ||
           (weights == GGML_TYPE_Q6_K && ggml_type_size(GGML_TYPE_Q8_K) == sizeof(q8_k_block));
}

static enum ggml_type state_type(const lk_llama_product *product)
{
    return ggml_get_type_traits_cpu(product->recipe.weights->type)->vec_dot_type;
}

lk_status lk_llama_product_open(lk_llama_product *product, const lk_llama_recipe *recipe)
{
    const int64_t *shape = recipe->weights->ne;
    *product = (lk_llama_product){*recipe, .vocab = (size_t)shape[1], .width = (size_t)shape[0]};
    product->rounded = malloc(ggml_row_size(state_type(product), shape[0]));
    product->state = malloc(product->width * sizeof *product->state);
    return product->rounded && product->state ? LK_OK : LK_ERR_MEMORY;
}

void lk_llama_product_close(lk_llama_product *product)
{
    free(product->rounded);
    free(product->state);
}

static const char *row_of(const struct ggml_tensor *weights, size_t token)
{
    return (const char *)weights->data + token * weights->nb[1];
}

static bool read_row(void *context, size_t token, float *row)
{
    const struct ggml_tensor *weights = ((const lk_llama_product *)context)->recipe.weights;
    ggml_get_type_traits(weights->type)->to_float(row_of(weights, token), row, weights->ne[0]);
    return true;
}

lk_head_weights lk_llama_product_weights(lk_llama_product *product)
{
    return (lk_head_weights){.size = sizeof(lk_head_weights),
                             .vocab = product->vocab,
                             .width = product->width,
                             .bias = product->recipe.bias ? product->recipe.bias->data : NULL,
                             .read_row = read_row,
                             .context = product};
}

void lk_llama_product_round_state(lk_llama_product *product)
{
    const enum ggml_type type = state_type(product);
    ggml_get_type_traits_cpu(type)->from_float(product->state, product->rounded,
                                               (int64_t)product->width);
    if (type == GGML_TYPE_Q8_K) {
        const q8_k_block *blocks = product->rounded;
        for (size_t i = 0; i < product->width; i++) {
            const q8_k_block *block = &blocks[i / sizeof block->values];
            product->state[i] = block->scale * block->values[i % sizeof block->values];
        }
    } else if (type != GGML_TYPE_F32) {
        ggml_get_type_traits(type)->to_float(product->rounded, product->state,
                                             (int64_t)product->width);
    }
    for (size_t i = 0; i < product->width; i++)
        product->state[i] *= product->recipe.scale;
}

/* Into the second cache. gcc drops a call that only prefetches, so this must be inlined. */
#if defined(__GNUC__)
static inline __attribute__((always_inline)) void prefetch_row(const char *row, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        __builtin_prefetch(row + offset, 0, 2);
    __builtin_prefetch(row + size - 1, 0, 2);
}
#else
#define prefetch_row(row, size) (void)0
#endif

bool lk_llama_product_score(void *product, const int32_t *ids, size_t n, float *logits)
{
    const lk_llama_product *p = product;
    const struct ggml_tensor *weights = p->recipe.weights;
    const float *bias = p->recipe.bias ? p->recipe.bias->data : NULL;
    const ggml_vec_dot_t dot = ggml_get_type_traits_cpu(weights->type)->vec_dot;
    /* Scattered rows are prefetched in runs, so that the CPU looks their pages up side by side. */
    const bool scattered = n > 0 && (size_t)(ids[n - 1] - ids[0]) >= 2 * n;
    const size_t run = scattered ? BYTES_A_RUN / weights->nb[1] + 1 : 1;
    for (size_t i = 0, fetched = 0, next_run = 0; i < n; i++) {
        if (i == next_run) {
            next_run += run;
            for (; fetched < n && fetched < next_run + (scattered ? run : ROWS_AHEAD); fetched++)
                prefetch_row(row_of(weights, (size_t)ids[fetched]), weights->nb[1]);
        }
        dot((int)p->width, &logits[i], 0, row_of(weights, (size_t)ids[i]), 0, p->rounded, 0, 1);
        logits[i] = bias ? logits[i] + bias[ids[i]] : logits[i] * p->recipe.scale;
    }
    return true;
}
