/* Whole beam searches over a made-up model, against a search that keeps every sequence in full and
 * sorts every continuation. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/methods/inputs.h"

enum { VOCAB = 12, WIDEST = 6, PROMPT = 3, LONGEST = 10 };
#define PENALTY 1.5

typedef struct {
    int32_t tokens[PROMPT + LONGEST];
    size_t length; /* the prompt's included */
    double logprob, score;
} sequence;

typedef struct {
    uint64_t model;
    lk_beam_settings settings;
    size_t ngram, min_tokens, stops; /* the ids below `stops` are stop tokens */
    sequence prompt;
} search;

static void run_model(const search *s, const sequence *q, float *logits)
{
    rng r = rng_seeded(s->model);
    for (size_t i = 0; i < q->length; i++)
        r = rng_seeded(rng_u64(&r) + (uint64_t)q->tokens[i]);
    for (size_t id = 0; id < VOCAB; id++)
        logits[id] = (float)(5 * rng_unit(&r));
}

static double edited_logprob(const search *s, const sequence *q, int32_t token)
{
    float logits[VOCAB];
    run_model(s, q, logits);
    double sum = 0;
    for (size_t id = 0; id < VOCAB; id++)
        sum += exp((double)logits[id]);
    bool seen = false, banned = (size_t)token < s->stops && q->length - PROMPT < s->min_tokens;
    for (size_t i = 0; i < q->length; i++) {
        bool follows = s->ngram == 1 || (i > 0 && q->tokens[i - 1] == q->tokens[q->length - 1]);
        seen |= q->tokens[i] == token;
        banned |= q->tokens[i] == token && s->ngram && follows;
    }
    return banned ? -INFINITY : (logits[token] - log(sum)) * (seen ? PENALTY : 1);
}

static int by_score(const void *a, const void *b)
{
    double x = ((const sequence *)a)->score, y = ((const sequence *)b)->score;
    return (x < y) - (x > y);
}

typedef struct {
    sequence live[WIDEST], finished[2 * WIDEST];
    size_t live_count, finished_count;
} standing;

static void oracle_advance(const search *s, standing *now)
{
    const lk_beam_settings *settings = &s->settings;
    sequence all[WIDEST * VOCAB];
    size_t n = 0, length = now->live[0].length + 1 - PROMPT;
    for (size_t i = 0; i < now->live_count * VOCAB; i++) {
        sequence *q = &all[n];
        *q = now->live[i / VOCAB];
        q->logprob += edited_logprob(s, q, (int32_t)(i % VOCAB));
        q->tokens[q->length++] = (int32_t)(i % VOCAB);
        q->score = q->logprob / pow((double)length, settings->length_penalty);
        n += q->logprob != -INFINITY;
    }
    qsort(all, n, sizeof *all, by_score);
    now->live_count = 0;
    for (size_t i = 0; i < n; i++) {
        bool ends =
            (size_t)all[i].tokens[all[i].length - 1] < s->stops || length == settings->max_tokens;
        if (ends && i < settings->width)
            now->finished[now->finished_count++] = all[i];
        if (!ends && now->live_count < settings->width)
            now->live[now->live_count++] = all[i];
    }
    qsort(now->finished, now->finished_count, sizeof *all, by_score);
    if (now->finished_count < settings->width)
        return;
    now->finished_count = settings->width;
    double hope = now->live[0].score;
    if (settings->early_stopping == LK_STOP_CERTAIN)
        hope = fmax(hope, now->live[0].logprob /
                              pow((double)settings->max_tokens, settings->length_penalty));
    if (settings->early_stopping == LK_STOP_AT_ONCE ||
        hope <= now->finished[settings->width - 1].score)
        now->live_count = 0;
}

