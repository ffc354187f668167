/* Sparse rows, and rows that are computed on demand. */
#include <math.h>
#include <stdlib.h>

#include "support/oracle/choices.h"
#include "support/oracle/compare.h"
#include "support/oracle/kinds.h"
#include "support/runner.h"

/* Half of the samplers start with a cut that few tokens can settle. */
static twin *choose_twin(rng *r, const test_row *row)
{
    twin *t = twin_create(row->row.count, rng_u64(r));
    palette tokens = choose_palette(r, row->row.count, row);
    if (rng_one_in(r, 2)) {
        choose_stages(r, t);
    } else {
        const lk_param usual[] = {LK_TEMPERATURE, LK_TOP_P, LK_MIN_P, LK_MIN_KEEP,
                                  LK_EPSILON_CUTOFF};
        twin_set(t, LK_TOP_K, (double)rng_below(r, 4) * (double)rng_below(r, 20));
        for (size_t i = 0; i < COUNT(usual); i++)
            if (rng_one_in(r, 1 + i / 2 * 2))
                choose_param(r, t, usual[i]);
        twin_preset(t, lk_preset_name(rng_below(r, 3)));
    }
    if (rng_one_in(r, 2))
        choose_edits(r, t, &tokens);
    return t;
}

TEST(every_kind_of_row_gives_what_the_dense_row_gives)
{
    kind_tally count = {0};
    const size_t rounds = 100 + scaled(300);
    for (size_t round = 0; round < rounds; round++) {
        rng r = seeded_round(round);
        size_t vocab = rng_one_in(&r, 2) ? rng_between(&r, 1, 400) : rng_between(&r, 2049, 9000);
        test_row row = rng_one_in(&r, 2)
                           ? row_random(&r, vocab)
                           : row_shaped(&r, SHAPE_NARROW, vocab, (lk_dtype)(round % 3));
        twin *t = choose_twin(&r, &row);
        compare_kinds(&r, t->sampler, &row, false, &count);
        twin_destroy(t);
        row_free(&row);
    }
    EXPECT(count.settled > rounds / 4 && count.incomplete > rounds / 20 &&
               count.screened > rounds / 10,
           "%zu settled, %zu incomplete, %zu screened", count.settled, count.incomplete,
           count.screened);
}

/* The best tokens are in the history and banned by the mask, so the first few never suffice. */
TEST(a_dense_row_that_is_screened_agrees_with_the_oracle)
{
    tally count = {0};
    for (size_t round = 0; round < scaled(40); round++) {
        rng r = seeded_round(round);
        size_t vocab = rng_between(&r, 12000, 20000), known = rng_below(&r, 600), n;
        test_row row =
            row_shaped(&r, (row_shape)rng_below(&r, SHAPE_COUNT), vocab, (lk_dtype)(round % 3));
        twin *t = twin_create(vocab, round);
        int32_t best[600];
        OK(lk_survivors(t->sampler, &row.row, NULL, best, NULL, known, &n));
        if (rng_one_in(&r, 2)) {
            row_mask_fill(&row, (vocab + 31) / 32, UINT32_MAX);
            for (size_t i = 0; i < known; i += 2)
                row.mask[best[i] / 32] &= ~(1U << best[i] % 32);
        }
        if (rng_one_in(&r, 3)) { /* a tight grammar, at times too loose in the end for a list */
            row_mask_fill(&row, (vocab + 31) / 32 - rng_below(&r, 2), 0);
            for (size_t i = 0; i < 200; i++)
                row.mask[rng_below(&r, row.row.allowed_words)] |= 1U << rng_below(&r, 32);
            for (size_t i = rng_below(&r, 2) * 100; i > 0; i--)
                row.mask[row.row.allowed_words - i] = i % 8 ? UINT32_MAX : 0;
        }
        twin_accept(t, best, known);
        twin_set(t, LK_FREQUENCY_PENALTY, 6 * rng_unit(&r));
        twin_set(t, LK_REPETITION_PENALTY, 1 + rng_unit(&r));
        twin_set(t, LK_TOP_K, (double)rng_below(&r, 41));
        twin_set(t, LK_MIN_P, 0.05);
        twin_set(t, LK_TOP_P, rng_one_in(&r, 2) ? 0.95 : 1);
        compare_step(t, &row, NULL, &r, &count);
        twin_destroy(t);
        row_free(&row);
    }
}

enum { VOCAB = 1000 };

