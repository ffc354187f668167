#include "support/oracle/kinds.h"

#include <logitkit/methods.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/lazy_row.h"
#include "support/digest.h"
#include "support/floats.h"
#include "support/runner.h"

typedef struct {
    float logit;
    uint32_t tiebreak;
    int32_t id;
} entry;

static int by_logit(const void *x, const void *y)
{
    const entry *a = x, *b = y;
    if (!isnan(a->logit) != !isnan(b->logit))
        return isnan(a->logit) ? -1 : 1;
    if (a->logit > b->logit || a->logit < b->logit)
        return a->logit > b->logit ? -1 : 1;
    return (a->tiebreak > b->tiebreak) - (a->tiebreak < b->tiebreak);
}

/* The first n of these tokens, shuffled. */
static test_sparse *sparse_of(rng *r, const test_row *dense, entry *tokens, size_t n)
{
    const size_t size = dense->row.dtype == LK_F32 ? 4 : 2;
    test_sparse *s = allocate(1, sizeof *s);
    s->ids = allocate(n, sizeof *s->ids);
    s->logits = allocate(n, size);
    for (size_t i = 0; i < n; i++) {
        entry *picked = &tokens[rng_between(r, i, n - 1)];
        s->ids[i] = picked->id;
        memcpy((char *)s->logits + i * size, (char *)dense->storage + (size_t)picked->id * size,
               size);
        *picked = tokens[i];
    }
    s->sparse = (lk_sparse){sizeof s->sparse, s->ids, s->logits, n, .dtype = dense->row.dtype};
    s->row = dense->row;
    s->row.logits = &s->sparse;
    s->row.dtype = LK_SPARSE;
    return s;
}

test_sparse *sparse_top(rng *r, const test_row *dense, size_t n, bool with_logsumexp)
{
    const size_t vocab = dense->row.count;
    rng bulk = rng_fork(r);
    entry *tokens = allocate(vocab, sizeof *tokens);
    for (size_t id = 0; id < vocab; id++) /* an engine may keep any of the ties */
        tokens[id] = (entry){dense->values[id], rng_u32(&bulk), (int32_t)id};
    qsort(tokens, vocab, sizeof *tokens, by_logit);
    double best = tokens[0].logit, sum = 0;
    for (size_t i = 0; i < vocab; i++)
        sum += exp(tokens[i].logit - best);
    while (n < vocab && isnan(tokens[n].logit))
        n++;
    test_sparse *s = sparse_of(&bulk, dense, tokens, n < vocab ? n : vocab);
    s->sparse.top = true;
    s->sparse.has_logsumexp = with_logsumexp && isfinite(best);
    s->sparse.logsumexp = (float)(best + log(sum));
    free(tokens);
    return s;
}

void sparse_free(test_sparse *s)
{
    free(s->ids);
    free(s->logits);
    free(s);
}

/* ---- What the calls give ---- */

enum {
    DRAW,
    RAW_LOGPROBS,
    PROCESSED_LOGPROBS,
    DISTRIBUTION,
    SURVIVORS,
    ENTROPY,
    EDITED,
    BEAM,
    DRAFT,
    TRACE,
    CALLS
};
enum { TOP_N = 3 };

typedef struct {
    lk_status status;
    uint64_t exact; /* a digest */
    double rounded; /* a result that rests on the logsumexp */
} result;

typedef struct {
    const lk_sampler *sampler;
    lk_workspace *ws, *draft_ws;
    size_t vocab;
    float *values;
    int32_t drafted;
} bench;

static void call_logprobs(lk_sampler *s, const lk_row *row, const bench *b, int call, result *out)
{
    int32_t token, ids[TOP_N];
    float values[TOP_N];
    lk_logprobs got = {sizeof got, call == RAW_LOGPROBS ? LK_LOGPROBS_RAW : LK_LOGPROBS_PROCESSED,
                       TOP_N, ids, .top_logprobs = values};
    out->status = lk_sample_logprobs(s, row, b->ws, &token, &got);
    if (out->status != LK_OK)
        return;
    digest_add(&out->exact, (uint64_t)token << 32 | got.rank);
    for (size_t i = 0; i < got.top_count; i++)
        digest_add(&out->exact, (uint64_t)ids[i]);
    out->rounded = values[0];
    if (call == PROCESSED_LOGPROBS)
        digest_floats(&out->exact, &got.logprob, 1);
}

