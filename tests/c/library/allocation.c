/* Which calls allocate, and what each does when an allocation fails. */
#include <logitkit/request.h>
#include <logitkit/watermark.h>
#include <stdlib.h>

#include "support/digest.h"
#include "support/heap.h"
#include "support/loaded.h"
#include "support/outputs.h"
#include "support/runner.h"
#include "support/tour.h"

#include <logitkit/save.h>
#if WITH_BATCH
#include <logitkit/batch.h>
#endif

/* A reserve leaves a fifteenth more, as room to forget in. */
enum { VOCAB = 40, SHORT = 9, RESERVED = 300, FULL = RESERVED + RESERVED / 15, LONG = 500 };

static int32_t text[LONG];
static float logits[LONG];
static const lk_row row = {.logits = logits, .count = VOCAB};

/* A sampler with no room for another token, and a larger one with all that it lacks. */
typedef struct {
    lk_sampler *s, *larger;
    lk_workspace *ws;
    void *made; /* what a call wrote to its `out` */
} scene;

static scene scene_create(bool with_lists)
{
    for (size_t i = 0; i < LONG; i++) {
        text[i] = (int32_t)(i * i / 3 % VOCAB);
        logits[i] = (float)(i % 7);
    }
    scene c = {.larger = indexed_sampler(VOCAB)};
    OK(lk_workspace_create(VOCAB, &c.ws));
    set_every_list(c.larger, text, LONG);
    OK(lk_sampler_reserve(c.larger, LONG));
    OK(lk_sampler_accept_n(c.larger, text, LONG));

    OK(lk_sampler_create(VOCAB, 2, &c.s));
    OK(lk_sampler_set(c.s, LK_FREQUENCY_PENALTY, 0.125));
    OK(lk_sampler_set(c.s, LK_SOURCE_NGRAM_SIZE, 1));
    OK(lk_sampler_set(c.s, LK_MIN_TOKENS, LONG));
    OK(lk_sampler_reserve(c.s, RESERVED));
    OK(lk_sampler_accept_n(c.s, text, FULL));
    if (with_lists) {
        set_every_list(c.s, text + 1, SHORT);
        OK(lk_sampler_set_allowed(c.s, text + 2 * SHORT, SHORT));
    }
    return c;
}

static void digest_sampler(uint64_t *digest, lk_sampler *s, lk_workspace *ws)
{
    double value;
    for (int param = 0; lk_sampler_get(s, (lk_param)param, &value) == LK_OK; param++)
        digest_double(digest, value);
    digest_add(digest, lk_sampler_length(s));
    digest_step(digest, s, &row, ws);

    /* These bring out the lists and the history that the settings may leave unread. */
    OK(lk_sampler_set(s, LK_DRY_MULTIPLIER, 2));
    OK(lk_sampler_accept_n(s, text + 1, SHORT - 1));
    digest_step(digest, s, &row, ws);
    OK(lk_sampler_rewind(s, FULL / 2));
    digest_step(digest, s, &row, ws);
}

static uint64_t scene_finish(scene *c)
{
    uint64_t digest = 0;
    digest_sampler(&digest, c->s, c->ws);
    digest_sampler(&digest, c->larger, c->ws);
    lk_sampler_destroy(c->s);
    lk_sampler_destroy(c->larger);
    lk_workspace_destroy(c->ws);
    return digest;
}

typedef lk_status call(scene *c);

/* Fails the call's allocation number `failing`, if that is not 0, and then perhaps calls again. */
static uint64_t outcome(call *tried, bool with_lists, size_t failing, bool again)
{
    size_t held = heap.bytes;
    scene c = scene_create(with_lists);
    if (failing) {
        heap.failing = heap.requests + failing;
        lk_status status = tried(&c);
        heap.failing = 0;
        EXPECT(status == LK_ERR_MEMORY && !c.made, "allocation %zu gave \"%s\"", failing,
               lk_status_string(status));
    }
    if (again)
        OK(tried(&c));
    uint64_t digest = scene_finish(&c);
    EXPECT(heap.bytes == held, "allocation %zu leaks %zu bytes", failing, heap.bytes - held);
    return digest;
}

