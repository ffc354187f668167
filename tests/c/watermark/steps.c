/* Which token a watermark picks, on every kind of row and through every change of a sampler. */
#include <logitkit/methods.h>
#include <logitkit/save.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/head/trials.h"
#include "c/watermark/marked.h"
#include "support/oracle/marks.h"

enum { LENGTH = 40, VOCAB = 4099, WIDTH = 32 };

#define KEYED MARK(.key = 0xfedcba9876543210)
#define EXPECT_TOKENS(got, want, n) assert_memory_equal(got, want, (n) * sizeof(int32_t))

/* LENGTH tokens, in which no context repeats. */
static void marked_text(int32_t *text)
{
    lk_sampler *s = marked_sampler(1, KEYED);
    write_text(s, text, LENGTH);
    assert_int_equal(evidence_of(KEYED, text, LENGTH).scored, LENGTH);
    lk_sampler_destroy(s);
}

/* Whether the next token is the same under every seed. */
static bool is_keyed(const lk_sampler *s)
{
    int32_t tokens[12];
    bool same = true;
    for (size_t i = 0; i < COUNT(tokens); i++) {
        lk_sampler *clone;
        OK(lk_sampler_clone(s, &clone));
        OK(lk_sampler_seed(clone, i, 0));
        tokens[i] = next_token(clone);
        same = same && tokens[i] == tokens[0];
        lk_sampler_destroy(clone);
    }
    return same;
}

TEST(tokens_and_evidence_are_those_that_vllm_0_35_gives)
{
    static const struct {
        size_t width;
        int32_t text[16];
        double score, p_value;
    } known[] = {
        {0,
         {31, 4, 27, 34, 37, 9, 12, 12, 33, 23, 21, 2, 24, 5, 47, 33},
         57.80174682684372,
         2.1715725914235648e-11},
        {6,
         {35, 29, 2, 23, 6, 46, 13, 48, 32, 40, 10, 16, 47, 19, 20, 30},
         65.18052775209213,
         7.922290433856335e-14},
    };
    for (size_t i = 0; i < COUNT(known); i++) {
        const lk_watermark *watermark = MARK(.key = 0xfedcba9876543210, known[i].width);
        lk_sampler *s = marked_sampler(i, watermark);
        int32_t text[16];
        OK(lk_sampler_prompt(s, (int32_t[]){11}, 1));
        write_text(s, text, COUNT(text));
        EXPECT_TOKENS(text, known[i].text, COUNT(text));
        const lk_watermark_evidence found = evidence_of(watermark, text, COUNT(text));
        assert_int_equal(found.scored, COUNT(text));
        EXPECT_NEAR(found.score, known[i].score, 1e-12);
        EXPECT_NEAR(found.p_value / known[i].p_value, 1, 1e-12);
        lk_sampler_destroy(s);
    }
}

TEST(zero_is_a_key_like_any_other)
{
    int32_t text[LENGTH];
    lk_sampler *s = marked_sampler(1, MARK(.key = 0));
    write_text(s, text, LENGTH);
    EXPECT(evidence_of(MARK(.key = 0), text, LENGTH).p_value < 1e-9, "it was not found");
    EXPECT(evidence_of(KEYED, text, LENGTH).p_value > 0.01, "another key found it");
    lk_sampler_destroy(s);
}

TEST(an_excerpt_is_found_with_its_own_key_only_and_repeats_add_nothing)
{
    int32_t text[3 * LENGTH];
    marked_text(text);
    EXPECT(evidence_of(KEYED, text + 10, LENGTH - 10).p_value < 1e-9, "it was not found");
    EXPECT(evidence_of(MARK(.key = 1), text, LENGTH).p_value > 0.01, "another key found it");
    for (size_t i = LENGTH; i < COUNT(text); i++)
        text[i] = text[i - LENGTH];
    assert_int_equal(evidence_of(KEYED, text, COUNT(text)).scored, LENGTH + 4);
    EXPECT_NEAR(evidence_of(KEYED, NULL, 0).p_value, 1, 0);
}

TEST(a_repeated_context_is_left_to_the_seed_until_it_is_8192_positions_old)
{
    const int32_t context[] = {1, 2, 3, 4};
    for (size_t distance = 8192; distance <= 8193; distance++) {
        lk_sampler *s = marked_sampler(1, KEYED);
        OK(lk_sampler_accept_n(s, context, 4));
        EXPECT(is_keyed(s), "a new context is not keyed");
        for (size_t i = 4; i < distance; i++)
            OK(lk_sampler_accept(s, 4));
        OK(lk_sampler_accept_n(s, context, 4));
        assert_int_equal(is_keyed(s), distance > 8192);
        lk_sampler_destroy(s);
    }
}