static void call_trace(lk_sampler *s, const lk_row *row, const bench *b, result *out)
{
    lk_trace_token tokens[TOP_N];
    lk_trace trace = {.size = sizeof trace, .n = TOP_N, .tokens = tokens};
    out->status = lk_sample_trace(s, row, b->ws, &trace);
    for (size_t phase = 0; out->status == LK_OK && phase < trace.phase_count; phase++) {
        digest_add(&out->exact, trace.phases[phase].survivors);
        digest_double(&out->exact, trace.phases[phase].kept);
        for (size_t i = 0; i < trace.token_count; i++)
            digest_floats(&out->exact, &tokens[i].after[phase].prob, 1);
    }
}

typedef struct {
    lk_lazy_row source;
    const float *logits;
    float *bounds; /* or NULL */
    size_t trusted_calls;
    bool computed;
    lk_lazy_row *handle;
} mock_source;

static void call_methods(lk_sampler *s, const lk_row *row, const bench *b, int call, result *out)
{
    size_t count = 0;
    if (call == BEAM) {
        lk_continuation best[TOP_N];
        out->status = lk_beam_step(&s, row, &(double){0}, 1, b->ws, TOP_N, best, &count);
        for (size_t i = 0; out->status == LK_OK && i < count; i++)
            digest_add(&out->exact, (uint64_t)best[i].token);
        return;
    }
    lk_row rows[] = {*row, *row};
    mock_source second;
    if (row->dtype == LK_SOURCE) { /* each place needs its own */
        second = *(const mock_source *)lk_lazy_row_of(row);
        rows[1].logits = lk_lazy_row_publish(&second.source, &second.handle).logits;
    }
    const lk_draft draft = {sizeof draft, &b->drafted, 1, b->drafted % 2 ? rows : NULL,
                            .ws = b->draft_ws};
    int32_t token = 0;
    out->status = lk_verify_draft(s, rows, b->ws, &draft, &count, &token);
    digest_add(&out->exact, (uint64_t)token << 32 | count);
}

static void make_call(lk_sampler *s, const lk_row *row, const bench *b, int call, result *out)
{
    int32_t ids[TOP_N] = {0};
    size_t count = 0;
    double number = 0;
    if (call == DRAW) {
        out->status = lk_sample(s, row, b->ws, ids);
        if (out->status == LK_OK)
            OK(lk_sampler_accept(s, ids[0]));
        OK(lk_sampler_get_mu(s, &number));
    } else if (call == RAW_LOGPROBS || call == PROCESSED_LOGPROBS) {
        call_logprobs(s, row, b, call, out);
    } else if (call == DISTRIBUTION || call == EDITED) {
        out->status = (call == EDITED ? lk_edited : lk_distribution)(s, row, b->ws, b->values);
        digest_floats(&out->exact, b->values, b->vocab);
    } else if (call == SURVIVORS) {
        out->status = lk_survivors(s, row, b->ws, ids, NULL, TOP_N, &count);
    } else if (call == ENTROPY) {
        out->status = lk_entropy(s, row, b->ws, &number);
    } else if (call == TRACE) {
        call_trace(s, row, b, out);
    } else {
        call_methods(s, row, b, call, out);
    }
    for (size_t i = 0; i < TOP_N; i++)
        digest_add(&out->exact, (uint64_t)ids[i]);
    digest_add(&out->exact, count);
    digest_double(&out->exact, number);
}

/* If the row is incomplete the call goes on to `fuller`, as an engine would with the same sampler.
 */
static result result_of(const bench *b, const lk_row *row, const lk_row *fuller, int call,
                        bool *fetched)
{
    lk_sampler *s;
    OK(lk_sampler_clone(b->sampler, &s));
    result out = {0};
    make_call(s, row, b, call, &out);
    if (fuller && (*fetched = out.status == LK_ERR_INCOMPLETE)) {
        out = (result){0};
        make_call(s, fuller, b, call, &out);
    }
    lk_sampler_destroy(s);
    return out;
}

