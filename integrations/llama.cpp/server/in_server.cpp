// The one file that is compiled into the server, as it falls back on a function that is there.
#include "probabilities.h"

std::vector<llama_token_data> get_token_probabilities(llama_context *context, int index,
                                                      size_t top_n);

std::vector<llama_token_data> logitkit_probabilities(llama_context *context, int index,
                                                     size_t top_n)
{
    std::vector<llama_token_data> listed = logitkit::probabilities(context, index, top_n);
    if (listed.empty())
        listed = get_token_probabilities(context, index, top_n);
    return listed;
}