TEST(whole_history_leaves_the_start_and_the_prompts_contexts_to_the_seed)
{
    for (int whole = 0; whole <= 1; whole++) {
        lk_sampler *s = marked_sampler(1, MARK(.key = 5, 2, whole));
        OK(lk_sampler_prompt(s, (int32_t[]){-1, 7, 8, 9}, 4));
        const int32_t output[] = {7, 8, 3};
        for (size_t i = 0; i < COUNT(output); i++) {
            assert_int_equal(is_keyed(s), !whole);
            OK(lk_sampler_accept(s, output[i]));
        }
        EXPECT(is_keyed(s), "a new context is not keyed");
        lk_sampler_destroy(s);
    }
}

TEST(the_text_goes_on_alike_after_a_rewind_a_forget_and_a_copy)
{
    int32_t want[LENGTH], got[LENGTH];
    marked_text(want);
    lk_sampler *s = marked_sampler(2, KEYED), *copy = marked_sampler(3, NULL);
    write_text(s, got, 20);
    OK(lk_sampler_rewind(s, 18));
    write_text(s, got + 2, 18);
    OK(lk_sampler_forget(s, 1, 15));
    write_text(s, got + 20, 10);
    OK(lk_sampler_copy(copy, s));
    lk_sampler_destroy(s);
    write_text(copy, got + 30, LENGTH - 30);
    EXPECT_TOKENS(got, want, LENGTH);
    lk_sampler_destroy(copy);
}

TEST(marking_resumes_past_the_tokens_that_a_backtrack_took_back)
{
    int32_t text[LENGTH];
    lk_sampler *s = marked_sampler(2, KEYED);
    write_text(s, text, 10);
    OK(lk_sampler_backtrack(s, 6));
    write_text(s, text + 4, 6);
    lk_sampler *fresh = marked_sampler(3, KEYED);
    int32_t want[LENGTH - 10];
    OK(lk_sampler_accept_n(fresh, text, 10));
    write_text(fresh, want, COUNT(want));
    write_text(s, text + 10, COUNT(want));
    EXPECT_TOKENS(text + 10, want, COUNT(want));
    lk_sampler_destroy(fresh);
    lk_sampler_destroy(s);
}

TEST(a_restored_sampler_needs_its_watermark_again_and_then_goes_on_alike)
{
    int32_t want[LENGTH], got[LENGTH];
    uint8_t bytes[2048], of_other_key[sizeof bytes];
    size_t size;
    lk_sampler *s = marked_sampler(2, KEYED), *restored = marked_sampler(3, NULL);
    write_text(s, want, 10);
    OK(lk_sampler_backtrack(s, 6));
    OK(lk_sampler_save(s, bytes, sizeof bytes, &size));
    EXPECT_STATUS(lk_sampler_restore(restored, bytes, size), LK_ERR_MISMATCH);
    OK(lk_sampler_set_watermark(restored, MARK(.context_width = 3)));
    EXPECT_STATUS(lk_sampler_restore(restored, bytes, size), LK_ERR_MISMATCH);
    OK(lk_sampler_set_watermark(restored, KEYED));
    OK(lk_sampler_restore(restored, bytes, size));

    OK(lk_sampler_set_watermark(s, MARK(.key = 1)));
    OK(lk_sampler_save(s, of_other_key, sizeof of_other_key, &size));
    assert_memory_equal(bytes, of_other_key, size); /* so they tell nothing of the key */
    OK(lk_sampler_set_watermark(s, KEYED));

    write_text(s, want, LENGTH);
    write_text(restored, got, LENGTH);
    EXPECT_TOKENS(got, want, LENGTH);
    EXPECT(evidence_of(KEYED, got, LENGTH).p_value < 1e-9, "it was not found");
    lk_sampler_destroy(restored);
    lk_sampler_destroy(s);
}