static const int32_t four_ids[] = {700, 5, 90, 31};
static const float four_logits[] = {4, 3, 2, -1};

/* The status of a draw from the row's best four, after one more setting. */
static lk_status settles(lk_sampler *s, lk_param param, double value, double logsumexp,
                         const uint32_t *mask)
{
    const lk_sparse sparse = {sizeof sparse, four_ids, four_logits,       4,
                              LK_F32,        true,     !isnan(logsumexp), logsumexp};
    const lk_row row = {&sparse, VOCAB, LK_SPARSE, mask, mask ? 3 : 0};
    lk_sampler *set;
    OK(s ? lk_sampler_clone(s, &set) : lk_sampler_create(VOCAB, 0, &set));
    OK(lk_sampler_set(set, param, value));
    lk_status status = lk_sample(set, &row, NULL, &(int32_t){0});
    lk_sampler_destroy(set);
    return status;
}

#define INCOMPLETE(call) EXPECT_STATUS(call, LK_ERR_INCOMPLETE)

TEST(a_list_settles_the_cuts_that_end_above_its_lowest_logit)
{
    OK(settles(NULL, LK_TEMPERATURE, 0, NAN, NULL));
    OK(settles(NULL, LK_TOP_K, 3, NAN, NULL));
    INCOMPLETE(settles(NULL, LK_TOP_K, 4, NAN, NULL)); /* an unlisted token may tie with the last */
    OK(settles(NULL, LK_MIN_P, 0.01, NAN, NULL));
    INCOMPLETE(settles(NULL, LK_MIN_P, 0.001, NAN, NULL));
    INCOMPLETE(settles(NULL, LK_TEMPERATURE, 1, NAN, NULL));
    OK(settles(NULL, LK_TEMPERATURE, 0.1, NAN, NULL)); /* the rest has weight 0 */
}

TEST(a_logsumexp_settles_top_p)
{
    const double logsumexp = log(exp(4) + exp(3) + exp(2) + exp(-1) + 5);
    INCOMPLETE(settles(NULL, LK_TOP_P, 0.8, NAN, NULL));
    OK(settles(NULL, LK_TOP_P, 0.8, logsumexp, NULL));
    INCOMPLETE(settles(NULL, LK_TOP_P, 0.99, logsumexp, NULL));
    OK(settles(NULL, LK_EPSILON_CUTOFF, 0.05, logsumexp, NULL));
    REFUSED(settles(NULL, LK_TOP_P, 0.8, 0, NULL)); /* that of logprobs, not of these logits */
    REFUSED(settles(NULL, LK_TOP_P, 0.8, INFINITY, NULL));
}

/* The listed tokens weigh 1.51 times the best. The total is 2.12 times it by a logsumexp of 4.75,
 * and then top-p ends with the second. But bfloat16 gives 4.75 for a total of 2.14 too. */
TEST(a_logsumexp_that_may_be_rounded_to_16_bits_is_trusted_no_further)
{
    const uint16_t logits[] = {0x4080, 0x4040, 0x4000, 0xbf80}; /* four_logits */
    lk_sparse sparse = {sizeof sparse, four_ids, logits, 4, LK_BF16, true, true, 4.75};
    const lk_row row = {.logits = &sparse, .count = VOCAB, .dtype = LK_SPARSE};
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set(s, LK_TOP_P, 0.55));
    OK(lk_sample(s, &row, NULL, &(int32_t){0}));
    OK(lk_sampler_set(s, LK_TOP_P, 0.643));
    INCOMPLETE(lk_sample(s, &row, NULL, &(int32_t){0}));
    OK(settles(NULL, LK_TOP_P, 0.643, 4.75, NULL));
    sparse.logsumexp = 4.7501;
    OK(lk_sample(s, &row, NULL, &(int32_t){0}));
    lk_sampler_destroy(s);
}

TEST(a_later_cut_settles_what_an_earlier_one_left_open)
{
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set(s, LK_TOP_K, 40));
    OK(lk_sampler_set(s, LK_TOP_P, 0.99));
    INCOMPLETE(settles(s, LK_MIN_P, 0, NAN, NULL));
    OK(settles(s, LK_MIN_P, 0.1, NAN, NULL));
    lk_sampler_destroy(s);
}

