/* Reasoning: when a thought starts and ends, and how its budgets bring it to an end. */
#include "sampler/sampler.h"

typedef struct {
    double length; /* in tokens; -1 outside a thought */
    size_t said;   /* of the message and then the end marker, since the budget was spent */
} thought;

#define NO_THOUGHT ((thought){-1, 0})

/* The history logs one double for each token, so `said` is kept as the length's fraction. */
#define SAID_UNIT (1.0 / (double)(2 * LK_MAX_MARKER))

static double packed(thought t)
{
    return t.length + (double)t.said * SAID_UNIT;
}

static thought unpacked(double value)
{
    return (thought){floor(value), (size_t)((value - floor(value)) / SAID_UNIT)};
}

bool lk_reasoning_could_be(double value)
{
    return value == -1 || (value >= 0 && value < 0x1p53 && packed(unpacked(value)) == value);
}

static thought present_thought(const lk_sampler *s)
{
    return lk_tracks_reasoning(s) ? unpacked(s->state.learnt.values[LK_REASONED]) : NO_THOUGHT;
}

bool lk_sampler_in_reasoning(const lk_sampler *s)
{
    return s && present_thought(s).length >= 0;
}

/* Whether a budget is on, and the thought has reached it. */
static bool has_spent(const lk_sampler *s, lk_param budget, thought t)
{
    return lk_param_of(s, budget) >= 0 && t.length >= lk_param_of(s, budget);
}

/* The next token of the message and then the end marker. Both may have been replaced meanwhile. */
static int32_t next_to_say(const lk_sampler *s, size_t said)
{
    const lk_stored_list *message = &s->lists[LK_LIST_REASONING_MESSAGE],
                         *end = &s->lists[LK_LIST_REASONING_END];
    return said < message->n ? lk_tokens_in(message)[said]
                             : lk_tokens_in(end)[lk_least(said - message->n, end->n - 1)];
}

/* ---- Following the history ---- */

/* Whether one of a list's sequences, of at most `longest` tokens, ends before position `end`. */
static bool marker_before(const lk_sampler *s, lk_list_name name, size_t end, double longest)
{
    const lk_stored_list *list = &s->lists[name];
    const bool several = lk_list_has_lengths(name);
    const size_t *lengths = several ? list->lengths.data : &list->n;
    const int32_t *tokens = lk_tokens_in(list);
    for (size_t i = 0; i < (several ? list->n : 1); tokens += lengths[i++])
        if ((double)lengths[i] <= longest &&
            lk_text_has_before(&s->history.text, end, tokens, lengths[i]))
            return true;
    return false;
}

static thought lengthened(const lk_sampler *s, thought t, size_t position)
{
    const size_t words = s->lists[LK_LIST_REASONING_MESSAGE].n;
    if (words == 0 || !has_spent(s, LK_REASONING_BUDGET, t))
        t.said = 0;
    else if (lk_token_at(&s->history.text, position) == next_to_say(s, t.said))
        t.said++;
    else /* the message goes on after a token that came between, but a marker must be whole */
        t.said = lk_least(t.said, words);
    t.length++;
    /* An end is made of the thought's own tokens, not of the start marker's. */
    const bool ended = t.said >= words + s->lists[LK_LIST_REASONING_END].n ||
                       marker_before(s, LK_LIST_REASONING_END, position + 1, t.length) ||
                       marker_before(s, LK_LIST_REASONING_OTHER_ENDS, position + 1, t.length);
    return ended ? NO_THOUGHT : t;
}

static bool is_stop(const lk_sampler *s, size_t position)
{
    const int32_t token = lk_token_at(&s->history.text, position);
    return token >= 0 && lk_set_has(&s->lists[LK_LIST_STOP_TOKENS], token);
}

