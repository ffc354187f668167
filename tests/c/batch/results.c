/* What a batch returns, and what it refuses. */
#include "c/batch/fixture.h"
#include "support/rows.h"

#include <logitkit/head.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TOP_N = 5, STEPS = 3, UNWRITTEN = 0x5A };

typedef struct {
    lk_status status;
    int32_t token, top_ids[TOP_N];
    float top_logprobs[TOP_N];
    lk_logprobs logprobs;
} answer;

typedef struct {
    test_row row;
    lk_sampler *sampler;
    bool wants_logprobs;
    answer alone[STEPS];
} sequence;

static lk_logprobs *ask_logprobs(answer *a)
{
    a->logprobs = (lk_logprobs){.size = sizeof(lk_logprobs),
                                .top_n = TOP_N,
                                .top_ids = a->top_ids,
                                .top_logprobs = a->top_logprobs};
    return &a->logprobs;
}

static bool same_answers(const answer *a, const answer *b)
{
    bool same = a->status == b->status && a->token == b->token &&
                a->logprobs.rank == b->logprobs.rank && a->logprobs.logprob == b->logprobs.logprob;
    for (size_t i = 0; i < TOP_N; i++)
        same = same && a->top_ids[i] == b->top_ids[i] && a->top_logprobs[i] == b->top_logprobs[i];
    return same;
}

static lk_sampler *random_sampler(rng *r)
{
    static const struct {
        lk_param param;
        double value;
    } settings[] = {{LK_TOP_K, 40},           {LK_TOP_P, 0.9},
                    {LK_TEMPERATURE, 0.7},    {LK_MIROSTAT, 2},
                    {LK_PRESENCE_PENALTY, 2}, {LK_NO_REPEAT_NGRAM_SIZE, 1},
                    {LK_XTC_PROBABILITY, 0.5}};
    lk_sampler *s;
    size_t vocab = WIDE - rng_below(r, 100);
    OK(lk_sampler_create(vocab, rng_u64(r), &s));
    for (size_t i = 0; i < COUNT(settings); i++)
        if (rng_one_in(r, 3))
            OK(lk_sampler_set(s, settings[i].param, settings[i].value));
    return s;
}

/* Some rows have a bitmask, and some fail. */
static void start_sequence(rng *r, lk_dtype dtype, sequence *q)
{
    q->row = row_shaped(r, (row_shape)rng_below(r, SHAPE_COUNT), WIDE, dtype);
    if (rng_one_in(r, 3))
        row_mask_fill(&q->row, WIDE / 32, rng_one_in(r, 4) ? 0 : rng_u32(r));
    if (rng_one_in(r, 8))
        row_set(&q->row, rng_below(r, WIDE), NAN);
    q->sampler = random_sampler(r);
    q->wants_logprobs = rng_one_in(r, 2);

    lk_sampler *s;
    OK(lk_sampler_clone(q->sampler, &s));
    for (answer *a = q->alone; a < q->alone + STEPS; a++) {
        a->token = -1;
        a->status = q->wants_logprobs
                        ? lk_sample_logprobs(s, &q->row.row, NULL, &a->token, ask_logprobs(a))
                        : lk_sample(s, &q->row.row, NULL, &a->token);
        if (a->status == LK_OK)
            OK(lk_sampler_accept(s, a->token));
    }
    lk_sampler_destroy(s);
}

