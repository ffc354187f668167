/* Learns the tail of a llama.cpp graph, the nodes from the last hidden state to the logits, by
 * watching the nodes that cb_eval is asked about.
 *
 * The callback must decide whether to stop at the hidden state before it has seen what follows. So
 * the first forward pass of each graph runs to its end, and is only watched. llama.cpp reuses a
 * graph for hundreds of tokens, and builds another when anything changes, such as a LoRA. */
#ifndef LOGITKIT_LLAMA_TAIL_H
#define LOGITKIT_LLAMA_TAIL_H

#include <ggml.h>

/* A logit is (a row of weights . the state) times `scale`, or else plus `bias`. */
typedef struct {
    const struct ggml_tensor *weights, *bias;
    float scale;
} lk_llama_formula;

typedef struct {
    enum {
        LK_TAIL_UNKNOWN,   /* or it does more than a formula can express */
        LK_TAIL_FOLLOWING, /* from the state towards the logits */
        LK_TAIL_AT_LOGITS,
        LK_TAIL_KNOWN /* nothing came after the logits */
    } stage;
    struct ggml_tensor *state, *last;
    lk_llama_formula formula;
} lk_llama_tail;

/* Takes each node in turn. True for the hidden state. */
bool lk_llama_tail_watch(lk_llama_tail *tail, struct ggml_tensor *node);

/* Whether the graph that is running may stop at its state, because it has one output, and would go
 * on by this formula and nothing else. */
bool lk_llama_tail_is(const lk_llama_tail *tail, const lk_llama_formula *formula);

#endif
