/* Bans and edits, on examples small enough to check by hand. */
#include <float.h>
#include <math.h>

#include "support/example.h"
#include "support/runner.h"

#define BAN (-INFINITY)
#define ROW_A                                                             \
    .logits = FLOATS(2.0F, 1.4F, 0.9F, 0.3F, -0.5F, -1.2F, -2.0F, -3.0F), \
    .output = TOKENS(0, 1, 0, 0)

TEST(each_penalty_alone_gives_the_worked_values)
{
    EXAMPLE(ROW_A, .set = {{"repetition_penalty", 1.2}},
            .edited = FLOATS(1.667F, 1.167F, 0.9F, 0.3F, -0.5F, -1.2F, -2.0F, -3.0F));
    EXAMPLE(ROW_A, .set = {{"frequency_penalty", 0.5}}, .edited = FLOATS(0.5F, 0.9F, 0.9F));
    EXAMPLE(ROW_A, .set = {{"presence_penalty", 0.5}}, .edited = FLOATS(1.5F, 0.9F, 0.9F));
}

TEST(a_stronger_repetition_penalty_moves_probability_to_new_tokens)
{
    EXAMPLE(ROW_A, .set = {{"repetition_penalty", 1.0}}, .probs = FLOATS(.452F, .248F, .150F));
    EXAMPLE(ROW_A, .set = {{"repetition_penalty", 1.1}}, .probs = FLOATS(.421F, .244F, .168F));
    EXAMPLE(ROW_A, .set = {{"repetition_penalty", 1.2}}, .probs = FLOATS(.395F, .240F, .183F));
    EXAMPLE(ROW_A, .set = {{"repetition_penalty", 1.5}}, .probs = FLOATS(.338F, .226F, .219F));
    EXAMPLE(ROW_A, .set = {{"repetition_penalty", 2.0}}, .probs = FLOATS(.282F, .209F, .255F));
}

TEST(frequency_and_presence_add_up)
{
    EXAMPLE(.logits = FLOATS(3.3F, 2.8F, 1.7F, 1.3F, 0.5F), .output = TOKENS(0, 0, 1),
            .set = {{"frequency_penalty", 0.4}, {"presence_penalty", 0.6}},
            .edited = FLOATS(1.9F, 1.8F, 1.7F, 1.3F, 0.5F));
}

TEST(the_repetition_penalty_does_not_compound)
{
    EXAMPLE(.logits = FLOATS(8, 3), .output = TOKENS(0, 0, 0), .set = {{"repetition_penalty", 2}},
            .edited = FLOATS(4, 3));
}

TEST(a_negative_logit_is_multiplied)
{
    EXAMPLE(.logits = FLOATS(-2, -3), .output = TOKENS(0), .set = {{"repetition_penalty", 2}},
            .edited = FLOATS(-4, -3));
}

TEST(only_the_repetition_penalty_counts_the_prompt)
{
    EXAMPLE(.logits = FLOATS(4, 4, 4), .prompt = TOKENS(0, 0), .output = TOKENS(1, 1),
            .set = {{"repetition_penalty", 2},
                    {"frequency_penalty", 0.5},
                    {"presence_penalty", 0.25}},
            .edited = FLOATS(2, 0.75F, 4));
}

TEST(the_window_and_the_ignored_length_narrow_the_count)
{
    EXAMPLE(.logits = FLOATS(0, 0, 0), .output = TOKENS(0, 1, 2, 2),
            .set = {{"frequency_penalty", 1}, {"penalty_window", 3}}, .edited = FLOATS(0, -1, -2));
    EXAMPLE(.logits = FLOATS(4, 4, 4), .prompt = TOKENS(0, 1), .output = TOKENS(2),
            .set = {{"repetition_penalty", 2}, {"prompt_ignore_length", 1}},
            .edited = FLOATS(4, 2, 2));
    EXAMPLE(.logits = FLOATS(4, 4, 4), .prompt = TOKENS(0, 1), .output = TOKENS(2),
            .set = {{"repetition_penalty", 2}, {"prompt_ignore_length", 9}},
            .edited = FLOATS(4, 4, 2));
}

TEST(placeholders_in_the_prompt_are_never_edited)
{
    EXAMPLE(.logits = FLOATS(2, 2, 2), .prompt = TOKENS(-1, 1, 3),
            .set = {{"repetition_penalty", 2}}, .edited = FLOATS(2, 1, 2));
}

TEST(placeholders_match_nothing_not_even_each_other)
{
    EXAMPLE(.logits = FLOATS(0, 0), .prompt = TOKENS(-1, 1, -1), .source = TOKENS(-1, 0),
            .set = {{"no_repeat_ngram_size", 2},
                    {"source_ngram_size", 2},
                    {"dry_multiplier", 1},
                    {"dry_allowed_length", 1}},
            .edited = FLOATS(0, 0));
}

TEST(rewound_tokens_are_no_longer_counted)
{
    EXAMPLE(.logits = FLOATS(0, 0, 0), .output = TOKENS(1, 1, 2), .rewind = 1,
            .set = {{"frequency_penalty", 1}}, .edited = FLOATS(0, -2, 0));
}

