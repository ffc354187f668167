/* Laying a sampler's bans over the row. */
#include "sampler/step.h"

static void ban(void *context, int32_t token)
{
    lk_step *step = context;
    lk_view_ban(&step->view, step->ws, token);
}

static void ban_ngrams(lk_step *step, const lk_ngrams *ngrams, const lk_text *indexed,
                       const char *name)
{
    const lk_history *history = &step->s->history;
    if (ngrams->n == 0)
        return;
    lk_ngrams_complete(ngrams, indexed, &history->text, ban, step);
    lk_step_report(step, LK_PHASE_BAN, name);
}

static void ban_sequences(lk_step *step)
{
    const lk_trie *banned = lk_list_of(step->s, LK_BANNED_SEQUENCES);
    if (!banned)
        return;
    lk_trie_complete(banned, &step->s->history.text, ban, step);
    lk_step_report(step, LK_PHASE_BAN, "banned_sequences");
}

static void ban_early_stops(lk_step *step)
{
    const lk_history *history = &step->s->history;
    const lk_buffer *stored = &step->s->lists[LK_STOP_TOKENS];
    if (stored->size == 0 ||
        history->full_length - history->full_prompt_length >= lk_size_of(step->s, LK_MIN_TOKENS))
        return;
    for (size_t i = 0; i < stored->size / sizeof(int32_t); i++)
        ban(step, ((const int32_t *)stored->data)[i]);
    lk_step_report(step, LK_PHASE_BAN, "min_tokens");
}

void lk_step_ban(lk_step *step)
{
    const lk_sampler *s = step->s;
    step->view = step->row;
    lk_step_report(step, LK_PHASE_START, "raw");
    if (step->row.shown)
        lk_step_report(step, LK_PHASE_BAN, "bitmask");
    if (s->lists[LK_ALLOWED].size) {
        lk_view_allow_only(&step->view, step->ws, s->lists[LK_ALLOWED].data);
        lk_step_report(step, LK_PHASE_BAN, "allowed_ids");
    }
    if (step->yielded)
        return;
    ban_ngrams(step, &s->history.ngrams, &s->history.text, "no_repeat_ngram_size");
    ban_ngrams(step, &s->source.ngrams, &s->source.text, "source_ngram_size");
    ban_sequences(step);
    ban_early_stops(step);
}
