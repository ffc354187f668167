#include "support/oracle/edits.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "support/runner.h"

const char *const edit_names[EDIT_COUNT] = {
    "bitmask",    "allowed_ids", "no_repeat_ngram_size", "source_ngram_size",  "banned_sequences",
    "min_tokens", "bias",        "repetition_penalty",   "frequency_presence", "dry",
};

static float saturate(float value)
{
    return fmaxf(-FLT_MAX, fminf(value, FLT_MAX));
}

static bool same_token(const model *m, int32_t a, int32_t b)
{
    return a == b && model_has_id(m, a);
}

/* Whether the n tokens are the last of the history's first `end`. */
static bool ends_with(const model *m, size_t end, const int32_t *tokens, size_t n)
{
    if (n > end)
        return false;
    for (size_t i = 0; i < n; i++)
        if (!same_token(m, m->history[end - n + i], tokens[i]))
            return false;
    return true;
}

static size_t window_start(const model *m, double window)
{
    return window < 0 || window >= (double)m->length ? 0 : m->length - (size_t)window;
}

static void ban_others(const model *m, float *logits)
{
    bool *allowed = allocate(m->vocab, sizeof *allowed);
    for (size_t i = 0; i < m->allowed.count; i++)
        allowed[m->allowed.ids[i]] = true;
    for (size_t id = 0; id < m->vocab; id++)
        if (m->restricted && !allowed[id])
            logits[id] = -INFINITY;
    free(allowed);
}

static void ban_completion(const model *m, const int32_t *sequence, size_t n, float *logits)
{
    if (model_has_id(m, sequence[n - 1]) && ends_with(m, m->length, sequence, n - 1))
        logits[sequence[n - 1]] = -INFINITY;
}

static void ban_ngrams(const model *m, const int32_t *text, size_t length, double n, float *logits)
{
    if (n == 0 || n > (double)length)
        return;
    for (size_t start = 0; start + (size_t)n <= length; start++)
        ban_completion(m, text + start, (size_t)n, logits);
}

static void ban_sequences(const model *m, float *logits)
{
    const int32_t *sequence = m->banned.tokens;
    for (size_t i = 0; i < m->banned.count; sequence += m->banned.lengths[i++])
        ban_completion(m, sequence, m->banned.lengths[i], logits);
}

static void ban_stop_tokens(const model *m, float *logits)
{
    if ((double)m->output < m->param[LK_MIN_TOKENS])
        for (size_t i = 0; i < m->stops.count; i++)
            logits[m->stops.ids[i]] = -INFINITY;
}

static float add_bias(float logit, float bias)
{
    if (logit == -INFINITY || bias == -INFINITY)
        return -INFINITY;
    return isfinite(logit) && isfinite(bias) ? saturate(logit + bias) : logit + bias;
}

static void edit_bias(const model *m, float *logits)
{
    float *sums = allocate(m->vocab, sizeof *sums);
    for (size_t i = 0; i < m->biased.count; i++)
        sums[m->biased.ids[i]] = add_bias(sums[m->biased.ids[i]], m->bias[i]);
    for (size_t id = 0; id < m->vocab; id++)
        logits[id] = add_bias(logits[id], sums[id]);
    free(sums);
}

float oracle_repetition(float logit, float penalty)
{
    return isfinite(logit) ? saturate(logit > 0 ? logit / penalty : logit * penalty) : logit;
}

float oracle_frequency_presence(float logit, uint32_t count, float frequency, float presence)
{
    float penalty = saturate(saturate((float)count * frequency) + presence);
    return isfinite(logit) ? saturate(logit - penalty) : logit;
}

static uint32_t *count_tokens(const model *m, lk_param counts_prompt)
{
    uint32_t *counts = allocate(m->vocab, sizeof *counts);
    for (size_t at = window_start(m, m->param[LK_PENALTY_WINDOW]); at < m->length; at++) {
        bool counted = at >= m->prompt_length || (m->param[counts_prompt] != 0 &&
                                                  (double)at >= m->param[LK_PROMPT_IGNORE_LENGTH]);
        if (counted && model_has_id(m, m->history[at]))
            counts[m->history[at]]++;
    }
    return counts;
}

static void edit_repetition(const model *m, float *logits)
{
    uint32_t *counts = count_tokens(m, LK_REPETITION_COUNTS_PROMPT);
    for (size_t id = 0; id < m->vocab; id++)
        if (counts[id] > 0)
            logits[id] = oracle_repetition(logits[id], (float)m->param[LK_REPETITION_PENALTY]);
    free(counts);
}

