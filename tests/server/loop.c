/* The example server's loop. */
#include "server/server.h"
#include "server/toy.h"
#include "support/runner.h"

#include <math.h>
#include <string.h>

static const server_options ONE_AT_A_TIME = {.slots = 1, .cache_tokens = MAX_LENGTH};
static const server_options CRAMPED = {.slots = 4, .cache_tokens = MAX_LENGTH};

static const int32_t banned_ids[] = {'t'};
static const float banned_values[] = {-INFINITY};

static const request requests[] = {
    {"the cat sat on ", .max_tokens = 70, .n = 3, .seed = 1,
     .fields = {{"temperature", 1.2}, {"top_p", 0.95}, {"min_tokens", 60}}},
    {"a rat and a ", .max_tokens = 70, .n = 3, .seed = 2,
     .fields = {{"mirostat", 2}, {"mirostat_tau", 2}, {"mirostat_eta", 0.5}, {"min_tokens", 60}}},
    {"the dog, the ", .max_tokens = 70, .n = 3, .seed = 3, .grammar = true,
     .fields = {{"frequency_penalty", 0.3}, {"dry_multiplier", 0.5}, {"min_tokens", 60}}},
    {"the dog ", .max_tokens = 70, .n = 3, .seed = 4, .logprobs = true, .top_logprobs = 3,
     .logit_bias = {banned_ids, banned_values, 1}, .fields = {{"min_tokens", 60}}},
    {"the ", .max_tokens = 100, .n = 1, .seed = 5},
};

static const choice *submit(server *s, const request *r)
{
    char error[128];
    const choice *choices = server_submit(s, r, error, sizeof error);
    EXPECT(choices, "%s", error);
    return choices;
}

static size_t drain(server *s)
{
    size_t steps = 0;
    while (server_step(s))
        steps++;
    return steps;
}

static bool same_tokens(const choice *a, const choice *b)
{
    return a->length == b->length && !memcmp(a->tokens, b->tokens, a->length * sizeof(int32_t));
}

/* Each request in a new server of its own, against all of them in one that is too small. */
static void expect_crowding_changes_nothing(bool speculate)
{
    server_options crowded = CRAMPED, alone = ONE_AT_A_TIME;
    crowded.speculate = alone.speculate = speculate;
    server *shared = server_create(crowded);
    const choice *answers[COUNT(requests)];
    for (size_t i = 0; i < COUNT(requests); i++) {
        answers[i] = submit(shared, &requests[i]);
        server_step(shared);
    }
    drain(shared);

    for (size_t i = 0; i < COUNT(requests); i++) {
        server *own = server_create(alone);
        const choice *wanted = submit(own, &requests[i]);
        drain(own);
        size_t preemptions = 0;
        for (size_t n = 0; n < requests[i].n; n++) {
            EXPECT(same_tokens(&answers[i][n], &wanted[n]), "request %zu, choice %zu", i, n);
            assert_string_equal(answers[i][n].finish_reason, wanted[n].finish_reason);
            assert_int_equal(wanted[n].preemptions, 0);
            preemptions += answers[i][n].preemptions;
        }
        EXPECT(preemptions || requests[i].n == 1, "request %zu was never preempted", i);
        server_destroy(own);
    }
    server_destroy(shared);
}

TEST(a_preempted_request_goes_on_with_the_same_tokens)
{
    expect_crowding_changes_nothing(false);
}

TEST(so_does_one_that_speculates)
{
    expect_crowding_changes_nothing(true);
}

TEST(n_choices_differ)
{
    server *s = server_create(CRAMPED);
    const choice *c = submit(s, &requests[0]);
    drain(s);
    assert_false(same_tokens(&c[0], &c[1]) || same_tokens(&c[1], &c[2]) ||
                 same_tokens(&c[0], &c[2]));
    server_destroy(s);
}

TEST(speculation_gives_greedy_text_in_fewer_steps)
{
    static const request greedy = {"the cat sat on the mat, and ", .max_tokens = 50, .n = 1,
                                   .fields = {{"temperature", 0}, {"presence_penalty", 0.5}}};
    server_options speculating = ONE_AT_A_TIME;
    speculating.speculate = true;
    server *plain = server_create(ONE_AT_A_TIME), *quick = server_create(speculating);
    const choice *wanted = submit(plain, &greedy), *got = submit(quick, &greedy);
    size_t plain_steps = drain(plain), quick_steps = drain(quick);
    assert_true(same_tokens(got, wanted));
    assert_true(got->drafts_accepted > 0);
    assert_int_equal(quick_steps + got->drafts_accepted, plain_steps);
    server_destroy(plain);
    server_destroy(quick);
}

