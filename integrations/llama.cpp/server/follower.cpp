#include "follower.h"

#include "log.h"

#include <algorithm>

namespace logitkit
{
namespace
{

follower &state_of(const llama_sampler *link)
{
    return *static_cast<follower *>(link->ctx);
}

sampler_ptr clone_of(const lk_sampler *s)
{
    lk_sampler *clone = nullptr;
    lk_sampler_clone(s, &clone);
    return sampler_ptr(clone);
}

// Speculation clones a sampler at every step, and a context shift lets it go on for ever.
lk_status forget_past_windows(lk_sampler *s)
{
    double penalties = 0, dry = 0;
    lk_sampler_get(s, LK_PENALTY_WINDOW, &penalties);
    lk_sampler_get(s, LK_DRY_WINDOW, &dry);
    const size_t needed = size_t(std::max(penalties, dry)), length = lk_sampler_length(s);
    return length / 2 > needed ? lk_sampler_forget(s, 0, length - needed) : LK_OK;
}

// llama.cpp's penalties treat the prompt and the output alike.
void on_accept(llama_sampler *link, llama_token token)
{
    sampler_ptr &s = state_of(link).sampler;
    if (s && (lk_sampler_accept(s.get(), token) != LK_OK || forget_past_windows(s.get()) != LK_OK))
        s.reset();
}

void on_reset(llama_sampler *link)
{
    follower &f = state_of(link);
    f.sampler = clone_of(f.fresh.get());
    f.seeded = false;
}

void on_copy(const llama_sampler *from_link, llama_sampler *to_link)
{
    const follower &from = state_of(from_link);
    follower &to = state_of(to_link);
    to.sampler = clone_of(from.sampler.get());
    to.fresh = from.fresh;
    to.seeded = from.seeded;
    to.head_credit = from.head_credit;
}

llama_sampler *on_clone(const llama_sampler *link)
{
    llama_sampler *clone = llama_sampler_init(link->iface, new follower);
    on_copy(link, clone);
    return clone;
}

void on_free(llama_sampler *link)
{
    const follower *f = &state_of(link);
    if (f->drawn > 0)
        LOG_TRC("logitkit: drew %zu tokens, %zu of them without the whole row\n", f->drawn,
                f->drawn_without_row);
    delete f;
}

llama_sampler_i callbacks = [] {
    llama_sampler_i all = {};
    all.name = [](const llama_sampler *) { return "logitkit"; };
    all.apply = [](llama_sampler *, llama_token_data_array *) {};
    all.accept = on_accept;
    all.reset = on_reset;
    all.clone = on_clone;
    all.copy_state = on_copy;
    all.free = on_free;
    return all;
}();

} // namespace

void follow(llama_sampler *chain, sampler_ptr sampler)
{
    llama_sampler *link = llama_sampler_init(&callbacks, new follower);
    state_of(link).fresh = std::move(sampler);
    on_reset(link);
    llama_sampler_chain_add(chain, link);
}

follower *follower_of(llama_sampler *chain)
{
    const llama_sampler *last = llama_sampler_chain_get(chain, llama_sampler_chain_n(chain) - 1);
    return last && last->iface == &callbacks && state_of(last).sampler ? &state_of(last) : nullptr;
}

} // namespace logitkit
