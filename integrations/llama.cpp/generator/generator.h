/* What the generator's files share. Any failure ends the program with a message. */
#ifndef GENERATOR_H
#define GENERATOR_H

#include "logitkit-llama.h"

typedef enum { DIRECT, CHAIN, STOCK, WAYS } way;

extern const char *const way_names[WAYS];

typedef struct {
    const char *model, *prompt;
    bool ways[WAYS]; /* those that take turns */
    int32_t tokens, context, threads, seed;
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
} sampler;

sampler open_sampler(const options *o, way w, const struct llama_vocab *vocab,
                     const llama_token *prompt, int32_t length);
llama_token next_token(const sampler *s, struct llama_context *context);
void close_sampler(sampler *s);

#endif
