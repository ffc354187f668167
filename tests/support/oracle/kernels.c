#include "support/oracle/kernels.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/digest.h"
#include "support/oracle/choices.h"
#include "support/oracle/compare.h"
#include "support/oracle/edits.h"
#include "support/oracle/stages.h"
#include "support/runner.h"

typedef struct {
    const lk_row *row;
    size_t count;
    float *logits; /* with -inf where the bitmask bans */
    float *out;
    lk_status status;
    ranking ranks;
    uint64_t digest;
} subject;

static subject subject_of(const test_row *t)
{
    subject s = {.row = &t->row, .count = t->row.count};
    s.logits = allocate(s.count, sizeof *s.logits);
    s.out = allocate(s.count, sizeof *s.out);
    for (size_t id = 0; id < s.count; id++)
        s.logits[id] = row_allows(s.row, id) ? t->values[id] : -INFINITY;
    s.status = oracle_judge(s.logits, s.count);
    return s;
}

static uint64_t finish(subject *s)
{
    free(s->logits);
    free(s->out);
    free(s->ranks.at);
    return s->digest;
}

static void expect_output(subject *s, const char *kernel, const float *want)
{
    for (size_t id = 0; id < s->count; id++)
        EXPECT(s->out[id] == want[id] || (isnan(s->out[id]) && isnan(want[id])),
               "%s turns token %zu from %.9g to %.9g, not %.9g", kernel, id, s->logits[id],
               s->out[id], want[id]);
    digest_floats(&s->digest, s->out, s->count);
}

static float penalized(float logit, uint32_t count, const lk_penalties *p)
{
    if (count == 0)
        return logit;
    return oracle_frequency_presence(oracle_repetition(logit, p->repetition), count, p->frequency,
                                     p->presence);
}

static void compare_penalties(subject *s, rng *r)
{
    static const uint32_t tallies[] = {0, 0, 0, 1, 1, 2, 7, 16777217, INT32_MAX, UINT32_MAX};
    lk_penalties p;
    p.repetition = (float)choose_value(r, LK_REPETITION_PENALTY, 1);
    p.frequency = (float)choose_value(r, LK_FREQUENCY_PENALTY, 1);
    p.presence = (float)choose_value(r, LK_PRESENCE_PENALTY, 1);
    size_t n = rng_below(r, s->count + 1);
    rng bulk = rng_fork(r);
    uint32_t *counts = allocate(s->count, sizeof *counts);
    int32_t *ids = allocate(n, sizeof *ids);
    float *want = allocate(s->count, sizeof *want);

    for (size_t id = 0; id < s->count; id++) {
        counts[id] = RNG_PICK(&bulk, tallies);
        want[id] = penalized(s->logits[id], counts[id], &p);
    }
    OK(lk_penalize_dense(s->row, counts, &p, s->out));
    expect_output(s, "lk_penalize_dense", want);

    memcpy(want, s->logits, s->count * sizeof *want);
    for (size_t i = 0; i < n; i++) {
        ids[i] = (int32_t)rng_below(&bulk, s->count);
        want[ids[i]] = penalized(want[ids[i]], counts[i], &p);
    }
    OK(lk_penalize(s->row, ids, counts, n, &p, s->out));
    expect_output(s, "lk_penalize", want);
    free(want);
    free(ids);
    free(counts);
}

static void compare_softmax(subject *s, run all, double total)
{
    OK(lk_softmax(s->row, all.temperature, s->out));
    digest_floats(&s->digest, s->out, s->count);
    for (size_t place = 0; place < all.end; place++) {
        float *got = &s->out[s->ranks.at[place].id];
        double exponent = run_exponent(&s->ranks, all, place);
        double want = exp(exponent) / total;
        double tolerance = want * softmax_tolerance(exponent);
        EXPECT(*got == 0 ? want - tolerance < FLT_MIN
                         : *got >= FLT_MIN && fabs(*got - want) <= tolerance,
               "lk_softmax at T = %g gives token %d %.9g, not %.9g", all.temperature,
               s->ranks.at[place].id, *got, want);
        *got = 0;
    }
    for (size_t id = 0; id < s->count; id++)
        EXPECT(s->out[id] == 0, "lk_softmax gives banned token %zu %g", id, s->out[id]);
}

