/* Reasoning budgets, on small chats. tests/support/oracle/thoughts.c has the model for random ones.
 */
#include <logitkit/methods.h>
#include <logitkit/save.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/oracle/control.h"
#include "support/runner.h"

/* Tokens are written as digits. The model wants 5, a thought starts at 8 and ends at 9. */
enum { VOCAB = 10, LONGEST = 100 };

static const float logits[VOCAB] = {[5] = 10};
static const lk_row row = {.logits = logits, .count = VOCAB};

typedef struct {
    int32_t at[LONGEST];
    size_t n;
} tokens;

static tokens of(const char *digits)
{
    tokens t = {.n = strlen(digits)};
    for (size_t i = 0; i < t.n; i++)
        t.at[i] = digits[i] - '0';
    return t;
}

static void set_digits(lk_sampler *s, lk_list_name name, const char *digits)
{
    const tokens t = of(digits);
    OK(lk_sampler_set_list(s, name, &(lk_token_list){t.at, .n = t.n}));
}

static void accept_digits(lk_sampler *s, const char *digits)
{
    const tokens t = of(digits);
    OK(lk_sampler_accept_n(s, t.at, t.n));
}

static lk_sampler *chat(double budget, const char *prompt)
{
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set(s, LK_TEMPERATURE, 0));
    OK(lk_sampler_set(s, LK_REASONING_BUDGET, budget));
    set_digits(s, LK_LIST_REASONING_START, "8");
    set_digits(s, LK_LIST_REASONING_END, "9");
    const tokens t = of(prompt);
    OK(lk_sampler_prompt(s, t.at, t.n));
    return s;
}

/* From a clone, so the sampler stays as it was. */
static void expect_next(const lk_sampler *original, const char *want)
{
    lk_sampler *s;
    char got[LONGEST] = "";
    OK(lk_sampler_clone(original, &s));
    for (size_t i = 0; want[i]; i++) {
        int32_t token;
        OK(lk_sample(s, &row, NULL, &token));
        OK(lk_sampler_accept(s, token));
        got[i] = (char)('0' + token);
    }
    assert_string_equal(got, want);
    lk_sampler_destroy(s);
}

TEST(a_start_marker_counts_anew_in_the_prompt_and_not_in_the_output)
{
    lk_sampler *s = chat(3, "8111228");
    expect_next(s, "55595");
    set_digits(s, LK_LIST_REASONING_END, "9"); /* which reads the history anew */
    expect_next(s, "55595");
    accept_digits(s, "18");
    expect_next(s, "595");
    lk_sampler_destroy(s);
}

TEST(a_stop_token_in_the_prompt_ends_a_thought_that_was_cut_off)
{
    lk_sampler *s = chat(3, "8111022");
    assert_true(lk_sampler_in_reasoning(s));
    set_digits(s, LK_LIST_STOP_TOKENS, "0");
    assert_false(lk_sampler_in_reasoning(s));
    expect_next(s, "55555");
    accept_digits(s, "80"); /* an engine that ignores EOS goes on with the thought */
    expect_next(s, "5595");
    OK(lk_sampler_forget(s, 0, lk_sampler_length(s)));
    set_digits(s, LK_LIST_STOP_TOKENS, "0");
    expect_next(s, "5595");
    lk_sampler_destroy(s);
}

TEST(a_sampler_that_serves_a_whole_chat_gives_the_next_turn_its_budget)
{
    lk_sampler *s = chat(3, "2");
    set_digits(s, LK_LIST_STOP_TOKENS, "0");
    accept_digits(s, "8110");
    OK(lk_sampler_prompt(s, of("22").at, 2));
    assert_false(lk_sampler_in_reasoning(s));
    accept_digits(s, "81");
    expect_next(s, "5595");
    OK(lk_sampler_prompt(s, of("2").at, 1)); /* a tool's result, in mid-thought */
    expect_next(s, "595");
    OK(lk_sampler_rewind(s, 5));
    assert_true(lk_sampler_in_reasoning(s));
    lk_sampler_destroy(s);
}

TEST(a_tool_call_ends_a_thought_and_only_the_marker_is_forced)
{
    lk_sampler *s = chat(3, "8");
    OK(lk_sampler_set_list(s, LK_LIST_REASONING_OTHER_ENDS,
                           &(lk_token_list){(int32_t[]){7, 1, 2}, 2, .lengths = (size_t[]){1, 2}}));
    expect_next(s, "55595");
    accept_digits(s, "12");
    assert_false(lk_sampler_in_reasoning(s));
    expect_next(s, "55555");
    OK(lk_sampler_rewind(s, 1));
    assert_true(lk_sampler_in_reasoning(s));
    expect_next(s, "5595");
    accept_digits(s, "7");
    expect_next(s, "55555");
    lk_sampler_destroy(s);
}

