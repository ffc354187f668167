/* Verifying a draft: against the rule in float64, and against the target's distribution. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/methods/inputs.h"
#include "sampler/sampler.h" /* for the random numbers */
#include "support/fair.h"
#include "support/oracle/choices.h"
#include "support/oracle/step.h"

enum { LONGEST_DRAFT = 4 };
#define MARGIN 1e-5

typedef enum { DETERMINISTIC, OWN_SAMPLER, TARGETS_SAMPLER, DRAFT_KINDS } draft_kind;

/* NULL if the step fails. */
static double *oracle_distribution(twin *t, const test_row *row, lk_status *status)
{
    oracle_step step = oracle_step_run(t, row, workspace(0), &(tally){0});
    *status = step.status;
    double *probs = step.status ? NULL : allocate(t->m.vocab, sizeof *probs);
    for (size_t place = step.survivors.first; probs && place < step.survivors.end; place++)
        probs[step.ranks.at[place].id] =
            exp(run_exponent(&step.ranks, step.survivors, place)) / step.total;
    oracle_step_free(&step);
    return probs;
}

/* That u falls on the token, along max(P - Q, 0) in id order. */
static void expect_drawn(const double *p, const double *q, size_t vocab, double u, int32_t token)
{
    double total = 0, before = 0, through = 0;
    for (size_t id = 0; id < vocab; id++) {
        before = id == (size_t)token ? total : before;
        total += fmax(p[id] - (q ? q[id] : 0), 0);
        through = id == (size_t)token ? total : through;
    }
    EXPECT(p[token] > 0, "token %d has no probability", token);
    EXPECT(u * total >= before - MARGIN && u * total <= through + MARGIN,
           "u is %g, and token %d has %g to %g", u, token, before / total, through / total);
}

typedef struct {
    draft_kind kind;
    size_t n;
    twin *target, *drafter;
    test_row rows[LONGEST_DRAFT + 1], draft_rows[LONGEST_DRAFT];
    int32_t tokens[LONGEST_DRAFT + 1];
} round_of;

static twin *choose_twin(rng r, size_t vocab, const palette *tokens)
{
    twin *t = twin_create(vocab, rng_u64(&r));
    choose_stages(&r, t);
    if (rng_one_in(&r, 2))
        choose_edits(&r, t, tokens);
    twin_set(t, LK_MIROSTAT, 0); /* a test of its own follows mu */
    return t;
}

static round_of choose_round(rng *r)
{
    size_t vocab = choose_vocab(r);
    round_of x = {.kind = (draft_kind)rng_below(r, DRAFT_KINDS)};
    x.n = rng_below(r, LONGEST_DRAFT + 1);
    for (size_t i = 0; i <= x.n; i++) {
        x.rows[i] = row_ordinary(r, vocab);
        if (rng_one_in(r, 4))
            row_mask_randomly(r, &x.rows[i]);
    }
    for (size_t i = 0; i < x.n; i++) {
        x.draft_rows[i] =
            rng_one_in(r, 3) ? row_ordinary(r, vocab) : row_from(x.rows[i].values, vocab, LK_BF16);
        if (rng_one_in(r, 4))
            row_mask_randomly(r, &x.draft_rows[i]);
    }
    palette tokens = choose_palette(r, vocab, &x.rows[0]);
    rng same = rng_fork(r);
    x.target = choose_twin(same, vocab, &tokens);
    bool differs = x.kind == OWN_SAMPLER && rng_one_in(r, 2);
    x.drafter = choose_twin(differs ? rng_fork(r) : same, vocab, &tokens);
    return x;
}

static void round_free(round_of *x)
{
    for (size_t i = 0; i <= x->n; i++)
        row_free(&x->rows[i]);
    for (size_t i = 0; i < x->n; i++)
        row_free(&x->draft_rows[i]);
    twin_destroy(x->target);
    twin_destroy(x->drafter);
}

