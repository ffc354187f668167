/* Verifying a draft: the corners, and what it leaves in the two samplers. */
#include <math.h>

#include "c/methods/inputs.h"

typedef struct {
    lk_sampler *target, *drafter;
    int32_t tokens[3];
    lk_row rows[4];
    lk_draft draft;
    size_t accepted;
    int32_t token;
} fixture;

static const float logits[] = {1, 0.5f, 0, -0.5f};
static const lk_row usual = {.logits = logits, .count = 4};
static const lk_row all_usual[] = {
    {.logits = logits, .count = 4}, {.logits = logits, .count = 4}, {.logits = logits, .count = 4}};

/* A draft of three that the target would accept, with mirostat in both samplers. */
static void set_up(fixture *f)
{
    *f = (fixture){.rows = {usual, usual, usual, usual}, .accepted = 99, .token = 99};
    OK(lk_sampler_create(4, 3, &f->target));
    OK(lk_sampler_set(f->target, LK_MIROSTAT, 2));
    OK(lk_sampler_prompt(f->target, (const int32_t[]){1, 2}, 2));
    OK(lk_sampler_clone(f->target, &f->drafter));
    for (size_t i = 0; i < 3; i++) {
        OK(lk_sample(f->drafter, &usual, NULL, &f->tokens[i]));
        OK(lk_sampler_accept(f->drafter, f->tokens[i]));
    }
    f->draft = (lk_draft){sizeof f->draft, f->tokens, 3, all_usual, f->drafter, .ws = workspace(1)};
}

static void tear_down(fixture *f)
{
    lk_sampler_destroy(f->target);
    lk_sampler_destroy(f->drafter);
}

static lk_status verify(fixture *f)
{
    return lk_verify_draft(f->target, f->rows, NULL, &f->draft, &f->accepted, &f->token);
}

static double mu_of(const lk_sampler *s)
{
    double mu;
    OK(lk_sampler_get_mu(s, &mu));
    return mu;
}

TEST(a_draft_from_the_target_itself_is_accepted_whole_and_teaches_mirostat)
{
    fixture f;
    set_up(&f);
    double drafted_mu = mu_of(f.drafter);
    OK(verify(&f));
    assert_int_equal(f.accepted, 3);
    assert_int_equal(lk_sampler_length(f.target), 6);
    assert_int_equal(lk_sampler_length(f.drafter), 6);
    EXPECT_NEAR(mu_of(f.drafter), drafted_mu, 0);
    double surprise = log2(exp(1) + exp(0.5) + 1 + exp(-0.5)) - logits[f.token] / log(2);
    EXPECT_NEAR(mu_of(f.target), drafted_mu - 0.1 * (surprise - 5), 1e-6);
    OK(lk_sampler_rewind(f.target, 1));
    EXPECT_NEAR(mu_of(f.target), drafted_mu, 0);
    tear_down(&f);
}

TEST(a_token_that_the_grammar_bans_is_rejected_and_later_rows_are_not_read)
{
    fixture f;
    set_up(&f);
    lk_sampler *rewound;
    OK(lk_sampler_clone(f.drafter, &rewound));
    OK(lk_sampler_rewind(rewound, 2));
    int32_t only = (f.tokens[1] + 1) % 4;
    f.rows[1].allowed = (const uint32_t[]){1U << only};
    f.rows[1].allowed_words = 1;
    f.rows[2] = f.rows[3] = ROW(NAN, NAN, NAN, NAN);
    OK(verify(&f));
    assert_int_equal(f.accepted, 1);
    assert_int_equal(f.token, only);
    assert_int_equal(lk_sampler_length(f.drafter), 4);
    EXPECT_NEAR(mu_of(f.drafter), mu_of(rewound), 0);
    lk_sampler_destroy(rewound);
    tear_down(&f);
}

TEST(an_empty_residual_draws_from_the_target)
{
    /* P = Q, and the draft's token is in neither. */
    lk_row row = ROW(-INFINITY, 0, 0);
    size_t seen[3] = {0}, accepted;
    for (uint64_t seed = 0; seed < 64; seed++) {
        lk_sampler *s;
        int32_t token;
        OK(lk_sampler_create(3, seed, &s));
        lk_draft draft = {sizeof draft, (const int32_t[]){0}, 1, &row, NULL, .ws = workspace(1)};
        OK(lk_verify_draft(s, (const lk_row[]){row, row}, workspace(0), &draft, &accepted, &token));
        assert_int_equal(accepted, 0);
        seen[token]++;
        lk_sampler_destroy(s);
    }
    assert_true(seen[0] == 0 && seen[1] > 16 && seen[2] > 16);
}

