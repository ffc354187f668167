/* Seeded steps against the oracle. */
#include <math.h>

#include "support/oracle/choices.h"
#include "support/oracle/compare.h"
#include "support/runner.h"

typedef struct {
    size_t rounds;
    size_t least_vocab, greatest_vocab;
    void (*configure)(rng *r, twin *t, const test_row *row);
    double excused; /* the share of cuts that may need the margin */
    bool traced;
} campaign;

/* One workspace serves every round, so that anything it carried over would show. */
static void run_campaign(campaign c)
{
    lk_workspace *ws;
    OK(lk_workspace_create(c.greatest_vocab, &ws));
    tally count = {0};
    for (size_t round = 0; round < scaled(c.rounds); round++) {
        rng r = seeded_round(round);
        size_t vocab = rng_between(&r, c.least_vocab, c.greatest_vocab);
        test_row row = row_random(&r, vocab);
        twin *t = twin_create(vocab, rng_u64(&r));
        c.configure(&r, t, &row);
        oracle_step step = oracle_step_run(t, &row, rng_one_in(&r, 8) ? NULL : ws, &count);
        if (c.traced && step.status == LK_OK)
            compare_trace(&step, &r);
        else
            compare_results(&step, &r);
        oracle_step_free(&step);
        twin_destroy(t);
        row_free(&row);
    }
    lk_workspace_destroy(ws);
    expect_few_excuses(&count, c.excused);
}

static void maybe_edit(rng *r, twin *t, const test_row *row, size_t odds)
{
    palette tokens = choose_palette(r, t->m.vocab, row);
    if (rng_one_in(r, odds))
        choose_edits(r, t, &tokens);
}

static void anything(rng *r, twin *t, const test_row *row)
{
    choose_stages(r, t);
    maybe_edit(r, t, row, 2);
}

static void one_stage(rng *r, twin *t, const test_row *row)
{
    static const lk_param switches[] = {
        LK_TOP_K,      LK_TOP_P,           LK_TOP_P,       LK_TOP_P,
        LK_MIN_P,      LK_TYPICAL_P,       LK_TOP_N_SIGMA, LK_EPSILON_CUTOFF,
        LK_ETA_CUTOFF, LK_XTC_PROBABILITY, LK_MIROSTAT,    LK_DYNATEMP_RANGE,
    };
    choose_param(r, t, RNG_PICK(r, switches));
    choose_param(r, t, LK_XTC_THRESHOLD);
    choose_param(r, t, LK_MIROSTAT_TAU);
    if (rng_one_in(r, 2))
        choose_param(r, t, LK_TEMPERATURE);
    if (rng_one_in(r, 6))
        choose_param(r, t, LK_MIN_KEEP);
    maybe_edit(r, t, row, 3);
}

/* Each cut leaves most of the row to the next. */
static void wide_cuts(rng *r, twin *t, const test_row *row)
{
    double vocab = (double)t->m.vocab;
    const struct {
        lk_param param;
        double from, to;
    } cuts[] = {
        {LK_TEMPERATURE, 1, 4},
        {LK_TOP_K, vocab / 2, vocab},
        {LK_TOP_P, 0.6, 1},
        {LK_TOP_P_JOINT, 1, 1},
        {LK_MIN_P, 0, 0.002},
        {LK_TYPICAL_P, 0.6, 1},
        {LK_TOP_N_SIGMA, 4, 9},
        {LK_EPSILON_CUTOFF, 0, 0.2 / vocab},
        {LK_ETA_CUTOFF, 0, 0.2 / vocab},
        {LK_XTC_PROBABILITY, 1, 1},
        {LK_DYNATEMP_RANGE, 0, 1},
        {LK_MIN_KEEP, 0, vocab / 2},
    };
    for (size_t i = 0; i < COUNT(cuts); i++) {
        double value = cuts[i].from + rng_unit(r) * (cuts[i].to - cuts[i].from);
        if (rng_one_in(r, 2))
            twin_set(t, cuts[i].param, param_specs[cuts[i].param].whole ? (size_t)value : value);
    }
    twin_set(t, LK_XTC_THRESHOLD, (1 + 8 * rng_unit(r)) / vocab);
    choose_order(r, t);
    maybe_edit(r, t, row, 4);
}

static void as_engines_do(rng *r, twin *t, const test_row *row)
{
    twin_preset(t, lk_preset_name(rng_below(r, 10)));
    twin_set(t, LK_TEMPERATURE, (double)rng_below(r, 8) / 5);
    twin_set(t, LK_TOP_K, rng_one_in(r, 2) ? 40 : 0);
    twin_set(t, LK_TOP_P, rng_one_in(r, 2) ? 0.95 : 1);
    twin_set(t, LK_MIN_P, rng_one_in(r, 2) ? 0.05 : 0);
    maybe_edit(r, t, row, 1);
}

