/* The head's public calls: their arguments, scorers, threads, progress and reports. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/head/toy.h"
#include "support/floats.h"

enum { VOCAB = 203, WIDTH = 45 };

static toy *small_toy(void)
{
    rng r = seeded_round(0);
    return toy_create(&r, VOCAB, WIDTH);
}

static void expect_same_index(const lk_head *a, const lk_head *b)
{
    assert_int_equal(info_of(a).byte_count, info_of(b).byte_count);
    assert_true(memcmp(info_of(a).bytes, info_of(b).bytes, info_of(a).byte_count) == 0);
}

static bool read_toy_row(void *context, size_t token, float *row)
{
    const toy *t = context;
    memcpy(row, t->values + token * t->width, t->width * sizeof *row);
    return !isnan(t->bias[token]);
}

static void expect_refused(const lk_head_weights *weights)
{
    lk_head *head = NULL;
    uint64_t fingerprint = 7;
    REFUSED(lk_head_build(weights, NULL, 0, 0, NULL, &head));
    REFUSED(lk_head_fingerprint(weights, &fingerprint));
    assert_true(!head && fingerprint == 7);
}

#define REFUSED_WITH(field, value)        \
    do {                                  \
        lk_head_weights bad = t->weights; \
        bad.field = (value);              \
        expect_refused(&bad);             \
    } while (0)

TEST(bad_weights_are_refused)
{
    toy *t = small_toy();
    expect_refused(NULL);
    REFUSED_WITH(size, sizeof bad - 1);
    REFUSED_WITH(vocab, 0);
    REFUSED_WITH(vocab, LK_MAX_VOCAB + 1);
    REFUSED_WITH(width, 0);
    REFUSED_WITH(width, LK_HEAD_MAX_WIDTH + 1);
    REFUSED_WITH(values, NULL);
    REFUSED_WITH(read_row, read_toy_row);
    REFUSED_WITH(dtype, LK_SOURCE);
    REFUSED_WITH(stride, WIDTH - 1);
    REFUSED_WITH(stride, SIZE_MAX / 8);
    const float bad_values[] = {NAN, INFINITY, -INFINITY, -1.1e12f};
    for (size_t i = 0; i < COUNT(bad_values); i++) {
        t->values[VOCAB * WIDTH - 1] = bad_values[i];
        expect_refused(&t->weights);
    }
    t->values[VOCAB * WIDTH - 1] = 0;
    for (size_t i = 0; i < 2; i++) {
        t->bias[VOCAB - 1] = bad_values[i];
        expect_refused(&t->weights);
    }
    toy_destroy(t);
}

TEST(bad_arguments_are_refused)
{
    toy *t = small_toy();
    lk_head *head = NULL;
    const double bad_risks[] = {-1e-9, 1, NAN, INFINITY};
    for (size_t i = 0; i < COUNT(bad_risks); i++)
        REFUSED(lk_head_build(&t->weights, NULL, 0, bad_risks[i], NULL, &head));
    REFUSED(lk_head_build(&t->weights, NULL, 1, 0, NULL, &head));
    REFUSED(lk_head_build(&t->weights, t->samples, SIZE_MAX / 2, 0, NULL, &head));
    REFUSED(lk_head_build(&t->weights, NULL, 0, 0, NULL, NULL));
    const lk_head_build_options no_run = {.size = sizeof no_run, .threads.count = 2};
    REFUSED(lk_head_build(&t->weights, NULL, 0, 0, &no_run, &head));
    REFUSED(lk_head_open(&t->weights, NULL, 1, &head));
    REFUSED(lk_head_fingerprint(&t->weights, NULL));

    head = toy_head(t, 0, 0);
    REFUSED(lk_head_open(&t->weights, info_of(head).bytes, info_of(head).byte_count, NULL));
    REFUSED(lk_head_describe(NULL, &(lk_head_info){.size = sizeof(lk_head_info)}));
    REFUSED(lk_head_describe(head, &(lk_head_info){0}));
    lk_head_query *query = NULL;
    REFUSED(lk_head_query_create(NULL, NULL, &query));
    REFUSED(lk_head_query_create(head, NULL, NULL));
    const lk_head_query_options bad[] = {{.size = 1},
                                         {.size = sizeof *bad, .score_error = NAN},
                                         {.size = sizeof *bad, .score_error = -1},
                                         {.size = sizeof *bad, .threads.count = 2}};
    for (size_t i = 0; i < COUNT(bad); i++)
        REFUSED(lk_head_query_create(head, bad + i, &query));
    REFUSED(lk_head_query_create(head, &(lk_head_query_options){.size = sizeof *bad + 8}, &query));
    assert_null(query);

    query = query_of(head);
    lk_row row;
    REFUSED(lk_head_row(NULL, t->samples, &row));
    REFUSED(lk_head_row(query, NULL, &row));
    REFUSED(lk_head_row(query, t->samples, NULL));
    REFUSED(lk_head_logits(query, t->samples, NULL));
    REFUSED(lk_head_query_report(query, NULL));
    t->samples[TOY_SAMPLES * WIDTH - 1] = NAN;
    REFUSED(lk_head_build(&t->weights, t->samples, TOY_SAMPLES, 0, NULL, &head));
    lk_head_query_destroy(query);
    lk_head_query_destroy(NULL);
    lk_head_destroy(head);
    lk_head_destroy(NULL);
    toy_destroy(t);
}

static double true_logit(const toy *t, const float *state, size_t token, double *sizes)
{
    double sum = 0;
    *sizes = 0;
    for (size_t j = 0; j < t->width; j++) {
        const double product = (double)t->values[token * t->width + j] * state[j];
        sum += product;
        *sizes += fabs(product);
    }
    return sum + t->bias[token];
}

TEST(each_type_and_stride_gives_the_product_and_the_same_index)
{
    enum { STRIDE = WIDTH + 3 };
    toy *t = small_toy();
    uint16_t(*halves)[VOCAB * STRIDE] = allocate(2, sizeof *halves);
    memset(halves, 0xff, 2 * sizeof *halves); /* NaN between the rows */
    for (size_t i = 0; i < VOCAB * WIDTH; i++) {
        t->values[i] = roundf(t->values[i] * 128) / 128 + 0.0f; /* exact in every type */
        halves[0][i / WIDTH * STRIDE + i % WIDTH] = f16_from_float(t->values[i]);
        halves[1][i / WIDTH * STRIDE + i % WIDTH] = bf16_from_float(t->values[i]);
    }
    lk_head *plain = toy_head(t, LK_HEAD_RISK, 0);
    float logits[3][VOCAB];
    for (lk_dtype dtype = LK_F32; dtype <= LK_BF16; dtype++) {
        if (dtype != LK_F32) {
            t->weights.values = halves[dtype - LK_F16];
            t->weights.dtype = dtype;
            t->weights.stride = STRIDE;
        }
        lk_head *head = toy_head(t, LK_HEAD_RISK, 0);
        expect_same_index(head, plain);
        lk_head_query *query = query_of(head);
        OK(lk_head_logits(query, t->samples, logits[dtype]));
        assert_memory_equal(logits[dtype], logits[0], sizeof *logits);
        lk_head_query_destroy(query);
        lk_head_destroy(head);
    }
    for (size_t i = 0; i < VOCAB; i++) {
        double sizes;
        const double want = true_logit(t, t->samples, i, &sizes);
        EXPECT_NEAR(logits[0][i], want, 8 * 0x1p-24 * (sizes + 1));
    }
    lk_head_destroy(plain);
    free(halves);
    toy_destroy(t);
}

