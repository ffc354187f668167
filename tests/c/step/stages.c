/* The stages and the draw, on examples small enough to check by hand. */
#include <math.h>

#include "support/example.h"
#include "support/runner.h"

#define ROW_B .logits = FLOATS(3.3F, 2.8F, 1.7F, 1.3F, 0.5F)
#define FOUR_EQUAL .logits = FLOATS(1, 1, 1, 1)
#define SHARES .shares = FLOATS(.5F, .3F, .12F, .05F, .03F)

TEST(temperature_sharpens_and_flattens)
{
    EXAMPLE(ROW_B, .probs = FLOATS(.499F, .303F, .101F, .068F, .030F));
    EXAMPLE(ROW_B, .set = {{"temperature", 0.2}}, .probs = FLOATS(.924F, .076F, 0, 0, 0));
    EXAMPLE(ROW_B, .set = {{"temperature", 2}}, .probs = FLOATS(.352F, .274F, .158F, .129F, .087F));
}

TEST(a_tiny_temperature_does_not_overflow)
{
    EXAMPLE(.logits = FLOATS(11, 12, -3), .set = {{"temperature", 1e-4}}, .kept = TOKENS(1));
    EXAMPLE(.logits = FLOATS(11, 12, -3), .set = {{"temperature", 1e-39}}, .kept = TOKENS(1));
    EXAMPLE(.logits = FLOATS(11, 12, -3), .set = {{"temperature", 5e-324}}, .kept = TOKENS(1));
}

TEST(only_a_temperature_of_exactly_zero_breaks_ties)
{
    EXAMPLE(.logits = FLOATS(1, 5, 5), .set = {{"temperature", 0}}, .u = 0.9, .kept = TOKENS(1));
    EXAMPLE(.logits = FLOATS(1, 5, 5), .set = {{"temperature", 1e-300}}, .kept = TOKENS(1, 2));
}

TEST(a_tiny_temperature_still_divides_tiny_differences)
{
    EXAMPLE(.logits = FLOATS(0x1p-120F, 0), .set = {{"temperature", 0x1p-120}},
            .probs = FLOATS(.731F, .269F));
}

TEST(minus_zero_ties_with_plus_zero)
{
    EXAMPLE(.logits = FLOATS(-0.0F, 0.0F, -1), .set = {{"temperature", 0}}, .kept = TOKENS(0));
    EXAMPLE(.logits = FLOATS(-0.0F, 0.0F, -0.0F, 0.0F), .set = {{"top_k", 3}},
            .kept = TOKENS(0, 1, 2));
    EXAMPLE(.logits = FLOATS(-0.0F, 0.0F, -0.0F, 0.0F), .set = {{"top_p", 0.5}},
            .kept = TOKENS(0, 1));
}

TEST(top_k_keeps_exactly_k_among_ties)
{
    EXAMPLE(SHARES, .set = {{"top_k", 3}}, .probs = FLOATS(.543F, .326F, .130F, 0, 0));
    EXAMPLE(.logits = FLOATS(1, 5, 5, 5), .set = {{"top_k", 1}}, .kept = TOKENS(1));
    EXAMPLE(.logits = FLOATS(1, 5, 5, 5), .set = {{"top_k", 2}}, .kept = TOKENS(1, 2));
}

TEST(top_k_beyond_the_row_keeps_all)
{
    const double ks[] = {-1, 0, 4, INT32_MAX, 0x1p32 + 1, 1e300};
    for (size_t i = 0; i < COUNT(ks); i++)
        EXAMPLE(.logits = FLOATS(1, 2, 3), .set = {{"top_k", ks[i]}}, .kept = TOKENS(0, 1, 2));
}

TEST(top_p_keeps_the_token_that_crosses_p)
{
    EXAMPLE(FOUR_EQUAL, .set = {{"top_p", 0.5}}, .kept = TOKENS(0, 1));
    EXAMPLE(FOUR_EQUAL, .set = {{"top_p", 0.51}}, .kept = TOKENS(0, 1, 2));
    EXAMPLE(FOUR_EQUAL, .set = {{"top_p", 1}}, .kept = TOKENS(0, 1, 2, 3));
}

