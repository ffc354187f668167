/* The one table of other engines' names. Of two names for one setting, the earlier counts.
 * A test holds docs/reference/requests.md to it. */
#include "request/reading.h"

#define ALL (LK_OPENAI | LK_VLLM | LK_LLAMAS)
#define ANY -INFINITY, INFINITY

/* clang-format off */
#define FIELD(name, engines, ...) {sizeof(lk_field_info), name, engines, __VA_ARGS__}
/* clang-format on */
#define RENAMED(name, engines, setting, initial) \
    FIELD(name, engines, setting, "number", initial, NAN, ANY)
#define SAME(name, engines, initial) RENAMED(name, engines, name, initial)
#define CLAMPED(name, engines, initial, least, greatest) \
    FIELD(name, engines, name, "number", initial, NAN, least, greatest)
#define OTHER(name, engines, setting, form) FIELD(name, engines, setting, form, NAN, NAN, ANY)
#define LACKING(name, engines, off) FIELD(name, engines, NULL, "lacking", off, NAN, ANY)

static const lk_field_info fields[] = {
    SAME("temperature", LK_OPENAI | LK_VLLM, 1),
    CLAMPED("temperature", LK_LLAMAS, 0.8, 0, INFINITY),
    FIELD("top_k", LK_VLLM, "top_k", "number", 0, -1, ANY),
    CLAMPED("top_k", LK_LLAMAS, 40, 0, INFINITY),
    SAME("top_p", LK_OPENAI | LK_VLLM, 1),
    CLAMPED("top_p", LK_LLAMA_CPP, 0.95, 0, 1),
    CLAMPED("top_p", LK_OLLAMA, 0.9, 0, 1),
    SAME("min_p", LK_VLLM, 0),
    CLAMPED("min_p", LK_LLAMA_CPP, 0.05, 0, 1),
    CLAMPED("min_p", LK_OLLAMA, 0, 0, 1),
    CLAMPED("typical_p", LK_LLAMA_CPP, 1, 0, 1),
    FIELD("typical_p", LK_OLLAMA, "typical_p", "number", 1, 0, 0, 1),
    CLAMPED("top_n_sigma", LK_LLAMA_CPP, 0, 0, INFINITY),
    CLAMPED("xtc_probability", LK_LLAMA_CPP, 0, 0, 1),
    CLAMPED("xtc_threshold", LK_LLAMA_CPP, 0.1, 0, 1),
    CLAMPED("dynatemp_range", LK_LLAMA_CPP, 0, 0, INFINITY),
    SAME("dynatemp_exponent", LK_LLAMA_CPP, 1),
    FIELD("min_keep", LK_LLAMA_CPP, "min_keep", "number", 1, 0, ANY),
    CLAMPED("mirostat", LK_LLAMA_CPP, 0, 0, 2),
    RENAMED("mirostat_mode", 0, "mirostat", 0), /* of llama-cpp-python's server */
    SAME("mirostat_tau", LK_LLAMA_CPP, 5),
    SAME("mirostat_eta", LK_LLAMA_CPP, 0.1),
    CLAMPED("adaptive_target", LK_LLAMA_CPP, -1, -1, 1),
    SAME("adaptive_decay", LK_LLAMA_CPP, 0.9),
    OTHER("samplers", LK_LLAMA_CPP, "order", "stages"),

    SAME("frequency_penalty", ALL, 0),
    SAME("presence_penalty", ALL, 0),
    SAME("repetition_penalty", LK_VLLM, 1),
    RENAMED("repeat_penalty", LK_LLAMAS, "repetition_penalty", 1),
    RENAMED("repeat_last_n", LK_LLAMAS, "penalty_window", 64),
    SAME("dry_multiplier", LK_LLAMA_CPP, 0),
    SAME("dry_base", LK_LLAMA_CPP, 1.75),
    SAME("dry_allowed_length", LK_LLAMA_CPP, 2),
    RENAMED("dry_penalty_last_n", LK_LLAMA_CPP, "dry_window", 64),
    OTHER("dry_sequence_breakers", LK_LLAMA_CPP, "dry_breakers", "breakers"),

    FIELD("seed", LK_OPENAI | LK_VLLM, "seed", "seed", -1, NAN, ANY),
    FIELD("seed", LK_LLAMAS, "seed", "seed", -1, 4294967295.0, ANY),
    FIELD("logit_bias", LK_OPENAI | LK_VLLM, "bias", "bias", NAN, NAN, -100, 100),
    OTHER("logit_bias", LK_LLAMA_CPP, "bias", "bias"),
    OTHER("ignore_eos", LK_VLLM, NULL, "ignored"),
    OTHER("ignore_eos", LK_LLAMA_CPP, "bias", "stop ban"),
    OTHER("allowed_token_ids", LK_VLLM, "allowed_ids", "ids"),
    OTHER("bad_words", LK_VLLM, "banned_sequences", "words"),
    OTHER("stop_token_ids", LK_VLLM, "stop_tokens", "ids"),
    SAME("min_tokens", LK_VLLM, 0),

    OTHER("watermarking", LK_VLLM, "watermark", "switch"),
    OTHER("trace_decode_token_ids", LK_VLLM, "forced_tokens", "ids"),
    RENAMED("thinking_token_budget", LK_VLLM, "reasoning_budget", -1),
    RENAMED("reasoning_budget_tokens", LK_LLAMA_CPP, "reasoning_budget", -1),
    RENAMED("thinking_budget_tokens", LK_LLAMA_CPP, "reasoning_budget", -1),
    OTHER("reasoning_budget_start_tag", LK_LLAMA_CPP, "reasoning_start", "tag"),
    OTHER("reasoning_budget_end_tags", LK_LLAMA_CPP, "reasoning_end", "tags"),
    OTHER("reasoning_budget_end_tag", LK_LLAMA_CPP, "reasoning_end", "tag"),
    OTHER("reasoning_budget_message", LK_LLAMA_CPP, "reasoning_message", "tag"),
    RENAMED("repetition_detection.min_count", LK_VLLM, "loop_count", 0),
    FIELD("repetition_detection.min_pattern_size", LK_VLLM, "loop_min_period", "number", 1, 0, ANY),
    FIELD("repetition_detection.max_pattern_size", LK_VLLM, "loop_max_period", "number", 64, 0,
          ANY),

    LACKING("use_beam_search", LK_VLLM, 0),
    LACKING("best_of", LK_OPENAI, 1),

    /* Clients send these for other servers, or for earlier releases. */
    LACKING("logits_processors", 0, NAN),
    LACKING("tfs_z", 0, 1),
    LACKING("tfs", 0, 1),
    LACKING("top_a", 0, 0),
    LACKING("smoothing_factor", 0, 0),
    LACKING("guidance_scale", 0, 1),
    LACKING("penalty_alpha", 0, 0),
    LACKING("num_beams", 0, 1),
};
_Static_assert(LK_COUNT(fields) <= LK_MAX_FIELDS, "raise LK_MAX_FIELDS");

const char *lk_engine_name(size_t index)
{
    static const char *const names[] = {"openai", "vllm", "llama.cpp", "ollama"};
    return index < LK_COUNT(names) ? names[index] : NULL;
}

uint32_t lk_engine_find(const char *name)
{
    for (size_t i = 0; name && lk_engine_name(i); i++)
        if (strcmp(name, lk_engine_name(i)) == 0)
            return 1U << i;
    return 0;
}

const lk_field_info *lk_field_describe(size_t index)
{
    return index < LK_COUNT(fields) ? &fields[index] : NULL;
}

const lk_field_info *lk_field_find(const char *engine, const char *name)
{
    const uint32_t bit = lk_engine_find(engine);
    const lk_field_info *found = NULL;
    for (size_t i = 0; bit && name && i < LK_COUNT(fields); i++)
        if (strcmp(name, fields[i].name) == 0 && (!found || fields[i].engines & bit))
            found = &fields[i];
    return found;
}