TEST(weights_work_in_place_at_any_address)
{
    toy *t = small_toy();
    char *memory = allocate(VOCAB * WIDTH + 1, sizeof(float));
    float logits[4][VOCAB];
    for (lk_dtype dtype = LK_F32; dtype <= LK_BF16; dtype++) {
        lk_head *aligned = NULL;
        for (size_t offset = 0; offset < 4; offset++) {
            for (size_t i = 0; i < VOCAB * WIDTH; i++) {
                const float x = t->values[i];
                const uint16_t half = dtype == LK_F16 ? f16_from_float(x) : bf16_from_float(x);
                if (dtype == LK_F32)
                    memcpy(memory + offset + i * sizeof x, &x, sizeof x);
                else
                    memcpy(memory + offset + i * sizeof half, &half, sizeof half);
            }
            t->weights.values = memory + offset;
            t->weights.dtype = dtype;
            lk_head *head = toy_head(t, LK_HEAD_RISK, 0);
            aligned = offset ? aligned : head;
            expect_same_index(head, aligned);
            lk_head_query *query = query_of(head);
            assert_true(expect_bounds_hold(query, t->samples));
            OK(lk_head_logits(query, t->samples, logits[offset]));
            assert_memory_equal(logits[offset], logits[0], sizeof *logits);
            lk_head_query_destroy(query);
            lk_head_destroy(offset ? head : NULL);
        }
        lk_head_destroy(aligned);
    }
    free(memory);
    toy_destroy(t);
}

