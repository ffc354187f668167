/* The example server's loop. */
#define _POSIX_C_SOURCE 200809L

#include "server/server.h"
#include "server/toy.h"
#include "support/runner.h"

#include <math.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const server_options ONE_AT_A_TIME = {.slots = 1, .cache_tokens = MAX_CONTEXT};
static const server_options CRAMPED = {.slots = 4, .cache_tokens = MAX_CONTEXT};
static const server_options SPECULATING = {4, MAX_CONTEXT, .speculate = true};

static const int32_t banned_ids[] = {'t'};
static const float banned_values[] = {-INFINITY};

static const request requests[] = {
    {"the cat sat on ", .max_tokens = 70, .n = 3,
     .fields = {{"seed", .number = 1},
                {"temperature", .number = 1.2},
                {"top_p", .number = 0.95},
                {"min_tokens", .number = 60}}},
    {"a rat and a ", .max_tokens = 70, .n = 3,
     .fields = {{"seed", .number = 2},
                {"mirostat", .number = 2},
                {"mirostat_tau", .number = 2},
                {"mirostat_eta", .number = 0.5},
                {"min_tokens", .number = 60}}},
    {"the dog, the ", .max_tokens = 70, .n = 3, .grammar = true,
     .fields = {{"seed", .number = 3},
                {"frequency_penalty", .number = 0.3},
                {"dry_multiplier", .number = 0.5},
                {"min_tokens", .number = 60}}},
    {"the dog ", .max_tokens = 70, .n = 3, .logprobs = true, .top_logprobs = 3,
     .logit_bias = {banned_ids, banned_values, 1},
     .fields = {{"seed", .number = 4}, {"min_tokens", .number = 60}}},
    {"the ", .max_tokens = 100, .n = 1, .fields = {{"seed", .number = 5}}},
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

TEST(requests_without_a_seed_differ_whatever_seed_came_before)
{
    static const request seeded = {"the ", .max_tokens = 70, .n = 1,
                                   .fields = {{"min_tokens", .number = 60}, {"seed", .number = 0}}},
                         unseeded = {"the ", .max_tokens = 70, .n = 1,
                                     .fields = {{"min_tokens", .number = 60}}};
    server *s = server_create(ONE_AT_A_TIME);
    const choice *first = submit(s, &seeded), *second = submit(s, &unseeded);
    const choice *third = submit(s, &unseeded), *fourth = submit(s, &seeded);
    drain(s);
    assert_true(same_tokens(first, fourth));
    assert_false(same_tokens(first, second) || same_tokens(second, third));
    server_destroy(s);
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
    static const request greedy = {
        "the cat sat on the mat, and ", .max_tokens = 50, .n = 1,
        .fields = {{"temperature", .number = 0}, {"presence_penalty", .number = 0.5}}};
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
    static const request accented = {
        "the caf\xc3\xa9 caf", .max_tokens = 9, .n = 1,
        .fields = {{"temperature", .number = 0}, {"min_tokens", .number = 9}}};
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

static void expect_models_logprobs(const choice *c, size_t at)
{
    float logits[VOCAB];
    toy_model(c->tokens, at, logits);
    double total = 0, best = -INFINITY;
    for (size_t id = 0; id < VOCAB; id++) {
        total += exp((double)logits[id]);
        best = fmax(best, logits[id]);
    }
    const token_logprobs *got = &c->logprobs[at];
    assert_int_equal(got->top_count, c->request->top_logprobs);
    EXPECT_NEAR(got->logprob, logits[c->tokens[at]] - log(total), 1e-5);
    EXPECT_NEAR(got->top_logprobs[0], best - log(total), 1e-5);
    EXPECT_NEAR(logits[got->top_ids[0]], best, 0);
}

TEST(logprobs_are_the_models_own_whatever_the_bias_and_for_drafts_too)
{
    for (int speculate = 0; speculate < 2; speculate++) {
        server *s = server_create(speculate ? SPECULATING : CRAMPED);
        const choice *c = submit(s, &requests[3]);
        drain(s);
        assert_true(c->length > c->prompt_length);
        assert_int_equal(c->drafts_accepted > 0, speculate);
        for (size_t at = c->prompt_length; at < c->length; at++) {
            assert_int_not_equal(c->tokens[at], banned_ids[0]);
            expect_models_logprobs(c, at);
        }
        server_destroy(s);
    }
}

TEST(echo_gives_each_choice_the_logprobs_of_the_prompt)
{
    static const request echoed = {"the c\xe9t sat", .max_tokens = 2, .n = 2,
                                   .logprobs = true, .echo = true,    .top_logprobs = 2};
    server *s = server_create(CRAMPED);
    const choice *c = submit(s, &echoed) + 1;
    drain(s);
    for (size_t at = 0; at < c->length; at++)
        if (at == 0 || c->tokens[at] >= VOCAB)
            assert_true(isnan(c->logprobs[at].logprob));
        else
            expect_models_logprobs(c, at);
    server_destroy(s);
}

TEST(a_stop_token_inside_a_draft_ends_the_answer)
{
    static const request again = {"the sun.\nthe sun", .max_tokens = 9, .n = 1,
                                  .fields = {{"temperature", .number = 0}}};
    server *s = server_create(SPECULATING);
    const choice *c = submit(s, &again);
    server_step(s);
    assert_string_equal(c->finish_reason, "stop");
    assert_int_equal(c->length, c->prompt_length + 2);
    server_destroy(s);
}

static const request endless = {"the cat ",
                                .max_tokens = 400,
                                .n = 1,
                                .keep = 8,
                                .logprobs = true,
                                .top_logprobs = 1,
                                .fields = {{"seed", .number = 6},
                                           {"no_repeat_ngram_size", .number = 4},
                                           {"mirostat", .number = 2},
                                           {"min_tokens", .number = 400}}};

TEST(a_context_shift_lets_only_what_was_dropped_come_again)
{
    enum { NGRAM = 4 };
    for (int speculate = 0; speculate < 2; speculate++) {
        server *s = server_create(speculate ? SPECULATING : CRAMPED);
        const choice *c = submit(s, &endless);
        drain(s);
        assert_int_equal(c->length, c->prompt_length + endless.max_tokens);
        assert_true(c->dropped > 0 && c->length - c->dropped <= MAX_CONTEXT);
        size_t repeats = 0;
        for (size_t late = 0; late + NGRAM <= c->length; late++) {
            assert_int_not_equal(c->tokens[late], STOP_TOKEN);
            for (size_t early = 0; early < late; early++) {
                if (memcmp(c->tokens + early, c->tokens + late, NGRAM * sizeof(int32_t)) != 0)
                    continue;
                assert_true(early + NGRAM > endless.keep);
                assert_true(late + NGRAM - early > (MAX_CONTEXT - endless.keep) / 2);
                repeats++;
            }
        }
        assert_true(repeats > 0);
        server_destroy(s);
    }
}

/* A child process serves the request until after its first shift, and writes it to a file. */
static FILE *begun_elsewhere(void)
{
    FILE *file = tmpfile();
    assert_non_null(file);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        server *s = server_create(SPECULATING);
        const choice *c = server_submit(s, &endless, NULL, 0);
        while (c && c->length < 150 && server_step(s))
            continue;
        bool moved = c && c->dropped && server_export(s, c, file) && !server_step(s);
        server_destroy(s);
        _exit(!moved);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    rewind(file);
    return file;
}

TEST(a_request_moved_from_another_process_goes_on_with_the_same_tokens_and_logprobs)
{
    FILE *file = begun_elsewhere();
    server *s = server_create(SPECULATING), *alone = server_create(SPECULATING);
    const choice *got = server_import(s, &endless, file), *wanted = submit(alone, &endless);
    assert_non_null(got);
    assert_in_range(got->length, 150, 160);
    drain(s);
    drain(alone);
    assert_true(same_tokens(got, wanted));
    for (size_t at = got->prompt_length; at < got->length; at++)
        EXPECT_NEAR(got->logprobs[at].logprob, wanted->logprobs[at].logprob, 0);
    server_destroy(s);
    server_destroy(alone);
    assert_int_equal(fclose(file), 0);
}

TEST(a_moved_request_that_was_damaged_fails_with_the_reason)
{
    FILE *file = begun_elsewhere();
    assert_int_equal(fseek(file, -40, SEEK_END), 0);
    assert_true(fputs("damage", file) >= 0);
    rewind(file);
    server *s = server_create(SPECULATING);
    const choice *c = server_import(s, &endless, file);
    assert_non_null(c);
    drain(s);
    assert_string_equal(c->finish_reason, lk_status_string(LK_ERR_DAMAGED));
    assert_null(server_import(s, &endless, file));
    rewind(file);
    assert_null(server_import(s, &requests[0], file));
    server_destroy(s);
    assert_int_equal(fclose(file), 0);
}

TEST(a_bad_request_harms_no_other)
{
    static const request out_of_range = {"a", .max_tokens = 5, .n = 1,
                                         .fields = {{"top_p", .number = 2}}};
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
        cmocka_unit_test(requests_without_a_seed_differ_whatever_seed_came_before),
        cmocka_unit_test(n_choices_differ),
        cmocka_unit_test(speculation_gives_greedy_text_in_fewer_steps),
        cmocka_unit_test(a_prompt_id_outside_the_vocabulary_is_never_drafted),
        cmocka_unit_test(the_grammar_and_the_lengths_hold_for_drafts_too),
        cmocka_unit_test(logprobs_are_the_models_own_whatever_the_bias_and_for_drafts_too),
        cmocka_unit_test(echo_gives_each_choice_the_logprobs_of_the_prompt),
        cmocka_unit_test(a_stop_token_inside_a_draft_ends_the_answer),
        cmocka_unit_test(a_context_shift_lets_only_what_was_dropped_come_again),
        cmocka_unit_test(
            a_request_moved_from_another_process_goes_on_with_the_same_tokens_and_logprobs),
        cmocka_unit_test(a_moved_request_that_was_damaged_fails_with_the_reason),
        cmocka_unit_test(a_bad_request_harms_no_other),
    };
    return run_once("server", tests, COUNT(tests));
}
