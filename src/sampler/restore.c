/* Reading a saved sampler. Anyone can compute a checksum, so every field is checked as a caller's
 * argument would be: most of them by the very calls that set them. */
#include <logitkit/save.h>

#include "sampler/saved.h"

#include <stdlib.h>

/* After a failure it reads zeros, so only the end needs to look at the status. */
typedef struct {
    const uint8_t *next, *end;
    lk_status status;
} reader;

static bool require(reader *r, bool holds, lk_status otherwise)
{
    if (!holds && r->status == LK_OK)
        r->status = otherwise;
    return r->status == LK_OK;
}

/* A saved value that a setter refuses means that the bytes are damaged. */
static bool must(reader *r, lk_status status)
{
    return require(r, status == LK_OK, status == LK_ERR_MEMORY ? status : LK_ERR_DAMAGED);
}

static bool has_words(reader *r, uint64_t n)
{
    return require(r, n <= (size_t)(r->end - r->next) / 4, LK_ERR_DAMAGED);
}

static uint32_t get32(reader *r)
{
    return has_words(r, 1) ? lk_get32((r->next += 4) - 4) : 0;
}

static uint64_t get64(reader *r)
{
    uint64_t low = get32(r);
    return low | (uint64_t)get32(r) << 32;
}

static double get_double(reader *r)
{
    uint64_t bits = get64(r);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A later release may have more parameters, stages or lists, and an earlier one fewer. */
static size_t get_count(reader *r, size_t known)
{
    size_t count = get32(r);
    return require(r, count <= known, LK_ERR_VERSION) ? count : 0;
}

/* n words, as int32_t or float, for the caller to free. */
static void *get_words(reader *r, uint64_t n)
{
    char *words = has_words(r, n) ? malloc((size_t)n * 4 + 1) : NULL;
    if (!require(r, words != NULL, LK_ERR_MEMORY))
        n = 0;
    for (size_t i = 0; i < n; i++)
        memcpy(words + 4 * i, &(uint32_t){get32(r)}, 4);
    return words;
}

/* Checks that `given` has what the bytes cannot hold, and passes that on. Returns the flags. */
static uint32_t get_outside(reader *r, const lk_sampler *given, lk_sampler *s)
{
    const uint32_t flags = get32(r), adopted = LK_SAVED_RANDOM_SEED | LK_SAVED_APPENDIX;
    require(r, (flags & ~adopted) <= 1, LK_ERR_VERSION); /* a flag of a later release */
    require(r, (flags & ~adopted) == (given->state.dense_bias != NULL), LK_ERR_MISMATCH);
    const uint64_t watermark = get64(r);
    require(r, (watermark & ~LK_SAVED_DIVERGES) == lk_watermark_bits(given), LK_ERR_MISMATCH);
    require(r, get32(r) == given->custom_count, LK_ERR_MISMATCH);
    for (size_t i = 0; i < given->custom_count; i++)
        require(r, get64(r) == lk_fingerprint_of(&given->custom[i]), LK_ERR_MISMATCH);
    s->state.dense_bias = given->state.dense_bias;
    s->state.seed_is_random = flags & LK_SAVED_RANDOM_SEED;
    s->state.watermark = given->state.watermark;
    s->state.watermark.diverges = watermark & LK_SAVED_DIVERGES;
    s->custom_count = given->custom_count;
    memcpy(s->custom, given->custom, sizeof s->custom);
    return flags;
}

static void get_order(reader *r, lk_sampler *s)
{
    lk_stage listed[LK_STAGES];
    size_t n = 0;
    for (size_t i = 0; i < LK_STAGES; i++)
        listed[i] = (lk_stage)LK_STAGES; /* which is refused, if a place stays empty */
    for (size_t stage = 0, count = get_count(r, LK_STAGES); stage < count; stage++) {
        size_t place = get32(r);
        if (place && require(r, place <= LK_STAGES, LK_ERR_DAMAGED)) {
            listed[place - 1] = (lk_stage)stage;
            n++;
        }
    }
    must(r, lk_sampler_set_order(s, listed, n));
}

static void get_list(reader *r, lk_sampler *s, lk_list_name name)
{
    const size_t n = get32(r);
    if (n == LK_SAVED_EMPTY && require(r, name == LK_LIST_ALLOWED_IDS, LK_ERR_DAMAGED))
        must(r, lk_sampler_set_allowed(s, &(int32_t){0}, 0));
    if (n == 0 || n == LK_SAVED_EMPTY || !has_words(r, n))
        return;
    const bool has_lengths = lk_list_has_lengths(name);
    size_t *lengths = has_lengths ? calloc(n, sizeof *lengths) : NULL;
    require(r, lengths || !has_lengths, LK_ERR_MEMORY);
    uint64_t total = has_lengths ? 0 : n;
    for (size_t i = 0; lengths && i < n; i++)
        total += lengths[i] = get32(r);
    int32_t *tokens = get_words(r, total);
    float *values = lk_list_has_values(name) ? get_words(r, n) : NULL;
    if (r->status == LK_OK)
        must(r, lk_sampler_set_list(s, name, &(lk_token_list){tokens, n, lengths, values}));
    free(lengths);
    free(tokens);
    free(values);
}

static bool could_be_learnt(int log, double value)
{
    if (log == LK_REASONED)
        return lk_reasoning_could_be(value);
    return value == INFINITY || (log == LK_MU ? isfinite(value) : value >= 0 && value <= 2);
}

static void get_log(reader *r, lk_sampler *s, int log)
{
    lk_history *history = &s->history;
    s->state.learnt.values[log] = get_double(r);
    require(r, could_be_learnt(log, s->state.learnt.values[log]), LK_ERR_DAMAGED);
    lk_history_settings needs = history->settings;
    needs.logged[log] = get32(r);
    if (!needs.logged[log] || !has_words(r, 2 * (uint64_t)history->text.length) ||
        !must(r, lk_history_reserve(history, 0, &needs)))
        return;
    for (size_t slot = 0; slot < history->text.length; slot++) {
        double old = history->logs[log][slot] = get_double(r);
        require(r, isnan(old) || could_be_learnt(log, old), LK_ERR_DAMAGED);
    }
}

static lk_feedback get_feedback(reader *r, size_t vocab)
{
    lk_feedback read = {.token = (int32_t)get32(r)};
    read.teaches = (int32_t)get32(r);
    read.outcome = get_double(r);
    const bool fits = isfinite(read.outcome) &&
                      (read.teaches == LK_MU || read.teaches == LK_MEAN_PROBABILITY) &&
                      could_be_learnt(read.teaches, read.outcome);
    require(r, fits && read.token >= -1 && read.token < (int64_t)vocab, LK_ERR_DAMAGED);
    return read;
}

static void get_history(reader *r, lk_sampler *s)
{
    const size_t length = get32(r), prompt = get32(r);
    const uint64_t full = get64(r), full_prompt = get64(r), forced_from = get64(r);
    const uint64_t most = (uint64_t)1 << 62;
    int32_t *tokens = get_words(r, length);
    if (require(r,
                prompt <= length && length <= full && full_prompt <= full && full < most &&
                    forced_from + most < 2 * most,
                LK_ERR_DAMAGED) &&
        must(r, lk_sampler_prompt(s, tokens, prompt)))
        must(r, lk_sampler_accept_n(s, tokens + prompt, length - prompt));
    free(tokens);
    s->history.full_length = full;
    s->history.full_prompt_length = full_prompt;
    s->state.forced_from = (int64_t)forced_from;
    for (int log = 0; log < LK_LOGS; log++)
        get_log(r, s, log);
    s->state.learnt.drawn = get_feedback(r, s->vocab);
}

static void get_sampler(reader *r, const lk_sampler *given, lk_sampler *s)
{
    const uint32_t flags = get_outside(r, given, s);
    s->state.seed = get64(r);
    s->state.stream = get32(r);
    const uint32_t draws = get32(r);
    s->state.backtracks = get64(r);
    s->state.watermark.used_until = get64(r);
    for (size_t param = 0, count = get_count(r, LK_PARAMS); param < count; param++)
        must(r, lk_sampler_set(s, (lk_param)param, get_double(r)));
    get_order(r, s);
    for (size_t name = 0, count = get_count(r, LK_LISTS); name < count; name++)
        get_list(r, s, (lk_list_name)name);
    get_history(r, s);
    s->state.draws = draws;
    if (flags & LK_SAVED_APPENDIX) {
        s->state.learnt.scored = get_feedback(r, s->vocab);
        s->state.requested = get64(r);
        require(r, s->state.requested >> (LK_PARAMS - 1) <= 1, LK_ERR_DAMAGED);
    }
    require(r, (size_t)(r->end - r->next) < LK_SEALED_UNIT, LK_ERR_DAMAGED);
}

/* Reads up to the end of the vocabulary. */
static reader open_saved(const uint8_t *bytes, size_t size, size_t *vocab)
{
    reader r = {.status = bytes || !size ? lk_check_seal(&LK_SAMPLER_FORMAT, bytes, size)
                                         : LK_ERR_ARGUMENT};
    if (r.status == LK_OK)
        r = (reader){bytes + LK_SEAL_SIZE, bytes + size, LK_OK};
    *vocab = get32(&r);
    require(&r, *vocab >= 1 && *vocab <= LK_MAX_VOCAB, LK_ERR_DAMAGED);
    return r;
}

lk_status lk_saved_vocab(const void *bytes, size_t size, size_t *vocab)
{
    size_t found;
    lk_status status = vocab ? open_saved(bytes, size, &found).status : LK_ERR_ARGUMENT;
    if (status == LK_OK)
        *vocab = found;
    return status;
}

/* It is built beside `s`, so that a failure loses nothing. */
lk_status lk_sampler_restore(lk_sampler *s, const void *bytes, size_t size)
{
    size_t vocab;
    if (!s)
        return LK_ERR_ARGUMENT;
    reader r = open_saved(bytes, size, &vocab);
    require(&r, vocab == s->vocab, LK_ERR_MISMATCH);
    lk_sampler *restored = NULL;
    if (r.status == LK_OK && must(&r, lk_sampler_create(vocab, 0, &restored)))
        get_sampler(&r, s, restored);
    if (r.status == LK_OK)
        r.status = lk_sampler_copy(s, restored);
    lk_sampler_destroy(restored);
    return r.status;
}
