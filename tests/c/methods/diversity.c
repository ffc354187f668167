/* The diversity penalty, as a kernel and as a sampler's edit. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/methods/inputs.h"
#include "support/oracle/choices.h"
#include "support/oracle/edits.h"
#include "support/oracle/ranking.h"

typedef struct {
    test_vectors embeddings;
    lk_diversity diversity;
} settings;

static settings choose_settings(rng *r, size_t vocab)
{
    const double strengths[] = {0, 0.5, 2, 2, 30};
    size_t dimension = vocab > 300 ? rng_between(r, 1, 6) : choose_dimension(r);
    settings s = {.embeddings = vectors_random(r, vocab + rng_below(r, 2), dimension)};
    s.diversity = (lk_diversity){.size = sizeof s.diversity, .embeddings = s.embeddings.vectors};
    s.diversity.strength = RNG_PICK(r, strengths);
    s.diversity.candidates = rng_one_in(r, 8) ? SIZE_MAX : rng_between(r, 1, 80);
    s.diversity.window = rng_one_in(r, 8) ? SIZE_MAX : rng_between(r, 1, 12);
    return s;
}

/* `before` has its bans as -inf. */
static void expect_diversified(const settings *s, const float *before, size_t vocab,
                               const int32_t *output, size_t n, const float *got)
{
    const lk_diversity *d = &s->diversity;
    ranking ranks = rank_row(before, vocab);
    size_t kept = 0;
    for (size_t id = 0; id < vocab; id++)
        kept += got[id] != -INFINITY;
    assert_int_equal(kept, ranks.count < d->candidates ? ranks.count : d->candidates);
    for (size_t place = 0; place < kept; place++) {
        size_t id = (size_t)ranks.at[place].id;
        double cosine = 0;
        for (size_t back = 1; back <= n && back <= d->window; back++)
            cosine = fmax(cosine, oracle_cosine(&s->embeddings, id, &s->embeddings,
                                                (size_t)output[n - back]));
        double slack = isfinite(before[id]) ? 1e-7 * fabsf(before[id]) + 1e-6 * d->strength : 0;
        EXPECT_NEAR(got[id], before[id] - d->strength * cosine, slack);
    }
    free(ranks.at);
}

TEST(the_kernel_agrees_with_the_oracle)
{
    for (size_t round = 0; round < scaled(250); round++) {
        rng r = seeded_round(round);
        size_t vocab = choose_vocab(&r);
        size_t n = rng_below(&r, 16);
        settings s = choose_settings(&r, vocab);
        test_row row = row_random(&r, vocab);
        int32_t output[16];
        for (size_t i = 0; i < n; i++)
            output[i] = (int32_t)rng_below(&r, vocab);
        float *before = allocate(vocab, sizeof *before), *apart = allocate(vocab, sizeof *apart);
        for (size_t id = 0; id < vocab; id++)
            before[id] = row_allows(&row.row, id) ? row.values[id] : -INFINITY;
        float *out = row.row.dtype == LK_F32 && rng_one_in(&r, 2) ? row.storage : apart;
        lk_status status = lk_diversify(&row.row, workspace(0), &s.diversity, output, n, out);
        EXPECT_STATUS(status, oracle_judge(before, vocab));
        if (status == LK_OK)
            expect_diversified(&s, before, vocab, output, n, out);
        free(before);
        free(apart);
        row_free(&row);
        row_free(&s.embeddings.elements);
    }
}

/* The stages must see the edit exactly as they would see a row that holds it. */
static void expect_same_stages(twin *t, const lk_row *row, const float *edited)
{
    size_t vocab = t->m.vocab;
    float *probs = allocate(2 * vocab, sizeof *probs);
    OK(lk_distribution(t->sampler, row, workspace(0), probs));
    lk_sampler *plain;
    OK(lk_sampler_create(vocab, t->m.seed, &plain));
    const lk_param stages[] = {LK_TEMPERATURE, LK_TOP_K, LK_TOP_P, LK_TYPICAL_P, LK_TOP_P_JOINT};
    for (size_t i = 0; i < COUNT(stages); i++)
        OK(lk_sampler_set(plain, stages[i], t->m.param[stages[i]]));
    OK(lk_distribution(plain, &(lk_row){.logits = edited, .count = vocab}, NULL, probs + vocab));
    assert_memory_equal(probs, probs + vocab, vocab * sizeof *probs);
    lk_sampler_destroy(plain);
    free(probs);
}

