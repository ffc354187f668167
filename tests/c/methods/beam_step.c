/* One step of beam search, against a full sort of every (beam, token) pair. */
#include <math.h>
#include <stdlib.h>

#include "c/methods/inputs.h"
#include "support/oracle/choices.h"
#include "support/oracle/edits.h"

enum { BEAMS = 5, MOST = 400 };
#define MARGIN 1e-4

/* As transformers does it: a row of log-probabilities, and then the edits. */
static lk_status oracle_scores(const twin *t, const test_row *row, double score, double *scores)
{
    size_t vocab = t->m.vocab;
    test_row raw = *row;
    raw.row.allowed = NULL;
    oracle_row read = oracle_read(&raw, 1);
    float *edited = allocate(vocab, sizeof *edited);
    for (size_t id = 0; id < vocab; id++)
        edited[id] = (float)read.logprobs[id];
    test_row logprobs = row_from(edited, vocab, LK_F32);
    logprobs.row.allowed = row->row.allowed;
    logprobs.row.allowed_words = row->row.allowed_words;
    lk_status status = oracle_edited(&t->m, &logprobs, edited, &(bool){false});
    size_t forced = 0;
    for (size_t id = 0; id < vocab; id++)
        forced += edited[id] == INFINITY;
    for (size_t id = 0; id < vocab; id++) {
        double logprob = !forced ? edited[id] : edited[id] == INFINITY ? -log(forced) : -INFINITY;
        scores[id] = status == LK_OK ? score + logprob : -INFINITY;
    }
    free(edited);
    row_free(&logprobs);
    oracle_row_free(&read);
    return status;
}

static double margin_at(double score)
{
    return MARGIN * (1 + fabs(score));
}

/* Takes the reported pairs out of `scores`. */
static void expect_best(double *scores, size_t beams, size_t vocab, const lk_continuation *best,
                        size_t count, size_t n)
{
    for (size_t i = 0; i < count; i++) {
        double *want = &scores[(size_t)best[i].beam * vocab + (size_t)best[i].token];
        EXPECT_NEAR(best[i].score, *want, margin_at(best[i].score));
        *want = -INFINITY;
        assert_true(i == 0 || best[i - 1].score > best[i].score ||
                    (best[i - 1].score == best[i].score && best[i - 1].beam <= best[i].beam));
    }
    double last = count < n ? -INFINITY : best[count - 1].score + margin_at(best[count - 1].score);
    for (size_t i = 0; i < beams * vocab; i++)
        EXPECT(scores[i] <= last, "beam %zu, token %zu was passed over", i / vocab, i % vocab);
}

TEST(the_step_agrees_with_the_oracle)
{
    for (size_t round = 0; round < scaled(300); round++) {
        rng r = seeded_round(round);
        size_t vocab = choose_vocab(&r);
        size_t beams = rng_between(&r, 1, BEAMS);
        size_t n = rng_between(&r, 1, rng_one_in(&r, 6) ? MOST : 12);
        twin *twins[BEAMS];
        test_row sources[BEAMS];
        lk_sampler *samplers[BEAMS];
        lk_row rows[BEAMS];
        double scores[BEAMS], *all = allocate(beams * vocab, sizeof *all);
        lk_status want = LK_ERR_EMPTY;
        for (size_t b = 0; b < beams; b++) {
            sources[b] = row_ordinary(&r, vocab);
            if (rng_one_in(&r, 3))
                row_mask_randomly(&r, &sources[b]);
            palette tokens = choose_palette(&r, vocab, &sources[b]);
            twins[b] = twin_create(vocab, 0);
            choose_edits(&r, twins[b], &tokens);
            /* An extreme penalty would magnify the logits' own rounding past any margin. */
            twin_set(twins[b], LK_REPETITION_PENALTY, 0.5 * (double)rng_between(&r, 1, 5));
            samplers[b] = twins[b]->sampler;
            rows[b] = sources[b].row;
            scores[b] = rng_one_in(&r, 8) ? -INFINITY : -3 * rng_unit(&r);
            if (!oracle_scores(twins[b], &sources[b], scores[b], all + b * vocab) &&
                scores[b] != -INFINITY)
                want = LK_OK;
        }
        lk_continuation best[MOST];
        size_t count;
        EXPECT_STATUS(lk_beam_step(samplers, rows, scores, beams, workspace(0), n, best, &count),
                      want);
        if (want == LK_OK)
            expect_best(all, beams, vocab, best, count, n);
        for (size_t b = 0; b < beams; b++) {
            twin_destroy(twins[b]);
            row_free(&sources[b]);
        }
        free(all);
    }
}

