/* What a sampler has been told, kept in the plainest way. The oracle shares no
 * code and no table with the library, and derives everything anew at each step. */
#ifndef TESTS_SUPPORT_ORACLE_MODEL_H
#define TESTS_SUPPORT_ORACLE_MODEL_H

#include <logitkit/logitkit.h>

/* Those of release 0.1, on whose random choices the digests rest. control.h has the later ones. */
enum { PARAM_COUNT = LK_MIROSTAT_ETA + 1, STAGE_COUNT = LK_STAGE_XTC + 1 };
enum { MODEL_HISTORY = 4096, MODEL_LIST = 4096, MODEL_SEQUENCES = 16 };

typedef struct {
    const char *name;
    double initial, least, greatest;
    bool whole;
} param_spec;

/* By lk_param. DBL_MAX stands for no stated bound. */
extern const param_spec param_specs[PARAM_COUNT];

/* By lk_stage. */
extern const char *const stage_names[STAGE_COUNT];

typedef struct {
    size_t count;
    int32_t ids[MODEL_LIST];
} id_list;

typedef struct {
    size_t count;
    size_t lengths[MODEL_SEQUENCES];
    int32_t tokens[8 * MODEL_SEQUENCES]; /* end to end */
} sequence_list;

typedef struct {
    size_t vocab;
    double param[PARAM_COUNT];
    lk_stage order[STAGE_COUNT];
    id_list biased, allowed, stops, source;
    bool restricted; /* `allowed` is set, if only to no token */
    float bias[MODEL_LIST];
    sequence_list banned, breakers;

    size_t length, prompt_length;
    int32_t history[MODEL_HISTORY];
    size_t forgotten; /* tokens that still count for the random numbers */
    size_t output;    /* tokens that count for min_tokens */

    uint64_t seed;
    uint32_t stream;
    size_t draws; /* since the history last changed */
    size_t backtracks;
} model;

void model_reset(model *m); /* keeps vocab, seed and stream */
bool model_has_id(const model *m, int32_t id);

/* Each gives the status that the library owes, and changes nothing unless that is LK_OK. */
lk_status model_set(model *m, lk_param param, double value);
lk_status model_set_order(model *m, const lk_stage *stages, size_t n);
lk_status model_preset(model *m, const char *name);
lk_status model_prompt(model *m, const int32_t *tokens, size_t n);
lk_status model_accept(model *m, const int32_t *tokens, size_t n);
lk_status model_rewind(model *m, size_t n);
lk_status model_forget(model *m, size_t keep, size_t n);

#endif
