// llama_requests VOCAB.gguf answers each line of JSON with what llama-server makes of its request:
// its own parser reads the fields, and its own chain and reasoning budget then run.
#include "reasoning-budget.h"
#include "server-schema.h"

#include <cmath>
#include <iostream>

namespace
{

struct candidates {
    std::vector<llama_token_data> data;
    llama_token_data_array array;

    explicit candidates(const std::vector<float> &logits)
    {
        for (float logit : logits)
            data.push_back({llama_token(data.size()), logit, 0});
        array = {data.data(), data.size(), -1, false};
    }

    // Some of llama.cpp's samplers count banned tokens, and its typical fails on a probability that
    // underflows. Those are differences in sampling and not in reading, so it sees no such token.
    void apply(llama_sampler *sampler)
    {
        float limit = -INFINITY;
        if (std::string(llama_sampler_name(sampler)) == "typical")
            for (size_t i = 0; i < array.size; i++)
                limit = std::max(limit, array.data[i].logit - 80);
        const auto is_out = [&](const llama_token_data &one) { return one.logit <= limit; };
        array.size = std::remove_if(array.data, array.data + array.size, is_out) - array.data;
        llama_sampler_apply(sampler, &array);
    }
};

std::vector<float> probabilities(const llama_model *model, common_params_sampling params,
                                 const json &line)
{
    common_sampler_ptr sampler(common_sampler_init(model, params));
    for (llama_token token : line.at("history").get<std::vector<int>>())
        common_sampler_accept(sampler.get(), token, false);
    candidates row(line.at("row").get<std::vector<float>>());
    llama_sampler *chain = common_sampler_get(sampler.get()), *link = nullptr;
    for (int i = 0; i < llama_sampler_chain_n(chain); i++)
        row.apply(link = llama_sampler_chain_get(chain, i));
    const bool greedy = std::string(llama_sampler_name(link)).find("greedy") != std::string::npos;
    std::vector<float> found(row.data.size());
    for (int64_t i = 0; i < int64_t(row.array.size); i++)
        found[row.array.data[i].id] = greedy ? i == row.array.selected : row.array.data[i].p;
    return found;
}

// What comes of a model that wants these tokens.
std::vector<int> under_budget(const llama_vocab *vocab, const common_params_sampling &p,
                              std::vector<int> wanted)
{
    if (p.reasoning_budget_start.empty() || p.reasoning_budget_end.empty() ||
        p.reasoning_budget_tokens < 0)
        return wanted;
    llama_sampler *budget =
        common_reasoning_budget_init(vocab, {p.reasoning_budget_start}, p.reasoning_budget_end,
                                     p.reasoning_budget_forced, p.reasoning_budget_tokens);
    for (int &token : wanted) {
        candidates row(std::vector<float>(llama_vocab_n_tokens(vocab)));
        row.apply(budget);
        if (row.data[token].logit != 0)
            for (token = 0; row.data[token].logit != 0;)
                token++;
        llama_sampler_accept(budget, token);
    }
    llama_sampler_free(budget);
    return wanted;
}

json answer(const llama_model *model, const json &line)
{
    const llama_vocab *vocab = llama_model_get_vocab(model);
    const std::vector<llama_logit_bias> stop_bans = {{llama_vocab_eos(vocab), -INFINITY}};
    common_params server;
    for (const char *layer : {"defaults", "request"})
        server.sampling =
            server_schema::eval_llama_cmpl_schema(vocab, server, stop_bans, line.at(layer))
                .sampling;
    const common_params_sampling &params = server.sampling;
    json found = json::object();
    found["seed"] = params.seed;
    found["probabilities"] = probabilities(model, params, line);
    found["tokens"] = under_budget(vocab, params, line.at("wanted").get<std::vector<int>>());
    return found;
}

} // namespace

int main(int, char **argv)
{
    common_log_set_verbosity_thold(-1);
    llama_log_set([](ggml_log_level, const char *, void *) {}, nullptr);
    llama_model_params options = llama_model_default_params();
    options.vocab_only = true;
    const llama_model *model = llama_model_load_from_file(argv[1], options);
    for (std::string line; model && std::getline(std::cin, line);) {
        json found = json::object();
        try {
            found = answer(model, json::parse(line));
        } catch (const std::invalid_argument &error) {
            found["refused"] = std::string(error.what());
        }
        std::cout << found.dump() << std::endl;
    }
    return !model;
}