typedef struct {
    lk_sampler *s;
    lk_continuation best[MOST];
    size_t count;
} pair;

/* Two beams that share a sampler, both with a score of -1. */
static lk_status step(pair *p, lk_row first, lk_row second, size_t n)
{
    return lk_beam_step((lk_sampler *[]){p->s, p->s}, (lk_row[]){first, second}, (double[]){-1, -1},
                        2, workspace(0), n, p->best, &p->count);
}

static void expect_pair(const pair *p, size_t i, int32_t beam, int32_t token, double logprob)
{
    assert_true(i < p->count && p->best[i].beam == beam && p->best[i].token == token);
    EXPECT_NEAR(p->best[i].score, -1 + logprob, 1e-6);
}

TEST(ties_go_to_the_lower_beam_and_then_the_lower_id)
{
    pair p;
    OK(lk_sampler_create(3, 0, &p.s));
    OK(step(&p, ROW(-INFINITY, 5, 5), ROW(7, 7, -INFINITY), 3));
    expect_pair(&p, 0, 0, 1, -log(2));
    expect_pair(&p, 1, 0, 2, -log(2));
    expect_pair(&p, 2, 1, 0, -log(2));
    lk_sampler_destroy(p.s);
}

TEST(the_repetition_penalty_multiplies_a_logprob_whatever_the_logits_sign)
{
    pair p;
    OK(lk_sampler_create(2, 0, &p.s));
    OK(lk_sampler_set(p.s, LK_REPETITION_PENALTY, 3));
    OK(lk_sampler_accept(p.s, 0));
    OK(step(&p, ROW(2, 2), ROW(-INFINITY, 0), 9));
    assert_int_equal(p.count, 3);
    expect_pair(&p, 2, 0, 0, -3 * log(2));
    lk_sampler_destroy(p.s);
}

TEST(stages_limit_what_a_beam_offers_and_change_no_score)
{
    pair p;
    OK(lk_sampler_create(3, 0, &p.s));
    OK(lk_sampler_set(p.s, LK_TEMPERATURE, 0.5));
    OK(lk_sampler_set(p.s, LK_MIN_P, 0.3));
    OK(step(&p, ROW(logf(0.2f), logf(0.5f), logf(0.3f)), ROW(logf(0.8f), logf(0.1f), logf(0.1f)),
            9));
    assert_int_equal(p.count, 3);
    expect_pair(&p, 0, 1, 0, log(0.8));
    expect_pair(&p, 2, 0, 2, log(0.3));
    lk_sampler_destroy(p.s);
}

TEST(infinities_and_hidden_nan_give_finite_scores)
{
    pair p;
    OK(lk_sampler_create(3, 0, &p.s));
    lk_row hidden_nan = ROW(NAN, 0, 0), hidden_force = ROW(INFINITY, 0, 0);
    hidden_nan.allowed = hidden_force.allowed = (const uint32_t[]){2};
    hidden_nan.allowed_words = hidden_force.allowed_words = 1;
    OK(step(&p, hidden_force, hidden_nan, 9));
    assert_int_equal(p.count, 1);
    expect_pair(&p, 0, 1, 1, -log(2));
    OK(step(&p, ROW(-INFINITY, -INFINITY, -INFINITY), ROW(INFINITY, 9, INFINITY), 9));
    assert_int_equal(p.count, 2);
    expect_pair(&p, 1, 1, 2, -log(2));
    EXPECT_STATUS(step(&p, hidden_force, hidden_force, 9), LK_ERR_EMPTY);
    lk_sampler_destroy(p.s);
}