/* In a new order at each step, in a matrix whose padding is NaN. */
static void run_shuffled(rng *r, const sequence *sequences, size_t threads)
{
    lk_dtype dtype = sequences[0].row.row.dtype;
    size_t element = dtype == LK_F32 ? 4 : 2, stride = WIDE + rng_below(r, 40);
    size_t bytes = ((MANY - 1) * stride + WIDE) * element, order[MANY];
    char *matrix = memset(allocate(bytes, 1), 0xFF, bytes);
    lk_pool *pool = pool_make(WIDE, threads);
    lk_sampler *clones[MANY], *samplers[MANY];
    for (size_t i = 0; i < MANY; i++) {
        order[i] = i;
        OK(lk_sampler_clone(sequences[i].sampler, &clones[i]));
    }
    for (size_t step = 0; step < STEPS; step++) {
        const uint32_t *allowed[MANY];
        lk_logprobs *logprobs[MANY];
        answer answers[MANY] = {0};
        int32_t tokens[MANY];
        lk_status statuses[MANY];
        for (size_t i = 0; i < MANY; i++) {
            size_t other = rng_between(r, i, MANY - 1), chosen = order[other];
            order[other] = order[i];
            order[i] = chosen;
            const sequence *q = &sequences[chosen];
            memcpy(matrix + i * stride * element, q->row.storage, WIDE * element);
            samplers[i] = clones[chosen];
            allowed[i] = q->row.mask;
            logprobs[i] = q->wants_logprobs ? ask_logprobs(&answers[i]) : NULL;
        }
        OK(lk_sample_batch(pool, &(lk_batch){sizeof(lk_batch), MANY, samplers, matrix, WIDE, stride,
                                             dtype, allowed, WIDE / 32, logprobs, true, tokens,
                                             statuses, NULL}));
        for (size_t i = 0; i < MANY; i++) {
            answers[i].status = statuses[i];
            answers[i].token = tokens[i];
            EXPECT(same_answers(&answers[i], &sequences[order[i]].alone[step]),
                   "row %zu differs at step %zu on %zu threads", i, step, threads);
        }
    }
    for (size_t i = 0; i < MANY; i++)
        lk_sampler_destroy(clones[i]);
    lk_pool_destroy(pool);
    free(matrix);
}

TEST(results_do_not_depend_on_threads_or_position)
{
    for (size_t round = 0; round < scaled(6); round++) {
        rng r = seeded_round(round);
        sequence sequences[MANY] = {0};
        lk_dtype dtype = (lk_dtype)rng_below(&r, LK_BF16 + 1);
        for (size_t i = 0; i < MANY; i++)
            start_sequence(&r, dtype, &sequences[i]);
        static const size_t threads[] = {0, 1, 2, 3, MANY + 1};
        for (size_t i = 0; i < COUNT(threads); i++)
            run_shuffled(&r, sequences, threads[i]);
        for (size_t i = 0; i < MANY; i++) {
            row_free(&sequences[i].row);
            lk_sampler_destroy(sequences[i].sampler);
        }
    }
}

TEST(a_bad_row_spoils_no_other)
{
    enum { HAS_NAN = 1, ALL_BANNED = 5, IDLE = 6, TOO_WIDE = 11, BAD_LOGPROBS = MANY - 1 };
    static const lk_status wanted[MANY] = {[HAS_NAN] = LK_ERR_NAN,
                                           [ALL_BANNED] = LK_ERR_EMPTY,
                                           [IDLE] = LK_ERR_ARGUMENT,
                                           [TOO_WIDE] = LK_ERR_ARGUMENT,
                                           [BAD_LOGPROBS] = LK_ERR_ARGUMENT};
    fixture good = fixture_make(MANY, WIDE), f = fixture_make(MANY, WIDE);
    lk_pool *pool = pool_make(WIDE, 3);
    OK(lk_sample_batch(pool, &good.batch));

    f.logits[HAS_NAN * WIDE + 7] = NAN;
    f.batch.allowed = (const uint32_t *[MANY]){[ALL_BANNED] = (uint32_t[]){0}};
    f.batch.allowed_words = 1;
    f.batch.logprobs = (lk_logprobs *[MANY]){[BAD_LOGPROBS] = &(lk_logprobs){0}};
    lk_sampler_destroy(f.samplers[IDLE]);
    f.samplers[IDLE] = NULL;
    lk_sampler_destroy(f.samplers[TOO_WIDE]);
    OK(lk_sampler_create(WIDE + 1, 0, &f.samplers[TOO_WIDE]));
    f.batch.accept = true;
    OK(lk_sample_batch(pool, &f.batch));
    for (size_t i = 0; i < MANY; i++) {
        EXPECT_STATUS(f.batch.statuses[i], wanted[i]);
        assert_int_equal(f.batch.tokens[i], wanted[i] == LK_OK ? good.batch.tokens[i] : -1);
        assert_int_equal(lk_sampler_length(f.samplers[i]), wanted[i] == LK_OK);
    }

    /* The row that failed used no random number. */
    int32_t retried;
    lk_row row = {.logits = good.logits + HAS_NAN * WIDE, .count = WIDE};
    OK(lk_sample(f.samplers[HAS_NAN], &row, NULL, &retried));
    assert_int_equal(retried, good.batch.tokens[HAS_NAN]);
    lk_pool_destroy(pool);
    fixture_free(&good);
    fixture_free(&f);
}