static void expect_same(const char *kind, int call, result got, result want, double tolerance)
{
    EXPECT(got.status == want.status, "%s, call %d: \"%s\", not \"%s\"", kind, call,
           lk_status_string(got.status), lk_status_string(want.status));
    EXPECT(got.status != LK_OK ||
               (got.exact == want.exact &&
                (got.rounded == want.rounded || fabs(got.rounded - want.rounded) <= tolerance)),
           "%s, call %d: another result than the dense row's", kind, call);
}

/* ---- The kinds ---- */

static size_t choose_length(rng *r, size_t vocab)
{
    size_t n = rng_below(r, rng_one_in(r, 4) ? vocab + 1 : 300);
    return n < vocab ? n : vocab;
}

static void compare_candidates(rng *r, const bench *b, const test_row *dense)
{
    const size_t n = choose_length(r, b->vocab);
    rng bulk = rng_fork(r);
    entry *tokens = allocate(b->vocab, sizeof *tokens);
    float *scattered = allocate(b->vocab, sizeof *scattered);
    size_t chosen = 0;
    for (size_t id = 0; id < b->vocab; id++) {
        bool listed = rng_below(&bulk, b->vocab - id) < n - chosen;
        scattered[id] = listed ? dense->values[id] : -INFINITY;
        if (listed)
            tokens[chosen++].id = (int32_t)id;
    }
    test_sparse *sparse = sparse_of(&bulk, dense, tokens, n);
    lk_row same = dense->row;
    same.logits = scattered;
    same.dtype = LK_F32;
    for (int call = 0; call < CALLS; call++)
        expect_same("candidates", call, result_of(b, &sparse->row, NULL, call, NULL),
                    result_of(b, &same, NULL, call, NULL), 0);
    sparse_free(sparse);
    free(scattered);
    free(tokens);
}

static void compare_top(rng *r, const bench *b, const test_row *dense, const result *want,
                        kind_tally *count)
{
    const size_t n = choose_length(r, b->vocab);
    test_sparse *top = sparse_top(r, dense, n, rng_one_in(r, 2));
    double repetition;
    OK(lk_sampler_get(b->sampler, LK_REPETITION_PENALTY, &repetition));
    for (int call = 0; call < CALLS; call++) {
        bool fetched = false;
        result got = result_of(b, &top->row, &dense->row, call, &fetched);
        if (call == TRACE) /* its figures are of the listed tokens */
            got.exact = want[call].exact;
        /* A beam's repetition penalty sees the logsumexp, whose rounding may swap near ties. */
        if (call != BEAM || repetition == 1 || !top->sparse.has_logsumexp)
            expect_same("top", call, got, want[call], 1e-5 + fabs(top->sparse.logsumexp) * 0x1p-23);
        if (call == DRAW && got.status == LK_OK)
            ++*(fetched ? &count->incomplete : &count->settled);
    }
    sparse_free(top);
}

static const float *mock_bounds(lk_lazy_row *source, size_t deciding)
{
    (void)deciding;
    return ((mock_source *)source)->bounds;
}

static bool mock_score(lk_lazy_row *source, const int32_t *ids, size_t n, float *logits)
{
    mock_source *mock = (mock_source *)source;
    for (size_t i = 0; i < n; i++) {
        EXPECT(i == 0 || ids[i - 1] < ids[i], "the ids to score do not ascend");
        logits[i] = mock->logits[ids[i]];
    }
    return mock->trusted_calls && mock->trusted_calls--;
}

static lk_status mock_whole(lk_lazy_row *source, const float **logits)
{
    mock_source *mock = (mock_source *)source;
    mock->computed = true;
    *logits = mock->logits;
    return LK_OK;
}

