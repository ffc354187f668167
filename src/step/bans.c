/* A sampler's bans, on the tokens that a step holds. */
#include "step/state.h"

static void ban(void *context, int32_t token)
{
    lk_step *step = context;
    size_t index = step->in_list ? lk_find_id(step->list.ids, step->list.n, token) : 0;
    if (!step->in_list)
        lk_view_ban(&step->view, &step->ws->view, token);
    if (step->in_list && index < step->list.n)
        step->list.logits[index] = -INFINITY;
    else
        step->rest.touched++;
}

static bool is_allowed(const lk_view *row, const uint32_t *allowed_ids, size_t id)
{
    return id < row->count && lk_view_is_live(row, id) && (!allowed_ids || lk_bit(allowed_ids, id));
}

/* The bitmask and the allowed ids. A view has its bitmask from the start. */
static void ban_disallowed(lk_step *step, lk_scratch scratch)
{
    const uint32_t *allowed_ids = lk_index_of(&step->s->lists[LK_LIST_ALLOWED_IDS]);
    if (!step->row.live && !allowed_ids)
        return;
    step->rest.touched += step->s->vocab;
    if (step->in_list) {
        for (size_t i = 0; i < step->list.n; i++)
            if (!is_allowed(&step->row, allowed_ids, (size_t)step->list.ids[i]))
                step->list.logits[i] = -INFINITY;
        return;
    }
    if (step->row.live)
        lk_step_report(step, LK_PHASE_BAN, "bitmask", scratch);
    if (allowed_ids) {
        lk_view_allow_only(&step->view, &step->ws->view, allowed_ids);
        lk_step_report(step, LK_PHASE_BAN, "allowed_ids", scratch);
    }
}

bool lk_step_allows_others(const lk_step *step, const lk_list *listed)
{
    const lk_view *row = &step->row;
    const uint32_t *allowed_ids = lk_index_of(&step->s->lists[LK_LIST_ALLOWED_IDS]);
    /* The loop ends at the first such token, which comes early under all but the tightest
     * grammar. */
    for (size_t word = 0; word < lk_words(row->count); word++) {
        uint32_t bits = (row->live ? row->live[word] : UINT32_MAX) &
                        (allowed_ids ? allowed_ids[word] : UINT32_MAX);
        for (; bits; bits &= bits - 1) {
            size_t id = word * 32 + (size_t)lk_lowest_bit(bits);
            if (id < row->count && lk_find_id(listed->ids, listed->n, (int32_t)id) == listed->n)
                return true;
        }
    }
    return false;
}

static void ban_ngrams(lk_step *step, const lk_ngrams *ngrams, const lk_text *indexed,
                       const char *name, lk_scratch scratch)
{
    if (ngrams->n == 0)
        return;
    lk_ngrams_complete(ngrams, indexed, &step->s->history.text, ban, step);
    lk_step_report(step, LK_PHASE_BAN, name, scratch);
}

static void ban_ending(void *context, int32_t token, float value)
{
    (void)value;
    ban(context, token);
}

static void ban_sequences(lk_step *step, lk_scratch scratch)
{
    const lk_trie *banned = lk_index_of(&step->s->lists[LK_LIST_BANNED_SEQUENCES]);
    if (!banned)
        return;
    lk_trie_complete(banned, &step->s->history.text, ban_ending, step);
    lk_step_report(step, LK_PHASE_BAN, "banned_sequences", scratch);
}

/* Bans a set while the output is shorter than `length`. */
static void ban_early(lk_step *step, lk_list_name set, double length, const char *name,
                      lk_scratch scratch)
{
    const lk_stored_list *list = &step->s->lists[set];
    if (list->n == 0 || (double)lk_output_length(step->s) >= length)
        return;
    for (size_t i = 0; i < list->n; i++)
        ban(step, lk_tokens_in(list)[i]);
    lk_step_report(step, LK_PHASE_BAN, name, scratch);
}

void lk_step_ban(lk_step *step, lk_scratch scratch)
{
    const lk_sampler *s = step->s;
    ban_disallowed(step, scratch);
    if (step->yielded)
        return;
    ban_ngrams(step, &s->history.ngrams, &s->history.text, "no_repeat_ngram_size", scratch);
    ban_ngrams(step, &s->source.ngrams, &s->source.text, "source_ngram_size", scratch);
    ban_sequences(step, scratch);
    ban_early(step, LK_LIST_STOP_TOKENS, lk_param_of(s, LK_MIN_TOKENS), "min_tokens", scratch);
    ban_early(step, LK_LIST_BEGIN_SUPPRESS_TOKENS, 1, "begin_suppress_tokens", scratch);
}