TEST(a_token_is_scored_once_with_the_bits_of_the_whole_row)
{
    toy *t = small_toy();
    lk_head *head = toy_head(t, LK_HEAD_RISK, 0);
    lk_head_query *query = query_of(head);
    float whole[VOCAB], some[4];
    OK(lk_head_logits(query, t->samples, whole));
    assert_true(report_of(query).whole_row && report_of(query).scored == VOCAB);

    lk_lazy_row *lazy = lazy_row_of(query, t->samples);
    const int32_t ids[] = {0, 31, 32, VOCAB - 1};
    assert_non_null(all_bounds(lazy, false));
    assert_true(lazy->score(lazy, ids + 1, 2, some) && lazy->score(lazy, ids, 4, some));
    for (size_t i = 0; i < COUNT(ids); i++)
        assert_int_equal(float_bits(some[i]), float_bits(whole[ids[i]]));
    assert_true(!report_of(query).whole_row && report_of(query).scored == 4);
    lk_head_query_destroy(query);
    lk_head_destroy(head);
    toy_destroy(t);
}

typedef struct {
    const toy *toy;
    double error;
    bool failing;
} engine;

/* As high as its stated error allows. */
static bool engine_score(void *context, const int32_t *ids, size_t n, float *logits)
{
    const engine *e = context;
    for (size_t i = 0; i < n; i++) {
        double sizes;
        const double logit = true_logit(e->toy, e->toy->samples, (size_t)ids[i], &sizes);
        logits[i] = (float)(logit + e->error * sizes);
    }
    return !e->failing;
}

TEST(an_engine_gives_its_own_rows_and_logits_within_its_stated_error)
{
    toy *t = small_toy();
    lk_head *plain = toy_head(t, 0, 0);
    t->weights.values = NULL;
    t->weights.read_row = read_toy_row;
    t->weights.context = t;
    lk_head *head = toy_head(t, 0, 0);
    expect_same_index(head, plain);

    lk_head_query *query = NULL;
    REFUSED(lk_head_query_create(head, NULL, &query));
    engine e = {.toy = t, .error = 0.25};
    lk_head_query_options options = {.size = sizeof options, .score = engine_score, .context = &e};
    OK(lk_head_query_create(head, &options, &query));
    assert_null(all_bounds(lazy_row_of(query, t->samples), true));
    assert_true(report_of(query).mismatch); /* it has stated no such error */
    lk_head_query_destroy(query);

    options.score_error = e.error;
    OK(lk_head_query_create(head, &options, &query));
    assert_false(expect_bounds_hold(query, t->samples)); /* the first state only proves it */
    assert_true(expect_bounds_hold(query, t->samples));
    lk_head_query_destroy(query);
    lk_head_destroy(head);
    lk_head_destroy(plain);
    toy_destroy(t);
}

TEST(an_engines_failure_is_a_status_and_may_be_retried)
{
    toy *t = small_toy();
    lk_head *head = toy_head(t, 0, 0), *other = NULL;
    engine e = {.toy = t, .failing = true};
    const lk_head_query_options options = {
        .size = sizeof options, .score = engine_score, .context = &e};
    lk_head_query *query = NULL;
    OK(lk_head_query_create(head, &options, &query));
    float logits[VOCAB] = {0}, want;
    EXPECT_STATUS(lk_head_logits(query, t->samples, logits), LK_ERR_CALLBACK);
    assert_true(logits[0] == 0);

    lk_lazy_row *lazy = lazy_row_of(query, t->samples);
    const int32_t id = 3;
    const float *all = NULL;
    assert_false(lazy->score(lazy, &id, 1, logits));
    EXPECT_STATUS(lazy->whole(lazy, &all), LK_ERR_CALLBACK);
    e.failing = false;
    OK(lazy->whole(lazy, &all));
    assert_true(engine_score(&e, &id, 1, &want) && all[id] == want);
    assert_true(report_of(query).scored == VOCAB && !report_of(query).breached);

    const lk_head_weights unreadable = {.size = sizeof unreadable,
                                        .vocab = VOCAB,
                                        .width = WIDTH,
                                        .read_row = read_toy_row,
                                        .context = t};
    t->bias[100] = NAN;
    const lk_head_info info = info_of(head);
    EXPECT_STATUS(lk_head_build(&unreadable, NULL, 0, 0, NULL, &other), LK_ERR_CALLBACK);
    EXPECT_STATUS(lk_head_open(&unreadable, info.bytes, info.byte_count, &other), LK_ERR_CALLBACK);
    lk_head_query_destroy(query);
    lk_head_destroy(head);
    toy_destroy(t);
}

