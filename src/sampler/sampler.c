/* A sampler's life, history and random numbers. */
#include "sampler/sampler.h"

#include "sampler/philox.h"

#include <float.h>
#include <stdlib.h>

#define PURPOSE_BITS 8

static void start_position(lk_sampler *s)
{
    s->state.draws = 0;
    s->state.drawn = -1;
}

lk_status lk_sampler_create(size_t vocab, uint64_t seed, lk_sampler **out)
{
    if (!out || vocab < 1 || vocab > LK_MAX_VOCAB)
        return LK_ERR_ARGUMENT;
    lk_sampler *s = calloc(1, sizeof *s);
    if (!s || lk_history_init(&s->history, vocab) != LK_OK) {
        free(s);
        return LK_ERR_MEMORY;
    }
    s->vocab = vocab;
    s->state.seed = seed;
    lk_sampler_reset(s);
    *out = s;
    return LK_OK;
}

void lk_sampler_destroy(lk_sampler *s)
{
    if (!s)
        return;
    for (int list = 0; list < LK_LISTS; list++)
        free(s->lists[list].data);
    lk_history_free(&s->history);
    lk_document_free(&s->source);
    lk_workspace_destroy(s->own_workspace);
    free(s);
}

lk_status lk_sampler_reset(lk_sampler *s)
{
    if (!s)
        return LK_ERR_ARGUMENT;
    for (int list = 0; list < LK_LISTS; list++)
        s->lists[list].size = 0;
    lk_document_assign(&s->source, NULL, 0, s->vocab, 0);
    lk_history_rewind(&s->history, s->history.text.length);
    s->history.full_length = s->history.full_prompt_length = 0;
    s->state.backtracks = 0;
    s->state.mu = LK_MU_UNSET;
    s->state.last_edit.apply = NULL;
    start_position(s);
    lk_settings_reset(s);
    return lk_settings_apply(s);
}

static lk_status reserve_for_copy(lk_sampler *to, const lk_sampler *from)
{
    /* A log of mu outlives mirostat being turned off, for a later rewind. */
    lk_history_settings needs = from->history.settings;
    needs.mirostat = from->history.old_mu != NULL;
    size_t capacity = lk_history_capacity_for(&to->history, from->history.text.length);
    lk_status status = lk_history_reserve(&to->history, capacity, &needs);
    if (status == LK_OK)
        status = lk_document_reserve(&to->source, from->source.text.length);
    for (int list = 0; list < LK_LISTS && status == LK_OK; list++)
        status = lk_buffer_reserve(&to->lists[list], from->lists[list].size);
    return status;
}

lk_status lk_sampler_copy(lk_sampler *to, const lk_sampler *from)
{
    if (!to || !from || to->vocab != from->vocab)
        return LK_ERR_ARGUMENT;
    if (to == from)
        return LK_OK;
    lk_status status = reserve_for_copy(to, from);
    if (status != LK_OK)
        return status;
    to->state = from->state;
    lk_history_copy(&to->history, &from->history);
    lk_document_assign(&to->source, from->source.text.slots, from->source.text.length, to->vocab,
                       from->source.ngrams.n);
    for (int list = 0; list < LK_LISTS; list++) {
        to->lists[list].size = from->lists[list].size;
        if (from->lists[list].size)
            memcpy(to->lists[list].data, from->lists[list].data, from->lists[list].size);
    }
    return LK_OK;
}

lk_status lk_sampler_clone(const lk_sampler *s, lk_sampler **out)
{
    if (!s || !out)
        return LK_ERR_ARGUMENT;
    lk_sampler *clone = NULL;
    lk_status status = lk_sampler_create(s->vocab, 0, &clone);
    if (status == LK_OK)
        status = lk_sampler_copy(clone, s);
    if (status == LK_OK)
        *out = clone;
    else
        lk_sampler_destroy(clone);
    return status;
}

size_t lk_sampler_vocab(const lk_sampler *s)
{
    return s ? s->vocab : 0;
}

lk_status lk_sampler_seed(lk_sampler *s, uint64_t seed, uint32_t stream)
{
    if (!s)
        return LK_ERR_ARGUMENT;
    s->state.seed = seed;
    s->state.stream = stream;
    s->state.draws = 0;
    s->state.backtracks = 0;
    return LK_OK;
}

double lk_uniform(const lk_sampler *s, lk_purpose purpose)
{
    /* XTC's coin ignores the draws, so that every call at a position sees the same survivors. */
    uint32_t draws = purpose == LK_FOR_XTC ? 0 : s->state.draws;
    uint64_t position = s->history.full_length, backtracks = s->state.backtracks;
    uint32_t words[4] = {s->state.stream, (uint32_t)position, draws,
                         (uint32_t)backtracks << PURPOSE_BITS | purpose};
    /* What no longer fits the counter moves the key, so that no number ever comes round again. */
    uint64_t overflow = position >> 32 | backtracks >> (32 - PURPOSE_BITS) << 32;
    lk_philox(words, s->state.seed + overflow * 0x9e3779b97f4a7c15U);
    return (double)(((uint64_t)words[0] << 32 | words[1]) >> 11) * 0x1p-53;
}

