/* The calls that give a sampler its lists, its dense bias, its order and the caller's stages. */
#include "sampler/sampler.h"

static lk_status make_room_for(lk_sampler *s, lk_list_name name, const lk_token_list *given)
{
    if (given->n == 0 || given->n > LK_MAX_HISTORY)
        return LK_OK;
    if (name == LK_LIST_SOURCE)
        return lk_document_reserve(&s->source, given->n);
    lk_history_settings needs = s->history.settings;
    needs.logged[LK_REASONED] |= name == LK_LIST_REASONING_START || name == LK_LIST_REASONING_END;
    return lk_history_reserve(&s->history, 0, &needs);
}

/* Stop tokens matter to a thought only in the prompt, which may have come before them. Later on,
 * reading anew would lose the count of a thought whose start was forgotten. */
static bool needs_rereading(const lk_sampler *s, lk_list_name name)
{
    if (name == LK_LIST_STOP_TOKENS)
        return s->history.full_length == s->history.prompt_length;
    return name == LK_LIST_REASONING_START || name == LK_LIST_REASONING_END ||
           name == LK_LIST_REASONING_OTHER_ENDS;
}

lk_status lk_sampler_set_list(lk_sampler *s, lk_list_name name, const lk_token_list *list)
{
    if (!s || !list || (unsigned)name >= LK_LISTS)
        return LK_ERR_ARGUMENT;
    lk_status status = make_room_for(s, name, list);
    if (status == LK_OK)
        status = lk_stored_set(&s->lists[name], name, list, s->vocab);
    if (status != LK_OK)
        return status;
    if (name == LK_LIST_SOURCE)
        lk_document_assign(&s->source, list->tokens, list->n, s->vocab,
                           lk_size_of(s, LK_SOURCE_NGRAM_SIZE));
    else if (name == LK_LIST_FORCED_TOKENS)
        s->state.forced_from = (int64_t)lk_output_length(s);
    else if (needs_rereading(s, name))
        lk_reasoning_reread(s);
    return LK_OK;
}

lk_token_list lk_list_of(const lk_sampler *s, lk_list_name name)
{
    const lk_stored_list *stored = &s->lists[name];
    if (name == LK_LIST_SOURCE && s->source.text.length)
        return (lk_token_list){.tokens = s->source.text.slots, .n = s->source.text.length};
    if (stored->n)
        return (lk_token_list){stored->tokens.data, stored->n, stored->lengths.data,
                               stored->values.data};
    /* Any pointer but NULL tells the list that allows no token from one that is not set. */
    return (lk_token_list){.tokens = lk_index_of(stored)};
}

lk_status lk_sampler_get_list(const lk_sampler *s, lk_list_name name, lk_token_list *list)
{
    if (!s || !list || (unsigned)name >= LK_LISTS)
        return LK_ERR_ARGUMENT;
    *list = lk_list_of(s, name);
    return LK_OK;
}

lk_status lk_sampler_set_bias(lk_sampler *s, const int32_t *ids, const float *bias, size_t n)
{
    return lk_sampler_set_list(s, LK_LIST_BIAS, &(lk_token_list){ids, n, .values = bias});
}

lk_status lk_sampler_set_allowed(lk_sampler *s, const int32_t *ids, size_t n)
{
    return lk_sampler_set_list(s, LK_LIST_ALLOWED_IDS, &(lk_token_list){ids, .n = n});
}

lk_status lk_sampler_set_stop_tokens(lk_sampler *s, const int32_t *ids, size_t n)
{
    return lk_sampler_set_list(s, LK_LIST_STOP_TOKENS, &(lk_token_list){ids, .n = n});
}

lk_status lk_sampler_set_source(lk_sampler *s, const int32_t *tokens, size_t n)
{
    return lk_sampler_set_list(s, LK_LIST_SOURCE, &(lk_token_list){tokens, .n = n});
}

lk_status lk_sampler_set_banned_sequences(lk_sampler *s, const int32_t *tokens,
                                          const size_t *lengths, size_t n)
{
    return lk_sampler_set_list(s, LK_LIST_BANNED_SEQUENCES,
                               &(lk_token_list){tokens, n, .lengths = lengths});
}

lk_status lk_sampler_set_dry_breakers(lk_sampler *s, const int32_t *tokens, const size_t *lengths,
                                      size_t n)
{
    return lk_sampler_set_list(s, LK_LIST_DRY_BREAKERS,
                               &(lk_token_list){tokens, n, .lengths = lengths});
}

lk_status lk_sampler_set_dense_bias(lk_sampler *s, const float *bias)
{
    if (!s)
        return LK_ERR_ARGUMENT;
    s->state.dense_bias = bias;
    return LK_OK;
}

lk_status lk_sampler_set_order(lk_sampler *s, const lk_stage *stages, size_t n)
{
    if (!s || (!stages && n) || n > LK_STAGES)
        return LK_ERR_ARGUMENT;
    uint8_t places[LK_STAGES] = {0};
    for (size_t i = 0; i < n; i++) {
        if ((unsigned)stages[i] >= LK_STAGES || places[stages[i]])
            return LK_ERR_ARGUMENT;
        places[stages[i]] = (uint8_t)(i + 1);
    }
    memcpy(s->state.listed_place, places, sizeof places);
    return LK_OK;
}

lk_status lk_store_custom(lk_sampler *s, const lk_custom_stage *given, int after)
{
    size_t i = 0;
    while (i < s->custom_count && strcmp(s->custom[i].name, given->name) != 0)
        i++;
    if (!given->run) {
        if (i < s->custom_count)
            memmove(s->custom + i, s->custom + i + 1, (--s->custom_count - i) * sizeof *s->custom);
        return LK_OK;
    }
    if (i == LK_MAX_CUSTOM_STAGES)
        return LK_ERR_ARGUMENT;
    lk_custom stage = {given->name,
                       given->run,
                       given->top_k,
                       after,
                       given->context_size > 0,
                       .context = given->context};
    if (stage.keeps_context)
        memcpy(stage.own_context, given->context, given->context_size);
    s->custom[i] = stage;
    s->custom_count = lk_greatest(s->custom_count, i + 1);
    return LK_OK;
}