static search choose_search(rng *r)
{
    const double length_penalties[] = {1, 1, 0, 2, -1, 0.6};
    search s = {.model = rng_u64(r), .settings.size = sizeof s.settings, .prompt.length = PROMPT};
    s.settings.width = rng_between(r, 1, WIDEST);
    s.settings.max_tokens = rng_between(r, 1, VOCAB - PROMPT);
    s.settings.length_penalty = RNG_PICK(r, length_penalties);
    s.settings.early_stopping = (lk_early_stopping)rng_below(r, 3);
    s.ngram = rng_below(r, 3);
    s.stops = rng_below(r, 4);
    s.min_tokens = rng_below(r, 4);
    for (size_t i = 0; i < PROMPT; i++)
        s.prompt.tokens[i] = (int32_t)rng_between(r, 3, VOCAB - 1);
    return s;
}

static lk_beams *start(const search *s)
{
    lk_sampler *sampler;
    lk_beams *beams;
    OK(lk_sampler_create(VOCAB, 0, &sampler));
    OK(lk_sampler_set(sampler, LK_REPETITION_PENALTY, PENALTY));
    OK(lk_sampler_set(sampler, LK_NO_REPEAT_NGRAM_SIZE, (double)s->ngram));
    OK(lk_sampler_set(sampler, LK_MIN_TOKENS, (double)s->min_tokens));
    OK(lk_sampler_set_stop_tokens(sampler, (const int32_t[]){0, 1, 2}, s->stops));
    OK(lk_sampler_prompt(sampler, s->prompt.tokens, PROMPT));
    OK(lk_beams_create(sampler, &s->settings, &beams));
    lk_sampler_destroy(sampler);
    return beams;
}

static void expect_sequence(const search *s, const lk_hypothesis *got, const sequence *want)
{
    assert_int_equal(got->length, want->length - PROMPT);
    assert_memory_equal(got->tokens, want->tokens + PROMPT, got->length * sizeof *got->tokens);
    EXPECT_NEAR(got->logprob, want->logprob, 2e-5);
    EXPECT_NEAR(got->score, want->score, 2e-4);
    assert_int_equal(got->stopped, (size_t)want->tokens[want->length - 1] < s->stops);
}

static void expect_standing(const search *s, const lk_beams *beams, const standing *want)
{
    lk_hypothesis got = {.size = sizeof got};
    assert_int_equal(lk_beams_live(beams), want->live_count);
    assert_int_equal(lk_beams_finished(beams), want->finished_count);
    for (size_t i = 0; i < want->live_count; i++) {
        OK(lk_beams_get_live(beams, i, &got));
        expect_sequence(s, &got, &want->live[i]);
    }
    for (size_t i = 0; i < want->finished_count; i++) {
        OK(lk_beams_get_finished(beams, i, &got));
        expect_sequence(s, &got, &want->finished[i]);
    }
    REFUSED(lk_beams_get_live(beams, want->live_count, &got));
    REFUSED(lk_beams_get_finished(beams, want->finished_count, &got));
}

TEST(every_step_of_a_search_agrees_with_the_oracle)
{
    for (size_t round = 0; round < scaled(400); round++) {
        rng r = seeded_round(round);
        search s = choose_search(&r);
        standing now = {.live = {s.prompt}, .live_count = 1};
        lk_beams *beams = start(&s);
        expect_standing(&s, beams, &now);
        while (now.live_count) {
            float logits[WIDEST][VOCAB];
            lk_row rows[WIDEST];
            int32_t parents[WIDEST], tokens[WIDEST];
            for (size_t i = 0; i < now.live_count; i++) {
                run_model(&s, &now.live[i], logits[i]);
                rows[i] = (lk_row){.logits = logits[i], .count = VOCAB};
            }
            OK(lk_beams_advance(beams, rows, now.live_count, workspace(0), parents, tokens));
            standing before = now;
            oracle_advance(&s, &now);
            expect_standing(&s, beams, &now);
            for (size_t i = 0; i < now.live_count; i++) {
                sequence *parent = &before.live[parents[i]];
                parent->tokens[parent->length] = tokens[i];
                assert_memory_equal(parent->tokens, now.live[i].tokens, sizeof parent->tokens);
            }
        }
        lk_beams_destroy(beams);
    }
}

