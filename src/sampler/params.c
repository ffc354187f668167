/* The one table of parameters. Validation, the bindings and the docs all read it. */
#include "sampler/sampler.h"

#include <float.h>

/* A range: in words, then its least and greatest values and whether it is whole. */
#define SWITCH .range = "0 or 1", .least = 0, .greatest = 1, .whole = true
#define SHARE .range = "from 0 to 1", .least = 0, .greatest = 1
#define TO_A_MILLION .range = "from 0 to 1e6", .least = 0, .greatest = 1e6
#define FROM(x) .range = "finite, at least " #x, .least = (x), .greatest = DBL_MAX
#define WHOLE_FROM(x) \
    .range = "a whole number, at least " #x, .least = (x), .greatest = DBL_MAX, .whole = true
#define ANY_FLOAT .range = "finite as a float32", .least = -FLT_MAX, .greatest = FLT_MAX

#define PARAM(text, value, about, ...)                                                         \
    {                                                                                          \
        .size = sizeof(lk_param_info), .name = (text), .meaning = (about), .initial = (value), \
        __VA_ARGS__                                                                            \
    }

/* clang-format off */
static const lk_param_info params[LK_PARAMS] = {
    [LK_TEMPERATURE] = PARAM("temperature", 1,
        "Divides the logits; 0 is greedy", TO_A_MILLION),
    [LK_TOP_K] = PARAM("top_k", 0,
        "Keeps the best k tokens; 0 and -1 keep all", WHOLE_FROM(-1)),
    [LK_TOP_P] = PARAM("top_p", 1,
        "Keeps the fewest best tokens whose probability reaches p", SHARE),
    [LK_TOP_P_JOINT] = PARAM("top_p_joint", 0,
        "Measures top_p against all unbanned tokens, not the survivors", SWITCH),
    [LK_MIN_P] = PARAM("min_p", 0,
        "Keeps tokens with at least this share of the best's probability", SHARE),
    [LK_MIN_KEEP] = PARAM("min_keep", 1,
        "No cut but top_k and greedy leaves fewer tokens", WHOLE_FROM(0)),
    [LK_REPETITION_PENALTY] = PARAM("repetition_penalty", 1,
        "Divides a seen token's positive logit, and multiplies a negative one",
        .range = "above 0, and normal as a float32", .least = FLT_MIN, .greatest = FLT_MAX),
    [LK_FREQUENCY_PENALTY] = PARAM("frequency_penalty", 0,
        "Subtracted once for each time that a token was seen", ANY_FLOAT),
    [LK_PRESENCE_PENALTY] = PARAM("presence_penalty", 0,
        "Subtracted once from each seen token", ANY_FLOAT),
    [LK_PENALTY_WINDOW] = PARAM("penalty_window", -1,
        "The three penalties count this many last tokens; -1 is all", WHOLE_FROM(-1)),
    [LK_REPETITION_COUNTS_PROMPT] = PARAM("repetition_counts_prompt", 1,
        "Whether repetition_penalty counts the prompt", SWITCH),
    [LK_FREQUENCY_COUNTS_PROMPT] = PARAM("frequency_counts_prompt", 0,
        "Whether frequency_penalty and presence_penalty count the prompt", SWITCH),
    [LK_PROMPT_IGNORE_LENGTH] = PARAM("prompt_ignore_length", 0,
        "The three penalties skip this many first tokens of the prompt", WHOLE_FROM(0)),
    [LK_SKIP_NAN] = PARAM("skip_nan", 0,
        "Treats a NaN logit as a ban, not as an error", SWITCH),
    [LK_NO_REPEAT_NGRAM_SIZE] = PARAM("no_repeat_ngram_size", 0,
        "Bans completing an n-gram of the history; 0 is off", WHOLE_FROM(0)),
    [LK_SOURCE_NGRAM_SIZE] = PARAM("source_ngram_size", 0,
        "Bans completing an n-gram of the source document; 0 is off", WHOLE_FROM(0)),
    [LK_MIN_TOKENS] = PARAM("min_tokens", 0,
        "Bans the stop tokens until the output is this long", WHOLE_FROM(0)),
    [LK_BANS_YIELD] = PARAM("bans_yield", 0,
        "Lifts n-gram, sequence and stop bans that would leave no token", SWITCH),
    [LK_DRY_MULTIPLIER] = PARAM("dry_multiplier", 0,
        "DRY's penalty for extending a repeat of the allowed length; 0 is off", FROM(0)),
    [LK_DRY_BASE] = PARAM("dry_base", 1.75,
        "DRY's penalty grows by this factor for each further token", FROM(1)),
    [LK_DRY_ALLOWED_LENGTH] = PARAM("dry_allowed_length", 2,
        "DRY lets repeats grow to this length for free", WHOLE_FROM(1)),
    [LK_DRY_WINDOW] = PARAM("dry_window", -1,
        "DRY looks at this many last tokens; -1 is all", WHOLE_FROM(-1)),
    [LK_TYPICAL_P] = PARAM("typical_p", 1,
        "Keeps the tokens nearest the mean logit whose probability reaches p", SHARE),
    [LK_TOP_N_SIGMA] = PARAM("top_n_sigma", 0,
        "Keeps tokens within n standard deviations of the best; 0 or less is off",
        .range = "finite", .least = -DBL_MAX, .greatest = DBL_MAX),
    [LK_EPSILON_CUTOFF] = PARAM("epsilon_cutoff", 0,
        "Keeps tokens with at least this probability", SHARE),
    [LK_ETA_CUTOFF] = PARAM("eta_cutoff", 0,
        "Like epsilon_cutoff, and lower when the entropy is high", SHARE),
    [LK_XTC_PROBABILITY] = PARAM("xtc_probability", 0,
        "How often XTC drops the likeliest tokens", SHARE),
    [LK_XTC_THRESHOLD] = PARAM("xtc_threshold", 0.1,
        "XTC drops the tokens with this probability or more, but the last of them", SHARE),
    [LK_DYNATEMP_RANGE] = PARAM("dynatemp_range", 0,
        "Lets the entropy move the temperature this far either way", TO_A_MILLION),
    [LK_DYNATEMP_EXPONENT] = PARAM("dynatemp_exponent", 1,
        "Shapes how the entropy moves the temperature", TO_A_MILLION),
    [LK_MIROSTAT] = PARAM("mirostat", 0,
        "Replaces all cuts by mirostat 1 or 2; 0 is off",
        .range = "0, 1 or 2", .least = 0, .greatest = 2, .whole = true),
    [LK_MIROSTAT_TAU] = PARAM("mirostat_tau", 5,
        "Mirostat's target surprise, in bits",
        .range = "finite, above 0", .least = DBL_MIN, .greatest = DBL_MAX),
    [LK_MIROSTAT_ETA] = PARAM("mirostat_eta", 0.1,
        "Mirostat's learning rate", FROM(0)),
    [LK_TOP_H] = PARAM("top_h", 0,
        "Keeps the best tokens within this share of the best 100's entropy; 0 is off", SHARE),
    [LK_ADAPTIVE_TARGET] = PARAM("adaptive_target", -1,
        "Adaptive-p favours tokens of this probability; below 0 is off",
        .range = "from -1 to 1", .least = -1, .greatest = 1),
    [LK_ADAPTIVE_DECAY] = PARAM("adaptive_decay", 0.9,
        "Adaptive-p remembers about 1 / (1 - decay) tokens", SHARE),
    [LK_SOURCE_REPETITION_PENALTY] = PARAM("source_repetition_penalty", 1,
        "Above 1, favours the tokens of the source document",
        .range = "from 1e-6 to 1e6", .least = 1e-6, .greatest = 1e6),
    [LK_STOP_DECAY_START] = PARAM("stop_decay_start", 0,
        "The length of output past which stop_decay_factor acts", WHOLE_FROM(0)),
    [LK_STOP_DECAY_FACTOR] = PARAM("stop_decay_factor", 1,
        "Raises the stop tokens by a share that grows by this factor; 1 is off", TO_A_MILLION),
    [LK_LENGTH_LIMIT] = PARAM("length_limit", 0,
        "The length of output that last_tokens are forced to end at; 0 is off", WHOLE_FROM(0)),
    [LK_REASONING_BUDGET] = PARAM("reasoning_budget", -1,
        "Forces reasoning_end after this many tokens of reasoning; -1 is off", WHOLE_FROM(-1)),
    [LK_LOOP_COUNT] = PARAM("loop_count", 0,
        "The copies of a block that make a loop; 0 and 1 are off", WHOLE_FROM(0)),
    [LK_LOOP_MIN_PERIOD] = PARAM("loop_min_period", 1,
        "The shortest block that can make a loop", WHOLE_FROM(1)),
    [LK_LOOP_MAX_PERIOD] = PARAM("loop_max_period", 64,
        "The longest block that can make a loop", WHOLE_FROM(1)),
    [LK_LOOP_ENDS_REASONING] = PARAM("loop_ends_reasoning", 0,
        "A loop inside reasoning forces reasoning_end", SWITCH),
    [LK_REASONING_SOFT_BUDGET] = PARAM("reasoning_soft_budget", -1,
        "reasoning_end grows likelier after this many tokens; -1 is off", WHOLE_FROM(-1)),
    [LK_REASONING_SOFT_BIAS] = PARAM("reasoning_soft_bias", 20,
        "What the soft budget has added to reasoning_end's logit by the hard limit", TO_A_MILLION),
};
/* clang-format on */