TEST(removing_it_or_a_reset_gives_the_seeds_own_text)
{
    int32_t want[LENGTH], got[LENGTH];
    lk_sampler *s = marked_sampler(2, NULL);
    write_text(s, want, LENGTH);
    for (int by_reset = 0; by_reset <= 1; by_reset++) {
        OK(lk_sampler_rewind(s, LENGTH));
        OK(lk_sampler_set_watermark(s, KEYED));
        OK(by_reset ? lk_sampler_reset(s) : lk_sampler_set_watermark(s, NULL));
        write_text(s, got, LENGTH);
        EXPECT_TOKENS(got, want, LENGTH);
    }
    lk_sampler_destroy(s);
}

/* Writes at least LENGTH tokens with a hotter drafter, and returns how many drafts passed. */
static size_t speculate(const lk_watermark *drafters, bool with_rows, int32_t *text)
{
    enum { DRAFT = 3 };
    lk_sampler *target = marked_sampler(4, KEYED), *drafter = marked_sampler(5, drafters);
    lk_workspace *ws;
    OK(lk_workspace_create(WORDS, &ws));
    OK(lk_sampler_set(drafter, LK_TEMPERATURE, 1.1));
    size_t passed = 0, accepted;
    for (int32_t last = -1; lk_sampler_length(target) < LENGTH; passed += accepted) {
        int32_t tokens[DRAFT];
        float logits[DRAFT + 1][WORDS];
        lk_row rows[DRAFT + 1];
        write_text(drafter, tokens, DRAFT);
        for (size_t i = 0; i <= DRAFT; i++)
            rows[i] = row_after(i ? tokens[i - 1] : last, logits[i]);
        lk_draft draft = {sizeof draft, tokens, DRAFT, with_rows ? rows : NULL, drafter, .ws = ws};
        OK(lk_verify_draft(target, rows, NULL, &draft, &accepted, &last));
    }
    OK(lk_sampler_history(target, 0, LENGTH, text));
    lk_workspace_destroy(ws);
    lk_sampler_destroy(drafter);
    lk_sampler_destroy(target);
    return passed;
}

TEST(speculation_writes_the_same_text_and_a_drafter_with_the_key_mostly_passes)
{
    int32_t want[LENGTH], got[LENGTH];
    marked_text(want);
    for (int with_rows = 0; with_rows <= 1; with_rows++) {
        speculate(NULL, with_rows, got);
        EXPECT_TOKENS(got, want, LENGTH);
        EXPECT(speculate(KEYED, with_rows, got) > LENGTH / 2, "few drafts passed");
        EXPECT_TOKENS(got, want, LENGTH);
    }
}

TEST(logprobs_and_mirostat_see_the_true_probability_of_the_picked_token)
{
    float logits[WORDS], probs[WORDS];
    const lk_row row = row_after(-1, logits);
    lk_sampler *s = marked_sampler(1, NULL);
    OK(lk_sampler_set(s, LK_MIROSTAT, 2));
    OK(lk_distribution(s, &row, NULL, probs));
    OK(lk_sampler_set_watermark(s, KEYED));
    EXPECT(is_keyed(s), "mirostat's draw is not keyed");
    lk_logprobs logprobs = {.size = sizeof logprobs, .mode = LK_LOGPROBS_PROCESSED};
    int32_t token;
    double mu;
    OK(lk_sample_logprobs(s, &row, NULL, &token, &logprobs));
    OK(lk_sampler_accept(s, token));
    OK(lk_sampler_get_mu(s, &mu));
    EXPECT_NEAR(logprobs.logprob, log((double)probs[token]), 1e-5);
    EXPECT_NEAR(mu, 10 - 0.1 * (-log2((double)probs[token]) - 5), 1e-5);
    lk_sampler_destroy(s);
}

TEST(adaptive_p_learns_from_a_picked_token_as_from_a_drawn_one)
{
    float logits[WORDS], probs[WORDS], want[WORDS];
    const lk_row row = row_after(-1, logits);
    lk_sampler *s = marked_sampler(1, KEYED), *plain = marked_sampler(1, NULL);
    OK(lk_sampler_set(s, LK_ADAPTIVE_TARGET, 0.5));
    OK(lk_sampler_set(plain, LK_ADAPTIVE_TARGET, 0.5));
    EXPECT(is_keyed(s), "adaptive-p's draw is not keyed");
    int32_t token;
    write_text(s, &token, 1);
    while (next_token(plain) != token)
        continue;
    OK(lk_sampler_accept(plain, token));
    OK(lk_distribution(s, &row, NULL, probs));
    OK(lk_distribution(plain, &row, NULL, want));
    assert_memory_equal(probs, want, sizeof want);
    lk_sampler_destroy(plain);
    lk_sampler_destroy(s);
}

