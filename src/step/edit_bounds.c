/* What the edits can do to tokens that a step does not hold. */
#include "step/edits.h"

static bool penalties_may_raise(const lk_step *step)
{
    lk_penalties all = lk_penalties_of(step->s);
    /* Moving to the origin and back may round upwards. */
    return all.repetition < 1 || all.frequency < 0 || all.presence < 0 || step->options.origin != 0;
}

bool lk_step_edits_keep_order(const lk_step *step)
{
    return lk_stop_decay(step->s) == 0;
}

size_t lk_step_lowered_tokens(const lk_step *step)
{
    const lk_sampler *s = step->s;
    bool may_raise = s->lists[LK_LIST_BIAS].raises || s->lists[LK_LIST_SEQUENCE_BIAS].raises ||
                     s->state.dense_bias || lk_source_penalty(s) < 1 || lk_stop_decay(s) > 0 ||
                     penalties_may_raise(step);
    return may_raise ? SIZE_MAX : s->lists[LK_LIST_BIAS].n + s->history.counts.n;
}

/* The greatest of `bound` and of the values whose ids are not listed. */
static float unlisted_maximum(const lk_list *listed, const int32_t *ids, const float *values,
                              size_t n, float bound)
{
    for (size_t i = 0; i < n; i++)
        if (values[i] > bound && lk_find_id(listed->ids, listed->n, ids[i]) == listed->n)
            bound = values[i];
    return bound;
}

static float greatest_dense_bias(const lk_step *step, const lk_list *listed, lk_scratch scratch)
{
    const size_t vocab = step->s->vocab;
    uint32_t *unlisted = lk_take(&scratch, lk_words(vocab));
    memset(unlisted, 0xff, lk_words(vocab) * sizeof *unlisted);
    for (size_t i = 0; i < listed->n; i++)
        lk_clear_bit(unlisted, (size_t)listed->ids[i]);
    return step->row.kernels->scan(step->s->state.dense_bias, LK_F32, unlisted, vocab,
                                   lk_take(&scratch, lk_div_up(vocab, LK_BLOCK)));
}

typedef struct {
    const lk_list *listed;
    float bound;
} rising_bound;

/* One token may be the ending of several sequences, so their biases add up. */
static void raise_by_ending(void *context, int32_t token, float bias)
{
    rising_bound *r = context;
    if (bias > 0 && lk_find_id(r->listed->ids, r->listed->n, token) == r->listed->n)
        r->bound = lk_biased(r->bound, bias);
}

static bool has_unlisted(const lk_stored_list *set, const lk_list *listed)
{
    size_t found = 0;
    for (size_t i = 0; i < listed->n; i++)
        found += lk_set_has(set, listed->ids[i]);
    return found < set->n;
}

/* A great decay lifts a logit the more, the further below 0 it was, so nothing bounds it. A small
 * one keeps order but for rounding. */
static float decayed_bound(const lk_step *step, float share, float bound)
{
    if (share > 0.5f)
        return INFINITY;
    float edited = lk_map_about_origin(step, lk_decayed, share, bound);
    return edited + (fabsf(edited) + fabsf(step->options.origin)) * 0x1p-20f;
}

/* Each edit in turn is given the bound so far, for each of its tokens. DRY only lowers. */
float lk_step_edited_bound(const lk_step *step, const lk_list *listed, float bound,
                           lk_scratch scratch)
{
    const lk_sampler *s = step->s;
    const lk_kernels *kernels = step->row.kernels;
    const lk_counts *counts = &s->history.counts;
    float *edited = lk_take(&scratch, lk_greatest(s->lists[LK_LIST_BIAS].n, counts->n));
    if (s->lists[LK_LIST_BIAS].raises) {
        kernels->fill(bound, s->lists[LK_LIST_BIAS].n, edited);
        kernels->add_bias(edited, s->lists[LK_LIST_BIAS].values.data, s->lists[LK_LIST_BIAS].n,
                          edited);
        bound = unlisted_maximum(listed, s->lists[LK_LIST_BIAS].tokens.data, edited,
                                 s->lists[LK_LIST_BIAS].n, bound);
    }
    if (s->lists[LK_LIST_SEQUENCE_BIAS].raises) {
        rising_bound rising = {listed, bound};
        lk_trie_complete(lk_index_of(&s->lists[LK_LIST_SEQUENCE_BIAS]), &s->history.text,
                         raise_by_ending, &rising);
        bound = rising.bound;
    }
    if (s->state.dense_bias)
        bound = lk_biased(bound, greatest_dense_bias(step, listed, scratch));
    if (lk_source_penalty(s) != 1 && has_unlisted(&s->lists[LK_LIST_SOURCE], listed))
        bound = lk_max(lk_map_about_origin(step, lk_repeated, lk_source_penalty(s), bound), bound);
    if (penalties_may_raise(step)) {
        lk_penalties all = lk_penalties_of(s);
        kernels->fill(bound, counts->n, edited);
        lk_penalize_counted(step, &all, edited);
        bound = unlisted_maximum(listed, counts->ids, edited, counts->n, bound);
    }
    if (lk_stop_decay(s) != 0 && isfinite(bound) &&
        has_unlisted(&s->lists[LK_LIST_STOP_TOKENS], listed))
        bound = lk_max(decayed_bound(step, lk_stop_decay(s), bound), bound);
    return bound;
}
