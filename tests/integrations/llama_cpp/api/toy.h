/* Small models with random weights, so that the tests need no download. */
#ifndef TESTS_INTEGRATIONS_LLAMA_CPP_API_TOY_H
#define TESTS_INTEGRATIONS_LLAMA_CPP_API_TOY_H

#include <llama.h>

/* llama.cpp 1.0.0 deprecates llama_decode, and build 9222 has nothing else. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { TOY_VOCAB = 4099, TOY_WIDTH = 256, TOY_EOS = 2, TOY_FIRST_BYTE = 3 };

/* The architecture decides what follows the head's product: nothing in "llama", a scale in
 * "granite", a bias in "phi2" and a soft cap in "gemma2". */
struct llama_model *toy_model(const char *architecture, enum ggml_type head, uint64_t seed);

/* A LoRA of a "llama" toy's head alone. The model owns it. */
struct llama_adapter_lora *toy_lora(struct llama_model *model);

struct llama_context_params toy_params(void);
struct llama_context *toy_context(struct llama_model *model, struct llama_context_params params);
void toy_decode(struct llama_context *context, llama_token token);

#endif