TEST(the_message_comes_only_when_the_budget_is_spent)
{
    lk_sampler *s = chat(3, "8");
    set_digits(s, LK_LIST_REASONING_MESSAGE, "12");
    expect_next(s, "5551295");
    accept_digits(s, "59");
    expect_next(s, "55555");
    accept_digits(s, "8");
    expect_next(s, "5551295");
    OK(lk_sampler_set(s, LK_LOOP_COUNT, 2));
    OK(lk_sampler_set(s, LK_LOOP_ENDS_REASONING, 1));
    expect_next(s, "5595");
    lk_sampler_destroy(s);
}

TEST(the_message_and_the_marker_are_whole_though_they_overlap_what_came_before)
{
    lk_sampler *s = chat(2, "8");
    set_digits(s, LK_LIST_REASONING_END, "59");
    set_digits(s, LK_LIST_REASONING_MESSAGE, "515");
    expect_next(s, "55515595");
    lk_sampler_destroy(s);
}

TEST(the_message_goes_on_after_a_forget_a_backtrack_or_a_restore)
{
    lk_sampler *s = chat(-1, "85555"), *restored;
    set_digits(s, LK_LIST_REASONING_MESSAGE, "1213");
    OK(lk_sampler_set(s, LK_REASONING_BUDGET, 0)); /* the user has asked for the answer now */
    accept_digits(s, "121");
    OK(lk_sampler_backtrack(s, 1));
    expect_next(s, "1395");
    OK(lk_sampler_forget(s, 0, lk_sampler_length(s)));
    size_t size;
    uint8_t *bytes = saved_bytes(s, &size);
    OK(lk_sampler_create(VOCAB, 0, &restored));
    OK(lk_sampler_restore(restored, bytes, size));
    expect_next(restored, "1395");
    free(bytes);
    lk_sampler_destroy(restored);
    lk_sampler_destroy(s);
}

TEST(a_tokens_bytes_say_what_its_character_lacks)
{
    static const struct {
        const char *bytes;
        int want;
    } pieces[] = {
        {"", 0},
        {"x", 0},
        {"\xc3", 1},
        {"\xc3\xa9", 0},
        {" \xe8", 2},
        {"\xe8\xaa", 1},
        {"\xe8\xaa\x9e", 0},
        {"\x9e", -1},
        {"\xaa\x9e", -2},
        {"\x9f\x98\x80", -3},
        {"\xf0", 3},
        {"\xf0\x9f\x98", 1},
        {"\x9e\xe8", 2},
        {"\x9ex", 0},
        {"x\x9e", 0},
        {"\xf0\x9f\x98\x80", 0},
        {"\xc0", 0},
        {"\xff", 0},
        {"\x80\x80\x80\x80", 0},
    };
    for (size_t i = 0; i < COUNT(pieces); i++)
        EXPECT(lk_utf8_fragment(pieces[i].bytes, strlen(pieces[i].bytes)) == pieces[i].want,
               "piece %zu", i);
    assert_int_equal(lk_utf8_fragment(NULL, 3), 0);
}

/* 1 starts a character of three bytes, 2 continues one, and 3 is two bytes of a new one. */
static void set_fragments(lk_sampler *s)
{
    OK(lk_sampler_set_list(
        s, LK_LIST_UTF8_FRAGMENTS,
        &(lk_token_list){(int32_t[]){3, 2, 1, 3}, 4, .values = (float[]){3, -1, 2, 1}}));
}

TEST(the_end_waits_for_a_character_to_be_finished)
{
    lk_sampler *s = chat(2, "8");
    set_fragments(s);
    accept_digits(s, "51");
    expect_next(s, "595");
    accept_digits(s, "2");
    expect_next(s, "595");
    accept_digits(s, "2");
    expect_next(s, "95");
    OK(lk_sampler_rewind(s, 3));
    accept_digits(s, "32");
    expect_next(s, "95");
    set_digits(s, LK_LIST_REASONING_MESSAGE, "122"); /* its own fragments are forced too */
    expect_next(s, "12295");
    lk_sampler_destroy(s);
}

TEST(a_model_that_never_finishes_a_character_is_still_stopped)
{
    lk_sampler *s = chat(2, "8");
    set_fragments(s);
    for (int i = 0; i < 64; i++) {
        expect_next(s, "5");
        accept_digits(s, "1");
    }
    expect_next(s, "95");
    lk_sampler_destroy(s);
}

static float logit_of(lk_sampler *s, int32_t token)
{
    float edited[VOCAB];
    OK(lk_edited(s, &row, NULL, edited));
    return edited[token];
}