TEST(a_tiny_top_p_keeps_the_best)
{
    EXAMPLE(.logits = FLOATS(0, 2, 1), .set = {{"top_p", 0}}, .kept = TOKENS(1));
    EXAMPLE(.logits = FLOATS(0, 2, 1), .set = {{"top_p", 1e-8}}, .kept = TOKENS(1));
}

TEST(decimal_boundaries_come_out_as_people_expect)
{
    EXAMPLE(.shares = FLOATS(.5F, .3F, .1F, .07F, .03F), .set = {{"top_p", 0.8}},
            .probs = FLOATS(.625F, .375F), .kept = TOKENS(0, 1));
    EXAMPLE(SHARES, .set = {{"min_p", 0.1}}, .kept = TOKENS(0, 1, 2, 3));
    EXAMPLE(SHARES, .set = {{"epsilon_cutoff", 0.12}}, .kept = TOKENS(0, 1, 2));
    EXAMPLE(SHARES, .set = {{"typical_p", 0.8}}, .kept = TOKENS(0, 1));
    EXAMPLE(SHARES, .set = {{"xtc_probability", 1}, {"xtc_threshold", 0.12}},
            .kept = TOKENS(2, 3, 4));
    EXAMPLE(.logits = FLOATS(1, 5, 5), .set = {{"min_p", 1}}, .kept = TOKENS(1, 2));
}

/* The oracle cannot see this factor, which lies within its margin. */
TEST(every_threshold_gives_way_by_two_to_the_minus_twenty)
{
    for (int beyond = 0; beyond <= 1; beyond++) {
        double over = beyond ? 1 + 0x1.8p-20 : 1 + 0x1p-21;
        for (int joint = 0; joint <= 1; joint++)
            EXAMPLE(FOUR_EQUAL, .set = {{"top_p", over / 2}, {"top_p_joint", joint}},
                    .survivors = beyond ? 3 : 2);
        EXAMPLE(FOUR_EQUAL, .set = {{"epsilon_cutoff", over / 4}}, .survivors = beyond ? 1 : 4);
        EXAMPLE(FOUR_EQUAL, .set = {{"mirostat", 2}, {"mirostat_tau", -log2(over / 4) / 2}},
                .survivors = beyond ? 1 : 4);
        EXAMPLE(FOUR_EQUAL,
                .set = {{"xtc_probability", 1}, {"xtc_threshold", over / 4}, {"top_k", 4}},
                .survivors = beyond ? 4 : 1);
        EXAMPLE(.logits = FLOATS(0, -1), .set = {{"min_p", over * exp(-1)}},
                .survivors = beyond ? 1 : 2);
        EXAMPLE(.shares = FLOATS(.4F, .2F, .2F, .2F), .set = {{"typical_p", over * 0.6}},
                .survivors = beyond ? 4 : 3);
    }
}

TEST(joint_top_p_takes_shares_of_the_whole_row)
{
    EXAMPLE(SHARES, .set = {{"top_k", 3}, {"top_p", 0.85}}, .kept = TOKENS(0, 1));
    EXAMPLE(SHARES, .set = {{"top_k", 3}, {"top_p", 0.85}, {"top_p_joint", 1}},
            .kept = TOKENS(0, 1, 2));
    EXAMPLE(SHARES, .set = {{"top_k", 2}, {"top_p", 0.85}, {"top_p_joint", 1}},
            .kept = TOKENS(0, 1));
}

TEST(presets_order_the_stages_as_their_engines_do)
{
    EXAMPLE(.logits = FLOATS(2, 0), .set = {{"temperature", 2}, {"top_p", 0.8}},
            .kept = TOKENS(0, 1));
    EXAMPLE(.logits = FLOATS(2, 0), .preset = "llama.cpp",
            .set = {{"temperature", 2}, {"top_p", 0.8}}, .kept = TOKENS(0));
    EXAMPLE(SHARES, .set = {{"min_p", 0.5}, {"top_p", 0.6}}, .kept = TOKENS(0, 1));
    EXAMPLE(SHARES, .preset = "vllm", .set = {{"min_p", 0.5}, {"top_p", 0.6}}, .kept = TOKENS(0));
}

