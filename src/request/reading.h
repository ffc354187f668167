/* Reading a request that was written for another engine. Its parts, from the lowest up:
 * fields.c is the table of the engines' fields, choice.c and chain.c are below, and request.c
 * applies the result to a sampler. */
#ifndef LK_REQUEST_READING_H
#define LK_REQUEST_READING_H

#include "sampler/sampler.h"

#include <logitkit/request.h>

enum { LK_OPENAI = 1, LK_VLLM = 2, LK_LLAMA_CPP = 4, LK_OLLAMA = 8 };

/* Ollama hands its options to llama.cpp's server. */
#define LK_LLAMAS (LK_LLAMA_CPP | LK_OLLAMA)

#define LK_MAX_FIELDS 80 /* rows of the table */

typedef uint64_t lk_param_set;
#define LK_ONLY(param) ((lk_param_set)1 << (param))

/* The engine's bit, or 0. */
uint32_t lk_engine_find(const char *name);

/* ---- choice.c ---- */

_Static_assert(LK_PARAMS <= 64, "an lk_param_set has a bit for each parameter");

typedef struct {
    const lk_field *field;     /* NULL if none was sent */
    const lk_field_info *info; /* NULL for a parameter under its own name */
    bool own;                  /* the engine has this field; any other is "foreign" */
    size_t precedence;         /* the higher of two counts */
} lk_choice;

/* One for each parameter, and then one for each row of the table that is no number. */
#define LK_CHOICES (LK_PARAMS + LK_MAX_FIELDS)

/* The request counts before its defaults, then the engine's own field before a foreign one, and
 * then the earlier row of the table. So the order of the fields matters only within one name.
 * `chosen` starts as zeros. */
void lk_choose_fields(const lk_request *request, lk_choice chosen[LK_CHOICES]);

/* ---- chain.c ---- */

/* Follows a field `samplers`, once every parameter is set. What it leaves out is turned off, but
 * for the parameters `kept`, whose stages then run last. `rule` says why it is refused. */
lk_status lk_chain_apply(lk_sampler *s, const lk_field *samplers, lk_param_set kept,
                         const char **rule);

/* Under mirostat the chain is a plain temperature, whatever was listed. */
void lk_chain_for_mirostat(lk_sampler *s);

#endif