TEST(a_batch_accepts_only_when_asked)
{
    fixture f = fixture_make(2, 100);
    lk_pool *pool = pool_make(100, 1);
    assert_true(samples_like_single_rows(pool, &f));
    assert_int_equal(lk_sampler_length(f.samplers[1]), 0);
    lk_pool_destroy(pool);
    fixture_free(&f);
}

TEST(a_row_fails_when_its_history_is_full)
{
    fixture f = fixture_make(2, 4);
    lk_pool *pool = pool_make(4, 1);
    int32_t *prompt = allocate(LK_MAX_HISTORY, sizeof *prompt);
    OK(lk_sampler_prompt(f.samplers[0], prompt, LK_MAX_HISTORY));
    f.batch.accept = true;
    OK(lk_sample_batch(pool, &f.batch));
    REFUSED(f.batch.statuses[0]);
    assert_int_equal(f.batch.tokens[0], -1);
    OK(f.batch.statuses[1]);
    free(prompt);
    lk_pool_destroy(pool);
    fixture_free(&f);
}

TEST(only_a_single_row_needs_no_stride)
{
    fixture f = fixture_make(1, WIDE);
    lk_pool *pool = pool_make(WIDE, 2);
    f.batch.stride = 0;
    assert_true(samples_like_single_rows(pool, &f));
    lk_pool_destroy(pool);
    fixture_free(&f);
}

static void expect_refused_untouched(lk_pool *pool, const fixture *f, lk_batch batch)
{
    f->batch.tokens[0] = UNWRITTEN;
    batch.accept = true;
    REFUSED(lk_sample_batch(pool, &batch));
    assert_int_equal(f->batch.tokens[0], UNWRITTEN);
    assert_int_equal(lk_sampler_length(f->samplers[0]), 0);
}

TEST(the_same_sampler_twice_is_refused)
{
    static const size_t places[] = {0, 1, 1023, 1024, 1025, 2047, 2048, 2499};
    fixture f = fixture_make(2500, 2);
    lk_pool *pool = pool_make(2, 2);
    for (size_t first = 0; first < COUNT(places); first++) {
        for (size_t second = first + 1; second < COUNT(places); second++) {
            lk_sampler *own = f.samplers[places[second]];
            f.samplers[places[second]] = f.samplers[places[first]];
            lk_batch ending_there = f.batch;
            ending_there.rows = places[second] + 1;
            expect_refused_untouched(pool, &f, f.batch);
            expect_refused_untouched(pool, &f, ending_there);
            f.samplers[places[second]] = own;
        }
    }
    assert_true(samples_like_single_rows(pool, &f));
    lk_pool_destroy(pool);
    fixture_free(&f);
}

