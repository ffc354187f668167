/* Allocations: none in a step, and a status for each that fails. The linker routes them here. */
#include <stdlib.h>

#include "c/methods/inputs.h"

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);

static size_t allocations, failing = SIZE_MAX;

void *__wrap_malloc(size_t size)
{
    return allocations++ == failing ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return allocations++ == failing ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return allocations++ == failing ? NULL : __real_realloc(memory, size);
}

enum { VOCAB = 3000, WIDTH = 4, STEPS = 300 };
static const lk_beam_settings settings = {sizeof settings, WIDTH, STEPS, 1, LK_STOP_CERTAIN};

static lk_sampler *sampler_with_indexes(void)
{
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_sampler_set(s, LK_REPETITION_PENALTY, 1.2));
    OK(lk_sampler_set(s, LK_NO_REPEAT_NGRAM_SIZE, 2));
    OK(lk_sampler_set(s, LK_DRY_MULTIPLIER, 0.8));
    OK(lk_sampler_set_stop_tokens(s, (const int32_t[]){0, 0, 1}, 3));
    OK(lk_sampler_set_source(s, (const int32_t[]){4, 5, 6}, 3));
    return s;
}

TEST(no_step_allocates)
{
    static float out[VOCAB];
    rng r = rng_seeded(1);
    test_row source = row_shaped(&r, SHAPE_BROAD, VOCAB, LK_BF16);
    test_vectors vectors = vectors_random(&r, VOCAB, 4);
    const lk_row rows[WIDTH] = {source.row, source.row, source.row, source.row};
    lk_diversity diversity = {sizeof diversity, vectors.vectors, 1, 20, 8};
    lk_workspace *ws = workspace(0), *second = workspace(1);
    lk_sampler *s = sampler_with_indexes();
    lk_beams *beams;
    OK(lk_sampler_reserve(s, 2 * STEPS));
    OK(lk_beams_create(s, &settings, &beams));

    size_t before = allocations, steps = 0, count;
    int32_t parents[WIDTH], tokens[WIDTH];
    OK(lk_sampler_set_diversity(s, &diversity));
    for (; lk_beams_live(beams); steps++) {
        OK(lk_beams_advance(beams, rows, lk_beams_live(beams), ws, parents, tokens));
        lk_draft draft = {sizeof draft, tokens, 1, rows, NULL, .ws = second};
        OK(lk_verify_draft(s, rows, ws, &draft, &count, parents));
    }
    OK(lk_contrast(rows, rows, ws, 0.1, 1, out));
    OK(lk_contrast_logits(rows, rows, ws, 0.1, 1, out));
    OK(lk_guidance(rows, rows, ws, 2, out));
    EXPECT_STATUS(lk_dola(rows, rows, WIDTH, ws, 0.1, out, NULL, NULL),
                  WITH_SLEEF ? LK_OK : LK_ERR_UNSUPPORTED);
    OK(lk_diversify(rows, ws, &diversity, tokens, WIDTH, out));
    OK(lk_mmr(&vectors.vectors, source.values, NULL, ws, 0.5, WIDTH, tokens, NULL, &count));
    assert_int_equal(allocations, before);
    assert_true(steps > STEPS * 3 / 4); /* past the room that a new sampler has */

    lk_beams_destroy(beams);
    lk_sampler_destroy(s);
    row_free(&source);
    row_free(&vectors.elements);
}

/* The sanitizers' run of this test finds any leak. */
TEST(each_allocation_of_a_search_may_fail)
{
    lk_sampler *s = sampler_with_indexes();
    lk_beams *beams = NULL;
    size_t failures = 0;
    for (; !beams; failures++) {
        failing = allocations + failures;
        lk_status status = lk_beams_create(s, &settings, &beams);
        EXPECT_STATUS(status, allocations > failing ? LK_ERR_MEMORY : LK_OK);
        assert_true(!beams == (status != LK_OK));
    }
    failing = SIZE_MAX;
    assert_true(failures > 4 * WIDTH);
    lk_beams_destroy(beams);
    lk_sampler_destroy(s);
}

TEST(a_draft_with_no_room_in_the_history_changes_nothing)
{
    static const int32_t tokens[1000];
    static lk_row rows[COUNT(tokens) + 1];
    for (size_t i = 0; i < COUNT(rows); i++)
        rows[i] = (lk_row){.logits = tokens, .count = 1, .dtype = LK_F16};
    lk_sampler *s;
    OK(lk_sampler_create(1, 0, &s));
    lk_workspace *ws = workspace(0);
    lk_draft draft = {.size = sizeof draft, .tokens = tokens, .n = COUNT(tokens)};
    size_t accepted;
    int32_t token;
    failing = allocations;
    EXPECT_STATUS(lk_verify_draft(s, rows, ws, &draft, &accepted, &token), LK_ERR_MEMORY);
    assert_int_equal(lk_sampler_length(s), 0);
    OK(lk_verify_draft(s, rows, ws, &draft, &accepted, &token));
    assert_int_equal(lk_sampler_length(s), COUNT(rows));
    lk_sampler_destroy(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_step_allocates),
        cmocka_unit_test(each_allocation_of_a_search_may_fail),
        cmocka_unit_test(a_draft_with_no_room_in_the_history_changes_nothing),
    };
    return run_once("methods' memory", tests, COUNT(tests));
}
