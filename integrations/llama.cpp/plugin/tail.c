#include "tail.h"

#include <math.h>
#include <string.h>

#define ON_A_GPU "it is not computed on the CPU. On the CPU alone, pass --n-gpu-layers 0"
#define READ_IN_GRAPH \
    "the graph goes on after the logits. Leave out --backend-sampling and --embeddings"
#define UNKNOWN_STEP "more than a bias, a scale or a soft cap follows it, as with a LoRA of it"

static bool is_op(const ggml_tensor *node, const char *name)
{
    return strcmp(lkp_host.ggml_op_desc(node), name) == 0;
}

bool lkp_is_plain(const ggml_tensor *tensor)
{
    return tensor->buffer && lkp_host.ggml_backend_buffer_is_host(tensor->buffer) &&
           lkp_host.ggml_is_contiguous(tensor);
}

static bool is_matrix(const ggml_tensor *tensor)
{
    return tensor->ne[2] == 1 && tensor->ne[3] == 1;
}

static bool is_plain_floats(const ggml_tensor *tensor)
{
    return tensor->type == GGML_F32 && is_matrix(tensor) && lkp_is_plain(tensor);
}

/* A tensor of the model's file, as opposed to an input, which changes with each forward pass. */
static bool is_weight(const ggml_tensor *tensor)
{
    const char *suffix = strrchr(tensor->name, '.');
    return tensor->op == GGML_NO_OP && suffix &&
           (!strcmp(suffix, ".weight") || !strcmp(suffix, ".bias") || !strcmp(suffix, ".scale"));
}

static bool is_vector_of(const ggml_tensor *tensor, int64_t n)
{
    return is_weight(tensor) && is_plain_floats(tensor) && tensor->ne[0] == n && tensor->ne[1] == 1;
}

/* Adds a node that follows the product to the formula, if that can hold it. */
static bool add_step(lkp_formula *formula, const ggml_tensor *node)
{
    if (is_op(node, "ADD")) {
        formula->bias = node->src[1]->data;
        return is_op(node->src[0], "MUL_MAT") && is_vector_of(node->src[1], node->ne[0]);
    }
    float factor = 0;
    if (is_op(node, "SCALE") && node->op_params[1] == 0) /* the second is a shift */
        factor = node->op_params[0];
    else if (is_op(node, "MUL") && is_vector_of(node->src[1], 1))
        factor = *(const float *)node->src[1]->data;
    formula->steps[formula->step_count++] = factor;
    return factor > 0 || is_op(node, "TANH");
}

static const char *read_tail(lkp_tail *tail, ggml_scheduler *scheduler, ggml_tensor **nodes,
                             size_t count)
{
    size_t first = count - 1;
    for (; !is_op(nodes[first], "MUL_MAT"); first--)
        if (first == 0 || count - first == LKP_LONGEST_TAIL ||
            nodes[first]->src[0] != nodes[first - 1])
            return UNKNOWN_STEP;
    tail->nodes = &nodes[first];
    tail->length = count - first;
    tail->formula.weights = nodes[first]->src[0];
    tail->state = nodes[first]->src[1];
    tail->backend = lkp_host.ggml_backend_sched_get_tensor_backend(scheduler, nodes[first]);
    if (!tail->backend || strcmp(lkp_host.ggml_backend_name(tail->backend), "CPU") != 0)
        return ON_A_GPU;
    if (!is_weight(tail->formula.weights) || !is_matrix(tail->formula.weights) ||
        !is_plain_floats(tail->state) || nodes[first]->src[2])
        return UNKNOWN_STEP;
    for (size_t i = first; i < count; i++) {
        if (lkp_host.ggml_backend_sched_get_tensor_backend(scheduler, nodes[i]) != tail->backend)
            return ON_A_GPU;
        if (!is_plain_floats(nodes[i]) || (i > first && !add_step(&tail->formula, nodes[i])))
            return UNKNOWN_STEP;
    }
    return NULL;
}

lkp_tail lkp_tail_of(ggml_scheduler *scheduler, ggml_graph *graph)
{
    ggml_tensor **nodes = lkp_host.ggml_graph_nodes(graph);
    const size_t count = (size_t)lkp_host.ggml_graph_n_nodes(graph);
    size_t end = count;
    while (end > 0 && strcmp(nodes[end - 1]->name, "result_output") != 0)
        end--;
    lkp_tail tail = {.outputs = end ? (size_t)nodes[end - 1]->ne[1] : 0};
    tail.objection =
        tail.outputs && end == count ? read_tail(&tail, scheduler, nodes, count) : READ_IN_GRAPH;
    return tail;
}

int lkp_tail_skip(const lkp_tail *tail, ggml_scheduler *scheduler, ggml_graph *graph)
{
    int ops[LKP_LONGEST_TAIL];
    for (size_t i = 0; i < tail->length; i++) {
        ops[i] = tail->nodes[i]->op;
        tail->nodes[i]->op = GGML_NO_OP;
    }
    const int status = lkp_host.ggml_backend_sched_graph_compute_async(scheduler, graph);
    lkp_host.ggml_backend_sched_synchronize(scheduler);
    for (size_t i = 0; i < tail->length; i++)
        tail->nodes[i]->op = ops[i];
    return status;
}

double lkp_tail_share(const lkp_tail *tail, ggml_graph *graph)
{
    /* A guess, because the pass that warms a model up uses all of its experts. */
    const double usual_share_of_experts = 0.125;
    ggml_tensor **nodes = lkp_host.ggml_graph_nodes(graph);
    double total = 0;
    for (int i = lkp_host.ggml_graph_n_nodes(graph) - 1; i >= 0; i--) {
        const bool experts = is_op(nodes[i], "MUL_MAT_ID");
        if ((experts || is_op(nodes[i], "MUL_MAT")) && nodes[i]->src[0]->op == GGML_NO_OP)
            total += (double)lkp_host.ggml_nbytes(nodes[i]->src[0]) *
                     (experts ? usual_share_of_experts : 1);
    }
    return (double)lkp_host.ggml_nbytes(tail->formula.weights) / total;
}

bool lkp_formulas_equal(const lkp_formula *a, const lkp_formula *b)
{
    bool equal = a->weights == b->weights && a->bias == b->bias && a->step_count == b->step_count;
    for (size_t i = 0; equal && i < a->step_count; i++)
        equal = a->steps[i] == b->steps[i];
    return equal;
}

void lkp_formula_finish(const lkp_formula *formula, float *logits, size_t n)
{
    for (size_t step = 0; step < formula->step_count; step++) {
        const float factor = formula->steps[step];
        for (size_t i = 0; i < n; i++)
            logits[i] = factor > 0 ? logits[i] * factor : tanhf(logits[i]);
    }
}
