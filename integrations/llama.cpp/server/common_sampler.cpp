// The common_sampler_* functions, through which all of llama.cpp's programs sample.
//
// llama.cpp's own file is compiled here, with three functions under other names. It still parses
// grammars, counts the reasoning budget and verifies drafts. We make the draws.
#include "follower.h"
#include "outputs.h"

#include "sampling.h"

#include <utility>

#define common_sampler_init stock_init
#define common_sampler_sample_and_accept_n_rejection stock_verify_by_rejection
#define llama_get_logits_ith logitkit_logits
// Its definition, whose first word is `struct`, is renamed. Its calls still come to ours.
#define common_sampler_sample(first, ...) SAMPLE_##first, __VA_ARGS__)
#define SAMPLE_struct stock_sample(struct
#define SAMPLE_gsmpl (common_sampler_sample)(gsmpl

#include "sampling.cpp" // NOLINT(bugprone-suspicious-include)

#undef common_sampler_init
#undef common_sampler_sample_and_accept_n_rejection
#undef common_sampler_sample

using namespace logitkit;

namespace
{

constexpr int most_head_credit = 16, cost_of_a_whole_row = 2;

// Without a seed, it takes the one that llama.cpp has picked and shows.
void seed_once(const common_sampler &stock, follower &ours)
{
    if (std::exchange(ours.seeded, true))
        return;
    uint32_t seed = stock.params.seed;
    if (seed == LLAMA_DEFAULT_SEED)
        seed = common_sampler_get_seed(&stock);
    lk_sampler_seed(ours.sampler.get(), seed == LLAMA_DEFAULT_SEED ? std::random_device()() : seed,
                    0);
}

// Leaves the best `top_n` survivors and the drawn token for common_sampler_get_candidates.
lk_status draw(common_sampler &stock, lk_sampler *s, const lk_row &row, size_t top_n,
               llama_token &token)
{
    thread_local std::vector<int32_t> ids;
    thread_local std::vector<float> logprobs;
    ids.resize(std::max(ids.size(), top_n));
    logprobs.resize(ids.size());
    lk_logprobs best = {
        sizeof best, LK_LOGPROBS_PROCESSED, top_n, ids.data(), logprobs.data(), 0, 1, 0};
    lk_workspace *ws = workspace(row.count);
    const lk_status status =
        top_n > 0 ? lk_sample_logprobs(s, &row, ws, &token, &best) : lk_sample(s, &row, ws, &token);
    if (status != LK_OK)
        return status;
    stock.cur.clear();
    for (size_t i = 0; i < best.top_count; i++)
        stock.cur.push_back({ids[i], logprobs[i], std::exp(logprobs[i])});
    if (best.rank > best.top_count)
        stock.cur.push_back({token, best.logprob, std::exp(best.logprob)});
    const size_t selected = std::min(best.rank, stock.cur.size()) - 1;
    stock.cur_p = {stock.cur.data(), stock.cur.size(), int64_t(selected), true};
    return LK_OK;
}

// Drops the candidates that one of llama.cpp's constraints rules out.
void constrain(llama_sampler *constraint, std::vector<llama_token_data> &candidates)
{
    llama_token_data_array array = {candidates.data(), candidates.size(), -1, false};
    llama_sampler_apply(constraint, &array);
    const auto banned = [](const llama_token_data &one) { return one.logit == -INFINITY; };
    candidates.erase(std::remove_if(candidates.begin(), candidates.end(), banned),
                     candidates.end());
}

bool allows(llama_sampler *grammar, llama_token token)
{
    std::vector<llama_token_data> one = {{token, 0, 0}};
    constrain(grammar, one);
    return !one.empty();
}

// Constraints do not read the logits, so this needs no row. Either may be null.
std::vector<uint32_t> bitmask_of(llama_sampler *budget, llama_sampler *grammar, size_t vocab)
{
    thread_local std::vector<llama_token_data> candidates;
    candidates.resize(vocab);
    for (size_t id = 0; id < vocab; id++)
        candidates[id] = {llama_token(id), 0, 0};
    for (llama_sampler *constraint : {budget, grammar})
        if (constraint)
            constrain(constraint, candidates);
    std::vector<uint32_t> bitmask((vocab + 31) / 32);
    for (const llama_token_data &one : candidates)
        bitmask[one.id / 32] |= 1U << one.id % 32;
    return bitmask;
}

// As in llama.cpp, the grammar is asked about all tokens only once it has refused the first draw.
// That changes the distribution under a cut, so it is part of a request's meaning.
lk_status sample(common_sampler &stock, follower &ours, llama_context *context, int index,
                 bool grammar_first, llama_token &token)
{
    llama_synchronize(context);
    const auto timer = stock.tm();
    lk_row row;
    lk_status status = row_of(context, index, &row);
    if (status != LK_OK)
        return status;
    seed_once(stock, ours);

    // The programs that ask for grammar_first are those that read all the survivors.
    const size_t asked = size_t(std::max(stock.params.n_probs, 0));
    const size_t top_n =
        grammar_first || ours.lists_survivors ? row.count : std::min(asked, row.count);
    llama_sampler *grammar = grammar_should_apply(&stock) ? stock.grmr : nullptr;
    const bool forced = stock.rbudget && common_reasoning_budget_get_state(stock.rbudget) ==
                                             REASONING_BUDGET_FORCING;
    if (!forced && !(grammar && grammar_first)) {
        status = draw(stock, ours.sampler.get(), row, top_n, token);
        if (status != LK_OK || !grammar || allows(grammar, token))
            return status;
    }
    const std::vector<uint32_t> bitmask =
        bitmask_of(forced ? stock.rbudget : nullptr, grammar, row.count);
    row.allowed = bitmask.data();
    row.allowed_words = bitmask.size();
    return draw(stock, ours.sampler.get(), row, top_n, token);
}

// A request whose steps mostly need every logit soon leaves the head to llama.cpp for good.
void count_draw(follower &ours, head_use use)
{
    ours.drawn++;
    if (use == head_use::some_logits) {
        ours.drawn_without_row++;
        ours.head_credit = std::min(ours.head_credit + 1, most_head_credit);
    } else if (use == head_use::all_logits) {
        ours.head_credit -= cost_of_a_whole_row;
    }
}

} // namespace