enum { LARGE = 6500 };

TEST(threads_change_no_byte_bound_or_logit)
{
    rng r = seeded_round(0);
    toy *t = toy_create(&r, LARGE, 8);
    size_t runs = 0;
    const lk_head_threads threads = toy_threads(&runs);
    const lk_head_build_options building = {.size = sizeof building, .threads = threads};
    lk_head *plain = toy_head(t, LK_HEAD_RISK, 0), *head = NULL;
    OK(lk_head_build(&t->weights, t->samples, TOY_SAMPLES, LK_HEAD_RISK, &building, &head));
    expect_same_index(head, plain);
    assert_true(runs > 0);

    runs = 0;
    const lk_head_query_options options = {.size = sizeof options, .threads = threads};
    lk_head_query *queries[2] = {query_of(head)};
    OK(lk_head_query_create(head, &options, &queries[1]));
    const float *bounds[2], *logits[2];
    for (size_t i = 0; i < 2; i++) {
        lk_lazy_row *lazy = lazy_row_of(queries[i], t->samples);
        bounds[i] = all_bounds(lazy, true);
        OK(lazy->whole(lazy, &logits[i]));
    }
    assert_memory_equal(bounds[0], bounds[1], LARGE * sizeof(float));
    assert_memory_equal(logits[0], logits[1], LARGE * sizeof(float));
    assert_int_equal(runs, 3); /* the screen, the tightening and the whole row */
    lk_head_query_destroy(queries[0]);
    lk_head_query_destroy(queries[1]);
    lk_head_destroy(head);
    lk_head_destroy(plain);
    toy_destroy(t);
}

typedef struct {
    size_t calls, stop_at;
    double done;
} watcher;

static bool watch(void *context, double done)
{
    watcher *w = context;
    assert_true(done >= w->done && done <= 1);
    w->done = done;
    return ++w->calls != w->stop_at;
}

TEST(progress_rises_to_one_and_can_stop_a_build)
{
    toy *t = small_toy();
    watcher w = {0};
    const lk_head_build_options options = {
        .size = sizeof options, .progress = watch, .context = &w};
    lk_head *head = NULL, *stopped = NULL;
    OK(lk_head_build(&t->weights, t->samples, 2, LK_HEAD_RISK, &options, &head));
    assert_true(w.done == 1 && w.calls > 2);
    for (size_t call = w.calls; call > 0; call--) {
        w = (watcher){.stop_at = call};
        EXPECT_STATUS(lk_head_build(&t->weights, t->samples, 2, LK_HEAD_RISK, &options, &stopped),
                      LK_ERR_CALLBACK);
        assert_true(w.calls == call && !stopped);
    }
    lk_head_destroy(head);
    toy_destroy(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_weights_are_refused),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(each_type_and_stride_gives_the_product_and_the_same_index),
        cmocka_unit_test(a_token_is_scored_once_with_the_bits_of_the_whole_row),
        cmocka_unit_test(weights_work_in_place_at_any_address),
        cmocka_unit_test(an_engine_gives_its_own_rows_and_logits_within_its_stated_error),
        cmocka_unit_test(an_engines_failure_is_a_status_and_may_be_retried),
        cmocka_unit_test(threads_change_no_byte_bound_or_logit),
        cmocka_unit_test(progress_rises_to_one_and_can_stop_a_build),
    };
    return run_on_every_backend("head calls", tests, COUNT(tests));
}