TEST(min_keep_holds_every_cut_but_top_k_and_greedy)
{
    const setting cuts[] = {{"top_p", 0.1},        {"min_p", 0.9},        {"typical_p", 0.1},
                            {"top_n_sigma", 0.01}, {"epsilon_cutoff", 1}, {"eta_cutoff", 1}};
    for (size_t i = 0; i < COUNT(cuts); i++)
        EXAMPLE(SHARES, .set = {cuts[i], {"min_keep", 3}}, .kept = TOKENS(0, 1, 2));
    EXAMPLE(SHARES, .set = {{"top_k", 2}, {"min_keep", 3}}, .kept = TOKENS(0, 1));
    EXAMPLE(SHARES, .set = {{"temperature", 0}, {"min_keep", 3}}, .kept = TOKENS(0));
}

TEST(a_threshold_above_the_best_keeps_exactly_min_keep)
{
    EXAMPLE(FOUR_EQUAL, .set = {{"epsilon_cutoff", 0.5}}, .kept = TOKENS(0));
    EXAMPLE(FOUR_EQUAL, .set = {{"mirostat", 2}, {"mirostat_tau", 0.5}, {"min_keep", 2}},
            .kept = TOKENS(0, 1));
}

TEST(typical_may_drop_the_best_and_keeps_whole_ties)
{
    EXAMPLE(.shares = FLOATS(.4F, .2F, .2F, .2F), .set = {{"typical_p", 0.1}},
            .kept = TOKENS(1, 2, 3));
    EXAMPLE(.shares = FLOATS(.4F, .2F, .2F, .2F), .preset = "llama.cpp",
            .set = {{"typical_p", 0.1}, {"temperature", 0}}, .kept = TOKENS(1));
}

TEST(typical_widens_only_to_min_keep_however_far_the_next_tokens_are)
{
    EXAMPLE(.logits = FLOATS(1e30F, 1, 3, 2, 3), .set = {{"typical_p", 0.5}, {"min_keep", 2}},
            .survivors = 3);
    EXAMPLE(.logits = FLOATS(3e38F, -1e38F, -2e38F), .set = {{"typical_p", 0.5}, {"min_keep", 2}},
            .survivors = 2);
}

TEST(eta_takes_the_lower_of_its_two_thresholds)
{
    /* exp(-H) is 0.296, so the thresholds are 0.04 and 0.094. */
    EXAMPLE(SHARES, .set = {{"eta_cutoff", 0.04}}, .kept = TOKENS(0, 1, 2, 3));
    EXAMPLE(SHARES, .set = {{"eta_cutoff", 0.13}}, .kept = TOKENS(0, 1, 2));
}

TEST(top_n_sigma_uses_the_population_deviation_at_any_temperature)
{
    /* Sigma is 2.236; that of a sample would be 2.582, and reach the second token. */
    EXAMPLE(.logits = FLOATS(6, 4, 2, 0), .set = {{"top_n_sigma", 0.85}}, .kept = TOKENS(0));
    EXAMPLE(.logits = FLOATS(6, 4, 2, 0), .set = {{"top_n_sigma", 0.9}, {"temperature", 5}},
            .kept = TOKENS(0, 1));
}

TEST(xtc_needs_two_likely_tokens_and_respects_min_keep)
{
    EXAMPLE(SHARES, .set = {{"xtc_probability", 1}, {"xtc_threshold", 0.4}},
            .kept = TOKENS(0, 1, 2, 3, 4));
    EXAMPLE(SHARES, .set = {{"xtc_probability", 1}, {"min_keep", 3}}, .kept = TOKENS(2, 3, 4));
    EXAMPLE(SHARES, .set = {{"xtc_probability", 1}, {"min_keep", 4}},
            .kept = TOKENS(0, 1, 2, 3, 4));
}

