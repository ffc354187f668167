/* Control of long generations: loops, and the tokens that a step is forced to give. All of it is
 * read from the history, and so follows every change of that. */
#include "sampler/sampler.h"

/* Most periods fail within this many tokens, and are never hashed. */
#define COMPARED_FIRST ((size_t)16)

/* The hash of the `length` tokens before some position, read backwards. */
typedef struct {
    size_t length;
    uint32_t hash, base, power; /* the base to the power of the length */
} tail_hash;

static void lengthen_tail(tail_hash *tail, const lk_text *text, size_t end, size_t length)
{
    while (tail->length < length) {
        const int32_t token = lk_token_at(text, end - ++tail->length);
        tail->hash = lk_hash_mul_add(tail->hash, tail->base, (uint32_t)token);
        tail->power = lk_hash_mul_add(tail->power, tail->base, 0);
    }
}

/* After "aaaaaab aaa" every period all but matches, and comparing each would be quadratic. A loop
 * is one block and then the others, which are also its last tokens but for one block. So three
 * hashes test a period, and they only grow from one period to the next. */
size_t lk_loop_before(const lk_sampler *s, size_t end)
{
    const lk_text *text = &s->history.text;
    const size_t copies = lk_size_of(s, LK_LOOP_COUNT), start = s->history.prompt_length;
    if (copies < 2 || end < start)
        return 0;
    const size_t longest = lk_least(lk_size_of(s, LK_LOOP_MAX_PERIOD), (end - start) / copies);
    tail_hash one = {.base = lk_hash_base(text), .power = 1}, others = one, all = one;
    for (size_t period = lk_size_of(s, LK_LOOP_MIN_PERIOD); period <= longest; period++) {
        const size_t repeated = (copies - 1) * period;
        if (!lk_text_matches(text, end, text, end - period, lk_least(repeated, COMPARED_FIRST)))
            continue;
        lengthen_tail(&one, text, end, period);
        lengthen_tail(&others, text, end, repeated);
        lengthen_tail(&all, text, end, period + repeated);
        if (all.hash == lk_hash_mul_add(one.hash, others.power, others.hash) &&
            lk_text_matches(text, end, text, end - period, repeated))
            return period;
    }
    return 0;
}

size_t lk_sampler_loop(const lk_sampler *s)
{
    return s ? lk_loop_before(s, s->history.text.length) : 0;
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
    return lk_reasoning_forcing(s);
}