TEST(the_edit_comes_after_all_others_and_before_the_stages)
{
    for (size_t round = 0; round < scaled(250); round++) {
        rng r = seeded_round(round);
        size_t vocab = choose_vocab(&r);
        settings s = choose_settings(&r, vocab);
        test_row row = row_random(&r, vocab);
        palette tokens = choose_palette(&r, vocab, &row);
        twin *t = twin_create(vocab, 1);
        choose_edits(&r, t, &tokens);
        const lk_param stages[] = {LK_TEMPERATURE, LK_TOP_K, LK_TOP_P, LK_TYPICAL_P};
        for (size_t i = 0; i < 2; i++)
            choose_param(&r, t, RNG_PICK(&r, stages));
        OK(lk_sampler_set_diversity(t->sampler, &s.diversity));

        float *before = allocate(vocab, sizeof *before), *out = allocate(vocab, sizeof *out);
        lk_status status = oracle_edited(&t->m, &row, before, &(bool){false});
        EXPECT_STATUS(lk_edited(t->sampler, &row.row, workspace(0), out), status);
        if (status == LK_OK) {
            expect_diversified(&s, before, vocab, t->m.history + t->m.prompt_length,
                               t->m.length - t->m.prompt_length, out);
            expect_same_stages(t, &row.row, out);
        }
        free(before);
        free(out);
        twin_destroy(t);
        row_free(&row);
        row_free(&s.embeddings.elements);
    }
}

/* Token 1 is like token 0, token 2 is at right angles to it, and token 3 opposes it. */
static const float plane[] = {1, 0, 3, 4, 0, 1, -1, 0};
static const lk_diversity example = {.size = sizeof example,
                                     .embeddings = {.values = plane, .count = 4, .dimension = 2},
                                     .strength = 2,
                                     .candidates = 3,
                                     .window = 1};

static void expect_edited(lk_sampler *s, const float want[4])
{
    float got[4];
    OK(lk_edited(s, &ROW(0, 3, 2, 1), NULL, got));
    for (size_t id = 0; id < 4; id++)
        EXPECT_NEAR(got[id], want[id], 1e-6);
}

TEST(the_edit_follows_the_output_through_rewind_clone_copy_and_reset)
{
    lk_sampler *s, *clone;
    OK(lk_sampler_create(4, 0, &s));
    OK(lk_sampler_set_diversity(s, &example));
    OK(lk_sampler_prompt(s, (const int32_t[]){2, -1}, 2));
    expect_edited(s, FLOATS(-INFINITY, 3, 2, 1));
    OK(lk_sampler_accept_n(s, (const int32_t[]){0, 2}, 2));
    expect_edited(s, FLOATS(-INFINITY, 1.4f, 0, 1));
    OK(lk_sampler_rewind(s, 1));
    OK(lk_sampler_clone(s, &clone));
    expect_edited(clone, FLOATS(-INFINITY, 1.8f, 2, 1));

    OK(lk_sampler_reset(s));
    expect_edited(s, FLOATS(0, 3, 2, 1));
    OK(lk_sampler_copy(s, clone));
    OK(lk_sampler_set_diversity(clone, NULL));
    expect_edited(clone, FLOATS(0, 3, 2, 1));
    expect_edited(s, FLOATS(-INFINITY, 1.8f, 2, 1));
    lk_sampler_destroy(s);
    lk_sampler_destroy(clone);
}

TEST(the_trace_and_raw_logprobs_see_past_the_edit)
{
    lk_sampler *s;
    OK(lk_sampler_create(4, 0, &s));
    OK(lk_sampler_set_diversity(s, &example));
    OK(lk_sampler_set(s, LK_PRESENCE_PENALTY, 1));
    OK(lk_sampler_set(s, LK_TOP_K, 1));
    OK(lk_sampler_accept(s, 0));
    lk_row row = ROW(0, 3, 2, 1);
    lk_trace_token tokens[2];
    lk_trace trace = {.size = sizeof trace, .ids = (int32_t[]){0, 1}, .n = 2, .tokens = tokens};
    OK(lk_sample_trace(s, &row, NULL, &trace));
    assert_int_equal(trace.phase_count, 4);
    assert_string_equal(trace.phases[2].name, "diversity");
    assert_int_equal(trace.phases[2].survivors, 3);
    EXPECT_NEAR(trace.phases[2].kept, 1 - exp(-1) / (exp(-1) + exp(3) + exp(2) + exp(1)), 1e-6);
    EXPECT_NEAR(trace.phases[3].kept, exp(2) / (exp(1.8) + exp(2) + exp(1)), 1e-6);
    assert_string_equal(tokens[0].dropped_by, "diversity");
    assert_string_equal(tokens[1].dropped_by, "top_k");
    EXPECT_NEAR(tokens[1].after[2].logit, 1.8, 1e-6);
    assert_int_equal(tokens[1].after[2].rank, 2);

    int32_t token;
    lk_logprobs logprobs = {.size = sizeof logprobs, .mode = LK_LOGPROBS_RAW};
    OK(lk_sample_logprobs(s, &row, NULL, &token, &logprobs));
    assert_int_equal(token, 2);
    EXPECT_NEAR(logprobs.logprob, 2 - log(1 + exp(3) + exp(2) + exp(1)), 1e-6);
    lk_sampler_destroy(s);
}