/* They draw alike, and so they do after each rewind. */
static void expect_alike(lk_sampler *a, lk_sampler *b)
{
    assert_int_equal(lk_sampler_length(a), lk_sampler_length(b));
    for (size_t left = lk_sampler_length(a); left > 0; left--) {
        EXPECT_NEAR(mu_of(a), mu_of(b), 0);
        for (size_t retry = 0; retry < 8; retry++) {
            int32_t tokens[2];
            OK(lk_sample(a, &usual, NULL, &tokens[0]));
            OK(lk_sample(b, &usual, NULL, &tokens[1]));
            assert_int_equal(tokens[0], tokens[1]);
        }
        OK(lk_sampler_rewind(a, 1));
        OK(lk_sampler_rewind(b, 1));
    }
}

TEST(a_failure_at_any_place_leaves_both_samplers_as_they_were)
{
    for (size_t place = 0; place < 4; place++) {
        fixture f, untouched;
        set_up(&f);
        set_up(&untouched);
        OK(lk_sample(f.target, &usual, NULL, &(int32_t){0}));
        OK(lk_sample(untouched.target, &usual, NULL, &(int32_t){0}));
        f.rows[place] = ROW(0, NAN, 0, 0);
        EXPECT_STATUS(verify(&f), LK_ERR_NAN);
        assert_true(f.accepted == 99 && f.token == 99);
        expect_alike(f.target, untouched.target);
        expect_alike(f.drafter, untouched.drafter);
        tear_down(&f);
        tear_down(&untouched);
    }
}

TEST(a_draft_row_that_the_verdict_needs_must_be_sound)
{
    fixture f;
    set_up(&f);
    lk_row nan = ROW(NAN, NAN, NAN, NAN);
    f.rows[0].allowed = (const uint32_t[]){~(1U << f.tokens[0])};
    f.rows[0].allowed_words = 1;
    f.draft.rows = (const lk_row[]){nan, nan, nan};
    EXPECT_STATUS(verify(&f), LK_ERR_NAN);
    assert_int_equal(lk_sampler_length(f.drafter), 5);
    tear_down(&f);
}

TEST(bad_arguments_are_refused)
{
    fixture f, bad[11];
    set_up(&f);
    lk_sampler *other;
    lk_workspace *small;
    OK(lk_sampler_create(5, 0, &other));
    OK(lk_workspace_create(3, &small));
    for (size_t i = 0; i < COUNT(bad); i++)
        bad[i] = f;
    bad[0].draft.size--;
    bad[1].draft.tokens = NULL;
    bad[2].draft.tokens = (const int32_t[]){f.tokens[0], f.tokens[1], (f.tokens[2] + 1) % 4};
    bad[3].draft.n = SIZE_MAX;
    bad[4].draft.ws = NULL;
    bad[5].draft.ws = small;
    bad[6].draft.sampler = f.target;
    bad[7].draft.sampler = other;
    bad[8].draft.rows = (const lk_row[]){usual, usual, ROW(1, 2, 3)};
    bad[9].rows[3].count = 3;
    bad[10].draft = (lk_draft){.size = sizeof f.draft, .tokens = (const int32_t[]){4}, .n = 1};
    for (size_t i = 0; i < COUNT(bad); i++)
        REFUSED(verify(&bad[i]));
    REFUSED(lk_verify_draft(f.target, f.rows, workspace(1), &f.draft, &f.accepted, &f.token));
    REFUSED(lk_verify_draft(f.target, f.rows, small, &f.draft, &f.accepted, &f.token));
    REFUSED(lk_verify_draft(NULL, f.rows, NULL, &f.draft, &f.accepted, &f.token));
    REFUSED(lk_verify_draft(f.target, NULL, NULL, &f.draft, &f.accepted, &f.token));
    REFUSED(lk_verify_draft(f.target, f.rows, NULL, NULL, &f.accepted, &f.token));
    REFUSED(lk_verify_draft(f.target, f.rows, NULL, &f.draft, NULL, &f.token));
    REFUSED(lk_verify_draft(f.target, f.rows, NULL, &f.draft, &f.accepted, NULL));
    OK(verify(&f));
    assert_int_equal(f.accepted, 3);
    lk_sampler_destroy(other);
    lk_workspace_destroy(small);
    tear_down(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_draft_from_the_target_itself_is_accepted_whole_and_teaches_mirostat),
        cmocka_unit_test(a_token_that_the_grammar_bans_is_rejected_and_later_rows_are_not_read),
        cmocka_unit_test(an_empty_residual_draws_from_the_target),
        cmocka_unit_test(a_failure_at_any_place_leaves_both_samplers_as_they_were),
        cmocka_unit_test(a_draft_row_that_the_verdict_needs_must_be_sound),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return run_on_every_backend("drafts", tests, COUNT(tests));
}