TEST(tiny_rows_match_the_oracle)
{
    run_campaign((campaign){4000, 1, 20, anything, 0.001, false});
}

TEST(short_rows_match_the_oracle)
{
    run_campaign((campaign){1500, 21, 400, anything, 0.001, false});
}

TEST(rows_on_both_sides_of_the_list_limit_match_the_oracle)
{
    run_campaign((campaign){300, 2040, 2056, anything, 0.001, false});
}

TEST(each_stage_alone_matches_the_oracle_on_long_rows)
{
    run_campaign((campaign){400, 3000, 12000, one_stage, 0.005, false});
}

TEST(any_settings_match_the_oracle_on_long_rows)
{
    run_campaign((campaign){300, 3000, 20000, anything, 0.005, false});
}

TEST(wide_cuts_in_a_row_match_the_oracle)
{
    run_campaign((campaign){200, 3000, 14000, wide_cuts, 0.005, false});
}

TEST(usual_settings_match_the_oracle)
{
    run_campaign((campaign){200, 3000, 12000, as_engines_do, 0.005, false});
}

TEST(the_largest_vocabularies_match_the_oracle)
{
    run_campaign((campaign){12, 32000, 130000, one_stage, 0.05, false});
    run_campaign((campaign){6, 32000, 130000, wide_cuts, 0.05, false});
    run_campaign((campaign){4, 262144, 262144, anything, 0.05, false});
}

/* A subsample may see none of a few hundred tied tokens that hold most of the weight, or far
 * too many. Its guess at the cut then misses, on one side or the other. */
TEST(a_cut_is_right_when_a_subsample_misleads)
{
    tally count = {0};
    for (size_t round = 0; round < scaled(14); round++) {
        rng r = seeded_round(round);
        size_t vocab = rng_between(&r, 60000, 100000);
        test_row row = row_shaped(&r, SHAPE_FLAT, vocab, LK_F32);
        float heavy = row.values[0] + 8;
        for (size_t left = rng_between(&r, 110, 160); left > 0; left--)
            row_set(&row, rng_below(&r, vocab), heavy);
        twin *t = twin_create(vocab, round);
        twin_set(t, round % 4 ? LK_TOP_P : LK_TYPICAL_P, 0.3 + 0.6 * rng_unit(&r));
        compare_step(t, &row, NULL, &r, &count);
        twin_destroy(t);
        row_free(&row);
    }
    expect_few_excuses(&count, 0.05);
}

TEST(mirostat_1_is_smooth_where_its_formula_is_zero_over_zero)
{
    /* At a temperature of 1 / ln 2 these logits fit Zipf's law with s = 1. */
    test_row row = row_from((float[]){0, -1, -INFINITY}, 3, LK_F32);
    const double nudges[] = {0, 1e-15, -1e-12, 1e-8, -1e-8};
    twin *t = twin_create(3, 0);
    twin_set(t, LK_MIROSTAT, 1);
    for (size_t i = 0; i < 2 * COUNT(nudges); i++) {
        /* k = 2^mu / ln 3 reaches 2 at mu = 1.136. */
        size_t count;
        OK(lk_sampler_set_mu(t->sampler, i % 2 ? 1.14 : 1.13));
        twin_set(t, LK_TEMPERATURE, 1.4426950408889634 + nudges[i / 2]);
        OK(lk_survivors(t->sampler, &row.row, NULL, NULL, NULL, 0, &count));
        assert_int_equal(count, 1 + i % 2);
    }
    twin_destroy(t);
    row_free(&row);
}

TEST(the_trace_of_short_rows_matches_the_oracle)
{
    run_campaign((campaign){2000, 1, 80, anything, 0.001, true});
}

TEST(the_trace_of_long_rows_matches_the_oracle)
{
    run_campaign((campaign){100, 2049, 6000, anything, 0.005, true});
    run_campaign((campaign){30, 3000, 6000, wide_cuts, 0.005, true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiny_rows_match_the_oracle),
        cmocka_unit_test(short_rows_match_the_oracle),
        cmocka_unit_test(rows_on_both_sides_of_the_list_limit_match_the_oracle),
        cmocka_unit_test(each_stage_alone_matches_the_oracle_on_long_rows),
        cmocka_unit_test(any_settings_match_the_oracle_on_long_rows),
        cmocka_unit_test(wide_cuts_in_a_row_match_the_oracle),
        cmocka_unit_test(usual_settings_match_the_oracle),
        cmocka_unit_test(the_largest_vocabularies_match_the_oracle),
        cmocka_unit_test(a_cut_is_right_when_a_subsample_misleads),
        cmocka_unit_test(mirostat_1_is_smooth_where_its_formula_is_zero_over_zero),
        cmocka_unit_test(the_trace_of_short_rows_matches_the_oracle),
        cmocka_unit_test(the_trace_of_long_rows_matches_the_oracle),
    };
    return run_on_every_backend("step", tests, COUNT(tests));
}
