/* Scoring named tokens, and the logprobs of a verified draft. */
#include <logitkit/score.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/methods/inputs.h"
#include "support/oracle/choices.h"
#include "support/oracle/kinds.h"

enum { MOST = 400, TOP_N = 4 }; /* so many ids are ranked by sorting */

typedef struct {
    int32_t ids[MOST], top_ids[TOP_N];
    float logprobs[MOST], top_logprobs[TOP_N];
    uint32_t ranks[MOST];
} answer;

static lk_scores asking(answer *a, lk_logprobs_mode mode, size_t n)
{
    return (lk_scores){sizeof(lk_scores), mode,           a->ids, n, a->logprobs, a->ranks, TOP_N,
                       a->top_ids,        a->top_logprobs};
}

static lk_status score(lk_sampler *s, const lk_row *row, lk_logprobs_mode mode, size_t n, answer *a)
{
    const lk_scores scores = asking(a, mode, n);
    return lk_score(s, row, workspace(0), &scores);
}

static size_t choose_ids(rng *r, const palette *p, answer *a)
{
    *a = (answer){0};
    size_t n = rng_one_in(r, 6) ? MOST : rng_below(r, 5);
    for (size_t i = 0; i < n; i++)
        a->ids[i] = choose_token(r, p);
    return n;
}

static twin *random_twin(rng *r, const palette *p)
{
    twin *t = twin_create(p->vocab, rng_u64(r));
    choose_stages(r, t);
    if (rng_one_in(r, 2))
        choose_edits(r, t, p);
    return t;
}

static void expect_example(const answer *a, size_t i, double share, uint32_t rank)
{
    EXPECT_NEAR(a->logprobs[i], log(share), 1e-6);
    assert_int_equal(a->ranks[i], rank);
}

TEST(raw_scores_know_no_ban_and_processed_ones_are_of_the_survivors)
{
    lk_row row = ROW(logf(0.1f), logf(0.4f), logf(0.25f), logf(0.25f), -INFINITY);
    row.allowed = (const uint32_t[]){~2U};
    row.allowed_words = 1;
    answer a = {.ids = {3, 1, 4, 0}};
    OK(score(NULL, &row, LK_LOGPROBS_RAW, 4, &a));
    expect_example(&a, 0, 0.25, 3);
    expect_example(&a, 1, 0.4, 1);
    expect_example(&a, 2, 0, 0);
    expect_example(&a, 3, 0.1, 4);

    lk_sampler *s;
    OK(lk_sampler_create(5, 0, &s));
    OK(lk_sampler_set(s, LK_TOP_K, 2));
    OK(score(s, &row, LK_LOGPROBS_PROCESSED, 4, &a));
    expect_example(&a, 0, 0.5, 2);
    expect_example(&a, 1, 0, 0);
    expect_example(&a, 3, 0, 0);
    assert_memory_equal(a.top_ids, ((const int32_t[]){2, 3, -1, -1}), sizeof a.top_ids);
    EXPECT_NEAR(a.top_logprobs[2], -INFINITY, 0);
    lk_sampler_destroy(s);
}

static uint32_t oracle_rank(const oracle_row *want, size_t vocab, size_t id)
{
    uint32_t rank = 0;
    for (size_t i = 0; want->logits[id] > -INFINITY && i < vocab; i++)
        rank += i <= id ? want->logits[i] >= want->logits[id] : want->logits[i] > want->logits[id];
    return rank;
}

TEST(scores_are_those_of_a_float64_softmax_and_a_count)
{
    for (size_t round = 0; round < scaled(150); round++) {
        rng r = seeded_round(round);
        size_t vocab = choose_vocab(&r);
        test_row t = row_random(&r, vocab), seen = t;
        lk_logprobs_mode mode = (lk_logprobs_mode)rng_below(&r, 2);
        if (mode == LK_LOGPROBS_RAW)
            seen.row.allowed = seen.mask = NULL;
        palette p = choose_palette(&r, vocab, &t);
        answer a;
        size_t n = choose_ids(&r, &p, &a);
        oracle_row want = oracle_read(&seen, 1);
        EXPECT_STATUS(score(NULL, &t.row, mode, n, &a), want.status);
        for (size_t i = 0; want.status == LK_OK && i < n; i += 1 + i / 8) {
            double logprob = want.logprobs[a.ids[i]];
            logprob = logprob > -INFINITY ? fmax(logprob, -0x1.fffffep127) : logprob;
            EXPECT_NEAR(a.logprobs[i], logprob, 5e-6 + fmin(-logprob, 1e39) * 0x1p-23);
            assert_int_equal(a.ranks[i], oracle_rank(&want, vocab, (size_t)a.ids[i]));
        }
        oracle_row_free(&want);
        row_free(&t);
    }
}