common_sampler *common_sampler_init(const llama_model *model, common_params_sampling &params)
{
    if (chosen_way() == way::stock)
        return stock_init(model, params);
    std::string objection;
    sampler_ptr ours = sampler_for(llama_model_get_vocab(model), params, objection);
    if (!ours) {
        LOG_INF("logitkit: llama.cpp samples this request: %s\n", objection.c_str());
        return stock_init(model, params);
    }
    // Breakers cost a pass over the vocabulary's text, and llama.cpp's chain will draw only from a
    // row that has a NaN or no token left.
    common_params_sampling theirs = params;
    theirs.dry_sequence_breakers.clear();
    common_sampler *stock = stock_init(model, theirs);
    follow(stock->chain, std::move(ours));
    return stock;
}

llama_token common_sampler_sample(common_sampler *gsmpl, llama_context *ctx, int idx,
                                  bool grammar_first)
{
    follower *ours = follower_of(gsmpl->chain);
    llama_token token = LLAMA_TOKEN_NULL;
    if (!ours || sample(*gsmpl, *ours, ctx, idx, grammar_first, token) != LK_OK) {
        skip_head(ctx, false);
        return stock_sample(gsmpl, ctx, idx, grammar_first);
    }
    count_draw(*ours, last_head_use(ctx));
    skip_head(ctx, ours->head_credit > 0 && gsmpl->params.n_probs <= 0);
    return token;
}

llama_tokens common_sampler_sample_and_accept_n_rejection(
    common_sampler *gsmpl, llama_context *ctx, const std::vector<int> &idxs,
    const llama_tokens &draft, const std::vector<std::vector<llama_token_data>> &draft_q,
    bool grammar_first)
{
    if (follower *ours = follower_of(gsmpl->chain))
        ours->lists_survivors = true;
    return stock_verify_by_rejection(gsmpl, ctx, idxs, draft, draft_q, grammar_first);
}
