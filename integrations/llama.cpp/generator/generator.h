/* What the generator's files share. Any failure ends the program with a message. */
#ifndef GENERATOR_H
#define GENERATOR_H

#include "logitkit-llama-head.h"

typedef enum { STOCK, CHAIN, DIRECT, HEAD, WAYS } way;

extern const char *const way_names[WAYS];

typedef struct {
    const char *model, *prompt, *cache;
    bool ways[WAYS]; /* those that take turns */
    int32_t tokens, context, threads, seed;
    double risk;
    bool ignore_eos;
    lk_sampler *settings; /* with a vocabulary of 1: the model's is not known yet */
} options;

options parse(int argc, char **argv);

_Noreturn void fail(const char *what, const char *why);
void must(lk_status status);
void *allocate(size_t count, size_t size);

/* One way to choose tokens: a chain, or else a call of logitkit's. */
typedef struct {
    struct llama_sampler *chain, *wrapper;
    lk_sampler *ours; /* inside the wrapper, if there is one; NULL for stock */
    lk_llama_head *head;
    size_t scored; /* tokens whose logits were computed, over all steps with a head */
} sampler;

/* It may change the `params` that its context must be made from. */
sampler open_sampler(const options *o, way w, struct llama_model *model,
                     struct llama_context_params *params, const llama_token *prompt,
                     int32_t length);
llama_token next_token(sampler *s, struct llama_context *context);
void close_sampler(sampler *s);

#endif
