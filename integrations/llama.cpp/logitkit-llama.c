#include "logitkit-llama.h"

#include <math.h>
#include <stdlib.h>

/* llama.h has no version number, so llama_sampler_copy is inferred from the session format that
 * came with it. The assertion catches a wrong guess: without it, llama_sampler_i has ten functions.
 */
#if LLAMA_SESSION_VERSION >= 11 && !defined(LK_LLAMA_HAS_COPY)
#define LK_LLAMA_HAS_COPY
#endif
#ifndef LK_LLAMA_HAS_COPY
_Static_assert(sizeof(struct llama_sampler_i) < 12 * sizeof(void (*)(void)),
               "this llama.cpp seems to have llama_sampler_copy: define LK_LLAMA_HAS_COPY");
#endif

static lk_row row_of_list(const lk_sparse *list, size_t vocab)
{
    return (lk_row){.logits = list, .count = vocab, .dtype = LK_SPARSE};
}

/* Ids past the sampler's vocabulary are padding, which is never drawn. */
static lk_status sample_without_padding(lk_sampler *s, const lk_sparse *padded, lk_workspace *ws,
                                        int32_t *token)
{
    int32_t *ids = malloc(padded->n * (sizeof(int32_t) + sizeof(float)));
    if (!ids)
        return LK_ERR_MEMORY;
    float *logits = (float *)(ids + padded->n);
    lk_sparse list = {.size = sizeof list, .ids = ids, .logits = logits};
    for (size_t i = 0; i < padded->n; i++) {
        ids[list.n] = padded->ids[i];
        logits[list.n] = ((const float *)padded->logits)[i];
        list.n += (size_t)padded->ids[i] < lk_sampler_vocab(s);
    }
    lk_row row = row_of_list(&list, lk_sampler_vocab(s));
    lk_status status = lk_sample(s, &row, ws, token);
    free(ids);
    return status;
}

/* A backend sampler leaves some candidates in place of the row. */
static lk_status sample_candidates(lk_sampler *s, struct llama_context *context, int32_t index,
                                   lk_workspace *ws, int32_t *token)
{
    lk_sparse list = {.size = sizeof list,
                      .ids = llama_get_sampled_candidates_ith(context, index),
                      .logits = llama_get_sampled_logits_ith(context, index),
                      .n = llama_get_sampled_logits_count_ith(context, index)};
    const size_t vocab = lk_sampler_vocab(s);
    for (size_t i = 0; i < list.n; i++)
        if ((size_t)list.ids[i] >= vocab)
            return sample_without_padding(s, &list, ws, token);
    lk_row row = row_of_list(&list, vocab);
    return lk_sample(s, &row, ws, token);
}

static lk_status choose(lk_sampler *s, struct llama_context *context, int32_t index,
                        lk_workspace *ws, int32_t *token)
{
    size_t vocab = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
    if (vocab < lk_sampler_vocab(s))
        return LK_ERR_ARGUMENT;
    *token = llama_get_sampled_token_ith(context, index);
    if (*token != LLAMA_TOKEN_NULL)
        return LK_OK;
    if (llama_get_sampled_logits_ith(context, index))
        return sample_candidates(s, context, index, ws, token);
    lk_row row = {.logits = llama_get_logits_ith(context, index), .count = vocab};
    return lk_sample(s, &row, ws, token);
}

lk_status lk_llama_sample(lk_sampler *s, struct llama_context *context, int32_t index,
                          lk_workspace *ws, llama_token *token)
{
    if (!s || !context || !token)
        return LK_ERR_ARGUMENT;
    int32_t drawn;
    lk_status status = choose(s, context, index, ws, &drawn);
    if (status == LK_OK)
        status = lk_sampler_accept(s, drawn);
    if (status == LK_OK)
        *token = drawn;
    return status;
}

typedef struct {
    lk_sampler *s;
    lk_llama_role role;
    llama_token on_failure;
    lk_status status;
    bool applied;           /* since it was made or reset; until then it is given the prompt */
    llama_token_data spare; /* for an array that comes in empty */

    /* The candidates, and a filter's survivors. Each array has room for V + 1. */
    lk_sparse list;
    float *logits, *probs;
    int32_t *ids, *survivors;
} adapter;

static void note(adapter *a, lk_status status)
{
    if (a->status == LK_OK)
        a->status = status;
}

