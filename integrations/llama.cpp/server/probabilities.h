// The raw probabilities behind the server's n_probs and logprobs.
#pragma once

#include "llama.h"

#include <vector>

namespace logitkit
{

// The best tokens come first, in order. The whole row follows, in which the server finds the token
// that was drawn. Empty if llama.cpp must do it, and the output then has its logits.
std::vector<llama_token_data> probabilities(llama_context *context, int index, size_t top_n);

} // namespace logitkit

// logitkit.cmake has the server call this for get_token_probabilities.
std::vector<llama_token_data> logitkit_probabilities(llama_context *context, int index,
                                                     size_t top_n);