static double finite_double(double x)
{
    return fmax(-DBL_MAX, fmin(x, DBL_MAX));
}

double lk_mu_of(const lk_sampler *s)
{
    return s->state.mu == LK_MU_UNSET ? finite_double(2 * lk_param_of(s, LK_MIROSTAT_TAU))
                                      : s->state.mu;
}

lk_status lk_sampler_get_mu(const lk_sampler *s, double *mu)
{
    if (!s || !mu)
        return LK_ERR_ARGUMENT;
    *mu = lk_mu_of(s);
    return LK_OK;
}

lk_status lk_sampler_set_mu(lk_sampler *s, double mu)
{
    if (!s || !isfinite(mu))
        return LK_ERR_ARGUMENT;
    s->state.mu = mu;
    return LK_OK;
}

static void learn_mu(lk_sampler *s, size_t position)
{
    double error = s->state.surprise - lk_param_of(s, LK_MIROSTAT_TAU);
    s->history.old_mu[lk_slot_of(&s->history.text, position)] = s->state.mu;
    s->state.mu = finite_double(lk_mu_of(s) - lk_param_of(s, LK_MIROSTAT_ETA) * error);
}

lk_status lk_sampler_reserve(lk_sampler *s, size_t tokens)
{
    if (!s || tokens > LK_MAX_HISTORY)
        return LK_ERR_ARGUMENT;
    return lk_history_reserve(&s->history, lk_history_lasting_capacity(tokens),
                              &s->history.settings);
}

lk_status lk_sampler_prompt(lk_sampler *s, const int32_t *tokens, size_t n)
{
    if (!s || (!tokens && n))
        return LK_ERR_ARGUMENT;
    lk_status status = lk_history_make_room(&s->history, n);
    if (status != LK_OK)
        return status;
    lk_history_append(&s->history, tokens, n, true);
    if (n)
        start_position(s);
    return LK_OK;
}

lk_status lk_sampler_accept_n(lk_sampler *s, const int32_t *tokens, size_t n)
{
    if (!s || n > LK_MAX_HISTORY - s->history.text.length || !lk_ids_valid(tokens, n, s->vocab))
        return LK_ERR_ARGUMENT;
    lk_status status = lk_history_make_room(&s->history, n);
    if (status != LK_OK || n == 0)
        return status;
    lk_history_append(&s->history, tokens, n, false);
    if (s->history.settings.mirostat && tokens[0] == s->state.drawn)
        learn_mu(s, s->history.text.length - n);
    start_position(s);
    return LK_OK;
}

lk_status lk_sampler_accept(lk_sampler *s, int32_t token)
{
    return lk_sampler_accept_n(s, &token, 1);
}

lk_status lk_sampler_rewind(lk_sampler *s, size_t n)
{
    if (!s || n > s->history.text.length)
        return LK_ERR_ARGUMENT;
    const double *old_mu = s->history.old_mu;
    for (size_t back = 1; old_mu && back <= n; back++) {
        double old = old_mu[lk_slot_of(&s->history.text, s->history.text.length - back)];
        s->state.mu = isnan(old) ? s->state.mu : old;
    }
    lk_history_rewind(&s->history, n);
    if (n)
        start_position(s);
    return LK_OK;
}

lk_status lk_sampler_backtrack(lk_sampler *s, size_t n)
{
    lk_status status = lk_sampler_rewind(s, n);
    if (status == LK_OK)
        s->state.backtracks++;
    return status;
}

static bool holds(const lk_sampler *s, size_t start, size_t n)
{
    return s && start <= s->history.text.length && n <= s->history.text.length - start;
}

lk_status lk_sampler_forget(lk_sampler *s, size_t keep, size_t n)
{
    if (!holds(s, keep, n))
        return LK_ERR_ARGUMENT;
    lk_history_forget(&s->history, keep, n);
    return LK_OK;
}

lk_status lk_sampler_history(const lk_sampler *s, size_t start, size_t n, int32_t *tokens)
{
    if (!holds(s, start, n) || (!tokens && n))
        return LK_ERR_ARGUMENT;
    for (size_t i = 0; i < n; i++) {
        int32_t token = lk_token_at(&s->history.text, start + i);
        tokens[i] = token < 0 ? -1 : token;
    }
    return LK_OK;
}

size_t lk_sampler_prompt_length(const lk_sampler *s)
{
    return s ? s->history.prompt_length : 0;
}

size_t lk_sampler_length(const lk_sampler *s)
{
    return s ? s->history.text.length : 0;
}
