/* Seeded rows and samplers, the same on every platform. Make one choice a statement: C leaves the
 * order of a call's arguments open. */
#ifndef INPUTS_H
#define INPUTS_H

#include <logitkit/methods.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PICK(array) ((array)[below(COUNT(array))])
#define MUST(call) must(call, #call)

/* A sized struct, followed by bytes that a later library must neither read nor write. */
#define FENCED(type, name)       \
    struct {                     \
        type it;                 \
        unsigned char fence[64]; \
    } name;                      \
    memset(name.fence, 0xa5, sizeof name.fence)

enum { MOST_VOCAB = 128256, FAVOURITES = 12 };

static uint64_t choices;

static inline void must(lk_status status, const char *call)
{
    if (status != LK_OK) {
        printf("%s: %s\n", call, lk_status_string(status));
        exit(EXIT_FAILURE);
    }
}

static inline void check_fence(const unsigned char fence[64])
{
    for (size_t i = 0; i < 64; i++)
        if (fence[i] != 0xa5)
            must(LK_ERR_ARGUMENT, "a write past a struct");
}

static inline size_t below(size_t bound)
{
    choices = choices * 6364136223846793005U + 1442695040888963407U;
    return (size_t)((choices >> 32) * bound >> 32);
}

static inline bool one_in(size_t n)
{
    return below(n) == 0;
}

/* Starts a line of the transcript, whose choices depend on no other line. */
static inline void start_case(const char *kind, size_t number)
{
    choices = number * 0x9e3779b97f4a7c15U + (unsigned char)kind[0];
    printf("%s %zu:", kind, number);
}

static inline size_t choose_vocab(void)
{
    static const size_t sizes[] = {1, 2, 7, 64, 257, 1000, 2049, 5000, 9001, 32000, 50257};
    return one_in(16) ? MOST_VOCAB : PICK(sizes);
}

/* Rows and histories share a few likely tokens, so that penalties, n-grams and DRY bite. */
static inline int32_t favourite(size_t vocab)
{
    return (int32_t)(below(FAVOURITES) * 7919 % vocab);
}

static inline int32_t choose_token(size_t vocab)
{
    return one_in(4) ? (int32_t)below(vocab) : favourite(vocab);
}

static inline void choose_tokens(int32_t *tokens, size_t n, size_t vocab)
{
    for (size_t i = 0; i < n; i++)
        tokens[i] = i >= 5 && !one_in(3) ? tokens[i - 5] : choose_token(vocab);
}

/* Nearly -log2 of a uniform number, which makes a power law of the ranks. Exact as a float. */
static inline float heavy_tail(void)
{
    int whole = __builtin_ctz((unsigned)below(1 << 20) | 1 << 20);
    return (float)whole + (float)below(4096) / 4096;
}

/* Truncates. The logits here are 0, infinite or normal in every type. */
static inline void store(void *logits, lk_dtype dtype, size_t id, float logit)
{
    uint32_t bits;
    memcpy(&bits, &logit, sizeof bits);
    uint32_t half = logit == 0 ? 0 : isinf(logit) ? 0x7c00 : ((bits >> 13) - (112 << 10)) & 0x7fff;
    if (dtype == LK_F32)
        ((float *)logits)[id] = logit;
    else
        ((uint16_t *)logits)[id] =
            (uint16_t)(dtype == LK_BF16 ? bits >> 16 : (bits >> 16 & 0x8000) | half);
}

/* From flat to peaked, at times with ties and bans. */
static inline void choose_logits(void *logits, lk_dtype dtype, size_t vocab)
{
    static const float slopes[] = {0.25f, 0.5f, 0.75f, 1, 2};
    float slope = PICK(slopes);
    bool ties = one_in(5), bans = one_in(6);
    for (size_t id = 0; id < vocab; id++) {
        float logit = heavy_tail();
        logit = (ties ? (float)(int)logit : logit) * slope - 6;
        store(logits, dtype, id, bans && one_in(3) ? -INFINITY : logit);
    }
    float top = (float)(31 - __builtin_clz((unsigned)vocab));
    for (size_t i = 0; i < FAVOURITES; i++) {
        size_t id = (size_t)favourite(vocab);
        store(logits, dtype, id, (top + heavy_tail()) * slope - 6);
    }
}

