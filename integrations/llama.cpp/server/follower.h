// Our state for one request. It rides at the end of llama.cpp's chain and changes no candidate, so
// llama.cpp's own code accepts, resets, clones, copies and frees it. That chain sees every token
// too, and can take over at any step.
#pragma once

#include "settings.h"

namespace logitkit
{

struct follower {
    sampler_ptr sampler;                     // null after a failure, until the next reset
    std::shared_ptr<const lk_sampler> fresh; // as it was before any token
    bool seeded = false;
    bool lists_survivors = false; // after each draw, for rejection sampling
    int head_credit = 4;          // the head is skipped while this lasts

    size_t drawn = 0, drawn_without_row = 0; // for the log
};

void follow(llama_sampler *chain, sampler_ptr sampler);

// Null if the chain has none that can draw.
follower *follower_of(llama_sampler *chain);

} // namespace logitkit