TEST(an_embedding_that_is_not_finite_fails_the_step)
{
    for (size_t i = 0; i < 2 * COUNT(plane); i++) {
        float spoiled[COUNT(plane)], out[4] = {7};
        memcpy(spoiled, plane, sizeof plane);
        spoiled[i / 2] = i % 2 ? NAN : -INFINITY;
        lk_diversity diversity = example;
        diversity.embeddings.values = spoiled;
        lk_sampler *s;
        OK(lk_sampler_create(4, 0, &s));
        OK(lk_sampler_set_diversity(s, &diversity));
        OK(lk_sampler_accept(s, 0));
        lk_row row = ROW(0, 3, 2, 1);
        EXPECT_STATUS(lk_edited(s, &row, NULL, out), LK_ERR_NAN);
        EXPECT_STATUS(lk_diversify(&row, workspace(0), &diversity, (int32_t[]){0}, 1, out),
                      LK_ERR_NAN);
        EXPECT_NEAR(out[0], 7, 0);
        lk_sampler_destroy(s);
    }
}

TEST(bad_settings_are_refused_and_the_old_ones_stay)
{
    lk_diversity bad[14];
    for (size_t i = 0; i < COUNT(bad); i++)
        bad[i] = example;
    bad[0].size--;
    bad[1].strength = NAN;
    bad[2].strength = -1;
    bad[3].strength = 2e6;
    bad[4].candidates = 0;
    bad[13].window = 0;
    bad[5].embeddings.count = 3;
    bad[6].embeddings.count = LK_MAX_HISTORY + 1;
    bad[7].embeddings.dimension = 0;
    bad[8].embeddings.dimension = LK_MAX_DIMENSION + 1;
    bad[9].embeddings.stride = 1;
    bad[10].embeddings.stride = SIZE_MAX / 4;
    bad[11].embeddings.values = NULL;
    bad[12].embeddings.dtype = (lk_dtype)3;
    lk_sampler *s;
    OK(lk_sampler_create(4, 0, &s));
    OK(lk_sampler_set_diversity(s, &example));
    lk_row row = ROW(0, 3, 2, 1);
    float out[4];
    for (size_t i = 0; i < COUNT(bad); i++) {
        REFUSED(lk_sampler_set_diversity(s, &bad[i]));
        REFUSED(lk_diversify(&row, workspace(0), &bad[i], NULL, 0, out));
    }
    REFUSED(lk_sampler_set_diversity(NULL, &example));
    REFUSED(lk_diversify(&row, workspace(0), NULL, NULL, 0, out));
    REFUSED(lk_diversify(&row, workspace(0), &example, NULL, 1, out));
    REFUSED(lk_diversify(&row, workspace(0), &example, (int32_t[]){4}, 1, out));
    REFUSED(lk_diversify(&row, workspace(0), &example, NULL, 0, NULL));
    REFUSED(lk_diversify(NULL, workspace(0), &example, NULL, 0, out));
    expect_edited(s, FLOATS(-INFINITY, 3, 2, 1));
    lk_sampler_destroy(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernel_agrees_with_the_oracle),
        cmocka_unit_test(the_edit_comes_after_all_others_and_before_the_stages),
        cmocka_unit_test(the_edit_follows_the_output_through_rewind_clone_copy_and_reset),
        cmocka_unit_test(the_trace_and_raw_logprobs_see_past_the_edit),
        cmocka_unit_test(an_embedding_that_is_not_finite_fails_the_step),
        cmocka_unit_test(bad_settings_are_refused_and_the_old_ones_stay),
    };
    return run_on_every_backend("diversity", tests, COUNT(tests));
}
