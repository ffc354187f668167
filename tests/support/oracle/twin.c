#include "support/oracle/twin.h"

#include <math.h>
#include <stdlib.h>

#include "support/runner.h"

twin *twin_create(size_t vocab, uint64_t seed)
{
    twin *t = allocate(1, sizeof *t);
    t->m.vocab = vocab;
    t->m.seed = seed;
    model_reset(&t->m);
    OK(lk_sampler_create(vocab, seed, &t->sampler));
    return t;
}

void twin_destroy(twin *t)
{
    lk_sampler_destroy(t->sampler);
    free(t);
}

void twin_reset(twin *t)
{
    model_reset(&t->m);
    OK(lk_sampler_reset(t->sampler));
}

void twin_seed(twin *t, uint64_t seed, uint32_t stream)
{
    t->m.seed = seed;
    t->m.stream = stream;
    t->m.draws = t->m.backtracks = 0;
    OK(lk_sampler_seed(t->sampler, seed, stream));
}

void twin_set(twin *t, lk_param param, double value)
{
    lk_status want = model_set(&t->m, param, value);
    lk_status got = lk_sampler_set(t->sampler, param, value);
    EXPECT(got == want, "setting parameter %d to %.17g: %s", (int)param, value,
           lk_status_string(got));
}

void twin_set_order(twin *t, const lk_stage *stages, size_t n)
{
    EXPECT_STATUS(lk_sampler_set_order(t->sampler, stages, n), model_set_order(&t->m, stages, n));
}

void twin_preset(twin *t, const char *name)
{
    EXPECT_STATUS(lk_sampler_preset(t->sampler, name), model_preset(&t->m, name));
}

static bool has_all(const model *m, const int32_t *ids, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (!model_has_id(m, ids[i]))
            return false;
    return true;
}

static void store_if(bool valid, lk_status got, id_list *list, const int32_t *ids, size_t n)
{
    EXPECT_STATUS(got, valid ? LK_OK : LK_ERR_ARGUMENT);
    EXPECT(n <= MODEL_LIST, "the model's list is full");
    if (!valid)
        return;
    for (list->count = 0; list->count < n; list->count++)
        list->ids[list->count] = ids[list->count];
}

void twin_set_bias(twin *t, const int32_t *ids, const float *bias, size_t n)
{
    bool valid = has_all(&t->m, ids, n);
    for (size_t i = 0; i < n; i++)
        valid &= !isnan(bias[i]);
    store_if(valid, lk_sampler_set_bias(t->sampler, ids, bias, n), &t->m.biased, ids, n);
    for (size_t i = 0; valid && i < n; i++)
        t->m.bias[i] = bias[i];
}

void twin_set_allowed(twin *t, const int32_t *ids, size_t n)
{
    lk_status got = lk_sampler_set_allowed(t->sampler, ids, n);
    store_if(has_all(&t->m, ids, n), got, &t->m.allowed, ids, n);
    if (got == LK_OK)
        t->m.restricted = ids != NULL;
}

void twin_set_stop_tokens(twin *t, const int32_t *ids, size_t n)
{
    lk_status got = lk_sampler_set_stop_tokens(t->sampler, ids, n);
    store_if(has_all(&t->m, ids, n), got, &t->m.stops, ids, n);
}

void twin_set_source(twin *t, const int32_t *tokens, size_t n)
{
    store_if(true, lk_sampler_set_source(t->sampler, tokens, n), &t->m.source, tokens, n);
}

static void store_sequences(const model *m, lk_status got, sequence_list *to,
                            const sequence_list *from)
{
    bool valid = true;
    const int32_t *sequence = from->tokens;
    for (size_t i = 0; i < from->count; sequence += from->lengths[i++])
        valid &= from->lengths[i] > 0 && has_all(m, sequence, from->lengths[i]);
    EXPECT_STATUS(got, valid ? LK_OK : LK_ERR_ARGUMENT);
    if (valid)
        *to = *from;
}

void twin_set_banned_sequences(twin *t, const sequence_list *list)
{
    lk_status got =
        lk_sampler_set_banned_sequences(t->sampler, list->tokens, list->lengths, list->count);
    store_sequences(&t->m, got, &t->m.banned, list);
}

void twin_set_dry_breakers(twin *t, const sequence_list *list)
{
    lk_status got =
        lk_sampler_set_dry_breakers(t->sampler, list->tokens, list->lengths, list->count);
    store_sequences(&t->m, got, &t->m.breakers, list);
}

void twin_prompt(twin *t, const int32_t *tokens, size_t n)
{
    EXPECT_STATUS(lk_sampler_prompt(t->sampler, tokens, n), model_prompt(&t->m, tokens, n));
}