static lk_logprobs asking_logprobs(answer *a, lk_logprobs_mode mode)
{
    return (lk_logprobs){sizeof(lk_logprobs), mode, TOP_N, a->top_ids,
                         .top_logprobs = a->top_logprobs};
}

/* Whether it could be compared: a raw NaN or +inf that a ban hides is no token's concern in a step.
 */
static bool expect_scored_alike(lk_sampler *s, const lk_row *row, int32_t token,
                                const lk_logprobs *got)
{
    answer a = {.ids = {token}};
    lk_status status = score(s, row, got->mode, 1, &a);
    if (got->mode == LK_LOGPROBS_RAW && (status == LK_ERR_NAN || got->logprob == -INFINITY))
        return false;
    OK(status);
    EXPECT_NEAR(a.logprobs[0], got->logprob, 0);
    assert_int_equal(a.ranks[0], got->rank);
    assert_memory_equal(a.top_ids, got->top_ids, got->top_count * sizeof(int32_t));
    assert_memory_equal(a.top_logprobs, got->top_logprobs, got->top_count * sizeof(float));
    assert_true(got->top_count == TOP_N || a.top_ids[got->top_count] == -1);
    return true;
}

TEST(a_score_has_the_bits_that_drawing_the_token_reports)
{
    size_t compared = 0, rounds = scaled(200);
    for (size_t round = 0; round < rounds; round++) {
        rng r = seeded_round(round);
        test_row row = row_random(&r, rng_between(&r, 1, 9000));
        palette p = choose_palette(&r, row.row.count, &row);
        twin *t = random_twin(&r, &p);
        answer drawn;
        lk_logprobs got = asking_logprobs(&drawn, (lk_logprobs_mode)rng_below(&r, 2));
        int32_t token;
        if (lk_sample_logprobs(t->sampler, &row.row, workspace(0), &token, &got) == LK_OK)
            compared += expect_scored_alike(t->sampler, &row.row, token, &got);
        twin_destroy(t);
        row_free(&row);
    }
    assert_true(compared >= rounds / 2);
}

TEST(a_row_of_the_best_tokens_scores_as_the_whole_or_is_incomplete_and_writes_nothing)
{
    size_t settled = 0, incomplete = 0;
    for (size_t round = 0; round < scaled(300) + 100; round++) {
        rng r = seeded_round(round);
        test_row row = row_random(&r, rng_between(&r, 1, 3000));
        palette p = choose_palette(&r, row.row.count, &row);
        twin *t = random_twin(&r, &p);
        size_t listed = rng_below(&r, 300);
        test_sparse *top = sparse_top(&r, &row, listed, !rng_one_in(&r, 4));
        lk_logprobs_mode mode = (lk_logprobs_mode)rng_below(&r, 2);
        answer want;
        size_t n = choose_ids(&r, &p, &want);
        answer got = want;
        lk_status status = score(t->sampler, &top->row, mode, n, &got);
        if (status != LK_ERR_INCOMPLETE)
            EXPECT_STATUS(score(t->sampler, &row.row, mode, n, &want), status);
        assert_memory_equal(got.ranks, want.ranks, sizeof got.ranks);
        assert_memory_equal(got.top_ids, want.top_ids, sizeof got.top_ids);
        double doubt = mode == LK_LOGPROBS_RAW ? 1e-5 + fabs(top->sparse.logsumexp) * 0x1p-22 : 0;
        for (size_t i = 0; i < n; i++)
            if (got.logprobs[i] != want.logprobs[i])
                EXPECT_NEAR(got.logprobs[i], want.logprobs[i], doubt * (1 - want.logprobs[i]));
        settled += status == LK_OK;
        incomplete += status == LK_ERR_INCOMPLETE;
        sparse_free(top);
        twin_destroy(t);
        row_free(&row);
    }
    assert_true(settled >= 10 && incomplete >= 10);
}

