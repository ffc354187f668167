#include "c/shard/cases.h"

#include <logitkit/watermark.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/floats.h"
#include "support/oracle/choices.h"
#include "support/oracle/control.h"
#include "support/oracle/kinds.h"
#include "support/runner.h"

/* Those that merge across slices, which a choice among all stages would seldom leave alone. */
static void choose_usual_stages(rng *r, twin *t)
{
    static const lk_param others[] = {LK_TEMPERATURE,    LK_TEMPERATURE, LK_TOP_P_JOINT, LK_MIN_P,
                                      LK_EPSILON_CUTOFF, LK_MIN_KEEP,    LK_TOP_K};
    if (!rng_one_in(r, 4))
        choose_param(r, t, LK_TOP_P);
    for (size_t i = 0; i < COUNT(others); i++)
        if (rng_one_in(r, 4))
            choose_param(r, t, others[i]);
    if (rng_one_in(r, 2))
        choose_order(r, t);
}

static void choose_rare_settings(rng *r, lk_sampler *s)
{
    const int32_t token = (int32_t)rng_below(r, lk_sampler_vocab(s));
    const lk_token_list one = {&token, .n = 1};
    choose_own_stages(r, s, rng_one_in(r, 4));
    if (rng_one_in(r, 6))
        OK(lk_sampler_set(s, LK_TOP_H, rng_unit(r)));
    if (rng_one_in(r, 6))
        OK(lk_sampler_set(s, LK_ADAPTIVE_TARGET, rng_unit(r)));
    if (rng_one_in(r, 6))
        OK(lk_sampler_set_watermark(s, &(lk_watermark){sizeof(lk_watermark), .key = rng_u64(r)}));
    if (rng_one_in(r, 8))
        OK(lk_sampler_set_list(s, LK_LIST_FORCED_TOKENS, &one));
    if (rng_one_in(r, 8)) { /* which leaves nothing unless the bans yield */
        OK(lk_sampler_set_allowed(s, &token, 1));
        OK(lk_sampler_set_stop_tokens(s, &token, 1));
        OK(lk_sampler_set(s, LK_MIN_TOKENS, 1000));
        OK(lk_sampler_set(s, LK_BANS_YIELD, !rng_one_in(r, 4)));
    }
    if (rng_one_in(r, 8))
        OK(lk_sampler_set(s, LK_STOP_DECAY_FACTOR, 1.01));
    if (rng_one_in(r, 16))
        OK(lk_sampler_set_allowed(s, &token, 0));
    if (rng_one_in(r, 4)) { /* a thought past its soft budget, and at times its hard one */
        OK(lk_sampler_set_list(s, LK_LIST_REASONING_START, &one));
        OK(lk_sampler_set_list(s, LK_LIST_REASONING_END, &one));
        OK(lk_sampler_set_list(s, LK_LIST_REASONING_MESSAGE,
                               &(lk_token_list){&(int32_t){0}, .n = 1}));
        OK(lk_sampler_set(s, LK_REASONING_SOFT_BUDGET, 0));
        OK(lk_sampler_set(s, LK_REASONING_BUDGET, (double)rng_below(r, 5) - 1));
        OK(lk_sampler_accept(s, token));
    }
}

static void choose_row(rng *r, split_case *c, size_t i, size_t vocab)
{
    c->each[i].row = row_random(r, c->cuts[c->ranks]);
    twin *t = twin_create(vocab, rng_u64(r));
    (rng_one_in(r, 2) ? choose_stages : choose_usual_stages)(r, t);
    const palette tokens = choose_palette(r, vocab, &c->each[i].row);
    if (rng_one_in(r, 2))
        choose_edits(r, t, &tokens);
    OK(lk_sampler_clone(t->sampler, &c->each[i].sampler));
    twin_destroy(t);
    if (rng_one_in(r, 3))
        choose_rare_settings(r, c->each[i].sampler);
    if (rng_one_in(r, 12)) {
        rng bulk = rng_fork(r);
        c->each[i].bias = row_shaped(&bulk, SHAPE_FLAT, vocab, LK_F32);
        OK(lk_sampler_set_dense_bias(c->each[i].sampler, c->each[i].bias.values));
    }
    if (rng_one_in(r, 2)) {
        lk_logprobs *logprobs = &c->each[i].logprobs;
        logprobs->size = sizeof *logprobs;
        logprobs->mode = rng_one_in(r, 2) ? LK_LOGPROBS_RAW : LK_LOGPROBS_PROCESSED;
        logprobs->top_n = rng_below(r, rng_one_in(r, 10) ? 2 * vocab : rng_one_in(r, 8) ? 200 : 8);
    }
}

static void cut_evenly(split_case *c, size_t count)
{
    for (size_t rank = 0; rank <= c->ranks; rank++)
        c->cuts[rank] = count * rank / c->ranks;
}