TEST(bias_comes_before_the_penalties_and_adds_up)
{
    EXAMPLE(.logits = FLOATS(-1, 0), .biased = TOKENS(0, 0), .bias = FLOATS(2, 3),
            .output = TOKENS(0), .set = {{"repetition_penalty", 2}, {"presence_penalty", 0.5}},
            .edited = FLOATS(1.5F, 0));
}

TEST(a_ban_beats_a_bias_that_forces)
{
    EXAMPLE(.logits = FLOATS(BAN, 1, 2), .biased = TOKENS(0, 2, 2),
            .bias = FLOATS(INFINITY, INFINITY, BAN), .edited = FLOATS(BAN, 1, BAN),
            .kept = TOKENS(1));
}

TEST(infinite_logits_share_everything_and_escape_the_edits)
{
    EXAMPLE(.logits = FLOATS(INFINITY, 9, 1), .biased = TOKENS(2), .bias = FLOATS(INFINITY),
            .output = TOKENS(0), .set = {{"frequency_penalty", 1e38}},
            .edited = FLOATS(INFINITY, 9, INFINITY), .probs = FLOATS(0.5F, 0, 0.5F),
            .kept = TOKENS(0, 2));
}

TEST(edits_saturate_and_never_ban)
{
    EXAMPLE(.logits = FLOATS(-0x1p127F, 0x1p127F), .mask = TOKENS(0), .output = TOKENS(0, 0),
            .set = {{"repetition_penalty", 1e30}, {"frequency_penalty", 3e38}},
            .edited = FLOATS(-FLT_MAX), .kept = TOKENS(0));
    EXAMPLE(.logits = FLOATS(0x1p127F, 1), .output = TOKENS(0),
            .set = {{"repetition_penalty", 1e-30}}, .edited = FLOATS(FLT_MAX, 1));
}

TEST(nan_is_an_error_unless_it_is_skipped_or_banned)
{
    EXAMPLE(.logits = FLOATS(NAN, 1, 3, 2), .set = {{"temperature", 0}}, .status = LK_ERR_NAN);
    EXAMPLE(.logits = FLOATS(1, 3, 2, -NAN), .set = {{"top_k", 1}}, .status = LK_ERR_NAN);
    EXAMPLE(.logits = FLOATS(INFINITY, NAN), .output = TOKENS(1),
            .set = {{"repetition_penalty", 2}}, .status = LK_ERR_NAN);
    EXAMPLE(.logits = FLOATS(NAN, 1, 3, 2), .set = {{"temperature", 0}, {"skip_nan", 1}},
            .edited = FLOATS(BAN), .drawn = TOKENS(2));
    EXAMPLE(.logits = FLOATS(NAN, 1), .biased = TOKENS(0), .bias = FLOATS(BAN), .kept = TOKENS(1));
    EXAMPLE(.logits = FLOATS(NAN), .set = {{"skip_nan", 1}}, .status = LK_ERR_EMPTY);
}

TEST(a_row_with_nothing_left_is_an_error)
{
    EXAMPLE(.logits = FLOATS(1, 2, 3), .mask = TOKENS(2), .biased = TOKENS(2), .bias = FLOATS(BAN),
            .status = LK_ERR_EMPTY);
    EXAMPLE(.logits = FLOATS(1, 2, 3), .biased = TOKENS(2), .bias = FLOATS(BAN),
            .kept = TOKENS(0, 1));
}

TEST(bans_yield_saves_a_grammar_from_a_dead_end)
{
    EXAMPLE(.logits = FLOATS(3, 2, 1), .mask = TOKENS(2), .stops = TOKENS(2),
            .set = {{"min_tokens", 5}}, .status = LK_ERR_EMPTY);
    EXAMPLE(.logits = FLOATS(3, 2, 1), .mask = TOKENS(2), .stops = TOKENS(2),
            .set = {{"min_tokens", 5}, {"bans_yield", 1}}, .drawn = TOKENS(2));
}

TEST(bans_yield_all_at_once_and_only_when_nothing_is_left)
{
    EXAMPLE(.logits = FLOATS(0, 0, 0), .output = TOKENS(0), .banned = TOKENS(1),
            .set = {{"no_repeat_ngram_size", 1}, {"bans_yield", 1}}, .kept = TOKENS(2));
    EXAMPLE(.logits = FLOATS(0, 0, BAN), .output = TOKENS(0), .banned = TOKENS(1),
            .set = {{"no_repeat_ngram_size", 1}, {"bans_yield", 1}}, .kept = TOKENS(0, 1));
}

TEST(allowed_ids_and_a_banning_bias_do_not_yield)
{
    EXAMPLE(.logits = FLOATS(0, 0), .mask = TOKENS(0), .allowed = TOKENS(1),
            .set = {{"bans_yield", 1}}, .status = LK_ERR_EMPTY);
    EXAMPLE(.logits = FLOATS(0), .biased = TOKENS(0), .bias = FLOATS(BAN),
            .set = {{"bans_yield", 1}}, .status = LK_ERR_EMPTY);
}