void twin_accept(twin *t, const int32_t *tokens, size_t n)
{
    lk_status got = n == 1 ? lk_sampler_accept(t->sampler, tokens[0])
                           : lk_sampler_accept_n(t->sampler, tokens, n);
    EXPECT_STATUS(got, model_accept(&t->m, tokens, n));
}

void twin_rewind(twin *t, size_t n)
{
    EXPECT_STATUS(lk_sampler_rewind(t->sampler, n), model_rewind(&t->m, n));
}

void twin_backtrack(twin *t, size_t n)
{
    lk_status want = model_rewind(&t->m, n);
    t->m.backtracks += want == LK_OK;
    EXPECT_STATUS(lk_sampler_backtrack(t->sampler, n), want);
}

void twin_forget(twin *t, size_t keep, size_t n)
{
    EXPECT_STATUS(lk_sampler_forget(t->sampler, keep, n), model_forget(&t->m, keep, n));
}

void twin_expect_same_settings(const twin *t)
{
    for (int param = 0; param < PARAM_COUNT; param++) {
        double value;
        OK(lk_sampler_get(t->sampler, (lk_param)param, &value));
        EXPECT(value == t->m.param[param], "%s is %.17g, not %.17g", param_specs[param].name, value,
               t->m.param[param]);
    }
    lk_stage stage;
    size_t modelled = 0;
    for (size_t position = 0; lk_sampler_get_order(t->sampler, position, &stage) == LK_OK;
         position++)
        if ((int)stage < STAGE_COUNT)
            assert_int_equal(stage, t->m.order[modelled++]);
    assert_int_equal(modelled, STAGE_COUNT);
    assert_int_equal(lk_sampler_length(t->sampler), t->m.length);
    assert_int_equal(lk_sampler_prompt_length(t->sampler), t->m.prompt_length);
    int32_t history[MODEL_HISTORY];
    OK(lk_sampler_history(t->sampler, 0, t->m.length, history));
    for (size_t i = 0; i < t->m.length; i++)
        assert_int_equal(history[i], model_has_id(&t->m, t->m.history[i]) ? t->m.history[i] : -1);
    assert_int_equal(lk_sampler_vocab(t->sampler), t->m.vocab);
}

lk_sampler *twin_rebuild(const twin *t)
{
    const model *m = &t->m;
    lk_sampler *s;
    OK(lk_sampler_create(m->vocab, 0, &s));
    OK(lk_sampler_seed(s, m->seed, m->stream));
    for (int param = 0; param < PARAM_COUNT; param++)
        OK(lk_sampler_set(s, (lk_param)param, m->param[param]));
    OK(lk_sampler_set_order(s, m->order, STAGE_COUNT));
    OK(lk_sampler_set_bias(s, m->biased.ids, m->bias, m->biased.count));
    OK(lk_sampler_set_allowed(s, m->restricted ? m->allowed.ids : NULL, m->allowed.count));
    OK(lk_sampler_set_stop_tokens(s, m->stops.ids, m->stops.count));
    OK(lk_sampler_set_source(s, m->source.ids, m->source.count));
    OK(lk_sampler_set_banned_sequences(s, m->banned.tokens, m->banned.lengths, m->banned.count));
    OK(lk_sampler_set_dry_breakers(s, m->breakers.tokens, m->breakers.lengths, m->breakers.count));
    for (size_t i = 0; i < m->backtracks; i++)
        OK(lk_sampler_backtrack(s, 0));
    for (size_t i = 0; i < m->forgotten; i++) {
        OK(lk_sampler_accept(s, 0));
        OK(lk_sampler_forget(s, 0, 1));
    }
    /* Forgotten output counts for min_tokens, and here it was made prompt. */
    double uncounted = (double)m->output - (double)(m->length - m->prompt_length);
    OK(lk_sampler_set(s, LK_MIN_TOKENS, fmax(0, m->param[LK_MIN_TOKENS] - uncounted)));
    OK(lk_sampler_prompt(s, m->history, m->prompt_length));
    OK(lk_sampler_accept_n(s, m->history + m->prompt_length, m->length - m->prompt_length));
    double mu;
    OK(lk_sampler_get_mu(t->sampler, &mu));
    OK(lk_sampler_set_mu(s, mu));
    return s;
}

void twin_describe(const twin *t)
{
    const model *m = &t->m;
    print_error("vocab %zu, history %zu, prompt %zu, order ", m->vocab, m->length,
                m->prompt_length);
    for (size_t position = 0; position < STAGE_COUNT; position++)
        print_error("%d", (int)m->order[position]);
    for (int param = 0; param < PARAM_COUNT; param++)
        if (m->param[param] != param_specs[param].initial)
            print_error(", %s %.17g", param_specs[param].name, m->param[param]);
    print_error("\n");
}
