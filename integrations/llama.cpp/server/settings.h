// llama.cpp's sampling parameters, as a sampler of ours.
#pragma once

#include "common.h"

#include <logitkit/logitkit.h>

#include <memory>

namespace logitkit
{

struct destroy_sampler {
    void operator()(lk_sampler *s) const
    {
        lk_sampler_destroy(s);
    }
};
using sampler_ptr = std::unique_ptr<lk_sampler, destroy_sampler>;

// Null if logitkit would change their meaning, and `objection` then says why. It has no seed yet.
sampler_ptr sampler_for(const llama_vocab *vocab, const common_params_sampling &params,
                        std::string &objection);

} // namespace logitkit