/* Follows the library's verdict place by place. Returns false where a step fails. */
static bool expect_place(round_of *x, size_t i, bool accepted, int32_t token)
{
    size_t vocab = x->target->m.vocab;
    const lk_sampler *s = x->target->sampler;
    lk_status status;
    double *p = oracle_distribution(x->target, &x->rows[i], &status), *q = NULL;
    if (!p)
        return false;
    if (i == x->n) {
        expect_drawn(p, NULL, vocab, lk_uniform(s, LK_FOR_BONUS), token);
    } else {
        int32_t t = x->tokens[i];
        if (x->kind == DETERMINISTIC) {
            q = allocate(vocab, sizeof *q);
            q[t] = 1;
        } else {
            q = oracle_distribution(x->drafter, &x->draft_rows[i], &status);
        }
        double bar = lk_uniform(s, LK_FOR_DRAFT_TEST) * q[t];
        assert_true(accepted ? p[t] > 0 && bar < p[t] * (1 + MARGIN) : bar >= p[t] * (1 - MARGIN));
        if (!accepted)
            expect_drawn(p, q, vocab, lk_uniform(s, LK_FOR_RESIDUAL), token);
    }
    free(p);
    free(q);
    return true;
}

static void expect_same_history(const lk_sampler *got, const twin *want)
{
    assert_int_equal(lk_sampler_length(got), want->m.length);
    size_t start = want->m.prompt_length;
    assert_memory_equal(got->history.text.slots + start, want->m.history + start,
                        (want->m.length - start) * sizeof(int32_t));
}

/* Returns the number accepted, or -1 if the round came to nothing. */
static int play(round_of *x, lk_sampler *target, lk_sampler *drafter)
{
    lk_row rows[LONGEST_DRAFT + 1], draft_rows[LONGEST_DRAFT];
    for (size_t i = 0; i <= x->n; i++)
        rows[i] = x->rows[i].row;
    for (size_t i = 0; i < x->n; i++) {
        draft_rows[i] = x->draft_rows[i].row;
        if (lk_sample(drafter, &draft_rows[i], workspace(0), &x->tokens[i]) != LK_OK)
            return -1;
        OK(lk_sampler_accept(drafter, x->tokens[i]));
    }
    lk_draft draft = {sizeof draft,
                      x->tokens,
                      x->n,
                      x->kind == DETERMINISTIC ? NULL : draft_rows,
                      x->kind == TARGETS_SAMPLER ? NULL : drafter,
                      .ws = workspace(1)};
    size_t accepted;
    int32_t token;
    if (lk_verify_draft(target, rows, workspace(0), &draft, &accepted, &token) != LK_OK) {
        expect_same_history(target, x->target);
        lk_status status = LK_OK;
        for (size_t i = 0; i <= x->n && status == LK_OK; i++) {
            free(oracle_distribution(x->target, &x->rows[i], &status));
            twin_accept(x->target, x->tokens + i, i < x->n);
        }
        EXPECT(status != LK_OK, "the call failed, but no row does");
        return -1;
    }
    for (size_t i = 0; i <= accepted; i++) {
        assert_true(expect_place(x, i, i < accepted, token));
        twin_accept(x->target, i < accepted ? &x->tokens[i] : &token, 1);
        twin_accept(x->drafter, i < accepted ? &x->tokens[i] : &token, 1);
    }
    expect_same_history(target, x->target);
    if (draft.sampler)
        expect_same_history(drafter, x->drafter);
    return (int)accepted;
}

TEST(each_verdict_and_draw_agrees_with_the_oracle)
{
    size_t rounds = 40 + scaled(300), rejections = 0, runs = 0;
    for (size_t round = 0; round < rounds; round++) {
        rng r = seeded_round(round);
        round_of x = choose_round(&r);
        lk_sampler *target = twin_rebuild(x.target), *drafter = twin_rebuild(x.drafter);
        int accepted = play(&x, target, drafter);
        rejections += accepted >= 0 && (size_t)accepted < x.n;
        runs += accepted >= 2;
        lk_sampler_destroy(target);
        lk_sampler_destroy(drafter);
        round_free(&x);
    }
    EXPECT(rejections > rounds / 10 && runs > rounds / 20, "%zu rejections, %zu runs", rejections,
           runs);
}