/* It allows about 3%, half or 97% of the tokens. */
static inline void choose_bitmask(uint32_t *words, size_t count)
{
    size_t kind = below(3);
    for (size_t i = 0; i < count; i++) {
        uint32_t bit = 1U << below(32);
        words[i] = kind == 0 ? bit : kind == 1 ? ~bit : (uint32_t)below(UINT32_MAX);
    }
}

typedef struct {
    float logits[MOST_VOCAB];
    uint32_t allowed[MOST_VOCAB / 32];
} row_memory;

static inline lk_row choose_row(row_memory *memory, size_t vocab)
{
    lk_row row = {.logits = memory->logits, .count = vocab};
    row.dtype = one_in(2) ? LK_F32 : (lk_dtype)below(3);
    choose_logits(memory->logits, row.dtype, vocab);
    if (one_in(5)) {
        row.allowed = memory->allowed;
        row.allowed_words = (vocab + 31) / 32;
        choose_bitmask(memory->allowed, row.allowed_words);
    }
    return row;
}

static inline void choose_setting(lk_sampler *s, size_t rarity, size_t index)
{
    static const struct {
        lk_param param;
        size_t rarity;
        double values[4];
    } settings[] = {{LK_TEMPERATURE, 1, {0, 0.7, 0.8, 1.5}},
                    {LK_TOP_K, 1, {5, 40, 300, 3000}},
                    {LK_TOP_P, 1, {0.5, 0.9, 0.95, 0.999}},
                    {LK_TOP_P_JOINT, 4, {1, 1, 1, 0}},
                    {LK_MIN_P, 2, {0.001, 0.02, 0.05, 0.3}},
                    {LK_MIN_KEEP, 4, {2, 3, 10, 100}},
                    {LK_REPETITION_PENALTY, 2, {0.8, 1.1, 1.3, 2}},
                    {LK_FREQUENCY_PENALTY, 2, {-0.2, 0.1, 0.3, 1}},
                    {LK_PRESENCE_PENALTY, 2, {-0.5, 0.2, 1, 2}},
                    {LK_PENALTY_WINDOW, 2, {-1, 0, 4, 64}},
                    {LK_REPETITION_COUNTS_PROMPT, 4, {0, 0, 1, 1}},
                    {LK_FREQUENCY_COUNTS_PROMPT, 4, {0, 0, 1, 1}},
                    {LK_PROMPT_IGNORE_LENGTH, 6, {1, 3, 20, 500}},
                    {LK_SKIP_NAN, 6, {1, 1, 1, 0}},
                    {LK_NO_REPEAT_NGRAM_SIZE, 3, {1, 2, 3, 4}},
                    {LK_SOURCE_NGRAM_SIZE, 2, {1, 2, 2, 3}},
                    {LK_MIN_TOKENS, 2, {1, 3, 6, 100}},
                    {LK_BANS_YIELD, 3, {1, 1, 1, 0}},
                    {LK_DRY_MULTIPLIER, 2, {0.3, 0.8, 2, 5}},
                    {LK_DRY_BASE, 2, {1, 1.1, 1.75, 3}},
                    {LK_DRY_ALLOWED_LENGTH, 1, {1, 1, 1, 3}},
                    {LK_DRY_WINDOW, 3, {-1, 8, 30, 200}},
                    {LK_TYPICAL_P, 4, {0.2, 0.5, 0.9, 0.99}},
                    {LK_TOP_N_SIGMA, 5, {0.5, 1, 3, 6}},
                    {LK_EPSILON_CUTOFF, 5, {1e-5, 3e-4, 0.01, 0.2}},
                    {LK_ETA_CUTOFF, 5, {1e-5, 3e-4, 0.01, 0.2}},
                    {LK_XTC_PROBABILITY, 4, {0.3, 0.5, 1, 1}},
                    {LK_XTC_THRESHOLD, 2, {0.001, 0.01, 0.05, 0.2}},
                    {LK_DYNATEMP_RANGE, 5, {0.1, 0.3, 0.5, 1}},
                    {LK_DYNATEMP_EXPONENT, 2, {0.5, 1, 2, 3}},
                    {LK_MIROSTAT, 6, {2, 2, 2, 2}},
                    {LK_MIROSTAT_TAU, 2, {2, 3, 5, 8}},
                    {LK_MIROSTAT_ETA, 2, {0.05, 0.1, 0.5, 1}}};
    if (rarity == 0 || one_in(rarity * settings[index].rarity))
        MUST(lk_sampler_set(s, settings[index].param, PICK(settings[index].values)));
}