static void compare_source(rng *r, const bench *b, const test_row *dense, const result *want,
                           kind_tally *count)
{
    mock_source mock = {
        {.count = b->vocab, .bounds = mock_bounds, .score = mock_score, .whole = mock_whole},
        dense->values,
        .bounds = allocate(b->vocab, sizeof(float))};
    const float slack = (float)rng_below(r, 4) * (float)rng_below(r, 4) / 2;
    rng bulk = rng_fork(r);
    for (size_t id = 0; id < b->vocab; id++) {
        float logit = dense->values[id];
        mock.bounds[id] = isnan(logit) ? INFINITY : logit + slack * (float)rng_unit(&bulk);
    }
    mock.trusted_calls = rng_one_in(r, 8) ? rng_below(r, 4) : SIZE_MAX;
    lk_row row = dense->row;
    row.logits = lk_lazy_row_publish(&mock.source, &mock.handle).logits;
    row.dtype = LK_SOURCE;
    for (int call = 0; call < CALLS; call++) {
        expect_same("source", call, result_of(b, &row, NULL, call, NULL), want[call], 0);
        if (call == DRAW)
            ++*(mock.computed ? &count->computed : &count->screened);
    }
    free(mock.bounds);
}

typedef struct {
    uint64_t seed;
    bool wild;
} meddling;

/* Drops and moves tokens by their ids alone, so that it does the same to every kind of row. */
static lk_status meddle(void *context, lk_survivor_list *survivors)
{
    const meddling *m = context;
    EXPECT(survivors->n > 0, "a stage is shown no survivor");
    memset(survivors->scratch, 0xff, 8 * lk_sampler_vocab(survivors->sampler));
    for (size_t i = 0; i < survivors->n; i++) {
        EXPECT(isfinite(survivors->logits[i]) && survivors->logits[i] <= survivors->best &&
                   (i == 0 || survivors->ids[i - 1] < survivors->ids[i]),
               "a stage is shown a list that is not as promised");
        rng r = rng_seeded(m->seed + (uint64_t)survivors->ids[i]);
        if (m->wild && rng_one_in(&r, 16))
            survivors->logits[i] = float_from_bits(rng_u32(&r) | 0x7f000000U);
        else
            survivors->logits[i] += rng_one_in(&r, 5) ? -INFINITY : (float)rng_below(&r, 3);
    }
    return m->wild && m->seed % 8 == 0 ? LK_ERR_CALLBACK : LK_OK;
}

void choose_own_stages(rng *r, lk_sampler *s, bool wild)
{
    static const char *const names[] = {"one", "two"};
    for (size_t i = 0; i < COUNT(names) && rng_one_in(r, 4); i++) {
        meddling m = {rng_u32(r), wild};
        lk_custom_stage stage = {sizeof stage, names[i], meddle, &m, .context_size = sizeof m};
        stage.after = lk_stage_name((lk_stage)rng_below(r, 12));
        stage.top_k = rng_one_in(r, 2) ? 0 : rng_below(r, 50);
        OK(lk_sampler_set_stage(s, &stage));
    }
}

void compare_kinds(rng *r, const lk_sampler *s, const test_row *dense, bool wild, kind_tally *count)
{
    lk_sampler *sampler;
    OK(lk_sampler_clone(s, &sampler));
    bench b = {sampler, .vocab = lk_sampler_vocab(s)};
    b.values = allocate(b.vocab, sizeof *b.values);
    b.drafted = (int32_t)rng_below(r, b.vocab);
    OK(lk_workspace_create(b.vocab, &b.ws));
    OK(lk_workspace_create(b.vocab, &b.draft_ws));
    choose_own_stages(r, sampler, wild);
    test_row bias = {0};
    if (rng_one_in(r, 6)) {
        rng bulk = rng_fork(r);
        bias = row_shaped(&bulk, rng_one_in(r, 2) ? SHAPE_TWO_VALUES : SHAPE_FLAT, b.vocab, LK_F32);
        if (wild)
            row_scribble(r, &bias);
        OK(lk_sampler_set_dense_bias(sampler, bias.values));
    }

    result want[CALLS];
    for (int call = 0; call < CALLS; call++)
        want[call] = result_of(&b, &dense->row, NULL, call, NULL);
    compare_candidates(r, &b, dense);
    compare_top(r, &b, dense, want, count);
    compare_source(r, &b, dense, want, count);

    row_free(&bias);
    free(b.values);
    lk_workspace_destroy(b.ws);
    lk_workspace_destroy(b.draft_ws);
    lk_sampler_destroy(sampler);
}
