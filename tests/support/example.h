/* A small example with a known result, tried in every lane, in the tail, and spread
 * through large rows, in each type that holds its logits exactly. */
#ifndef TESTS_SUPPORT_EXAMPLE_H
#define TESTS_SUPPORT_EXAMPLE_H

#include <logitkit/logitkit.h>

typedef struct {
    size_t count;
    const float *at;
} float_list;

typedef struct {
    size_t count;
    const int32_t *at;
} token_list;

#define FLOATS(...)                                               \
    {                                                             \
        sizeof((float[]){__VA_ARGS__}) / sizeof(float), (float[]) \
        {                                                         \
            __VA_ARGS__                                           \
        }                                                         \
    }
#define TOKENS(...)                                                     \
    {                                                                   \
        sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t), (int32_t[]) \
        {                                                               \
            __VA_ARGS__                                                 \
        }                                                               \
    }

typedef struct {
    const char *name;
    double value;
} setting;

/* Whatever is left out is not set, or not checked. */
typedef struct {
    float_list logits;
    float_list shares; /* in place of logits: their logarithms */
    token_list mask;   /* the tokens that the bitmask allows */
    const char *preset;
    setting set[5];
    token_list biased;
    float_list bias;
    token_list allowed, stops, source;
    token_list banned, breaker; /* one sequence each */
    token_list prompt, output;
    size_t rewind;
    double u;

    lk_status status;
    float_list edited; /* the first tokens', to three decimals */
    float_list probs;  /* the same */
    token_list kept;   /* exactly those with a probability above 0 */
    size_t survivors;  /* with those of probability 0 */
    token_list drawn;  /* by u */
} example;

void expect_everywhere(const example *e);

#define EXAMPLE(...) expect_everywhere(&(example){__VA_ARGS__})

#endif