/* Copies the usual array, which nothing has filtered or sorted. False for any other. */
static bool copy_whole(const llama_token_data_array *candidates, float *row, size_t vocab)
{
    if (candidates->size < vocab)
        return false;
    const llama_token_data *data = candidates->data;
    /* Keep the early exit: without it gcc tries SSE2 on this stride, at five times the cost. */
#pragma GCC unroll 8
    for (llama_token id = 0; id < (llama_token)vocab; id++) {
        if (data[id].id != id)
            return false;
        row[id] = data[id].logit;
    }
    return true;
}

/* Putting a list in order costs more than filling a whole row, once it has a twentieth of the
 * vocabulary. False for a shorter one, or for a repeated id. */
static bool scatter_long(const llama_token_data_array *candidates, float *row, size_t vocab)
{
    if (candidates->size <= vocab / 20)
        return false;
    for (size_t id = 0; id < vocab; id++)
        row[id] = -INFINITY;
    for (size_t i = 0; i < candidates->size; i++) {
        const llama_token_data *one = &candidates->data[i];
        if ((size_t)one->id >= vocab)
            continue;
        if (row[one->id] != -INFINITY)
            return false;
        row[one->id] = one->logit;
    }
    return true;
}

/* Any other array becomes a sparse row, without its padding. A list longer than the vocabulary has
 * a repeated id, and one more entry is enough for the step to refuse it. */
static lk_row row_of(adapter *a, const llama_token_data_array *candidates)
{
    size_t vocab = lk_sampler_vocab(a->s), n = 0;
    if (copy_whole(candidates, a->logits, vocab) || scatter_long(candidates, a->logits, vocab))
        return (lk_row){.logits = a->logits, .count = vocab};
    for (size_t i = 0; i < candidates->size && n <= vocab; i++) {
        a->ids[n] = candidates->data[i].id;
        a->logits[n] = candidates->data[i].logit;
        n += (size_t)candidates->data[i].id < vocab;
    }
    a->list = (lk_sparse){.size = sizeof a->list, .ids = a->ids, .logits = a->logits, .n = n};
    return row_of_list(&a->list, vocab);
}

/* Leaves a single candidate, so that any later sampler of the chain selects it too. */
static void leave_one(adapter *a, llama_token_data_array *candidates, llama_token token)
{
    if (candidates->size == 0)
        candidates->data = &a->spare;
    candidates->data[0] = (llama_token_data){.id = token, .logit = 0, .p = 1};
    candidates->size = 1;
    candidates->selected = 0;
    candidates->sorted = true;
}

static lk_status draw(adapter *a, llama_token_data_array *candidates)
{
    lk_row row = row_of(a, candidates);
    int32_t token;
    lk_status status = lk_sample(a->s, &row, NULL, &token);
    if (status == LK_OK)
        leave_one(a, candidates, token);
    return status;
}

static lk_status filter(adapter *a, llama_token_data_array *candidates)
{
    lk_row row = row_of(a, candidates);
    size_t count, kept = 0;
    lk_status status = lk_survivors(a->s, &row, NULL, a->survivors, a->probs, row.count, &count);
    if (status != LK_OK)
        return status;
    /* Rounding may lift a probability over the one before, which `sorted` would not allow. */
    for (float p = 1; kept < count && a->probs[kept] > 0; kept++) {
        p = fminf(p, a->probs[kept]);
        candidates->data[kept] =
            (llama_token_data){.id = a->survivors[kept], .logit = logf(p), .p = p};
    }
    candidates->size = kept;
    candidates->selected = -1;
    candidates->sorted = true;
    return LK_OK;
}

/* The chain accepts whatever is selected, and llama.cpp's grammar aborts on a token that it had
 * ruled out. So this keeps to the candidates that the earlier samplers left, if they left any. */
static llama_token token_on_failure(const adapter *a, const llama_token_data_array *candidates)
{
    const llama_token_data *best = NULL;
    for (size_t i = 0; i < candidates->size; i++) {
        const llama_token_data *one = &candidates->data[i];
        if (one->logit == -INFINITY)
            continue;
        if (one->id == a->on_failure)
            return one->id;
        if (!best || one->logit > best->logit)
            best = one;
    }
    return best ? best->id : a->on_failure;
}