/* Returns the number of allocations. */
static size_t fail_each_in(call *tried, bool with_lists)
{
    scene c = scene_create(with_lists);
    size_t before = heap.requests;
    OK(tried(&c));
    size_t allocations = heap.requests - before;
    scene_finish(&c);

    uint64_t untouched = outcome(tried, with_lists, 0, false);
    uint64_t done = outcome(tried, with_lists, 0, true);
    for (size_t failing = 1; failing <= allocations; failing++) {
        EXPECT(outcome(tried, with_lists, failing, false) == untouched,
               "failing allocation %zu changes a sampler", failing);
        EXPECT(outcome(tried, with_lists, failing, true) == done,
               "after allocation %zu fails, a second try goes wrong", failing);
    }
    return allocations;
}

static void fail_each(call *tried)
{
    size_t allocations = fail_each_in(tried, false);
    EXPECT(allocations > 0, "the call allocates nothing");
    fail_each_in(tried, true);
}

/* A test of a call on the scene `c`. */
#define FAILING(name, expression)         \
    static lk_status try_##name(scene *c) \
    {                                     \
        return expression;                \
    }                                     \
    TEST(name##_fails_cleanly)            \
    {                                     \
        fail_each(try_##name);            \
    }

/* The same for a call that makes an object `out`. */
#define FAILING_TO_MAKE(name, type, expression) \
    static lk_status make_##name(scene *c)      \
    {                                           \
        struct type *out = NULL;                \
        lk_status status = expression;          \
        c->made = out;                          \
        if (status == LK_OK)                    \
            type##_destroy(out);                \
        return status;                          \
    }                                           \
    FAILING(name, make_##name(c))

static const size_t halves[] = {FULL, LONG - FULL};
static const lk_beam_settings search = {sizeof search, .width = 3, .max_tokens = SHORT};

FAILING_TO_MAKE(a_new_workspace, lk_workspace, lk_workspace_create(VOCAB, &out))
FAILING_TO_MAKE(a_new_sampler, lk_sampler, lk_sampler_create(VOCAB, 0, &out))
FAILING_TO_MAKE(a_clone, lk_sampler, lk_sampler_clone(c->larger, &out))
FAILING_TO_MAKE(a_new_search, lk_beams, lk_beams_create(c->larger, &search, &out))
FAILING(a_copy, lk_sampler_copy(c->s, c->larger))
FAILING(reserve, lk_sampler_reserve(c->s, LONG))
FAILING(a_prompt, lk_sampler_prompt(c->s, text, SHORT))
FAILING(accept, lk_sampler_accept(c->s, 1))
FAILING(accept_n, lk_sampler_accept_n(c->s, text, SHORT))
FAILING(ngram_blocking, lk_sampler_set(c->s, LK_NO_REPEAT_NGRAM_SIZE, 3))
FAILING(dry, lk_sampler_set(c->s, LK_DRY_MULTIPLIER, 1))
FAILING(mirostat, lk_sampler_set(c->s, LK_MIROSTAT, 2))
static lk_request sent = {sizeof sent, "llama.cpp",
                          &(const lk_field){"dry_multiplier", .number = 1}, .n = 1};
FAILING(a_request, lk_sampler_set_request(c->s, &sent))
FAILING(bias, lk_sampler_set_bias(c->s, text, logits, LONG))
FAILING(allowed_ids, lk_sampler_set_allowed(c->s, text, LONG))
FAILING(stop_tokens, lk_sampler_set_stop_tokens(c->s, text, 2 * SHORT))
FAILING(a_source, lk_sampler_set_source(c->s, text, 2 * SHORT))
FAILING(banned_sequences, lk_sampler_set_banned_sequences(c->s, text, halves, 2))
FAILING(breakers, lk_sampler_set_dry_breakers(c->s, text, halves, 2))

FAILING(adaptive_p, lk_sampler_set(c->s, LK_ADAPTIVE_TARGET, 0.5))
FAILING(a_marker, lk_sampler_set_list(c->s, LK_LIST_REASONING_END, &(lk_token_list){text, .n = 2}))

static lk_status restore(scene *c)
{
    static uint8_t bytes[1 << 15];
    size_t size;
    OK(lk_sampler_save(c->larger, bytes, sizeof bytes, &size));
    return lk_sampler_restore(c->s, bytes, size);
}

FAILING(restoring, restore(c))

/* With no workspace, the first step makes one. */
static int32_t token;
static size_t count;
static float values[VOCAB];
static lk_logprobs logprobs = {.size = sizeof logprobs};
static lk_trace trace = {.size = sizeof trace};

FAILING(a_draw, lk_sample(c->s, &row, NULL, &token))
FAILING(a_draw_at, lk_sample_at(c->s, &row, NULL, 0.5, &token))
FAILING(a_draw_with_logprobs, lk_sample_logprobs(c->s, &row, NULL, &token, &logprobs))
FAILING(edited, lk_edited(c->s, &row, NULL, values))
FAILING(a_distribution, lk_distribution(c->s, &row, NULL, values))
FAILING(survivors, lk_survivors(c->s, &row, NULL, &token, NULL, 1, &count))
FAILING(entropy, lk_entropy(c->s, &row, NULL, &(double){0}))
FAILING(a_trace, lk_sample_trace(c->s, &row, NULL, &trace))

static lk_status verify(scene *c)
{
    const lk_row rows[] = {row, row, row};
    lk_draft draft = {sizeof draft, text + LONG - 2, 2, rows, c->larger, .ws = c->ws};
    return lk_verify_draft(c->s, rows, NULL, &draft, &count, &token);
}

FAILING(speculation, verify(c))

static lk_status detect(scene *c)
{
    lk_watermark_evidence evidence = {.size = sizeof evidence};
    return lk_detect_watermark(&(lk_watermark){sizeof(lk_watermark), .key = 1}, text,
                               lk_sampler_length(c->larger), &evidence);
}

FAILING(the_watermarks_detector, detect(c))

#if WITH_BATCH
FAILING_TO_MAKE(a_new_pool, lk_pool, lk_pool_create(VOCAB, 3, &out))

TEST(a_batch_fails_only_the_row_that_runs_out_of_memory)
{
    lk_pool *pool;
    OK(lk_pool_create(VOCAB, 1, &pool));
    scene c = scene_create(false);
    int32_t tokens[2];
    lk_status statuses[2];
    lk_batch batch = {.size = sizeof batch,
                      .rows = 2,
                      .samplers = (lk_sampler *[]){c.s, c.larger},
                      .each = (lk_row[]){{logits, .count = VOCAB}, {logits, .count = VOCAB}},
                      .accept = true,
                      .tokens = tokens,
                      .statuses = statuses};
    heap.failing = heap.requests + 1;
    OK(lk_sample_batch(pool, &batch));
    EXPECT_STATUS(statuses[0], LK_ERR_MEMORY);
    OK(statuses[1]);
    assert_int_equal(tokens[0], -1);
    assert_int_equal(lk_sampler_length(c.s), FULL);
    assert_int_equal(lk_sampler_length(c.larger), LONG + 1);
    scene_finish(&c);
    lk_pool_destroy(pool);
}
#endif

TEST(no_step_kernel_or_method_allocates)
{
    for (size_t round = 0; round < scaled(100); round++) {
        tour *t = tour_of_seed(seeded_round(round).state);
        size_t before = heap.requests;
        tour_run(t);
        assert_int_equal(heap.requests, before);
        tour_finish(t);
    }
}

TEST(a_reserved_history_fills_and_shifts_without_allocating)
{
    enum { TOKENS = 5000 };
    int32_t *ids = counting_ids(TOKENS, TOKENS);
    lk_sampler *s = indexed_sampler(TOKENS);
    OK(lk_sampler_reserve(s, TOKENS));
    size_t before = heap.requests;
    OK(lk_sampler_prompt(s, ids, LONG));
    for (size_t i = LONG; i < TOKENS; i++)
        OK(lk_sampler_accept(s, ids[i]));
    OK(lk_sampler_rewind(s, TOKENS));
    OK(lk_sampler_accept_n(s, ids, TOKENS));
    for (size_t i = 0; i < 3 * (size_t)TOKENS; i++) {
        OK(lk_sampler_forget(s, LONG, 1));
        OK(lk_sampler_accept(s, ids[i % TOKENS]));
    }
    assert_int_equal(heap.requests, before);
    lk_sampler_destroy(s);
    free(ids);
}

TEST(a_slot_that_is_reset_reuses_its_memory)
{
    scene c = scene_create(true);
    OK(lk_sampler_copy(c.s, c.larger));
    size_t before = heap.requests;
    OK(lk_sampler_reset(c.s));
    for (size_t i = 0; lk_preset_name(i); i++)
        OK(lk_sampler_preset(c.s, lk_preset_name(i)));
    OK(lk_sampler_copy(c.s, c.larger));
    assert_int_equal(heap.requests, before);
    scene_finish(&c);
}

TEST(a_snapshot_of_a_growing_sampler_has_room_to_grow)
{
    scene c = scene_create(true);
    OK(lk_sampler_reserve(c.larger, lk_sampler_length(c.larger) + 100));
    OK(lk_sampler_copy(c.s, c.larger));
    size_t before = heap.requests;
    for (int i = 0; i < 100; i++) {
        OK(lk_sampler_accept(c.larger, 1));
        OK(lk_sampler_copy(c.s, c.larger));
    }
    assert_int_equal(heap.requests, before);
    scene_finish(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_workspace_fails_cleanly),
        cmocka_unit_test(a_new_sampler_fails_cleanly),
        cmocka_unit_test(a_clone_fails_cleanly),
        cmocka_unit_test(a_new_search_fails_cleanly),
        cmocka_unit_test(a_snapshot_of_a_growing_sampler_has_room_to_grow),
        cmocka_unit_test(a_copy_fails_cleanly),
        cmocka_unit_test(reserve_fails_cleanly),
        cmocka_unit_test(a_prompt_fails_cleanly),
        cmocka_unit_test(accept_fails_cleanly),
        cmocka_unit_test(accept_n_fails_cleanly),
        cmocka_unit_test(ngram_blocking_fails_cleanly),
        cmocka_unit_test(dry_fails_cleanly),
        cmocka_unit_test(mirostat_fails_cleanly),
        cmocka_unit_test(a_request_fails_cleanly),
        cmocka_unit_test(bias_fails_cleanly),
        cmocka_unit_test(allowed_ids_fails_cleanly),
        cmocka_unit_test(stop_tokens_fails_cleanly),
        cmocka_unit_test(a_source_fails_cleanly),
        cmocka_unit_test(banned_sequences_fails_cleanly),
        cmocka_unit_test(breakers_fails_cleanly),
        cmocka_unit_test(adaptive_p_fails_cleanly),
        cmocka_unit_test(a_marker_fails_cleanly),
        cmocka_unit_test(restoring_fails_cleanly),
        cmocka_unit_test(a_draw_fails_cleanly),
        cmocka_unit_test(a_draw_at_fails_cleanly),
        cmocka_unit_test(a_draw_with_logprobs_fails_cleanly),
        cmocka_unit_test(edited_fails_cleanly),
        cmocka_unit_test(a_distribution_fails_cleanly),
        cmocka_unit_test(survivors_fails_cleanly),
        cmocka_unit_test(entropy_fails_cleanly),
        cmocka_unit_test(a_trace_fails_cleanly),
        cmocka_unit_test(speculation_fails_cleanly),
        cmocka_unit_test(the_watermarks_detector_fails_cleanly),
#if WITH_BATCH
        cmocka_unit_test(a_new_pool_fails_cleanly),
        cmocka_unit_test(a_batch_fails_only_the_row_that_runs_out_of_memory),
#endif
        cmocka_unit_test(no_step_kernel_or_method_allocates),
        cmocka_unit_test(a_reserved_history_fills_and_shifts_without_allocating),
        cmocka_unit_test(a_slot_that_is_reset_reuses_its_memory),
    };
    return run_once("allocation", tests, COUNT(tests));
}