static const search plain = {.settings = {sizeof(lk_beam_settings), 2, 5, 1, LK_STOP_UNLIKELY},
                             .stops = 1,
                             .prompt = {{5, 6, 7}, PROMPT, 0, 0}};

TEST(a_dead_end_fails_only_a_search_that_has_finished_nothing)
{
    float logits[VOCAB] = {2, 1}, nan[VOCAB] = {NAN};
    lk_row row = {.logits = logits, .count = VOCAB}, dead = row;
    dead.allowed = (const uint32_t[]){0};
    int32_t parents[2] = {9}, tokens[2];
    lk_beams *beams = start(&plain);
    EXPECT_STATUS(lk_beams_advance(beams, &dead, 1, workspace(0), parents, tokens), LK_ERR_EMPTY);
    assert_true(lk_beams_live(beams) == 1 && parents[0] == 9);
    OK(lk_beams_advance(beams, &row, 1, workspace(0), parents, tokens));
    assert_true(lk_beams_live(beams) == 2 && lk_beams_finished(beams) == 1);

    const lk_row spoiled[] = {row, {.logits = nan, .count = VOCAB}};
    EXPECT_STATUS(lk_beams_advance(beams, spoiled, 2, workspace(0), parents, tokens), LK_ERR_NAN);
    assert_true(lk_beams_live(beams) == 2 && lk_beams_finished(beams) == 1);
    OK(lk_beams_advance(beams, (lk_row[]){dead, dead}, 2, workspace(0), parents, tokens));
    assert_true(lk_beams_live(beams) == 0 && lk_beams_finished(beams) == 1);
    REFUSED(lk_beams_advance(beams, &row, 0, workspace(0), parents, tokens));
    lk_beams_destroy(beams);
}

TEST(bad_arguments_are_refused)
{
    lk_beam_settings bad[8];
    for (size_t i = 0; i < COUNT(bad); i++)
        bad[i] = plain.settings;
    bad[0].size--;
    bad[1].width = 0;
    bad[2].width = LK_MAX_BEAMS + 1;
    bad[3].max_tokens = 0;
    bad[4].max_tokens = LK_MAX_HISTORY;
    bad[5].length_penalty = NAN;
    bad[6].length_penalty = -17;
    bad[7].early_stopping = (lk_early_stopping)3;
    lk_sampler *s;
    lk_beams *beams = NULL;
    OK(lk_sampler_create(2, 0, &s));
    OK(lk_sampler_accept(s, 1));
    for (size_t i = 0; i < COUNT(bad); i++)
        REFUSED(lk_beams_create(s, &bad[i], &beams));
    REFUSED(lk_beams_create(NULL, &plain.settings, &beams));
    REFUSED(lk_beams_create(s, NULL, &beams));
    REFUSED(lk_beams_create(s, &plain.settings, NULL));
    assert_true(!beams && !lk_beams_live(NULL) && !lk_beams_finished(NULL));
    lk_beams_destroy(NULL);

    OK(lk_beams_create(s, &plain.settings, &beams));
    const lk_row rows[] = {ROW(0, 1), ROW(0, 1)};
    int32_t out[2];
    REFUSED(lk_beams_advance(beams, rows, 2, workspace(0), out, out));
    REFUSED(lk_beams_advance(NULL, rows, 1, workspace(0), out, out));
    REFUSED(lk_beams_advance(beams, NULL, 1, workspace(0), out, out));
    REFUSED(lk_beams_advance(beams, rows, 1, NULL, out, out));
    REFUSED(lk_beams_advance(beams, rows, 1, workspace(0), NULL, out));
    REFUSED(lk_beams_advance(beams, rows, 1, workspace(0), out, NULL));
    REFUSED(lk_beams_get_live(beams, 0, NULL));
    REFUSED(lk_beams_get_live(beams, 0, &(lk_hypothesis){0}));
    lk_beams_destroy(beams);
    lk_sampler_destroy(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_step_of_a_search_agrees_with_the_oracle),
        cmocka_unit_test(a_dead_end_fails_only_a_search_that_has_finished_nothing),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return run_on_every_backend("beams", tests, COUNT(tests));
}