TEST(a_prompt_id_outside_the_vocabulary_is_never_drafted)
{
    static const request accented = {"the caf\xc3\xa9 caf", .max_tokens = 9, .n = 1,
                                     .fields = {{"temperature", 0}, {"min_tokens", 9}}};
    server_options speculating = ONE_AT_A_TIME;
    speculating.speculate = true;
    server *plain = server_create(ONE_AT_A_TIME), *quick = server_create(speculating);
    const choice *wanted = submit(plain, &accented), *got = submit(quick, &accented);
    drain(plain);
    drain(quick);
    assert_string_equal(got->finish_reason, "length");
    assert_true(same_tokens(got, wanted));
    server_destroy(plain);
    server_destroy(quick);
}

TEST(the_grammar_and_the_lengths_hold_for_drafts_too)
{
    server_options speculating = CRAMPED;
    speculating.speculate = true;
    server *s = server_create(speculating);
    const choice *choices = submit(s, &requests[2]);
    drain(s);
    for (const choice *c = choices; c < choices + requests[2].n; c++) {
        assert_in_range(c->length - c->prompt_length, 61, 70);
        assert_true(c->drafts_accepted > 0);
        for (size_t at = c->prompt_length; at < c->length; at++) {
            uint32_t allowed[MASK_WORDS];
            toy_grammar(c->tokens, at, allowed);
            assert_true(allowed[c->tokens[at] / 32] >> c->tokens[at] % 32 & 1);
        }
    }
    server_destroy(s);
}

TEST(logprobs_are_the_models_own_whatever_the_bias)
{
    server *s = server_create(CRAMPED);
    const choice *c = submit(s, &requests[3]);
    drain(s);
    assert_true(c->length > c->prompt_length);
    for (size_t at = c->prompt_length; at < c->length; at++) {
        float logits[VOCAB];
        toy_model(c->tokens, at, logits);
        double total = 0, best = -INFINITY;
        for (size_t id = 0; id < VOCAB; id++) {
            total += exp((double)logits[id]);
            best = fmax(best, logits[id]);
        }
        assert_int_not_equal(c->tokens[at], banned_ids[0]);
        assert_int_equal(c->logprobs[at].top_count, 3);
        EXPECT_NEAR(c->logprobs[at].logprob, logits[c->tokens[at]] - log(total), 1e-5);
        EXPECT_NEAR(c->logprobs[at].top_logprobs[0], best - log(total), 1e-5);
    }
    server_destroy(s);
}

TEST(a_bad_request_harms_no_other)
{
    static const request out_of_range = {"a", .max_tokens = 5, .n = 1, .fields = {{"top_p", 2}}};
    /* The bias leaves one token, and the grammar bans it. */
    int32_t ids[VOCAB];
    float bans[VOCAB];
    for (int32_t id = 0; id < VOCAB; id++) {
        ids[id] = id;
        bans[id] = id == '3' ? 0 : -INFINITY;
    }
    request dead_end = {"a", .max_tokens = 5, .n = 1, .grammar = true,
                        .logit_bias = {ids, bans, VOCAB}};

    server *s = server_create(CRAMPED), *alone = server_create(CRAMPED);
    const choice *failing = submit(s, &dead_end), *good = submit(s, &requests[4]);
    char error[128];
    assert_null(server_submit(s, &out_of_range, error, sizeof error));
    assert_string_equal(error, "top_p must be from 0 to 1");
    const choice *wanted = submit(alone, &requests[4]);
    drain(s);
    drain(alone);
    assert_string_equal(failing->finish_reason, lk_status_string(LK_ERR_EMPTY));
    assert_true(same_tokens(good, wanted));
    server_destroy(s);
    server_destroy(alone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_preempted_request_goes_on_with_the_same_tokens),
        cmocka_unit_test(so_does_one_that_speculates),
        cmocka_unit_test(n_choices_differ),
        cmocka_unit_test(speculation_gives_greedy_text_in_fewer_steps),
        cmocka_unit_test(a_prompt_id_outside_the_vocabulary_is_never_drafted),
        cmocka_unit_test(the_grammar_and_the_lengths_hold_for_drafts_too),
        cmocka_unit_test(logprobs_are_the_models_own_whatever_the_bias),
        cmocka_unit_test(a_bad_request_harms_no_other),
    };
    return run_once("server", tests, COUNT(tests));
}