TEST(the_trace_ends_with_the_token_that_the_key_picks)
{
    float logits[WORDS];
    const lk_row row = row_after(-1, logits);
    lk_trace_token *tokens = allocate(WORDS, sizeof *tokens);
    lk_trace trace = {.size = sizeof trace, .n = WORDS, .tokens = tokens};
    lk_sampler *s = marked_sampler(1, KEYED);
    OK(lk_sample_trace(s, &row, NULL, &trace));
    const int32_t token = next_token(s);
    assert_int_equal(trace.phase_count, 2);
    assert_string_equal(trace.phases[1].name, "watermark");
    for (size_t i = 0; i < WORDS; i++) {
        if (tokens[i].id == token)
            EXPECT_NEAR(trace.phases[1].kept, tokens[i].after[0].prob, 1e-6);
        assert_string_equal(tokens[i].dropped_by ? tokens[i].dropped_by : "",
                            tokens[i].id == token ? "" : "watermark");
    }
    OK(lk_sample_trace(s, &row, NULL, &trace)); /* a second draw is the seed's */
    assert_int_equal(trace.phases[1].survivors, WORDS);
    free(tokens);
    lk_sampler_destroy(s);
}

/* The first draw at this position, or minus the status. */
static int32_t first_draw(lk_sampler *s, lk_row row, const test_row *whole)
{
    int32_t token;
    row.allowed = whole->row.allowed;
    row.allowed_words = whole->row.allowed_words;
    OK(lk_sampler_seed(s, 1, 0));
    lk_status status = lk_sample(s, &row, NULL, &token);
    return status == LK_OK ? token : -(int32_t)status;
}

/* The detector's score of a token gives back its u, so this needs no copy of the noise. */
static double gumbel_noise(const lk_watermark *watermark, int32_t token)
{
    return -log(-log(-expm1(-evidence_of(watermark, &token, 1).score)));
}

TEST(the_pick_is_the_survivor_with_the_greatest_log_probability_plus_gumbel_noise)
{
    float *probs = allocate(VOCAB, sizeof *probs);
    for (size_t i = 0; i < scaled(60); i++) {
        rng r = seeded_round(i);
        test_row whole = row_random(&r, rng_one_in(&r, 2) ? VOCAB : rng_between(&r, 1, 300));
        twin *t = twin_create(whole.row.count, 1);
        const lk_watermark *watermark = MARK(.key = rng_u64(&r));
        if (rng_one_in(&r, 2))
            choose_stages(&r, t);
        OK(lk_sampler_set_watermark(t->sampler, watermark));
        const int32_t token = first_draw(t->sampler, whole.row, &whole);
        if (token >= 0) {
            OK(lk_distribution(t->sampler, &whole.row, NULL, probs));
            const double best = log((double)probs[token]) + gumbel_noise(watermark, token);
            for (int32_t id = 0; id < (int32_t)whole.row.count; id++)
                EXPECT(probs[id] == 0 ||
                           log((double)probs[id]) + gumbel_noise(watermark, id) < best + 1e-6,
                       "%d beats %d", (int)id, (int)token);
        }
        twin_destroy(t);
        row_free(&whole);
    }
    free(probs);
}

TEST(a_heads_row_and_a_top_list_give_the_token_of_the_whole_row)
{
    enum { TOP = 256 };
    rng r = rng_seeded(0);
    toy *model = toy_create(&r, VOCAB, WIDTH);
    lk_head *head = toy_head(model, 0, 3);
    lk_head_query *query = query_of(head);
    twin *t = twin_create(VOCAB, 1);
    lk_workspace *ws;
    OK(lk_workspace_create(VOCAB, &ws));
    float *logits = allocate(VOCAB, sizeof *logits), hidden[WIDTH], best[TOP];
    int32_t ids[TOP];
    lk_sparse top = {sizeof top, ids, best, .top = true};
    size_t settled = 0;
    for (size_t i = 0; i < 200; i++) {
        r = seeded_round(i);
        toy_state(model, &r, hidden);
        OK(lk_head_logits(query, hidden, logits));
        test_row whole = row_from(logits, VOCAB, LK_F32);
        OK(lk_top_k(&whole.row, ws, TOP, true, ids, best, &top.n));
        const palette p = choose_palette(&r, VOCAB, &whole);
        choose_trial(&r, t, &p, &whole);
        OK(lk_sampler_set_watermark(t->sampler, MARK(.key = i)));
        lk_row row;
        OK(lk_head_row(query, hidden, &row));
        const int32_t want = first_draw(t->sampler, whole.row, &whole);
        assert_int_equal(first_draw(t->sampler, row, &whole), want);
        const int32_t got =
            first_draw(t->sampler, (lk_row){&top, VOCAB, .dtype = LK_SPARSE}, &whole);
        EXPECT(got == want || got == -LK_ERR_INCOMPLETE, "%d for %d", (int)got, (int)want);
        settled += got >= 0;
        row_free(&whole);
    }
    EXPECT(settled > 50, "only %zu lists settled the token", settled);
    free(logits);
    lk_workspace_destroy(ws);
    twin_destroy(t);
    lk_head_query_destroy(query);
    lk_head_destroy(head);
    toy_destroy(model);
}

