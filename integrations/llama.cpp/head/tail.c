#include "tail.h"

#include <ggml-backend.h>
#include <string.h>

/* A new graph may have the old one's addresses. So we rename the hidden state's node in a graph
 * that we have watched, and the usual name then means a new graph. */
#define STATE "result_norm"
#define WATCHED_STATE "result_norm (watched)"
#define LOGITS "result_output"

/* Not on a GPU, and not repacked. */
static bool in_plain_memory(const struct ggml_tensor *tensor)
{
    return tensor->buffer && ggml_backend_buffer_is_host(tensor->buffer) &&
           ggml_is_contiguous(tensor);
}

static bool is_weight(const struct ggml_tensor *tensor)
{
    return tensor->op == GGML_OP_NONE && in_plain_memory(tensor) &&
           ggml_backend_buffer_get_usage(tensor->buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

/* Adds the node to the formula, if that can hold it. */
static bool follow(lk_llama_tail *tail, const struct ggml_tensor *node)
{
    lk_llama_formula *formula = &tail->formula;
    if (node->type != GGML_TYPE_F32 || node->buffer != tail->state->buffer)
        return false;
    if (!formula->weights) {
        formula->weights = node->src[0];
        return node->op == GGML_OP_MUL_MAT && node->src[1] == tail->state &&
               is_weight(node->src[0]);
    }
    if (node->src[0] != tail->last || tail->last->op != GGML_OP_MUL_MAT)
        return false;
    if (node->op == GGML_OP_SCALE) {
        float scale_and_shift[2];
        memcpy(scale_and_shift, node->op_params, sizeof scale_and_shift);
        formula->scale = scale_and_shift[0];
        return scale_and_shift[1] == 0;
    }
    formula->bias = node->src[1];
    return node->op == GGML_OP_ADD && is_weight(node->src[1]) &&
           node->src[1]->type == GGML_TYPE_F32 && ggml_nelements(node->src[1]) == node->ne[0];
}

static bool reads_the_tail(const lk_llama_tail *tail, const struct ggml_tensor *node)
{
    for (int i = 0; i < GGML_MAX_SRC && node->src[i]; i++)
        if (node->src[i] == tail->state || node->src[i] == tail->last)
            return true;
    return false;
}

/* The first node of a pass reads no other node. */
static bool could_be_first(const struct ggml_tensor *node)
{
    for (int i = 0; i < GGML_MAX_SRC && node->src[i]; i++)
        if (node->src[i]->op != GGML_OP_NONE)
            return false;
    return true;
}

bool lk_llama_tail_watch(lk_llama_tail *tail, struct ggml_tensor *node)
{
    bool watched = strcmp(node->name, WATCHED_STATE) == 0;
    if (watched && node == tail->state)
        return true;
    if (watched || strcmp(node->name, STATE) == 0) {
        bool readable = node->type == GGML_TYPE_F32 && in_plain_memory(node);
        *tail = (lk_llama_tail){readable ? LK_TAIL_FOLLOWING : LK_TAIL_UNKNOWN, node, node,
                                .formula.scale = 1};
        ggml_set_name(node, WATCHED_STATE);
        return true;
    }
    if (tail->stage == LK_TAIL_FOLLOWING) {
        tail->stage = !follow(tail, node)               ? LK_TAIL_UNKNOWN
                      : strcmp(node->name, LOGITS) == 0 ? LK_TAIL_AT_LOGITS
                                                        : LK_TAIL_FOLLOWING;
        tail->last = node;
    } else if (tail->stage == LK_TAIL_AT_LOGITS) {
        tail->stage = could_be_first(node) ? LK_TAIL_KNOWN : LK_TAIL_UNKNOWN;
    } else if (tail->stage == LK_TAIL_KNOWN && reads_the_tail(tail, node)) {
        tail->stage = LK_TAIL_UNKNOWN;
    }
    return false;
}

/* Only for one output: with several, ggml sums in another order than its dot product, and the
 * logits would differ in their last bits. */
bool lk_llama_tail_is(const lk_llama_tail *tail, const lk_llama_formula *formula)
{
    return tail->stage == LK_TAIL_KNOWN && ggml_nrows(tail->state) == 1 &&
           tail->formula.weights == formula->weights && tail->formula.bias == formula->bias &&
           tail->formula.scale == formula->scale;
}