static void edit_frequency_presence(const model *m, float *logits)
{
    uint32_t *counts = count_tokens(m, LK_FREQUENCY_COUNTS_PROMPT);
    for (size_t id = 0; id < m->vocab; id++)
        if (counts[id] > 0)
            logits[id] = oracle_frequency_presence(logits[id], counts[id],
                                                   (float)m->param[LK_FREQUENCY_PENALTY],
                                                   (float)m->param[LK_PRESENCE_PENALTY]);
    free(counts);
}

static size_t tokens_since_breaker(const model *m)
{
    for (size_t end = m->length; end > 0; end--) {
        const int32_t *breaker = m->breakers.tokens;
        for (size_t i = 0; i < m->breakers.count; breaker += m->breakers.lengths[i++])
            if (ends_with(m, end, breaker, m->breakers.lengths[i]))
                return m->length - end;
    }
    return m->length;
}

/* For each token, the longest suffix of the window that it has followed before. */
static size_t *longest_matches(const model *m)
{
    size_t *longest = allocate(m->vocab, sizeof *longest);
    size_t start = window_start(m, m->param[LK_DRY_WINDOW]);
    size_t cap = tokens_since_breaker(m);
    for (size_t at = start; at < m->length; at++) {
        size_t n = 0;
        while (n < cap && n < at - start &&
               same_token(m, m->history[at - 1 - n], m->history[m->length - 1 - n]))
            n++;
        if (model_has_id(m, m->history[at]) && n > longest[m->history[at]])
            longest[m->history[at]] = n;
    }
    const int32_t *breaker = m->breakers.tokens;
    for (size_t i = 0; i < m->breakers.count; breaker += m->breakers.lengths[i++])
        if (m->breakers.lengths[i] == 1)
            longest[*breaker] = 0;
    return longest;
}

static void edit_dry(const model *m, float *logits)
{
    if (m->param[LK_DRY_MULTIPLIER] == 0)
        return;
    size_t *longest = longest_matches(m);
    for (size_t id = 0; id < m->vocab; id++) {
        double excess = (double)longest[id] - m->param[LK_DRY_ALLOWED_LENGTH];
        if (excess < 0 || !isfinite(logits[id]))
            continue;
        double penalty = m->param[LK_DRY_MULTIPLIER] * pow(m->param[LK_DRY_BASE], excess);
        logits[id] = saturate(logits[id] - (float)fmin(penalty, FLT_MAX));
    }
    free(longest);
}

void oracle_edit(const model *m, const lk_row *row, edit_kind kind, bool lifted, float *logits)
{
    if (lifted && kind >= BAN_HISTORY_NGRAMS && kind <= BAN_MIN_TOKENS)
        return;
    switch (kind) {
    case BAN_BITMASK:
        for (size_t id = 0; id < m->vocab; id++)
            logits[id] = row_allows(row, id) ? logits[id] : -INFINITY;
        break;
    case BAN_ALLOWED_IDS:
        ban_others(m, logits);
        break;
    case BAN_HISTORY_NGRAMS:
        ban_ngrams(m, m->history, m->length, m->param[LK_NO_REPEAT_NGRAM_SIZE], logits);
        break;
    case BAN_SOURCE_NGRAMS:
        ban_ngrams(m, m->source.ids, m->source.count, m->param[LK_SOURCE_NGRAM_SIZE], logits);
        break;
    case BAN_SEQUENCES:
        ban_sequences(m, logits);
        break;
    case BAN_MIN_TOKENS:
        ban_stop_tokens(m, logits);
        break;
    case EDIT_BIAS:
        edit_bias(m, logits);
        break;
    case EDIT_REPETITION:
        edit_repetition(m, logits);
        break;
    case EDIT_FREQUENCY_PRESENCE:
        edit_frequency_presence(m, logits);
        break;
    default:
        edit_dry(m, logits);
    }
}

lk_status oracle_judge(const float *logits, size_t count)
{
    lk_status status = LK_ERR_EMPTY;
    for (size_t id = 0; id < count; id++) {
        if (isnan(logits[id]))
            return LK_ERR_NAN;
        if (logits[id] > -INFINITY)
            status = LK_OK;
    }
    return status;
}

static lk_status edit_all(const model *m, const test_row *t, bool lifted, float *logits)
{
    for (size_t id = 0; id < m->vocab; id++)
        logits[id] = isnan(t->values[id]) && m->param[LK_SKIP_NAN] != 0 ? -INFINITY : t->values[id];
    for (int kind = 0; kind < EDIT_COUNT; kind++)
        oracle_edit(m, &t->row, (edit_kind)kind, lifted, logits);
    return oracle_judge(logits, m->vocab);
}

lk_status oracle_edited(const model *m, const test_row *t, float *logits, bool *lifted)
{
    lk_status status = edit_all(m, t, false, logits);
    *lifted = status == LK_ERR_EMPTY && m->param[LK_BANS_YIELD] != 0;
    return *lifted ? edit_all(m, t, true, logits) : status;
}