static void compare_log_softmax(subject *s, run all, double total)
{
    OK(lk_log_softmax(s->row, all.temperature, s->out));
    digest_floats(&s->digest, s->out, s->count);
    for (size_t place = 0; place < all.end; place++) {
        float *got = &s->out[s->ranks.at[place].id];
        EXPECT(logprob_is_right(&s->ranks, all, total, place, *got),
               "lk_log_softmax at T = %g gives token %d %.9g, not %.9g", all.temperature,
               s->ranks.at[place].id, *got, run_exponent(&s->ranks, all, place) - log(total));
        *got = -INFINITY;
    }
    for (size_t id = 0; id < s->count; id++)
        EXPECT(s->out[id] == -INFINITY, "lk_log_softmax gives banned token %zu %g", id, s->out[id]);
}

static void compare_logsumexp(subject *s, run all, double total)
{
    double got;
    OK(lk_logsumexp(s->row, all.temperature, &got));
    double want = s->logits[s->ranks.at[0].id] / all.temperature + log(total);
    EXPECT_NEAR(got, want, MARGIN + fabs(want) * 1e-15);
    digest_double(&s->digest, got);
}

/* Checks that `ids` lists, in id order, the first of the best `count` tokens. */
static void expect_best_in_id_order(subject *s, const int32_t *ids, size_t listed, size_t count)
{
    bool *kept = allocate(s->count, sizeof *kept);
    for (size_t place = 0; place < count; place++)
        kept[s->ranks.at[place].id] = true;
    for (size_t id = 0, i = 0; id < s->count && i < listed; id++)
        if (kept[id])
            assert_int_equal(ids[i++], id);
    free(kept);
}

static void compare_top_k(subject *s, lk_workspace *ws, rng *r)
{
    size_t k = rng_one_in(r, 20) ? SIZE_MAX : rng_below(r, rng_one_in(r, 2) ? 70 : s->count + 2);
    size_t room = k < s->count ? k : s->count;
    bool sorted = rng_one_in(r, 2);
    int32_t *ids = allocate(room, sizeof *ids);
    float *logits = rng_one_in(r, 4) ? NULL : allocate(room, sizeof *logits);
    size_t count;
    OK(lk_top_k(s->row, ws, k, sorted, ids, logits, &count));
    assert_int_equal(count, k < s->ranks.count ? k : s->ranks.count);
    if (!sorted)
        expect_best_in_id_order(s, ids, count, count);
    for (size_t i = 0; i < count; i++) {
        EXPECT(!sorted || ids[i] == s->ranks.at[i].id, "lk_top_k has token %d at place %zu, not %d",
               ids[i], i, s->ranks.at[i].id);
        EXPECT(!logits || logits[i] == s->logits[ids[i]], "lk_top_k gives token %d the logit %g",
               ids[i], logits[i]);
    }
    free(logits);
    free(ids);
}

static void compare_cut(subject *s, lk_workspace *ws, rng *r, run all, lk_param param, tally *count)
{
    lk_stage stage = param == LK_TOP_P ? LK_STAGE_TOP_P : LK_STAGE_MIN_P;
    model *m = allocate(1, sizeof *m);
    model_reset(m);
    double p = m->param[param] = choose_value(r, param, s->count);
    size_t capacity = rng_one_in(r, 3) ? rng_below(r, s->count) : s->count;
    int32_t *ids = allocate(capacity, sizeof *ids);
    run got = all;
    OK((param == LK_TOP_P ? lk_top_p : lk_min_p)(s->row, ws, p, all.temperature, ids, capacity,
                                                 &got.end));
    cut_verdict verdict = got.end == all.end ? CUT_EXACT : CUT_WRONG;
    if (oracle_stage_is_on(m, stage))
        verdict = oracle_judge_cut(m, 0, &s->ranks, all, stage, got);
    EXPECT(verdict != CUT_WRONG, "lk_%s of %.17g at T = %g keeps %zu, not %zu", stage_names[stage],
           p, all.temperature, got.end, oracle_cut(m, 0, &s->ranks, all, stage, (lean){0, 0}).end);
    count->cuts++;
    count->excused_cuts += verdict == CUT_WITHIN_MARGIN;
    expect_best_in_id_order(s, ids, capacity, got.end);
    digest_add(&s->digest, got.end);
    free(ids);
    free(m);
}

