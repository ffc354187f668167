#include "support/oracle/thoughts.h"

#include <string.h>

enum { LONGEST_WAIT = 64 };

bool history_has_before(const model *m, size_t end, const int32_t *tokens, size_t n)
{
    return n <= end && memcmp(m->history + end - n, tokens, n * sizeof *tokens) == 0;
}

static bool is_spent(const reasoning *r, thought t)
{
    return r->param[LK_REASONING_BUDGET] >= 0 && (double)t.length >= r->param[LK_REASONING_BUDGET];
}

static int32_t closing_token(const reasoning *r, size_t said)
{
    const short_list *message = &r->lists[LK_LIST_REASONING_MESSAGE],
                     *end = &r->lists[LK_LIST_REASONING_END];
    if (said < message->n)
        return message->tokens[said];
    return end->tokens[said < message->n + end->n ? said - message->n : end->n - 1];
}

static bool has_ended(const reasoning *r, thought t, size_t end)
{
    const short_list *marker = &r->lists[LK_LIST_REASONING_END],
                     *others = &r->lists[LK_LIST_REASONING_OTHER_ENDS];
    bool ended = t.said >= r->lists[LK_LIST_REASONING_MESSAGE].n + marker->n;
    ended |=
        t.length >= (long)marker->n && history_has_before(r->m, end, marker->tokens, marker->n);
    const int32_t *other = others->tokens;
    for (size_t i = 0; i < others->n; other += others->lengths[i++])
        ended |= t.length >= (long)others->lengths[i] &&
                 history_has_before(r->m, end, other, others->lengths[i]);
    return ended;
}

static bool is_stop(const model *m, size_t position)
{
    bool found = false;
    for (size_t i = 0; i < m->stops.count; i++)
        found |= m->stops.ids[i] == m->history[position];
    return found;
}

thought thought_after(const reasoning *r, thought before, size_t position)
{
    const model *m = r->m;
    const short_list *start = &r->lists[LK_LIST_REASONING_START];
    const size_t words = r->lists[LK_LIST_REASONING_MESSAGE].n;
    const thought none = {-1, 0}, fresh = {0, 0};
    if (start->n == 0 || r->lists[LK_LIST_REASONING_END].n == 0)
        return none;
    const bool starts = history_has_before(m, position + 1, start->tokens, start->n);
    const bool opens_a_turn =
        position > 0 && position < m->prompt_length && is_stop(m, position - 1);
    if (before.length < 0 || (before.length > 0 && opens_a_turn))
        return starts ? fresh : none;

    thought after = {before.length + 1, 0};
    if (words && is_spent(r, before))
        after.said = m->history[position] == closing_token(r, before.said) ? before.said + 1
                     : before.said < words                                 ? before.said
                                                                           : words;
    if (has_ended(r, after, position + 1))
        return none;
    if (position >= m->prompt_length)
        return after;
    return starts ? fresh : is_stop(m, position) ? none : after;
}

size_t marker_begun(const reasoning *r, thought t)
{
    const short_list *end = &r->lists[LK_LIST_REASONING_END];
    size_t begun = 0;
    for (size_t n = 1; n < end->n && (long)n <= t.length; n++)
        begun = history_has_before(r->m, r->m->length, end->tokens, n) ? n : begun;
    return begun;
}

/* The bytes that a character still lacks after this one. */
static int lacking_after(int lacking, unsigned char byte)
{
    if (byte >> 6 == 2)
        return lacking > 0 ? lacking - 1 : 0;
    return byte >> 5 == 6 ? 1 : byte >> 4 == 14 ? 2 : byte >> 3 == 30 ? 3 : 0;
}

bool character_is_open(const reasoning *r)
{
    int lacking = 0, waited = 0;
    for (size_t at = 0; r->pieces && at < r->m->length; at++) {
        const int32_t token = r->m->history[at];
        for (const char *byte = model_has_id(r->m, token) ? r->pieces[token] : "?"; *byte; byte++)
            lacking = lacking_after(lacking, (unsigned char)*byte);
        waited = lacking ? waited + 1 : 0;
    }
    return waited > 0 && waited < LONGEST_WAIT;
}

int32_t budget_forces(const reasoning *r, thought t)
{
    if (!is_spent(r, t))
        return -1;
    const size_t done = r->lists[LK_LIST_REASONING_MESSAGE].n ? t.said : marker_begun(r, t);
    return done == 0 && character_is_open(r) ? -1 : closing_token(r, done);
}

float add_soft_bias(const reasoning *r, thought t, float *logits)
{
    const double soft = r->param[LK_REASONING_SOFT_BUDGET], hard = r->param[LK_REASONING_BUDGET];
    const size_t begun = marker_begun(r, t);
    if (soft < 0 || (double)t.length < soft || (begun == 0 && character_is_open(r)))
        return 0;
    const double full_at = hard < 0 ? 2 * soft : hard, tokens = full_at > soft ? full_at - soft : 1;
    const float bias =
        (float)(r->param[LK_REASONING_SOFT_BIAS] * ((double)t.length + 1 - soft) / tokens);
    logits[r->lists[LK_LIST_REASONING_END].tokens[begun]] += bias;
    return bias;
}