TEST(a_dynamic_temperature_follows_the_entropy)
{
    /* H / ln 2 is 0.469, so T becomes 0.969, or 0.469 from a range of 0 to 1. */
    EXAMPLE(.shares = FLOATS(.9F, .1F), .set = {{"dynatemp_range", 0.5}},
            .probs = FLOATS(.906F, .094F));
    EXAMPLE(.shares = FLOATS(.9F, .1F), .set = {{"temperature", 0}, {"dynatemp_range", 1}},
            .probs = FLOATS(.991F, .009F));
}

TEST(mirostat_takes_the_place_of_all_cuts)
{
    /* Mu is 4 bits: a probability of 0.0625. */
    EXAMPLE(SHARES, .set = {{"mirostat", 2}, {"mirostat_tau", 2}, {"top_k", 1}},
            .kept = TOKENS(0, 1, 2));
}

TEST(the_greatest_u_draws_the_last_token_with_weight)
{
    EXAMPLE(.logits = FLOATS(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -INFINITY), .u = 1 - 0x1p-53,
            .drawn = TOKENS(11));
    EXAMPLE(.logits = FLOATS(-100, 0, -100), .u = 1 - 0x1p-53, .drawn = TOKENS(1));
    EXAMPLE(.logits = FLOATS(-100, 0, -100), .u = 0, .drawn = TOKENS(1));
}

TEST(the_draw_runs_in_id_order_and_is_exact_at_a_boundary)
{
    EXAMPLE(.logits = FLOATS(0, 5), .u = 0.001, .drawn = TOKENS(0));
    EXAMPLE(FOUR_EQUAL, .u = 0.5, .drawn = TOKENS(2));
    EXAMPLE(FOUR_EQUAL, .u = 0.5 - 0x1p-54, .drawn = TOKENS(1));
}

TEST(exp_does_not_leak_weight_to_hopeless_tokens)
{
    EXAMPLE(.logits = FLOATS(0, -1e30F, -INFINITY), .probs = FLOATS(1), .kept = TOKENS(0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(temperature_sharpens_and_flattens),
        cmocka_unit_test(a_tiny_temperature_does_not_overflow),
        cmocka_unit_test(only_a_temperature_of_exactly_zero_breaks_ties),
        cmocka_unit_test(a_tiny_temperature_still_divides_tiny_differences),
        cmocka_unit_test(minus_zero_ties_with_plus_zero),
        cmocka_unit_test(top_k_keeps_exactly_k_among_ties),
        cmocka_unit_test(top_k_beyond_the_row_keeps_all),
        cmocka_unit_test(top_p_keeps_the_token_that_crosses_p),
        cmocka_unit_test(a_tiny_top_p_keeps_the_best),
        cmocka_unit_test(decimal_boundaries_come_out_as_people_expect),
        cmocka_unit_test(every_threshold_gives_way_by_two_to_the_minus_twenty),
        cmocka_unit_test(joint_top_p_takes_shares_of_the_whole_row),
        cmocka_unit_test(presets_order_the_stages_as_their_engines_do),
        cmocka_unit_test(min_keep_holds_every_cut_but_top_k_and_greedy),
        cmocka_unit_test(a_threshold_above_the_best_keeps_exactly_min_keep),
        cmocka_unit_test(typical_may_drop_the_best_and_keeps_whole_ties),
        cmocka_unit_test(typical_widens_only_to_min_keep_however_far_the_next_tokens_are),
        cmocka_unit_test(eta_takes_the_lower_of_its_two_thresholds),
        cmocka_unit_test(top_n_sigma_uses_the_population_deviation_at_any_temperature),
        cmocka_unit_test(xtc_needs_two_likely_tokens_and_respects_min_keep),
        cmocka_unit_test(a_dynamic_temperature_follows_the_entropy),
        cmocka_unit_test(mirostat_takes_the_place_of_all_cuts),
        cmocka_unit_test(the_greatest_u_draws_the_last_token_with_weight),
        cmocka_unit_test(the_draw_runs_in_id_order_and_is_exact_at_a_boundary),
        cmocka_unit_test(exp_does_not_leak_weight_to_hopeless_tokens),
    };
    return run_on_every_backend("stages", tests, COUNT(tests));
}
