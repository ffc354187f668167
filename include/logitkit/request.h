/* logitkit: a sampler's settings from a request, as it was sent to another engine.
 *
 * The caller parses the JSON. The rules at the top of logitkit.h hold here too.
 * docs/reference/requests.md lists every field.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_REQUEST_H
#define LOGITKIT_REQUEST_H

#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The names ----------------------------------------------------------- */

/** "openai", "vllm", "llama.cpp" and "ollama"; then NULL. */
LK_API const char *lk_engine_name(size_t index);

/** The library owns these, and later releases may add fields at the end. */
typedef struct {
    size_t size;      /**< of this struct, in the linked library */
    const char *name; /**< "a.b" is the field b of the object a */
    uint32_t engines; /**< bit i is set if this is how lk_engine_name(i) reads it */

    /** A parameter's name, or another of a Python Sampler's keywords; NULL for none. */
    const char *setting;

    /** lk_sampler_set_request reads "number", "seed" and "stages", and refuses "lacking".
     * It ignores other forms, which need the caller's tokenizer or a list's own call. */
    const char *form;

    double initial;         /**< if it is left out; NaN for none */
    double off;             /**< a value that stands for `initial`; NaN for none */
    double least, greatest; /**< the engine moves a number, or a bias, into this range */
} lk_field_info;

/** NULL past the last, so a loop from 0 lists them all. */
LK_API const lk_field_info *lk_field_describe(size_t index);

/** The engine's field of that name, or else another's. NULL if neither is about sampling. */
LK_API const lk_field_info *lk_field_find(const char *engine, const char *name);

/* ---- Requests ------------------------------------------------------------ */

/** One field, whose value is not null. A switch is 0 or 1, and a value of any other kind
 * has a `number` of NaN. */
typedef struct {
    const char *name;
    double number;
    const char *text;         /**< a string, or NULL */
    const char *const *words; /**< a list of strings, or NULL */
    size_t word_count;
} lk_field;

typedef struct {
    size_t size; /**< set to sizeof(lk_request) */
    const char *engine;
    const lk_field *fields; /**< in any order; of two with one name, the later counts */
    size_t n;

    /** Out, if a field is refused: "<refused> must be <rule>". NULL otherwise. */
    const char *refused; /**< that field's own `name` */
    const char *rule;    /**< static */

    /** Optional: the model's or the server's defaults, in place of the engine's. A field of the
     * request counts before them, under any of its setting's names. */
    const lk_field *defaults;
    size_t default_count;
} lk_request;

/** Sets the order, and every parameter that some engine has a field for, to what this engine
 * would use for the request. The lists and the history stay. So does the seed, if the request
 * has none or asks for a random one: give the sampler a fresh seed first. The other parameters,
 * such as skip_nan, stay too, unless a request names one: the next then resets it.
 *
 * A field that the engine lacks counts, under another engine's name or a parameter's, but never
 * turns off one of the engine's own. All others are ignored. A bad value is LK_ERR_ARGUMENT, and
 * a request for something that logitkit lacks is LK_ERR_UNSUPPORTED. It allocates. */
LK_CHECKED lk_status lk_sampler_set_request(lk_sampler *s, lk_request *request);

#ifdef __cplusplus
}
#endif

#endif
