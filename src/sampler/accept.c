/* The calls that change and read a sampler's history. */
#include "sampler/sampler.h"

static void start_position(lk_sampler *s)
{
    s->state.draws = 0;
    s->state.learnt.drawn.token = s->state.learnt.scored.token = -1;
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
    s->state.forced_from -= (int64_t)lk_output_length(s); /* the queue goes on where it is */
    lk_history_append(&s->history, tokens, n, true);
    lk_learning_append(s, n, true);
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
    lk_learning_append(s, n, false);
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
    lk_learning_rewind(s, n);
    lk_history_rewind(&s->history, n);
    if (n)
        start_position(s);
    return LK_OK;
}

lk_status lk_sampler_backtrack(lk_sampler *s, size_t n)
{
    const uint64_t drawn_until = s ? s->history.full_length + (s->state.draws > 0) : 0;
    lk_status status = lk_sampler_rewind(s, n);
    if (status != LK_OK)
        return status;
    s->state.backtracks++;
    if (s->state.watermark.choose && s->state.watermark.used_until < drawn_until)
        s->state.watermark.used_until = drawn_until;
    return LK_OK;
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
