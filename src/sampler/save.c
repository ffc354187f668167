/* Writing a sampler as bytes, or as a digest of them. restore.c reads the bytes, and
 * docs/internals/architecture.md lists the fields. */
#include <logitkit/save.h>

#include "sampler/saved.h"

typedef struct {
    uint8_t *bytes; /* NULL only measures */
    uint64_t size;
    bool digests;
    uint64_t digest;
} writer;

static void put32(writer *w, uint64_t value)
{
    if (w->bytes)
        lk_put32(w->bytes + w->size, (uint32_t)value);
    w->size += 4;
    if (w->digests)
        w->digest += lk_mix(w->size << 32 | (uint32_t)value);
}

static void put64(writer *w, uint64_t value)
{
    put32(w, value);
    put32(w, value >> 32);
}

static void put_double(writer *w, double value)
{
    uint64_t bits = 0x7ff8000000000000U; /* platforms differ in the NaN that they make */
    if (!isnan(value))
        memcpy(&bits, &value, sizeof bits);
    put64(w, bits);
}

static void put_token(writer *w, int32_t token)
{
    put32(w, token < 0 ? UINT32_MAX : (uint32_t)token);
}

static void put_feedback(writer *w, lk_feedback feedback)
{
    if (feedback.token < 0)
        feedback = (lk_feedback){.token = -1};
    put_token(w, feedback.token);
    put32(w, (uint32_t)feedback.teaches);
    put_double(w, feedback.outcome);
}

static bool needs_appendix(const lk_sampler *s)
{
    return s->state.requested || s->state.learnt.scored.token >= 0;
}

/* What the bytes cannot hold, so that a restore can check that it is given the same again. */
static void put_outside(writer *w, const lk_sampler *s)
{
    const uint32_t flags = (s->state.seed_is_random ? LK_SAVED_RANDOM_SEED : 0) |
                           (needs_appendix(s) ? LK_SAVED_APPENDIX : 0);
    /* Neither flag changes a step, so processes that differ in them still agree. */
    put32(w, (s->state.dense_bias != NULL) | (w->digests ? 0 : flags));
    const uint64_t watermark = lk_watermark_bits(s);
    put64(w, watermark && s->state.watermark.diverges ? watermark | LK_SAVED_DIVERGES : watermark);
    put32(w, s->custom_count);
    for (size_t i = 0; i < s->custom_count; i++)
        put64(w, lk_fingerprint_of(&s->custom[i]));
}

static void put_list(writer *w, const lk_sampler *s, lk_list_name name)
{
    const lk_token_list list = lk_list_of(s, name);
    put32(w, list.tokens && list.n == 0 ? LK_SAVED_EMPTY : list.n);
    if (!list.tokens)
        return;
    size_t total = list.lengths ? 0 : list.n;
    for (size_t i = 0; list.lengths && i < list.n; total += list.lengths[i++])
        put32(w, list.lengths[i]);
    for (size_t i = 0; i < total; i++)
        put_token(w, list.tokens[i]);
    for (size_t i = 0; list.values && i < list.n; i++)
        put32(w, lk_bits(list.values[i]));
}

static void put_log(writer *w, const lk_history *history, int log)
{
    bool used = false;
    for (size_t position = 0; history->logs[log] && position < history->text.length; position++)
        used |= !isnan(lk_logged_at(history, log, position));
    put32(w, used);
    for (size_t position = 0; used && position < history->text.length; position++)
        put_double(w, lk_logged_at(history, log, position));
}

static void put_lengths(writer *w, const lk_sampler *s)
{
    const lk_history *history = &s->history;
    put32(w, history->text.length);
    put32(w, history->prompt_length);
    put64(w, history->full_length);
    put64(w, history->full_prompt_length);
    put64(w, s->lists[LK_LIST_FORCED_TOKENS].n ? (uint64_t)s->state.forced_from : 0);
}

static void put_history(writer *w, const lk_sampler *s)
{
    const lk_history *history = &s->history;
    const lk_learnt *learnt = &s->state.learnt;
    put_lengths(w, s);
    for (size_t position = 0; position < history->text.length; position++)
        put_token(w, lk_token_at(&history->text, position));
    for (int log = 0; log < LK_LOGS; log++) {
        put_double(w, learnt->values[log]);
        put_log(w, history, log);
    }
    put_feedback(w, learnt->drawn);
}

static void put_settings(writer *w, const lk_sampler *s)
{
    put32(w, s->vocab);
    put_outside(w, s);
    put64(w, s->state.seed);
    put32(w, s->state.stream);
    put32(w, s->state.draws);
    put64(w, s->state.backtracks);
    put64(w, s->state.watermark.used_until);
    put32(w, LK_PARAMS);
    for (int param = 0; param < LK_PARAMS; param++)
        put_double(w, s->state.params[param]);
    put32(w, LK_STAGES);
    for (int stage = 0; stage < LK_STAGES; stage++)
        put32(w, s->state.listed_place[stage]);
}

static void put_sampler(writer *w, const lk_sampler *s)
{
    w->size = LK_SEAL_SIZE;
    put_settings(w, s);
    put32(w, LK_LISTS);
    for (int name = 0; name < LK_LISTS; name++)
        put_list(w, s, (lk_list_name)name);
    put_history(w, s);
    if (needs_appendix(s)) {
        put_feedback(w, s->state.learnt.scored);
        put64(w, s->state.requested);
    }
    while (w->size % LK_SEALED_UNIT)
        put32(w, 0);
}

lk_status lk_sampler_save(const lk_sampler *s, void *bytes, size_t capacity, size_t *size)
{
    writer w = {0};
    if (!s || !size || (!bytes && capacity))
        return LK_ERR_ARGUMENT;
    put_sampler(&w, s);
    if ((size_t)w.size != w.size)
        return LK_ERR_MEMORY;
    if (bytes && capacity < w.size)
        return LK_ERR_ARGUMENT;
    *size = (size_t)w.size;
    if (bytes) {
        w.bytes = bytes;
        put_sampler(&w, s);
        lk_seal(&LK_SAMPLER_FORMAT, bytes, *size);
    }
    return LK_OK;
}

/* The logs are left out: they matter only after a rewind, which shows in the learnt values. */
uint64_t lk_sampler_digest(lk_sampler *s)
{
    writer w = {.digests = true};
    put_settings(&w, s);
    for (int name = 0; name < LK_LISTS; name++) {
        if (s->lists[name].digest == 0) {
            writer list = {.digests = true};
            put_list(&list, s, (lk_list_name)name);
            s->lists[name].digest = list.digest;
        }
        put64(&w, s->lists[name].digest);
    }
    put_lengths(&w, s);
    put64(&w, lk_digest_of(&s->history.digest, &s->history.text));
    for (int log = 0; log < LK_LOGS; log++)
        put_double(&w, s->state.learnt.values[log]);
    return w.digest;
}
