/* The tail of a graph: the LM head's matrix multiplication, and what turns it into logits. */
#ifndef LOGITKIT_PLUGIN_TAIL_H
#define LOGITKIT_PLUGIN_TAIL_H

#include "host.h"

enum { LKP_LONGEST_TAIL = 6 };

/* What a tail computes. It outlives the graph, since weights belong to the model. */
typedef struct {
    ggml_tensor *weights;
    const float *bias;             /* added to the product; may be NULL */
    size_t step_count;             /* after that */
    float steps[LKP_LONGEST_TAIL]; /* each a factor above 0, or 0 for tanh */
} lkp_formula;

typedef struct {
    ggml_tensor **nodes; /* the graph's last; the first is the product */
    size_t length;
    size_t outputs;           /* rows of logits; 0 if the graph has none */
    const ggml_tensor *state; /* the product's input, a row for each output */
    ggml_backend *backend;
    lkp_formula formula;
    const char *objection; /* why it cannot be skipped, or NULL. If set, only `outputs` is valid */
} lkp_tail;

lkp_tail lkp_tail_of(ggml_scheduler *scheduler, ggml_graph *graph);

/* Runs the graph without its tail, and leaves the graph as it was. Returns ggml's status. */
int lkp_tail_skip(const lkp_tail *tail, ggml_scheduler *scheduler, ggml_graph *graph);

/* The share of the weights that a token reads which is the LM head's. */
double lkp_tail_share(const lkp_tail *tail, ggml_graph *graph);

bool lkp_formulas_equal(const lkp_formula *a, const lkp_formula *b);

/* The steps, on n products with their bias. It is a query's `transform`. */
void lkp_formula_finish(const lkp_formula *formula, float *logits, size_t n);

/* Not on a GPU, and not repacked. */
bool lkp_is_plain(const ggml_tensor *tensor);

#endif