static inline void choose_order(lk_sampler *s)
{
    lk_stage order[LK_STAGE_XTC + 1] = {0};
    for (size_t i = 0; i < COUNT(order); i++) {
        size_t place = below(i + 1);
        order[i] = order[place];
        order[place] = (lk_stage)i;
    }
    MUST(lk_sampler_set_order(s, order, 1 + below(COUNT(order))));
}

static inline void choose_lists(lk_sampler *s, size_t vocab)
{
    static const float biases[] = {-INFINITY, -3, -0.5f, 0.25f, 2, 9};
    static const size_t lengths[] = {2, 1, 3, 2, 2, 4};
    int32_t tokens[200];
    float bias[8];
    for (size_t list = 0; list < 6; list++) {
        if (!one_in(list == 1 ? 6 : 3))
            continue;
        choose_tokens(tokens, COUNT(tokens), vocab);
        for (size_t i = 0; i < COUNT(bias); i++)
            bias[i] = PICK(biases);
        MUST(list == 0   ? lk_sampler_set_bias(s, tokens, bias, COUNT(bias))
             : list == 1 ? lk_sampler_set_allowed(s, tokens, COUNT(tokens))
             : list == 2 ? lk_sampler_set_stop_tokens(s, tokens, 3)
             : list == 3 ? lk_sampler_set_source(s, tokens, 60)
             : list == 4 ? lk_sampler_set_banned_sequences(s, tokens, lengths, COUNT(lengths))
                         : lk_sampler_set_dry_breakers(s, tokens, lengths, 2));
    }
}

/* From hardly any setting to half of them, with a prompt that may hold padding. */
static inline lk_sampler *choose_sampler(size_t vocab)
{
    static const char *const presets[] = {"transformers",  "vllm",    "llama.cpp",  "llama.cpp",
                                          "tool-call",     "json",    "code",       "story",
                                          "query-rewrite", "support", "brainstorm", "vllm"};
    static const size_t rarities[] = {1, 2, 2, 4, 12}, lengths[] = {0, 1, 9, 70, 3000};
    static int32_t prompt[3000];
    lk_sampler *s;
    MUST(lk_sampler_create(vocab, choices, &s));
    if (one_in(2))
        MUST(lk_sampler_preset(s, PICK(presets)));
    size_t rarity = PICK(rarities);
    for (size_t index = 0; index <= LK_MIROSTAT_ETA; index++)
        choose_setting(s, rarity, index);
    if (one_in(4))
        choose_order(s);
    if (one_in(2))
        choose_lists(s, vocab);
    size_t length = PICK(lengths);
    choose_tokens(prompt, length, vocab);
    if (length > 1 && one_in(4))
        prompt[below(length)] = -1;
    MUST(lk_sampler_prompt(s, prompt, length));
    return s;
}

/* Prints a failure as its number, which is as stable as a token. */
static inline bool worked(lk_status status)
{
    if (status != LK_OK)
        printf(" !%d", (int)status);
    return status == LK_OK;
}

static inline void print_ids(const int32_t *ids, size_t n)
{
    for (size_t i = 0; i < n; i++)
        printf("%c%d", i ? ',' : '=', ids[i]);
}

#endif
