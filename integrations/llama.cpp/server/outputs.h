// The outputs of a context, whose head llama.cpp may have skipped.
#pragma once

#include "common.h"

#include <logitkit/logitkit.h>

namespace logitkit
{

// From LOGITKIT_SAMPLER. The first call says in the log which it is.
enum class way { stock, direct, head };
way chosen_way();

// For the calling thread. Null if the memory has run out.
lk_workspace *workspace(size_t vocab);

lk_status row_of(llama_context *context, int index, lk_row *row);

// What the steps on the row last asked for have made of the head.
enum class head_use { none, some_logits, all_logits };
head_use last_head_use(const llama_context *context);

// Whether the next passes stop at the hidden state, where they can. It changes only the speed.
void skip_head(const llama_context *context, bool skip);

} // namespace logitkit

// logitkit.cmake has the server call these for common_init_from_params and llama_get_logits_ith.
common_init_result_ptr logitkit_init_with_head(common_params &params, bool model_only);
extern "C" float *logitkit_logits(llama_context *context, int32_t index);
