#include "probabilities.h"

#include "outputs.h"

namespace logitkit
{

std::vector<llama_token_data> probabilities(llama_context *context, int index, size_t top_n)
{
    const float *logits = logitkit_logits(context, index);
    lk_row row;
    if (chosen_way() == way::stock || row_of(context, index, &row) != LK_OK || top_n > row.count)
        return {};

    std::vector<float> probs(row.count);
    std::vector<int32_t> best(top_n);
    size_t found = 0;
    if (lk_softmax(&row, 1, probs.data()) != LK_OK ||
        lk_top_k(&row, workspace(row.count), top_n, true, best.data(), nullptr, &found) != LK_OK ||
        found < top_n)
        return {};

    std::vector<llama_token_data> listed(top_n + row.count);
    for (size_t i = 0; i < top_n; i++)
        listed[i] = {best[i], logits[best[i]], probs[best[i]]};
    for (size_t id = 0; id < row.count; id++)
        listed[top_n + id] = {llama_token(id), logits[id], probs[id]};
    return listed;
}

} // namespace logitkit
