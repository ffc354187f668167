#include "head.h"

#include "files.h"
#include "index.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Below any of these, the gain is not worth the index's memory. */
#define LEAST_SHARE 0.08 /* of the weights that a token reads */
#define LEAST_VOCAB 2048
#define LEAST_BITS 4 /* for each weight: the index itself has nearly 3 */

enum { CHECKED_TOKENS = 2048 };

/* Sums in another order differ by far less than this share of the greatest logit. A state that is
 * rounded to another type, or a step that we have missed, differs by far more. */
#define ROUNDING 0x1p-13F

/* ---- The scorer ---------------------------------------------------------- */

static bool take_kernels(lkp_head *head, ggml_backend *cpu)
{
    const ggml_tensor *weights = head->formula.weights;
    const ggml_cpu_traits *kernels = lkp_cpu_traits(cpu, weights->type);
    if (!kernels || !kernels->dot)
        return false;
    const ggml_traits *rows = lkp_host.ggml_get_type_traits(weights->type);
    const ggml_traits *state = lkp_host.ggml_get_type_traits(kernels->state_type);
    head->scorer = (lk_llama_scorer){
        .vocab = (size_t)weights->ne[1],
        .width = (size_t)weights->ne[0],
        .row_size = weights->nb[1],
        .bias = head->formula.bias,
        .read_row = rows->to_float,
        .dot = kernels->dot,
        .round_state = lkp_cpu_traits(cpu, kernels->state_type)->from_float,
        .read_state = lk_llama_state_reader(state->name, state->block_size, state->to_float)};

    /* Some types keep a weight as a difference of two terms, which can be several times its size,
     * and ggml sums those apart. With q8_1 one of the sums is also rounded to f16. */
    const double float_sum = (double)(head->scorer.width + 2) * 0x1p-24;
    const bool subtracts = !strcmp(rows->name, "q4_K") || !strcmp(rows->name, "q5_K");
    head->score_error = !strcmp(state->name, "q8_1") ? 0x1p-8
                        : subtracts                  ? 4 * float_sum
                                                     : float_sum;
#if defined(__aarch64__)
    if (strcmp(state->name, "f16") == 0)
        return false; /* ggml may also sum in f16, and then no bound is tight enough */
#endif
    return (rows->to_float || weights->type == GGML_F32) && head->scorer.round_state &&
           head->scorer.read_state;
}

/* Uses these rows as the weights, and returns whether they give the logits that llama.cpp computed.
 */
static bool try_rows(lkp_head *head, const lkp_tail *tail, const void *rows)
{
    lk_llama_scorer *scorer = &head->scorer;
    float *room = rows ? malloc(2 * scorer->width * sizeof *room) : NULL;
    if (!room)
        return false;
    scorer->rows = rows;
    lk_llama_scorer_round(scorer, tail->state->data, room, room + scorer->width);
    const float *theirs = tail->nodes[tail->length - 1]->data;
    float greatest = 0, worst = 0;
    for (size_t i = 0; i < CHECKED_TOKENS; i++) {
        const int32_t id = (int32_t)(i * (scorer->vocab - 1) / (CHECKED_TOKENS - 1));
        float ours;
        lk_llama_scorer_score(scorer, room, &id, 1, &ours);
        lkp_formula_finish(&head->formula, &ours, 1);
        const float error = ours == theirs[id] ? 0 : fabsf(ours - theirs[id]);
        worst = fmaxf(worst, isnan(error) ? INFINITY : error);
        greatest = isfinite(theirs[id]) ? fmaxf(greatest, fabsf(theirs[id])) : greatest;
    }
    free(room);
    return worst < ROUNDING * greatest;
}

/* An LM head that is tied to the token embeddings has their name, and those are never repacked. */
static const void *tied_rows(const ggml_tensor *weights, ggml_graph *graph)
{
    ggml_tensor **nodes = lkp_host.ggml_graph_nodes(graph);
    for (int i = 0; i < lkp_host.ggml_graph_n_nodes(graph); i++) {
        const ggml_tensor *other = nodes[i]->src[0];
        if (other && strcmp(other->name, weights->name) == 0 && other->type == weights->type &&
            lkp_host.ggml_nbytes(other) == lkp_host.ggml_nbytes(weights) && lkp_is_plain(other))
            return other->data;
    }
    return NULL;
}

static bool find_rows(lkp_head *head, const lkp_tail *tail, ggml_graph *graph)
{
    const ggml_tensor *weights = head->formula.weights;
    if (lkp_is_plain(weights))
        return try_rows(head, tail, weights->data);
    bool found = try_rows(head, tail, tied_rows(weights, graph));
    for (size_t i = lkp_files_count(); !found && i-- > 0;) {
        free(head->plain_copy);
        head->plain_copy = lkp_files_read(i, weights);
        found = try_rows(head, tail, head->plain_copy);
    }
    return found;
}

/* ---- A head's life ------------------------------------------------------- */

const char *lkp_head_open(lkp_head *head, llama_context *context, const lkp_tail *tail,
                          ggml_graph *graph)
{
    *head = (lkp_head){.formula = tail->formula};
    const ggml_tensor *weights = tail->formula.weights;
    const llama_vocab *vocab = lkp_host.llama_model_get_vocab(lkp_host.llama_get_model(context));
    if (weights->ne[1] != lkp_host.llama_vocab_n_tokens(vocab))
        return "it does not have one row for each token";
    if (weights->ne[1] < LEAST_VOCAB || lkp_tail_share(tail, graph) < LEAST_SHARE)
        return "it is too small a part of this model to gain";
    if (8 * weights->nb[1] < LEAST_BITS * (size_t)weights->ne[0])
        return "it has too few bits for each weight to gain";
    if (!take_kernels(head, tail->backend))
        return "its type is not served on this CPU. Q8_0 and Q6_K are";
    if (!find_rows(head, tail, graph))
        return lkp_is_plain(weights)
                   ? "ggml's dot product does not give its logits"
                   : "ggml's dot product does not give its logits. Try --no-repack";
    if (!lkp_backend_open(&head->backend, tail))
        return lk_status_string(LK_ERR_MEMORY);

    head->threads = lkp_backend_threads(&head->backend, lkp_host.llama_n_threads(context));
    const lk_head_weights rows = lk_llama_scorer_weights(&head->scorer);
    const lk_status status =
        lkp_index_open(context, &rows, head->threads, &head->origin, &head->index);
    if (status == LK_ERR_CALLBACK)
        return "the model cannot write text by itself, which its index needs";
    return status == LK_OK ? NULL : lk_status_string(status);
}

void lkp_head_close(lkp_head *head)
{
    lk_head_destroy(head->index);
    lkp_backend_close(&head->backend);
    free(head->plain_copy);
    *head = (lkp_head){0};
}
