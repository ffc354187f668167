/* Reasoning runs from the end of a start marker to the end of the next end marker. */
#include "sampler/sampler.h"

static bool marker_ends_at(const lk_sampler *s, lk_list_name name, size_t position)
{
    const lk_stored_list *marker = &s->lists[name];
    return lk_text_has_before(&s->history.text, position + 1, lk_tokens_in(marker), marker->n);
}

double lk_reasoning_next(const lk_sampler *s, double count, size_t position)
{
    if (count < 0)
        return marker_ends_at(s, LK_LIST_REASONING_START, position) ? 0 : -1;
    /* The end marker is made of the reasoning's own tokens, not of the start marker's. */
    bool ended = count + 1 >= (double)s->lists[LK_LIST_REASONING_END].n &&
                 marker_ends_at(s, LK_LIST_REASONING_END, position);
    return ended ? -1 : count + 1;
}

void lk_reasoning_reread(lk_sampler *s)
{
    lk_history *history = &s->history;
    double *log = history->logs[LK_REASONED], count = -1;
    for (size_t position = 0; log && position < history->text.length; position++) {
        log[lk_slot_of(&history->text, position)] = lk_tracks_reasoning(s) ? count : NAN;
        count = lk_tracks_reasoning(s) ? lk_reasoning_next(s, count, position) : count;
    }
    s->state.learnt.values[LK_REASONED] = count;
}