TEST(bad_arguments_are_refused_and_change_nothing)
{
    const lk_watermark *too_wide = MARK(.context_width = LK_MAX_WATERMARK_CONTEXT + 1);
    lk_watermark_evidence evidence = {.size = sizeof evidence, .p_value = 7};
    const int32_t tokens[] = {1, -1};
    lk_sampler *s = marked_sampler(1, MARK(.context_width = LK_MAX_WATERMARK_CONTEXT));
    REFUSED(lk_sampler_set_watermark(NULL, KEYED));
    REFUSED(lk_sampler_set_watermark(s, too_wide));
    REFUSED(lk_sampler_set_watermark(s, &(lk_watermark){.key = 1}));
    EXPECT(is_keyed(s), "the watermark is gone");
    REFUSED(lk_detect_watermark(NULL, tokens, 1, &evidence));
    REFUSED(lk_detect_watermark(too_wide, tokens, 1, &evidence));
    REFUSED(lk_detect_watermark(KEYED, NULL, 1, &evidence));
    REFUSED(lk_detect_watermark(KEYED, tokens, 2, &evidence));
    REFUSED(lk_detect_watermark(KEYED, tokens, LK_MAX_HISTORY + 1, &evidence));
    REFUSED(lk_detect_watermark(KEYED, tokens, 1, NULL));
    EXPECT_NEAR(evidence.p_value, 7, 0);
    lk_sampler_destroy(s);
}

TEST(any_sequence_of_calls_draws_as_the_oracle_says)
{
    mark_tally count = {0};
    for (size_t round = 0; round < 10 + scaled(300); round++) {
        rng r = seeded_round(round);
        play_marks(&r, 150, &count);
    }
    EXPECT(count.keyed > count.seeded / 4 && count.seeded > count.keyed / 4,
           "%zu draws fell to the key and %zu to the seed", count.keyed, count.seeded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_and_evidence_are_those_that_vllm_0_35_gives),
        cmocka_unit_test(zero_is_a_key_like_any_other),
        cmocka_unit_test(an_excerpt_is_found_with_its_own_key_only_and_repeats_add_nothing),
        cmocka_unit_test(a_repeated_context_is_left_to_the_seed_until_it_is_8192_positions_old),
        cmocka_unit_test(whole_history_leaves_the_start_and_the_prompts_contexts_to_the_seed),
        cmocka_unit_test(the_text_goes_on_alike_after_a_rewind_a_forget_and_a_copy),
        cmocka_unit_test(marking_resumes_past_the_tokens_that_a_backtrack_took_back),
        cmocka_unit_test(a_restored_sampler_needs_its_watermark_again_and_then_goes_on_alike),
        cmocka_unit_test(removing_it_or_a_reset_gives_the_seeds_own_text),
        cmocka_unit_test(speculation_writes_the_same_text_and_a_drafter_with_the_key_mostly_passes),
        cmocka_unit_test(logprobs_and_mirostat_see_the_true_probability_of_the_picked_token),
        cmocka_unit_test(adaptive_p_learns_from_a_picked_token_as_from_a_drawn_one),
        cmocka_unit_test(the_trace_ends_with_the_token_that_the_key_picks),
        cmocka_unit_test(
            the_pick_is_the_survivor_with_the_greatest_log_probability_plus_gumbel_noise),
        cmocka_unit_test(a_heads_row_and_a_top_list_give_the_token_of_the_whole_row),
        cmocka_unit_test(any_sequence_of_calls_draws_as_the_oracle_says),
        cmocka_unit_test(bad_arguments_are_refused_and_change_nothing),
    };
    return run_on_every_backend("watermark steps", tests, COUNT(tests));
}