TEST(a_text_scores_as_it_was_drawn_under_samplers_that_learn)
{
    for (size_t round = 0; round < 6 + scaled(30); round++) {
        rng r = seeded_round(round);
        const size_t vocab = rng_between(&r, 2, 3000);
        lk_sampler *drawer, *scorer;
        OK(lk_sampler_create(vocab, round, &drawer));
        OK(round % 3 ? lk_sampler_set(drawer, LK_MIROSTAT, (double)(round % 3))
                     : lk_sampler_set(drawer, LK_ADAPTIVE_TARGET, 0.3));
        OK(lk_sampler_clone(drawer, &scorer));
        for (size_t step = 0; step < 12; step++) {
            test_row row = row_ordinary(&r, vocab);
            answer a = {0}, other = {0};
            lk_logprobs drawn = {sizeof drawn, .mode = LK_LOGPROBS_PROCESSED};
            OK(lk_sample_logprobs(drawer, &row.row, NULL, a.ids, &drawn));
            OK(lk_argmax(&row.row, other.ids)); /* scoring it must not displace the draw's lesson */
            OK(score(drawer, &row.row, LK_LOGPROBS_PROCESSED, 1, &other));
            OK(score(scorer, &row.row, LK_LOGPROBS_PROCESSED, 2, &a));
            EXPECT_NEAR(a.logprobs[0], drawn.logprob, 0);
            OK(lk_sampler_accept(drawer, a.ids[0]));
            OK(lk_sampler_accept(scorer, a.ids[0]));
            row_free(&row);
        }
        lk_sampler_destroy(drawer);
        lk_sampler_destroy(scorer);
    }
}

TEST(a_raw_nan_is_an_error_unless_the_sampler_skips_it)
{
    lk_sampler *s;
    OK(lk_sampler_create(3, 0, &s));
    answer a = {.ids = {0, 1}};
    EXPECT_STATUS(score(s, &ROW(0, NAN, 0), LK_LOGPROBS_RAW, 2, &a), LK_ERR_NAN);
    OK(lk_sampler_set(s, LK_SKIP_NAN, 1));
    OK(score(s, &ROW(0, NAN, 0), LK_LOGPROBS_RAW, 2, &a));
    expect_example(&a, 0, 0.5, 1);
    expect_example(&a, 1, 0, 0);
    lk_sampler_destroy(s);
}

TEST(bad_requests_for_scores_are_refused)
{
    const lk_row row = ROW(1, 2, 3);
    answer a = {0};
    const lk_scores good = asking(&a, LK_LOGPROBS_RAW, 1);
    lk_scores bad[] = {good, good, good, good, good, good, good, good};
    bad[0].size = sizeof good - 1;
    bad[1].mode = (lk_logprobs_mode)2;
    bad[2].ids = NULL;
    bad[3].ids = (const int32_t[]){3};
    bad[4].ids = (const int32_t[]){-1};
    bad[5].logprobs = NULL;
    bad[6].top_ids = NULL;
    bad[7].top_n = SIZE_MAX;
    lk_sampler *s;
    OK(lk_sampler_create(3, 0, &s));
    for (size_t i = 0; i < COUNT(bad); i++) {
        REFUSED(lk_score(NULL, &row, workspace(0), &bad[i]));
        REFUSED(lk_score(s, &row, NULL, &bad[i]));
    }
    REFUSED(lk_score(NULL, &row, NULL, &good));
    REFUSED(lk_score(NULL, NULL, workspace(0), &good));
    REFUSED(lk_score(s, &row, NULL, NULL));
    const lk_sparse none = {.size = sizeof none};
    const lk_row sparse = {.logits = &none, .count = 3, .dtype = LK_SPARSE};
    REFUSED(lk_score(NULL, &sparse, workspace(0), &good));
    OK(lk_score(s, &row, NULL, &(lk_scores){.size = sizeof good}));
    lk_sampler_destroy(s);
}