/* Its rows would stand for one state, and their threads would race on it. */
TEST(the_same_query_twice_is_refused)
{
    enum { VOCAB = 3 };
    static const float values[VOCAB] = {-1, 0, 1}, states[] = {50, -50};
    const lk_head_weights weights = {sizeof weights, VOCAB, 1, values, .dtype = LK_F32};
    fixture f = fixture_make(3, VOCAB);
    lk_pool *pool = pool_make(VOCAB, 2);
    lk_head *head;
    lk_head_query *queries[2];
    lk_row rows[3];
    OK(lk_head_build(&weights, NULL, 0, 0, NULL, &head));
    for (size_t i = 0; i < 2; i++) {
        OK(lk_head_query_create(head, NULL, &queries[i]));
        OK(lk_head_row(queries[i], &states[i], &rows[i]));
    }
    rows[2] = rows[0];
    lk_batch batch = f.batch;
    batch.logits = NULL;
    batch.each = rows;
    expect_refused_untouched(pool, &f, batch);

    batch.samplers =
        (lk_sampler *[]){NULL, f.samplers[1], f.samplers[2]}; /* an idle row is not read */
    OK(lk_sample_batch(pool, &batch));
    assert_true(batch.tokens[1] == 0 && batch.tokens[2] == 2);
    for (size_t i = 0; i < 2; i++)
        lk_head_query_destroy(queries[i]);
    lk_head_destroy(head);
    lk_pool_destroy(pool);
    fixture_free(&f);
}

TEST(a_malformed_batch_is_refused)
{
    fixture f = fixture_make(3, 10);
    lk_pool *pool = pool_make(10, 1);
    lk_batch bad[10];
    for (size_t i = 0; i < COUNT(bad); i++)
        bad[i] = f.batch;
    bad[0].size--;
    bad[1].samplers = NULL;
    bad[2].logits = NULL;
    bad[3].tokens = NULL;
    bad[4].statuses = NULL;
    bad[5].dtype = (lk_dtype)(LK_BF16 + 1);
    bad[6].allowed_words = 1;
    bad[7].stride = (size_t)-10;
    bad[8].stride = 0;
    bad[9].stride = f.batch.count - 1;
    REFUSED(lk_score_batch(pool, &bad[8], &(lk_scores){.size = sizeof(lk_scores)}));
    for (size_t i = 0; i < COUNT(bad); i++)
        expect_refused_untouched(pool, &f, bad[i]);
    expect_refused_untouched(NULL, &f, f.batch);
    REFUSED(lk_sample_batch(pool, NULL));
    lk_pool_destroy(pool);
    fixture_free(&f);
}

TEST(a_batch_has_from_0_rows_to_the_limit)
{
    lk_pool *pool = pool_make(2, 2);
    OK(lk_sample_batch(pool, &(lk_batch){.size = sizeof(lk_batch)}));
    REFUSED(lk_sample_batch(pool, &(lk_batch){.size = sizeof(lk_batch) + 8}));

    /* Idle slots, but for the first and the last. */
    fixture f = fixture_make(2, 2);
    lk_sampler **samplers = allocate(LK_MAX_BATCH + 1, sizeof(lk_sampler *));
    samplers[0] = f.samplers[0];
    samplers[LK_MAX_BATCH - 1] = f.samplers[1];
    float *logits = allocate(LK_MAX_BATCH + 1, 2 * sizeof *logits);
    lk_batch batch = {.size = sizeof batch,
                      .rows = LK_MAX_BATCH + 1,
                      .samplers = samplers,
                      .logits = logits,
                      .count = 2,
                      .stride = 2,
                      .tokens = allocate(LK_MAX_BATCH, sizeof(int32_t)),
                      .statuses = allocate(LK_MAX_BATCH, sizeof(lk_status))};
    REFUSED(lk_sample_batch(pool, &batch));
    batch.rows--;
    OK(lk_sample_batch(pool, &batch));
    REFUSED(batch.statuses[LK_MAX_BATCH - 2]);
    OK(batch.statuses[LK_MAX_BATCH - 1]);
    free(logits);
    free(samplers);
    free(batch.tokens);
    free(batch.statuses);
    fixture_free(&f);
    lk_pool_destroy(pool);
}

