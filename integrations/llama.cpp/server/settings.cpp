#include "settings.h"

#include "sampling.h"

#include <logitkit/request.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace logitkit
{
namespace
{

// llama.cpp's limits on DRY's breakers.
constexpr size_t most_breakers = 64, most_breaker_bytes = 40, most_tail_tokens = 20;

lk_field number(const char *name, double value)
{
    return {name, value, nullptr, nullptr, 0};
}

// request.h reads a request as the server does. These values may come from a command line instead,
// so the few that llama.cpp's samplers read otherwise are moved here.
lk_status set_numbers(lk_sampler *s, const common_params_sampling &p, std::string &objection)
{
    std::string letters;
    for (const common_sampler_type type : p.samplers)
        letters += common_sampler_type_to_chr(type);
    const lk_field fields[] = {
        {"samplers", NAN, letters.c_str(), nullptr, 0},
        number("temperature", p.temp),
        number("top_k", p.top_k),
        number("top_p", p.top_p),
        number("min_p", p.min_p),
        number("typical_p", p.typ_p),
        number("top_n_sigma", p.top_n_sigma),
        number("xtc_probability", p.xtc_probability),
        number("xtc_threshold", p.xtc_threshold),
        number("dynatemp_range", p.dynatemp_range),
        number("dynatemp_exponent", p.dynatemp_exponent),
        number("min_keep", p.min_keep),
        number("mirostat", p.mirostat),
        number("mirostat_tau", p.mirostat_tau),
        number("mirostat_eta", p.mirostat_eta),
        number("adaptive_target", p.adaptive_target),
        number("adaptive_decay", std::clamp(p.adaptive_decay, 0.0f, 0.99f)),
        number("repeat_penalty", p.penalty_repeat),
        number("frequency_penalty", p.penalty_freq),
        number("presence_penalty", p.penalty_present),
        number("repeat_last_n", std::max(p.penalty_last_n, 0)),
        number("dry_multiplier", p.dry_base < 1 ? 0 : p.dry_multiplier),
        number("dry_base", p.dry_base),
        number("dry_allowed_length", p.dry_allowed_length),
        number("dry_penalty_last_n", std::max(p.dry_penalty_last_n, 0)),
    };
    lk_request request = {};
    request.size = sizeof request;
    request.engine = "llama.cpp";
    request.fields = fields;
    request.n = std::size(fields);
    const lk_status status = lk_sampler_set_request(s, &request);
    if (request.refused)
        objection = string_format("for logitkit, %s must be %s", request.refused, request.rule);
    return status;
}

// With the tokens that the model itself suppresses. llama.cpp passes over unknown ids.
lk_status set_bias(lk_sampler *s, const llama_vocab *vocab, const common_params_sampling &params)
{
    int32_t count = 0;
    const llama_token *suppressed = llama_vocab_get_suppress_tokens(vocab, &count);
    std::vector<int32_t> ids(suppressed, suppressed + count);
    std::vector<float> values(ids.size(), -INFINITY);
    for (const llama_logit_bias &one : params.logit_bias) {
        if (size_t(one.token) < lk_sampler_vocab(s)) {
            ids.push_back(one.token);
            values.push_back(one.bias);
        }
    }
    return lk_sampler_set_bias(s, ids.data(), values.data(), ids.size());
}

// A breaker is text. Its sequences are each token that holds it, and each token that ends with its
// start, followed by the tokens of its rest.
void add_sequences(const llama_vocab *vocab, const std::vector<std::string> &words,
                   const std::string &breaker, std::set<llama_tokens> &sequences)
{
    std::vector<llama_tokens> rests(breaker.size());
    for (size_t split = 1; split < breaker.size(); split++) {
        rests[split] = common_tokenize(vocab, breaker.substr(split), false, false);
        rests[split].resize(std::min(rests[split].size(), most_tail_tokens));
    }
    for (llama_token id = 0; size_t(id) < words.size(); id++) {
        const std::string &word = words[id];
        if (word.find(breaker) != std::string::npos) {
            sequences.insert({id});
            continue;
        }
        for (size_t split = 1; split < breaker.size() && split <= word.size(); split++) {
            if (word.compare(word.size() - split, split, breaker, 0, split) == 0) {
                llama_tokens sequence = {id};
                sequence.insert(sequence.end(), rests[split].begin(), rests[split].end());
                sequences.insert(sequence);
            }
        }
    }
}

lk_status set_breakers(lk_sampler *s, const llama_vocab *vocab,
                       const common_params_sampling &params)
{
    double multiplier = 0;
    lk_sampler_get(s, LK_DRY_MULTIPLIER, &multiplier);
    std::set<std::string> breakers;
    for (const std::string &text : params.dry_sequence_breakers)
        if (text[0] && breakers.size() < most_breakers)
            breakers.insert(text.substr(0, std::min(text.find('\0'), most_breaker_bytes)));
    if (multiplier == 0 || params.dry_penalty_last_n <= 0 || breakers.empty())
        return LK_OK;

    std::vector<std::string> words(lk_sampler_vocab(s));
    for (llama_token id = 0; size_t(id) < words.size(); id++)
        words[id] = common_detokenize(vocab, {id}, true);
    std::set<llama_tokens> sequences;
    for (const std::string &breaker : breakers)
        add_sequences(vocab, words, breaker, sequences);

    llama_tokens tokens;
    std::vector<size_t> lengths;
    for (const llama_tokens &sequence : sequences) {
        tokens.insert(tokens.end(), sequence.begin(), sequence.end());
        lengths.push_back(sequence.size());
    }
    return lk_sampler_set_dry_breakers(s, tokens.data(), lengths.data(), lengths.size());
}

} // namespace

sampler_ptr sampler_for(const llama_vocab *vocab, const common_params_sampling &params,
                        std::string &objection)
{
    if (params.backend_sampling) {
        objection = "it asks for backend sampling";
        return nullptr;
    }
    if ((params.xtc_probability > 0 || params.mirostat != 0) &&
        !common_grammar_value(params.grammar).empty()) {
        objection = "XTC tosses again, and mirostat learns twice, when a grammar refuses a token";
        return nullptr;
    }
    lk_sampler *made = nullptr;
    lk_status status = lk_sampler_create(size_t(llama_vocab_n_tokens(vocab)), 0, &made);
    sampler_ptr s(made);
    if (status == LK_OK)
        status = set_numbers(made, params, objection);
    if (status == LK_OK)
        status = set_bias(made, vocab, params);
    if (status == LK_OK)
        status = set_breakers(made, vocab, params);
    if (status == LK_OK)
        return s;
    if (objection.empty())
        objection = lk_status_string(status);
    return nullptr;
}

} // namespace logitkit