TEST(a_verified_draft_has_the_scores_of_its_output_and_the_same_tokens)
{
    enum { DRAFT = 3 };
    size_t compared = 0, rounds = scaled(100);
    for (size_t round = 0; round < rounds; round++) {
        rng r = seeded_round(round);
        test_row row = row_ordinary(&r, rng_between(&r, 1, 5000));
        const lk_row rows[] = {row.row, row.row, row.row, row.row};
        palette p = choose_palette(&r, row.row.count, &row);
        twin *t = random_twin(&r, &p);
        twin_set(t, LK_MIROSTAT, 0); /* which learns nothing from raw scores */
        lk_sampler *plain, *scorer;
        OK(lk_sampler_clone(t->sampler, &plain));
        OK(lk_sampler_clone(t->sampler, &scorer));
        int32_t tokens[DRAFT + 1], next, plain_next;
        answer answers[DRAFT + 1];
        lk_logprobs got[DRAFT + 1], *asked[DRAFT + 1];
        for (size_t i = 0; i <= DRAFT; i++) {
            OK(lk_argmax(rows, &tokens[i]));
            got[i] = asking_logprobs(&answers[i], (lk_logprobs_mode)rng_below(&r, 2));
            asked[i] = rng_one_in(&r, 5) ? NULL : &got[i];
        }
        lk_draft draft = {sizeof draft, tokens, DRAFT, rng_one_in(&r, 2) ? rows : NULL,
                          .ws = workspace(1)};
        size_t accepted, plain_accepted;
        lk_status status = lk_verify_draft(plain, rows, NULL, &draft, &plain_accepted, &plain_next);
        draft.logprobs = asked;
        EXPECT_STATUS(lk_verify_draft(t->sampler, rows, NULL, &draft, &accepted, &next), status);
        for (size_t i = 0; status == LK_OK && i <= DRAFT; i++) {
            assert_true(accepted == plain_accepted && next == plain_next);
            int32_t token = i < accepted ? tokens[i] : next;
            if (asked[i] && i <= accepted)
                compared += expect_scored_alike(scorer, rows, token, &got[i]);
            else
                assert_int_equal(got[i].rank, 0);
            OK(lk_sampler_accept(scorer, token));
        }
        lk_sampler_destroy(plain);
        lk_sampler_destroy(scorer);
        twin_destroy(t);
        row_free(&row);
    }
    assert_true(compared >= rounds / 2);
}

TEST(a_draft_ends_at_a_stop_token_only_if_asked)
{
    const lk_row rows[] = {ROW(99, 0, 0), ROW(0, 0, 99), ROW(0, 99, 0), ROW(99, 0, 0)};
    const int32_t tokens[] = {0, 2, 1};
    const struct {
        bool ends;
        size_t accepted;
    } cases[] = {{true, 1}, {false, 3}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_sampler *target, *drafter;
        OK(lk_sampler_create(3, 0, &target));
        OK(lk_sampler_set_stop_tokens(target, (const int32_t[]){1, 2}, 2));
        OK(lk_sampler_clone(target, &drafter));
        OK(lk_sampler_accept_n(drafter, tokens, 3));
        lk_draft draft = {sizeof draft, tokens, 3, .sampler = drafter,
                          .ends_at_stop = cases[i].ends};
        size_t accepted;
        int32_t token, last;
        OK(lk_verify_draft(target, rows, NULL, &draft, &accepted, &token));
        assert_int_equal(accepted, cases[i].accepted);
        assert_int_equal(token, accepted == 1 ? 2 : 0);
        assert_int_equal(lk_sampler_length(target), accepted + 1);
        assert_int_equal(lk_sampler_length(drafter), accepted + 1);
        OK(lk_sampler_history(drafter, accepted, 1, &last));
        assert_int_equal(last, token);

        draft.size = sizeof draft;
        draft.sampler = NULL;
        draft.logprobs = (lk_logprobs *const[]){NULL, NULL, NULL, &(lk_logprobs){0}};
        REFUSED(lk_verify_draft(target, rows, NULL, &draft, &accepted, &token));
        lk_sampler_destroy(target);
        lk_sampler_destroy(drafter);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(raw_scores_know_no_ban_and_processed_ones_are_of_the_survivors),
        cmocka_unit_test(scores_are_those_of_a_float64_softmax_and_a_count),
        cmocka_unit_test(a_score_has_the_bits_that_drawing_the_token_reports),
        cmocka_unit_test(
            a_row_of_the_best_tokens_scores_as_the_whole_or_is_incomplete_and_writes_nothing),
        cmocka_unit_test(a_text_scores_as_it_was_drawn_under_samplers_that_learn),
        cmocka_unit_test(a_raw_nan_is_an_error_unless_the_sampler_skips_it),
        cmocka_unit_test(bad_requests_for_scores_are_refused),
        cmocka_unit_test(a_verified_draft_has_the_scores_of_its_output_and_the_same_tokens),
        cmocka_unit_test(a_draft_ends_at_a_stop_token_only_if_asked),
    };
    return run_on_every_backend("score", tests, COUNT(tests));
}