double lk_reasoning_next(const lk_sampler *s, double value, size_t position)
{
    const bool in_prompt = position < s->history.prompt_length;
    thought t = unpacked(value);
    /* A prompt may hold an earlier turn that was cut off in mid-thought, so there a stop token ends
     * a thought and a start marker begins another. In the output that would let a model renew its
     * own budget. A stop token of the output therefore counts only once a prompt follows it. */
    if (t.length > 0 && in_prompt && position > 0 && is_stop(s, position - 1))
        t = NO_THOUGHT;
    if (t.length >= 0) {
        t = lengthened(s, t, position);
        if (t.length < 0 || !in_prompt)
            return packed(t);
        if (is_stop(s, position))
            t = NO_THOUGHT;
    }
    return marker_before(s, LK_LIST_REASONING_START, position + 1, INFINITY) ? 0 : packed(t);
}

void lk_reasoning_reread(lk_sampler *s)
{
    lk_history *history = &s->history;
    double *log = history->logs[LK_REASONED], value = -1;
    for (size_t position = 0; log && position < history->text.length; position++) {
        log[lk_slot_of(&history->text, position)] = lk_tracks_reasoning(s) ? value : NAN;
        value = lk_tracks_reasoning(s) ? lk_reasoning_next(s, value, position) : value;
    }
    s->state.learnt.values[LK_REASONED] = value;
}

/* ---- Bringing a thought to an end ---- */

/* How much of the end marker the thought already ends with. */
static size_t end_so_far(const lk_sampler *s, thought t)
{
    const lk_stored_list *end = &s->lists[LK_LIST_REASONING_END];
    const lk_text *text = &s->history.text;
    size_t n = (size_t)fmin((double)end->n - 1, t.length);
    while (n > 0 && !lk_text_has_before(text, text->length, lk_tokens_in(end), n))
        n--;
    return n;
}

/* The end marker's first `done` tokens may have broken the loop that they are there for. */
static bool has_looped(const lk_sampler *s, thought t, size_t done)
{
    for (size_t back = 0; back <= done; back++) {
        size_t period = lk_loop_before(s, s->history.text.length - back);
        if (period && (double)(period * lk_size_of(s, LK_LOOP_COUNT) + back) <= t.length)
            return true;
    }
    return false;
}

/* The end of a thought waits for the end of a UTF-8 character, but not once it has begun, as its
 * own tokens may be fragments of characters. */
static bool may_close(const lk_sampler *s, size_t done)
{
    return done > 0 || !lk_awaits_character(s);
}

lk_forcing lk_reasoning_forcing(const lk_sampler *s)
{
    const thought t = present_thought(s);
    const bool spent = has_spent(s, LK_REASONING_BUDGET, t);
    if (t.length < 0 || (!spent && lk_param_of(s, LK_LOOP_ENDS_REASONING) == 0))
        return (lk_forcing){0};
    const size_t words = s->lists[LK_LIST_REASONING_MESSAGE].n;
    const bool with_message = spent && words > 0;
    const size_t done = with_message ? t.said : end_so_far(s, t);
    if ((!spent && !has_looped(s, t, done)) || !may_close(s, done))
        return (lk_forcing){0};
    return (lk_forcing){spent ? "reasoning_budget" : "loop",
                        next_to_say(s, with_message ? done : words + done)};
}

lk_token_bias lk_reasoning_bias(const lk_sampler *s)
{
    const double soft = lk_param_of(s, LK_REASONING_SOFT_BUDGET),
                 hard = lk_param_of(s, LK_REASONING_BUDGET);
    const thought t = soft < 0 ? NO_THOUGHT : present_thought(s);
    if (!has_spent(s, LK_REASONING_SOFT_BUDGET, t))
        return (lk_token_bias){0};
    const size_t done = end_so_far(s, t);
    if (!may_close(s, done))
        return (lk_token_bias){0};
    const double ramp = fmax(hard < 0 ? soft : hard - soft, 1);
    return (lk_token_bias){
        lk_tokens_in(&s->lists[LK_LIST_REASONING_END])[done],
        (float)(lk_param_of(s, LK_REASONING_SOFT_BIAS) * (t.length - soft + 1) / ramp)};
}
