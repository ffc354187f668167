/* Reasoning budgets, in the plainest way: characters are found by decoding the history's bytes. */
#ifndef TESTS_SUPPORT_ORACLE_THOUGHTS_H
#define TESTS_SUPPORT_ORACLE_THOUGHTS_H

#include "support/oracle/model.h"

typedef struct {
    size_t n, lengths[3];
    int32_t tokens[9];
    float values[3];
} short_list;

typedef struct {
    long length; /* -1 outside a thought */
    size_t said; /* of the message and the end marker */
} thought;

/* The settings that a model lacks. */
typedef struct {
    const model *m;
    const double *param;
    const short_list *lists;
    const char *const *pieces; /* each token's bytes, or NULL if the sampler was not told them */
} reasoning;

/* Whether these are the n tokens before position `end`. */
bool history_has_before(const model *m, size_t end, const int32_t *tokens, size_t n);

/* The thought after the token at a position. */
thought thought_after(const reasoning *r, thought before, size_t position);

/* How many tokens of the end marker end the thought so far. */
size_t marker_begun(const reasoning *r, thought t);

/* Whether an end that has not begun must wait for a character. */
bool character_is_open(const reasoning *r);

/* The token that the hard budget forces, or -1. */
int32_t budget_forces(const reasoning *r, thought t);

/* Adds the soft budget's bias, and returns it. */
float add_soft_bias(const reasoning *r, thought t, float *logits);

#endif
