/* Control of long generations: loops, and the tokens that a step is forced to give. All of it is
 * read from the history, and so follows every change of that. */
#include "sampler/sampler.h"

/* The least period with which the output before position `end` ends in a loop, or 0. */
static size_t loop_before(const lk_sampler *s, size_t end)
{
    const lk_text *text = &s->history.text;
    const size_t copies = lk_size_of(s, LK_LOOP_COUNT), start = s->history.prompt_length;
    if (copies < 2 || end < start)
        return 0;
    const size_t longest = lk_least(lk_size_of(s, LK_LOOP_MAX_PERIOD), (end - start) / copies);
    for (size_t period = lk_size_of(s, LK_LOOP_MIN_PERIOD); period <= longest;) {
        size_t matched = 0, needed = (copies - 1) * period;
        while (matched < needed && lk_token_at(text, end - 1 - matched) ==
                                       lk_token_at(text, end - 1 - matched - period))
            matched++;
        if (matched == needed)
            return period;
        /* A loop with a period up to `matched` would share a divisor with this one, by Fine and
         * Wilf's theorem, and so have been found just now. Skipping those keeps the cost linear. */
        period = lk_greatest(period, matched) + 1;
    }
    return 0;
}

size_t lk_sampler_loop(const lk_sampler *s)
{
    return s ? loop_before(s, s->history.text.length) : 0;
}

/* How much of the end marker the reasoning already ends with. */
static size_t end_so_far(const lk_sampler *s, double reasoned)
{
    const lk_stored_list *end = &s->lists[LK_LIST_REASONING_END];
    const lk_text *text = &s->history.text;
    size_t n = (size_t)fmin((double)end->n - 1, reasoned);
    while (n > 0 && !lk_text_has_before(text, text->length, lk_tokens_in(end), n))
        n--;
    return n;
}

static lk_forcing end_of_reasoning(const lk_sampler *s)
{
    const double reasoned = s->state.learnt.values[LK_REASONED];
    const double budget = lk_param_of(s, LK_REASONING_BUDGET);
    const bool spent = budget >= 0 && reasoned >= budget;
    if (reasoned < 0 || !lk_tracks_reasoning(s) ||
        (!spent && lk_param_of(s, LK_LOOP_ENDS_REASONING) == 0))
        return (lk_forcing){0};
    const size_t done = end_so_far(s, reasoned);
    lk_forcing forcing = {spent ? "reasoning_budget" : NULL,
                          lk_tokens_in(&s->lists[LK_LIST_REASONING_END])[done]};
    /* The end marker's first tokens have broken the loop that they are there for. */
    for (size_t back = 0; back <= done && !forcing.cause; back++) {
        size_t period = loop_before(s, s->history.text.length - back);
        if (period && (double)(period * lk_size_of(s, LK_LOOP_COUNT) + back) <= reasoned)
            forcing.cause = "loop";
    }
    return forcing;
}

lk_forcing lk_forcing_of(const lk_sampler *s)
{
    const lk_stored_list *queue = &s->lists[LK_LIST_FORCED_TOKENS],
                         *last = &s->lists[LK_LIST_LAST_TOKENS];
    const uint64_t output = lk_output_length(s), place = output - (uint64_t)s->state.forced_from;
    const double left = lk_param_of(s, LK_LENGTH_LIMIT) - (double)output;
    if (left > 0 && left <= (double)last->n)
        return (lk_forcing){"length_limit", lk_tokens_in(last)[last->n - (size_t)left]};
    if (place < queue->n)
        return (lk_forcing){"forced_tokens", lk_tokens_in(queue)[place]};
    return end_of_reasoning(s);
}