static void expect_all_fail_alike(subject *s, lk_workspace *ws)
{
    int32_t token = -1;
    size_t count = 7;
    double sum = 7;
    memset(s->out, 0, s->count * sizeof *s->out);
    EXPECT_STATUS(lk_argmax(s->row, &token), s->status);
    EXPECT_STATUS(lk_softmax(s->row, 1, s->out), s->status);
    EXPECT_STATUS(lk_log_softmax(s->row, 1, s->out), s->status);
    EXPECT_STATUS(lk_logsumexp(s->row, 1, &sum), s->status);
    EXPECT_STATUS(lk_top_k(s->row, ws, 1, true, &token, s->out, &count), s->status);
    EXPECT_STATUS(lk_top_p(s->row, ws, 0.5, 1, &token, 1, &count), s->status);
    EXPECT_STATUS(lk_min_p(s->row, ws, 0.5, 1, &token, 1, &count), s->status);
    EXPECT(token == -1 && count == 7 && sum == 7, "a failed kernel wrote an output");
    for (size_t id = 0; id < s->count; id++)
        EXPECT(s->out[id] == 0, "a failed kernel wrote token %zu", id);
}

static void compare_whole_row_kernels(subject *s, lk_workspace *ws, rng *r, tally *count)
{
    s->ranks = rank_row(s->logits, s->count);
    int32_t token;
    OK(lk_argmax(s->row, &token));
    assert_int_equal(token, s->ranks.at[0].id);

    double temperature = choose_value(r, LK_TEMPERATURE, s->count);
    run all = whole_run(&s->ranks, temperature > 0 ? temperature : 1);
    double total = run_total(&s->ranks, all);
    compare_softmax(s, all, total);
    compare_log_softmax(s, all, total);
    compare_logsumexp(s, all, total);
    compare_top_k(s, ws, r);
    compare_cut(s, ws, r, all, LK_TOP_P, count);
    compare_cut(s, ws, r, all, LK_MIN_P, count);
}

uint64_t compare_kernels(const test_row *row, rng *r, tally *count)
{
    subject s = subject_of(row);
    OK(lk_apply_bitmask(s.row, s.out));
    expect_output(&s, "lk_apply_bitmask", s.logits);
    compare_penalties(&s, r);

    lk_workspace *ws;
    OK(lk_workspace_create(s.count ? s.count : 1, &ws));
    count->steps++;
    count->failed_steps += s.status != LK_OK;
    if (s.status == LK_OK)
        compare_whole_row_kernels(&s, ws, r, count);
    else
        expect_all_fail_alike(&s, ws);
    lk_workspace_destroy(ws);
    return finish(&s);
}

static void expect_within_one_ulp(subject *s, const char *kernel, double (*exact)(double))
{
    for (size_t id = 0; id < s->count; id++) {
        double want = exact(s->logits[id]);
        float got = s->out[id];
        bool near = isfinite(want) && want != 0 &&
                    fabs(got - want) <= fmax(ldexp(1, ilogb(want) - 23), FLT_TRUE_MIN);
        EXPECT(near || got == (float)want || (isnan(got) && isnan(want)), "%s of %a is %a, not %a",
               kernel, s->logits[id], got, want);
    }
    digest_floats(&s->digest, s->out, s->count);
}

uint64_t compare_exp_and_log(const test_row *row)
{
    subject s = subject_of(row);
    lk_status status = lk_exp(s.row, s.out);
    if (status != LK_ERR_UNSUPPORTED) {
        OK(status);
        expect_within_one_ulp(&s, "lk_exp", exp);
        OK(lk_log(s.row, s.out));
        expect_within_one_ulp(&s, "lk_log", log);
    }
    return finish(&s);
}