TEST(the_soft_budget_raises_the_marker_evenly_up_to_the_hard_limit)
{
    lk_sampler *s = chat(6, "8");
    OK(lk_sampler_set(s, LK_REASONING_SOFT_BUDGET, 2));
    expect_next(s, "55559555"); /* at a bias of 15 it passes the model's choice */
    static const float want[] = {0, 0, 5, 10, 15, 20};
    for (size_t i = 0; i < COUNT(want); i++) {
        EXPECT_NEAR(logit_of(s, 9), want[i], 0);
        accept_digits(s, "5");
    }
    OK(lk_sampler_set(s, LK_REASONING_BUDGET, -1));
    EXPECT_NEAR(logit_of(s, 9), 50, 0);
    set_fragments(s);
    accept_digits(s, "1");
    EXPECT_NEAR(logit_of(s, 9), 0, 0);
    accept_digits(s, "9");
    EXPECT_NEAR(logit_of(s, 9), 0, 0);
    lk_sampler_destroy(s);
}

TEST(the_soft_budget_raises_a_long_marker_token_by_token_and_lifts_no_ban)
{
    lk_sampler *s = chat(-1, "8");
    set_digits(s, LK_LIST_REASONING_END, "679");
    set_digits(s, LK_LIST_REASONING_MESSAGE, "1");
    OK(lk_sampler_set(s, LK_REASONING_SOFT_BUDGET, 1));
    expect_next(s, "567955");
    OK(lk_sampler_set_bias(s, (int32_t[]){6}, (float[]){-INFINITY}, 1));
    expect_next(s, "555555");
    lk_sampler_destroy(s);
}

TEST(speculative_decoding_gives_the_tokens_of_plain_decoding)
{
    const lk_row rows[] = {row, row, row, row, row};
    const tokens want = of("555129555"), guess = of("555125555555");
    lk_sampler *s = chat(3, "8");
    set_digits(s, LK_LIST_REASONING_MESSAGE, "12");
    size_t done = 0, accepted;
    for (int32_t token; done < want.n; done += accepted + 1) {
        const lk_draft draft = {sizeof draft, guess.at + done, .n = done ? 2 : 3};
        OK(lk_verify_draft(s, rows, NULL, &draft, &accepted, &token));
        assert_int_equal(lk_sampler_in_reasoning(s), done + accepted < 5);
    }
    int32_t got[LONGEST];
    OK(lk_sampler_history(s, 1, want.n, got));
    assert_memory_equal(got, want.at, want.n * sizeof *got);
    lk_sampler_destroy(s);
}

TEST(bad_lists_are_refused)
{
    static const int32_t zeros[LK_MAX_MARKER + 1];
    lk_sampler *s = chat(3, "8");
    REFUSED(lk_sampler_set_list(s, LK_LIST_REASONING_MESSAGE,
                                &(lk_token_list){zeros, .n = COUNT(zeros)}));
    const lk_token_list ends[] = {{zeros, 2, .lengths = (size_t[]){LK_MAX_MARKER, 1}},
                                  {zeros, 2, .lengths = (size_t[]){1, 0}},
                                  {zeros, .n = 1}};
    for (size_t i = 0; i < COUNT(ends); i++)
        REFUSED(lk_sampler_set_list(s, LK_LIST_REASONING_OTHER_ENDS, &ends[i]));
    const float values[] = {4, -4, 0.5F, NAN};
    for (size_t i = 0; i < COUNT(values); i++)
        REFUSED(lk_sampler_set_list(s, LK_LIST_UTF8_FRAGMENTS,
                                    &(lk_token_list){zeros, 1, .values = values + i}));
    expect_next(s, "55595");
    assert_false(lk_sampler_in_reasoning(NULL));
    lk_sampler_destroy(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_start_marker_counts_anew_in_the_prompt_and_not_in_the_output),
        cmocka_unit_test(a_stop_token_in_the_prompt_ends_a_thought_that_was_cut_off),
        cmocka_unit_test(a_sampler_that_serves_a_whole_chat_gives_the_next_turn_its_budget),
        cmocka_unit_test(a_tool_call_ends_a_thought_and_only_the_marker_is_forced),
        cmocka_unit_test(the_message_comes_only_when_the_budget_is_spent),
        cmocka_unit_test(the_message_and_the_marker_are_whole_though_they_overlap_what_came_before),
        cmocka_unit_test(the_message_goes_on_after_a_forget_a_backtrack_or_a_restore),
        cmocka_unit_test(a_tokens_bytes_say_what_its_character_lacks),
        cmocka_unit_test(the_end_waits_for_a_character_to_be_finished),
        cmocka_unit_test(a_model_that_never_finishes_a_character_is_still_stopped),
        cmocka_unit_test(the_soft_budget_raises_the_marker_evenly_up_to_the_hard_limit),
        cmocka_unit_test(the_soft_budget_raises_a_long_marker_token_by_token_and_lifts_no_ban),
        cmocka_unit_test(speculative_decoding_gives_the_tokens_of_plain_decoding),
        cmocka_unit_test(bad_lists_are_refused),
    };
    return run_on_every_backend("reasoning", tests, COUNT(tests));
}