const lk_param_info *lk_param_describe(lk_param param)
{
    return (unsigned)param < LK_PARAMS ? &params[param] : NULL;
}

lk_status lk_param_find(const char *name, lk_param *out)
{
    for (int param = 0; name && out && param < LK_PARAMS; param++) {
        if (strcmp(name, params[param].name) == 0) {
            *out = (lk_param)param;
            return LK_OK;
        }
    }
    return LK_ERR_ARGUMENT;
}

void lk_settings_reset(lk_sampler *s)
{
    for (int param = 0; param < LK_PARAMS; param++)
        s->state.params[param] = params[param].initial;
}

lk_status lk_settings_apply(lk_sampler *s)
{
    const double *values = s->state.params;
    lk_history_settings settings = {
        .window = lk_size_of(s, LK_PENALTY_WINDOW),
        .prompt_ignored = lk_size_of(s, LK_PROMPT_IGNORE_LENGTH),
        .counted[LK_REPEATS] = values[LK_REPETITION_PENALTY] != 1,
        .counted[LK_FREQUENCIES] =
            values[LK_FREQUENCY_PENALTY] != 0 || values[LK_PRESENCE_PENALTY] != 0,
        .prompt_counted[LK_REPEATS] = values[LK_REPETITION_COUNTS_PROMPT] != 0,
        .prompt_counted[LK_FREQUENCIES] = values[LK_FREQUENCY_COUNTS_PROMPT] != 0,
        .ngram_size = lk_size_of(s, LK_NO_REPEAT_NGRAM_SIZE),
        .dry = values[LK_DRY_MULTIPLIER] != 0,
        .logged[LK_MU] = values[LK_MIROSTAT] != 0,
        .logged[LK_MEAN_PROBABILITY] = values[LK_ADAPTIVE_TARGET] >= 0,
    };
    lk_status status = lk_history_reserve(&s->history, 0, &settings);
    if (status == LK_OK)
        status = lk_buffer_reserve(&s->probabilities, lk_probabilities_size(s));
    if (status != LK_OK)
        return status;
    lk_history_configure(&s->history, &settings);
    lk_document_set_ngram_size(&s->source, lk_size_of(s, LK_SOURCE_NGRAM_SIZE));
    return LK_OK;
}

static double as_stored(lk_param param, double value)
{
    bool is_penalty = param == LK_REPETITION_PENALTY || param == LK_FREQUENCY_PENALTY ||
                      param == LK_PRESENCE_PENALTY;
    return is_penalty ? (float)value : value;
}

lk_status lk_sampler_set(lk_sampler *s, lk_param param, double value)
{
    const lk_param_info *info = lk_param_describe(param);
    value = as_stored(param, value);
    if (!s || !info || isnan(value) || value < info->least || value > info->greatest ||
        (info->whole && value != floor(value)))
        return LK_ERR_ARGUMENT;
    double old = s->state.params[param];
    s->state.params[param] = value;
    lk_status status = lk_settings_apply(s);
    if (status != LK_OK)
        s->state.params[param] = old;
    return status;
}

lk_status lk_sampler_get(const lk_sampler *s, lk_param param, double *value)
{
    if (!s || !value || !lk_param_describe(param))
        return LK_ERR_ARGUMENT;
    *value = s->state.params[param];
    return LK_OK;
}