TEST(a_pool_checks_its_arguments)
{
    lk_pool *pool = NULL;
    REFUSED(lk_pool_create(0, 1, &pool));
    REFUSED(lk_pool_create(LK_MAX_VOCAB + 1, 1, &pool));
    REFUSED(lk_pool_create(10, LK_MAX_THREADS + 1, &pool));
    REFUSED(lk_pool_create(10, 1, NULL));
    assert_null(pool);
    assert_int_equal(lk_pool_threads(NULL), 0);
    lk_pool_destroy(NULL);

    pool = pool_make(10, LK_MAX_THREADS);
    assert_int_equal(lk_pool_threads(pool), LK_MAX_THREADS);
    lk_pool_destroy(pool);
}

TEST(a_scored_batch_is_its_rows_scored_alone)
{
    enum { EACH = 2 };
    fixture f = fixture_make(MANY, WIDE);
    lk_pool *pool = pool_make(WIDE, 3);
    lk_workspace *ws;
    OK(lk_workspace_create(WIDE, &ws));
    int32_t ids[MANY][EACH], best[MANY], own_best;
    float logprobs[MANY][EACH], best_logprobs[MANY], own_logprobs[EACH], own_best_logprob;
    uint32_t ranks[MANY][EACH], own_ranks[EACH];
    for (size_t i = 0; i < MANY * EACH; i++)
        ids[i / EACH][i % EACH] = i == 1 ? -1 : (int32_t)(i * 601);
    lk_scores all = {sizeof all,
                     LK_LOGPROBS_PROCESSED,
                     (int32_t *)ids,
                     EACH,
                     (float *)logprobs,
                     (uint32_t *)ranks,
                     1,
                     best,
                     best_logprobs};
    lk_batch batch = f.batch;
    batch.tokens = NULL;
    batch.accept = true;
    REFUSED(lk_score_batch(pool, &batch, &all));
    batch.accept = false;
    REFUSED(lk_score_batch(pool, &batch, NULL));
    for (int bare = 0; bare < 2; bare++, batch.samplers = NULL) {
        OK(lk_score_batch(pool, &batch, &all));
        REFUSED(batch.statuses[0]);
        for (size_t i = 1; i < MANY; i++) {
            const lk_row row = {.logits = f.logits + i * batch.stride, .count = WIDE};
            const lk_scores one = {sizeof one, all.mode,     ids[i],
                                   EACH,       own_logprobs, own_ranks,
                                   1,          &own_best,    &own_best_logprob};
            OK(batch.statuses[i]);
            OK(lk_score(bare ? NULL : f.samplers[i], &row, ws, &one));
            assert_memory_equal(logprobs[i], own_logprobs, sizeof own_logprobs);
            assert_memory_equal(ranks[i], own_ranks, sizeof own_ranks);
            assert_true(best[i] == own_best && best_logprobs[i] == own_best_logprob);
        }
    }
    lk_workspace_destroy(ws);
    lk_pool_destroy(pool);
    fixture_free(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scored_batch_is_its_rows_scored_alone),
        cmocka_unit_test(results_do_not_depend_on_threads_or_position),
        cmocka_unit_test(a_bad_row_spoils_no_other),
        cmocka_unit_test(a_batch_accepts_only_when_asked),
        cmocka_unit_test(a_row_fails_when_its_history_is_full),
        cmocka_unit_test(only_a_single_row_needs_no_stride),
        cmocka_unit_test(the_same_sampler_twice_is_refused),
        cmocka_unit_test(the_same_query_twice_is_refused),
        cmocka_unit_test(a_malformed_batch_is_refused),
        cmocka_unit_test(a_batch_has_from_0_rows_to_the_limit),
        cmocka_unit_test(a_pool_checks_its_arguments),
    };
    return run_once("batch results", tests, COUNT(tests));
}