TEST(an_edit_that_may_lift_an_unlisted_token_leaves_the_row_incomplete)
{
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set_bias(s, (int32_t[]){5, 6}, (float[]){100, 2}, 2));
    OK(settles(s, LK_TOP_K, 3, NAN, NULL));
    OK(lk_sampler_set_bias(s, (int32_t[]){6}, (float[]){4}, 1));
    INCOMPLETE(settles(s, LK_TOP_K, 3, NAN, NULL));
    OK(lk_sampler_reset(s));
    OK(lk_sampler_set(s, LK_TOP_K, 3));
    OK(lk_sampler_accept(s, 6));
    OK(settles(s, LK_PRESENCE_PENALTY, 4, NAN, NULL));
    INCOMPLETE(settles(s, LK_PRESENCE_PENALTY, -4, NAN, NULL));
    lk_sampler_destroy(s);
}

TEST(a_grammar_that_allows_only_listed_tokens_settles_any_setting)
{
    OK(settles(NULL, LK_TYPICAL_P, 0.5, NAN, (uint32_t[]){1U << 5 | 1U << 31, 0, 0}));
    INCOMPLETE(settles(NULL, LK_TYPICAL_P, 0.5, NAN, (uint32_t[]){1U << 5, 0, 1}));
    INCOMPLETE(settles(NULL, LK_TOP_K, 1, NAN, (uint32_t[]){0, 0, 1}));
    EXPECT_STATUS(settles(NULL, LK_TOP_K, 1, NAN, (uint32_t[]){0, 0, 0}), LK_ERR_EMPTY);
}

TEST(repeated_and_unknown_ids_are_refused)
{
    const size_t lengths[] = {2, 100, 5000};
    lk_sampler *s;
    OK(lk_sampler_create(6000, 0, &s));
    int32_t *ids = allocate(5000, sizeof *ids), token;
    float *logits = allocate(5000, sizeof *logits);
    lk_sparse sparse = {sizeof sparse, ids, logits, .dtype = LK_F32};
    const lk_row row = {.logits = &sparse, .count = 6000, .dtype = LK_SPARSE};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        sparse.n = lengths[i];
        for (size_t j = 0; j < sparse.n; j++)
            ids[j] = (int32_t)(j * 7 % 5003);
        OK(lk_sample(s, &row, NULL, &token));
        const int32_t wrong[] = {0, -1, 6000, (1 << 24) + 5500, INT32_MIN};
        for (size_t j = 0; j < COUNT(wrong); j++) {
            ids[sparse.n - 1] = wrong[j];
            REFUSED(lk_sample(s, &row, NULL, &token));
        }
    }
    const lk_sparse bad[] = {
        {sizeof sparse - 1, ids, logits, .n = 1},
        {sizeof sparse, NULL, logits, .n = 1},
        {sizeof sparse, ids, NULL, .n = 1},
        {sizeof sparse, ids, logits, .n = 6001},
        {sizeof sparse, ids, logits, 1, .dtype = LK_SPARSE},
        {sizeof sparse, ids, logits, 1, .has_logsumexp = true},
        {sizeof sparse, ids, logits, 1, .top = true, .has_logsumexp = true, .logsumexp = NAN},
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        sparse = bad[i];
        REFUSED(lk_sample(s, &row, NULL, &token));
    }
    sparse = (lk_sparse){.size = sizeof sparse};
    EXPECT_STATUS(lk_sample(s, &row, NULL, &token), LK_ERR_EMPTY);
    REFUSED(lk_argmax(&row, &token));
    REFUSED(lk_sample(s, &(lk_row){.count = 6000, .dtype = LK_SPARSE}, NULL, &token));
    free(ids);
    free(logits);
    lk_sampler_destroy(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_row_gives_what_the_dense_row_gives),
        cmocka_unit_test(a_dense_row_that_is_screened_agrees_with_the_oracle),
        cmocka_unit_test(a_list_settles_the_cuts_that_end_above_its_lowest_logit),
        cmocka_unit_test(a_logsumexp_settles_top_p),
        cmocka_unit_test(a_logsumexp_that_may_be_rounded_to_16_bits_is_trusted_no_further),
        cmocka_unit_test(a_later_cut_settles_what_an_earlier_one_left_open),
        cmocka_unit_test(an_edit_that_may_lift_an_unlisted_token_leaves_the_row_incomplete),
        cmocka_unit_test(a_grammar_that_allows_only_listed_tokens_settles_any_setting),
        cmocka_unit_test(repeated_and_unknown_ids_are_refused),
    };
    return run_on_every_backend("sparse", tests, COUNT(tests));
}
