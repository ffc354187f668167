/* The engines whose requests we read. */
#ifndef LK_REQUEST_FIELDS_H
#define LK_REQUEST_FIELDS_H

#include <logitkit/request.h>

enum { LK_OPENAI = 1, LK_VLLM = 2, LK_LLAMA_CPP = 4, LK_OLLAMA = 8 };

/* Ollama hands its options to llama.cpp's server. */
#define LK_LLAMAS (LK_LLAMA_CPP | LK_OLLAMA)

#define LK_MAX_FIELDS 80 /* rows of the table */

typedef uint64_t lk_param_set;
#define LK_ONLY(param) ((lk_param_set)1 << (param))

/* The engine's bit, or 0. */
uint32_t lk_engine_find(const char *name);

#endif