/* Three tokens, far apart in a row that may be long enough to stay in place. */
static lk_row spread_row(const double shares[3], size_t vocab)
{
    float *logits = allocate(vocab, sizeof *logits);
    for (size_t id = 0; id < vocab; id++)
        logits[id] = -60;
    for (size_t i = 0; i < 3; i++)
        logits[i * (vocab / 3)] = (float)log(shares[i]);
    return (lk_row){.logits = logits, .count = vocab};
}

/* Counts the first three tokens of many outputs, each made of drafts of two tokens. A presence
 * penalty makes each place's distribution depend on the tokens before it. */
static void expect_targets_distribution(draft_kind kind, size_t vocab, size_t outputs)
{
    const double target_shares[] = {0.1, 0.45, 0.45}, draft_shares[] = {0.5, 0.25, 0.25};
    lk_row p = spread_row(target_shares, vocab), q = spread_row(draft_shares, vocab);
    const lk_row rows[] = {p, p, p}, draft_rows[] = {q, q};
    size_t seen[27] = {0};
    lk_sampler *target, *drafter;
    OK(lk_sampler_create(vocab, 0, &target));
    OK(lk_sampler_set(target, LK_PRESENCE_PENALTY, log(2)));
    OK(lk_sampler_clone(target, &drafter));
    for (size_t seed = 0; seed < outputs; seed++) {
        OK(lk_sampler_rewind(target, lk_sampler_length(target)));
        OK(lk_sampler_seed(target, seed, 0));
        int32_t output[6];
        for (size_t length = 0, accepted; length < 3; length += accepted + 1) {
            OK(lk_sampler_copy(drafter, target)); /* the same seed and stream */
            OK(lk_sampler_set(drafter, LK_TEMPERATURE, kind == DETERMINISTIC ? 0 : 1));
            for (size_t i = length; i < length + 2; i++) {
                OK(lk_sample(drafter, &q, workspace(0), &output[i]));
                OK(lk_sampler_accept(drafter, output[i]));
            }
            lk_draft draft = {sizeof draft,
                              output + length,
                              2,
                              kind ? draft_rows : NULL,
                              kind == OWN_SAMPLER ? drafter : NULL,
                              .ws = workspace(1)};
            int32_t token;
            OK(lk_verify_draft(target, rows, workspace(0), &draft, &accepted, &token));
            output[length + accepted] = token;
        }
        seen[(size_t)(output[0] * 9 + output[1] * 3 + output[2]) / (vocab / 3)]++;
    }
    double probs[27];
    for (size_t bin = 0; bin < 27; bin++) {
        double shares[] = {target_shares[0], target_shares[1], target_shares[2]};
        probs[bin] = 1;
        for (size_t unit = 9; unit > 0; unit /= 3) {
            size_t token = bin / unit % 3;
            probs[bin] *= shares[token] / (shares[0] + shares[1] + shares[2]);
            shares[token] = target_shares[token] / 2;
        }
    }
    expect_fair(seen, probs, 27, outputs);
    lk_sampler_destroy(target);
    lk_sampler_destroy(drafter);
    free((void *)p.logits);
    free((void *)q.logits);
}

TEST(the_output_follows_the_target_even_when_the_drafter_is_its_clone)
{
    for (int kind = 0; kind < DRAFT_KINDS; kind++)
        expect_targets_distribution((draft_kind)kind, 3, 2000 + scaled(20000));
}

TEST(the_output_follows_the_target_on_long_rows)
{
    for (int kind = DETERMINISTIC; kind <= OWN_SAMPLER; kind++)
        expect_targets_distribution((draft_kind)kind, 2100, 100 + scaled(700));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_verdict_and_draw_agrees_with_the_oracle),
        cmocka_unit_test(the_output_follows_the_target_even_when_the_drafter_is_its_clone),
        cmocka_unit_test(the_output_follows_the_target_on_long_rows),
    };
    return run_on_every_backend("speculation", tests, COUNT(tests));
}