TEST(a_failure_in_a_later_beam_writes_nothing)
{
    pair p = {.best = {{.token = 77}}, .count = 77};
    OK(lk_sampler_create(2, 0, &p.s));
    EXPECT_STATUS(step(&p, ROW(0, 1), ROW(0, NAN), 2), LK_ERR_NAN);
    EXPECT_STATUS(step(&p, ROW(0, 1), ROW(0, NAN), MOST), LK_ERR_NAN);
    REFUSED(step(&p, ROW(0, 1), ROW(0), 2));
    assert_true(p.best[0].token == 77 && p.count == 77);
    lk_sampler_destroy(p.s);
}

TEST(bad_arguments_are_refused)
{
    lk_sampler *s[2];
    lk_workspace *ws = workspace(0), *small;
    OK(lk_sampler_create(2, 0, &s[0]));
    OK(lk_sampler_create(1, 0, &s[1]));
    OK(lk_workspace_create(1, &small));
    const lk_row rows[] = {ROW(0, 1), ROW(0, 1)};
    const double scores[] = {0, 0};
    lk_continuation best;
    size_t count;
    REFUSED(lk_beam_step(s, rows, scores, 2, ws, 1, &best, &count));
    REFUSED(lk_beam_step(s, rows, scores, 0, ws, 1, &best, &count));
    REFUSED(lk_beam_step(s, rows, scores, LK_MAX_BEAMS + 1, ws, 1, &best, &count));
    REFUSED(lk_beam_step(s, rows, (double[]){NAN}, 1, ws, 1, &best, &count));
    REFUSED(lk_beam_step(s, rows, (double[]){INFINITY}, 1, ws, 1, &best, &count));
    REFUSED(lk_beam_step(s, rows, scores, 1, ws, LK_MAX_VOCAB + 1, &best, &count));
    REFUSED(lk_beam_step(s, rows, scores, 1, small, 1, &best, &count));
    REFUSED(lk_beam_step(NULL, rows, scores, 1, ws, 1, &best, &count));
    REFUSED(lk_beam_step((lk_sampler *[]){NULL}, rows, scores, 1, ws, 1, &best, &count));
    REFUSED(lk_beam_step(s, NULL, scores, 1, ws, 1, &best, &count));
    REFUSED(lk_beam_step(s, rows, NULL, 1, ws, 1, &best, &count));
    REFUSED(lk_beam_step(s, rows, scores, 1, NULL, 1, &best, &count));
    REFUSED(lk_beam_step(s, rows, scores, 1, ws, 1, NULL, &count));
    REFUSED(lk_beam_step(s, rows, scores, 1, ws, 1, &best, NULL));
    OK(lk_beam_step(s, rows, scores, 1, ws, 0, NULL, &count));
    assert_int_equal(count, 0);
    lk_sampler_destroy(s[0]);
    lk_sampler_destroy(s[1]);
    lk_workspace_destroy(small);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_step_agrees_with_the_oracle),
        cmocka_unit_test(ties_go_to_the_lower_beam_and_then_the_lower_id),
        cmocka_unit_test(the_repetition_penalty_multiplies_a_logprob_whatever_the_logits_sign),
        cmocka_unit_test(stages_limit_what_a_beam_offers_and_change_no_score),
        cmocka_unit_test(infinities_and_hidden_nan_give_finite_scores),
        cmocka_unit_test(a_failure_in_a_later_beam_writes_nothing),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return run_on_every_backend("beam step", tests, COUNT(tests));
}