TEST(min_tokens_counts_only_the_output)
{
    EXAMPLE(.logits = FLOATS(0, 0), .stops = TOKENS(1), .prompt = TOKENS(0, 0), .output = TOKENS(0),
            .set = {{"min_tokens", 2}}, .kept = TOKENS(0));
    EXAMPLE(.logits = FLOATS(0, 0), .stops = TOKENS(1), .output = TOKENS(0, 0),
            .set = {{"min_tokens", 2}}, .kept = TOKENS(0, 1));
}

TEST(dry_starts_at_the_multiplier_and_grows_by_the_base)
{
    EXAMPLE(.logits = FLOATS(0, 0, 0, 0), .output = TOKENS(1, 2, 3, 1, 2),
            .set = {{"dry_multiplier", 0.8}}, .edited = FLOATS(0, 0, 0, -0.8F));
    EXAMPLE(.logits = FLOATS(0, 0, 0, 0), .prompt = TOKENS(0, 1, 2, 3), .output = TOKENS(0, 1, 2),
            .set = {{"dry_multiplier", 0.8}}, .edited = FLOATS(0, 0, 0, -1.4F));
}

TEST(the_window_and_breakers_shorten_a_dry_match)
{
    EXAMPLE(.logits = FLOATS(0, 0, 0, 0), .output = TOKENS(0, 1, 2, 3, 0, 1, 2),
            .set = {{"dry_multiplier", 0.8}, {"dry_window", 6}}, .edited = FLOATS(0, 0, 0, -0.8F));
    EXAMPLE(.logits = FLOATS(0, 0, 0, 0), .output = TOKENS(0, 1, 2, 3, 0, 1, 2),
            .breaker = TOKENS(3, 0), .set = {{"dry_multiplier", 0.8}},
            .edited = FLOATS(0, 0, 0, -0.8F));
    EXAMPLE(.logits = FLOATS(0, 0, 0, 0), .output = TOKENS(0, 1, 2, 3, 0, 1, 2),
            .breaker = TOKENS(3), .set = {{"dry_multiplier", 0.8}}, .edited = FLOATS(0, 0, 0, 0));
}

TEST(only_tokens_that_complete_a_known_ngram_are_banned)
{
    EXAMPLE(.logits = FLOATS(0, 0, 0, 0, 0), .output = TOKENS(0, 1, 2, 3, 1, 2, 0, 1),
            .set = {{"no_repeat_ngram_size", 3}}, .kept = TOKENS(0, 1, 3, 4));
    EXAMPLE(.logits = FLOATS(0, 0, 0, 0, 0), .source = TOKENS(0, 1, 2, 0, 1, 4, 1, 3),
            .output = TOKENS(0, 1), .set = {{"source_ngram_size", 3}}, .kept = TOKENS(0, 1, 3));
    EXAMPLE(.logits = FLOATS(0, 0, 0), .banned = TOKENS(0, 1, 2), .prompt = TOKENS(0),
            .output = TOKENS(1), .kept = TOKENS(0, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_penalty_alone_gives_the_worked_values),
        cmocka_unit_test(a_stronger_repetition_penalty_moves_probability_to_new_tokens),
        cmocka_unit_test(frequency_and_presence_add_up),
        cmocka_unit_test(the_repetition_penalty_does_not_compound),
        cmocka_unit_test(a_negative_logit_is_multiplied),
        cmocka_unit_test(only_the_repetition_penalty_counts_the_prompt),
        cmocka_unit_test(the_window_and_the_ignored_length_narrow_the_count),
        cmocka_unit_test(placeholders_in_the_prompt_are_never_edited),
        cmocka_unit_test(placeholders_match_nothing_not_even_each_other),
        cmocka_unit_test(rewound_tokens_are_no_longer_counted),
        cmocka_unit_test(bias_comes_before_the_penalties_and_adds_up),
        cmocka_unit_test(a_ban_beats_a_bias_that_forces),
        cmocka_unit_test(infinite_logits_share_everything_and_escape_the_edits),
        cmocka_unit_test(edits_saturate_and_never_ban),
        cmocka_unit_test(nan_is_an_error_unless_it_is_skipped_or_banned),
        cmocka_unit_test(a_row_with_nothing_left_is_an_error),
        cmocka_unit_test(bans_yield_saves_a_grammar_from_a_dead_end),
        cmocka_unit_test(bans_yield_all_at_once_and_only_when_nothing_is_left),
        cmocka_unit_test(allowed_ids_and_a_banning_bias_do_not_yield),
        cmocka_unit_test(min_tokens_counts_only_the_output),
        cmocka_unit_test(dry_starts_at_the_multiplier_and_grows_by_the_base),
        cmocka_unit_test(the_window_and_breakers_shorten_a_dry_match),
        cmocka_unit_test(only_tokens_that_complete_a_known_ngram_are_banned),
    };
    return run_on_every_backend("edits", tests, COUNT(tests));
}