static void on_apply(struct llama_sampler *wrapper, llama_token_data_array *candidates)
{
    adapter *a = wrapper->ctx;
    lk_status status = a->role == LK_LLAMA_DRAW ? draw(a, candidates) : filter(a, candidates);
    if (status != LK_OK)
        leave_one(a, candidates, token_on_failure(a, candidates));
    a->applied = true;
    note(a, status);
}

static void on_accept(struct llama_sampler *wrapper, llama_token token)
{
    adapter *a = wrapper->ctx;
    bool prompt = !a->applied && (size_t)token < lk_sampler_vocab(a->s) &&
                  lk_sampler_length(a->s) == lk_sampler_prompt_length(a->s);
    note(a, prompt ? lk_sampler_prompt(a->s, &token, 1) : lk_sampler_accept(a->s, token));
}

static void on_reset(struct llama_sampler *wrapper)
{
    adapter *a = wrapper->ctx;
    /* The random numbers restart when the history changes, so there must be some to forget. */
    a->status = lk_sampler_length(a->s) ? LK_OK : lk_sampler_prompt(a->s, &(int32_t){-1}, 1);
    note(a, lk_sampler_rewind(a->s, lk_sampler_length(a->s)));
    /* Output that a context shift has dropped must not count for min_tokens. */
    note(a, lk_sampler_prompt(a->s, NULL, 0));
    a->applied = false;
}

/* Without this, llama_sampler_copy would free the sampler that lk_llama_sampler had returned. */
static void on_copy(const struct llama_sampler *from_wrapper, struct llama_sampler *to_wrapper)
{
    const adapter *from = from_wrapper->ctx;
    adapter *to = to_wrapper->ctx;
    lk_status status = lk_sampler_copy(to->s, from->s);
    if (status == LK_OK) {
        to->role = from->role;
        to->on_failure = from->on_failure;
        to->status = from->status;
        to->applied = from->applied;
    }
    note(to, status);
}

static struct llama_sampler *on_clone(const struct llama_sampler *wrapper)
{
    const adapter *a = wrapper->ctx;
    lk_sampler *s;
    if (lk_sampler_create(lk_sampler_vocab(a->s), 0, &s) != LK_OK)
        return NULL;
    struct llama_sampler *clone = lk_llama_wrap(s, a->role, a->on_failure);
    if (clone)
        on_copy(wrapper, clone);
    else
        lk_sampler_destroy(s);
    return clone;
}

static void on_free(struct llama_sampler *wrapper)
{
    adapter *a = wrapper->ctx;
    lk_sampler_destroy(a->s);
    free(a);
}

static const char *on_name(const struct llama_sampler *wrapper)
{
    (void)wrapper;
    return "logitkit";
}

/* By name, because llama.cpp adds fields to this struct. */
static struct llama_sampler_i callbacks = {.name = on_name,
                                           .accept = on_accept,
                                           .apply = on_apply,
                                           .reset = on_reset,
                                           .clone = on_clone,
#ifdef LK_LLAMA_HAS_COPY
                                           .copy_state = on_copy,
#endif
                                           .free = on_free};

struct llama_sampler *lk_llama_wrap(lk_sampler *s, lk_llama_role role, llama_token on_failure)
{
    if (!s || (unsigned)role > LK_LLAMA_FILTER || on_failure < 0)
        return NULL;
    size_t room = lk_sampler_vocab(s) + 1;
    adapter *a = malloc(sizeof *a + 2 * room * (sizeof(float) + sizeof(int32_t)));
    if (!a)
        return NULL;
    *a = (adapter){.s = s, .role = role, .on_failure = on_failure, .logits = (float *)(a + 1)};
    a->probs = a->logits + room;
    a->ids = (int32_t *)(a->probs + room);
    a->survivors = a->ids + room;
    return llama_sampler_init(&callbacks, a);
}

static const adapter *adapter_of(const struct llama_sampler *wrapper)
{
    return wrapper && wrapper->iface == &callbacks ? wrapper->ctx : NULL;
}

lk_sampler *lk_llama_sampler(const struct llama_sampler *wrapper)
{
    const adapter *a = adapter_of(wrapper);
    return a ? a->s : NULL;
}

lk_status lk_llama_status(const struct llama_sampler *wrapper)
{
    const adapter *a = adapter_of(wrapper);
    return a ? a->status : LK_ERR_ARGUMENT;
}