split_case case_random(rng *r, size_t ranks, size_t vocab)
{
    split_case c = {.ranks = ranks};
    c.rows = rng_one_in(r, 8) ? rng_below(r, MOST_ROWS + 1) : 1;
    c.accept = rng_one_in(r, 2);
    c.widened = rng_one_in(r, 4) ? rng_u64(r) : 0;
    const size_t count = vocab + (rng_one_in(r, 3) ? rng_below(r, 130) : 0);
    cut_evenly(&c, count);
    for (size_t rank = rng_one_in(r, 2) ? 1 : ranks; rank < ranks; rank++) {
        const size_t start = c.cuts[rank - 1], most = rng_one_in(r, 2) ? count : c.cuts[rank];
        c.cuts[rank] = rng_one_in(r, 6) || most < start ? start : rng_between(r, start, most);
    }
    for (size_t i = 0; i < c.rows; i++)
        choose_row(r, &c, i, i && rng_one_in(r, 2) ? rng_between(r, 1, vocab) : vocab);
    return c;
}

split_case case_even(test_row row, size_t ranks)
{
    split_case c = {.ranks = ranks, .rows = 1, .each = {{.row = row}}};
    cut_evenly(&c, row.row.count);
    OK(lk_sampler_create(row.row.count, 1, &c.each[0].sampler));
    return c;
}

void case_free(split_case *c)
{
    for (size_t i = 0; i < c->rows; i++) {
        lk_sampler_destroy(c->each[i].sampler);
        row_free(&c->each[i].row);
        row_free(&c->each[i].bias);
    }
}

static share *share_of_part(const split_case *c, size_t start, size_t end, bool widened)
{
    share *s = allocate(1, sizeof *s);
    s->call = (lk_shards){sizeof s->call, c->rows,   s->samplers, s->slices,  start,
                          s->logprobs,    c->accept, s->tokens,   s->statuses};
    for (size_t i = 0; i < c->rows; i++) {
        const test_row *row = &c->each[i].row;
        OK(lk_sampler_clone(c->each[i].sampler, &s->samplers[i]));
        lk_row *slice = &s->slices[i];
        *slice = row->row;
        slice->dtype = widened ? LK_F32 : slice->dtype;
        slice->count = end - start;
        const size_t size = slice->dtype == LK_F32 ? 4 : 2;
        const char *logits = widened ? (const void *)row->values : row->storage;
        if (slice->count)
            s->memory[i] =
                memcpy(allocate(slice->count, size), logits + start * size, slice->count * size);
        slice->logits = s->memory[i];

        lk_logprobs *request = &s->requests[i];
        *request = c->each[i].logprobs;
        s->logprobs[i] = request->size ? request : NULL;
        if (request->top_n) {
            request->top_ids = allocate(request->top_n, sizeof(int32_t));
            request->top_logprobs = allocate(request->top_n, sizeof(float));
        }
    }
    return s;
}

share *share_of_rank(const split_case *c, size_t rank)
{
    return share_of_part(c, c->cuts[rank], c->cuts[rank + 1], c->widened >> rank & 1);
}

share *share_on_one_machine(const split_case *c)
{
    share *s = share_of_part(c, 0, c->cuts[c->ranks], false);
    for (size_t i = 0; i < c->rows; i++) {
        lk_sampler *sampler = s->samplers[i];
        s->tokens[i] = -1;
        s->statuses[i] = s->logprobs[i] ? lk_sample_logprobs(sampler, &s->slices[i], NULL,
                                                             &s->tokens[i], s->logprobs[i])
                                        : lk_sample(sampler, &s->slices[i], NULL, &s->tokens[i]);
        if (s->statuses[i] == LK_OK && c->accept)
            OK(lk_sampler_accept(sampler, s->tokens[i]));
    }
    return s;
}

void share_free(share *s)
{
    for (size_t i = 0; i < MOST_ROWS; i++) {
        lk_sampler_destroy(s->samplers[i]);
        free(s->memory[i]);
        free(s->requests[i].top_ids);
        free(s->requests[i].top_logprobs);
    }
    free(s);
}

void expect_same_sampler(const lk_sampler *got, const lk_sampler *want)
{
    size_t got_size, want_size;
    uint8_t *got_bytes = saved_bytes(got, &got_size), *want_bytes = saved_bytes(want, &want_size);
    const bool same = got_size == want_size && memcmp(got_bytes, want_bytes, want_size) == 0;
    free(got_bytes);
    free(want_bytes);
    EXPECT(same, "the samplers differ");
}

static void expect_same_logprobs(const lk_logprobs *got, const lk_logprobs *want)
{
    EXPECT(got->rank == want->rank, "rank %zu, not %zu", got->rank, want->rank);
    EXPECT(float_bits(got->logprob) == float_bits(want->logprob), "logprob %a, not %a",
           got->logprob, want->logprob);
    EXPECT(got->top_count == want->top_count, "%zu best, not %zu", got->top_count, want->top_count);
    for (size_t i = 0; i < want->top_n; i++)
        EXPECT(got->top_ids[i] == want->top_ids[i] &&
                   float_bits(got->top_logprobs[i]) == float_bits(want->top_logprobs[i]),
               "the logprobs differ at rank %zu", i + 1);
}

void expect_same_results(const share *got, const share *want)
{
    OK(got->status);
    for (size_t i = 0; i < want->call.rows; i++) {
        EXPECT_STATUS(got->statuses[i], want->statuses[i]);
        EXPECT(got->tokens[i] == want->tokens[i], "row %zu: token %d, not %d", i, got->tokens[i],
               want->tokens[i]);
        expect_same_logprobs(&got->requests[i], &want->requests[i]);
        expect_same_sampler(got->samplers[i], want->samplers[i]);
    }
}
