/* A sampler and its model, told the same things. Each call checks the library's status. */
#ifndef TESTS_SUPPORT_ORACLE_TWIN_H
#define TESTS_SUPPORT_ORACLE_TWIN_H

#include "support/oracle/model.h"

typedef struct {
    lk_sampler *sampler;
    model m;
} twin;

twin *twin_create(size_t vocab, uint64_t seed);
void twin_destroy(twin *t);

void twin_reset(twin *t);
void twin_seed(twin *t, uint64_t seed, uint32_t stream);
void twin_set(twin *t, lk_param param, double value);
void twin_set_order(twin *t, const lk_stage *stages, size_t n);
void twin_preset(twin *t, const char *name);

void twin_set_bias(twin *t, const int32_t *ids, const float *bias, size_t n);
void twin_set_allowed(twin *t, const int32_t *ids, size_t n);
void twin_set_stop_tokens(twin *t, const int32_t *ids, size_t n);
void twin_set_source(twin *t, const int32_t *tokens, size_t n);
void twin_set_banned_sequences(twin *t, const sequence_list *list);
void twin_set_dry_breakers(twin *t, const sequence_list *list);

void twin_prompt(twin *t, const int32_t *tokens, size_t n);
void twin_accept(twin *t, const int32_t *tokens, size_t n);
void twin_rewind(twin *t, size_t n);
void twin_backtrack(twin *t, size_t n);
void twin_forget(twin *t, size_t keep, size_t n);

/* Checks all that can be read back: parameters, order and history. */
void twin_expect_same_settings(const twin *t);

/* A new sampler made from the model alone, but for mirostat's mu. The caller destroys it. */
lk_sampler *twin_rebuild(const twin *t);

/* Prints the settings that are not the defaults, for a failure's report. */
void twin_describe(const twin *t);

#endif
