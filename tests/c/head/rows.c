/* Several states in one pass over the index. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/head/toy.h"

enum { VOCAB = 6500, WIDTH = 70, MOST = 37 };

typedef struct {
    rng r;
    toy *toy;
    lk_head *head;
    size_t runs; /* of the parallel-for */
    lk_head_query *queries[MOST], *alone[MOST];
    float states[MOST * WIDTH];
    lk_row rows[MOST];
} rig;

/* Every third query has a soft cap. */
static rig *rig_create(size_t code)
{
    rig *g = allocate(1, sizeof *g);
    g->r = seeded_round(code);
    g->toy = toy_create(&g->r, VOCAB, WIDTH);
    g->head = toy_head_in_code(g->toy, TOY_SAMPLES, code, 0);
    for (size_t i = 0; i < MOST; i++) {
        lk_head_query_options options = {.soft_cap = i % 3 == 2 ? 30 : 0};
        g->alone[i] = query_with(g->head, options);
        options.threads = toy_threads(&g->runs);
        g->queries[i] = query_with(g->head, options);
        toy_state(g->toy, &g->r, g->states + i * WIDTH);
    }
    return g;
}

static void rig_destroy(rig *g)
{
    for (size_t i = 0; i < MOST; i++) {
        lk_head_query_destroy(g->queries[i]);
        lk_head_query_destroy(g->alone[i]);
    }
    lk_head_destroy(g->head);
    toy_destroy(g->toy);
    free(g);
}

/* Holds row i's bounds against those of its state alone. Says whether it had to be screened now. */
static bool expect_own_bounds(rig *g, size_t i, size_t deciding, size_t margins_for)
{
    const size_t runs = g->runs;
    lk_lazy_row *lazy = lk_lazy_row_of(&g->rows[i]);
    lk_lazy_row *alone = lazy_row_of(g->alone[i], g->states + i * WIDTH);
    const float *got = lazy->bounds(lazy, deciding), *want = alone->bounds(alone, margins_for);
    assert_true(!got == !want);
    if (want)
        assert_memory_equal(got, want, VOCAB * sizeof *want);
    return g->runs > runs;
}

TEST(each_state_gets_the_bounds_that_it_would_alone)
{
    const size_t counts[TOY_CODES] = {2, MOST, 4, 7};
    for (size_t code = 0; code < TOY_CODES; code++) {
        rig *g = rig_create(code);
        g->states[WIDTH] = code % 2 ? NAN : 1; /* one without bounds must not disturb the others */
        OK(lk_head_rows(g->queries, g->states, counts[code], g->rows));
        for (size_t i = 0; i < counts[code]; i++)
            assert_false(expect_own_bounds(g, i, 0, 0));
        rig_destroy(g);
    }
}

TEST(each_query_is_screened_for_a_step_like_its_last)
{
    rig *g = rig_create(0);
    const float *logits;
    OK(lk_head_rows(g->queries, g->states, 4, g->rows));
    assert_false(expect_own_bounds(g, 0, 40, 0)); /* at first, for any step */
    assert_false(expect_own_bounds(g, 1, 1, 0));
    assert_false(expect_own_bounds(g, 2, 40, 0));
    OK(lk_lazy_row_of(&g->rows[3])->whole(lk_lazy_row_of(&g->rows[3]), &logits));

    OK(lk_head_rows(g->queries, g->states, 4, g->rows));
    assert_false(expect_own_bounds(g, 0, 40, 40));
    assert_true(expect_own_bounds(g, 1, 40, 40)); /* its margins were too narrow */
    assert_true(expect_own_bounds(g, 3, 40, 40)); /* it had no use for bounds */

    OK(lk_head_rows(g->queries, g->states, 4, g->rows));
    for (size_t i = 0; i < 4; i++) /* the third went unused, as after a rejected draft */
        assert_false(expect_own_bounds(g, i, 40, 40));
    rig_destroy(g);
}

static void run_all_but_one(void *context, size_t tasks, void (*task)(void *, size_t),
                            void *argument)
{
    const size_t left_out = (*(size_t *)context)-- == 0;
    for (size_t i = left_out; i < tasks; i++)
        task(argument, i);
}

TEST(a_task_that_is_left_out_leaves_no_false_bounds)
{
    rig *g = rig_create(0);
    for (size_t failing = 0; failing < 2; failing++) {
        size_t calls_to_go = failing;
        const lk_head_threads threads = {2, run_all_but_one, &calls_to_go};
        lk_head_query *queries[] = {
            query_with(g->head, (lk_head_query_options){.threads = threads}), g->queries[1]};
        OK(lk_head_rows(queries, g->states, 2, g->rows));
        assert_null(all_bounds(lk_lazy_row_of(&g->rows[0]), false));
        lk_head_query_destroy(queries[0]);
    }
    rig_destroy(g);
}

TEST(bad_arguments_are_refused_and_change_no_query)
{
    rig *g = rig_create(0);
    lk_head *other = toy_head(g->toy, 0, 0);
    lk_head_query *foreign = query_of(other), *first = g->queries[0];
    lk_row kept;
    OK(lk_head_row(first, g->states, &kept));
    lk_head_query *const bad[][3] = {{first, g->queries[1], first},
                                     {first, g->queries[1], foreign},
                                     {first, g->queries[1], NULL},
                                     {NULL, first, g->queries[1]}};
    for (size_t i = 0; i < COUNT(bad); i++)
        REFUSED(lk_head_rows(bad[i], g->states, 3, g->rows));
    REFUSED(lk_head_rows(NULL, g->states, 1, g->rows));
    REFUSED(lk_head_rows(g->queries, NULL, 1, g->rows));
    REFUSED(lk_head_rows(g->queries, g->states, 1, NULL));
    OK(lk_head_rows(NULL, NULL, 0, NULL));
    assert_true(lk_lazy_row_is_current(lk_lazy_row_of(&kept), &kept));
    OK(lk_head_rows(g->queries, g->states, 1, g->rows));
    assert_false(lk_lazy_row_is_current(lk_lazy_row_of(&kept), &kept));
    lk_head_query_destroy(foreign);
    lk_head_destroy(other);
    rig_destroy(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_state_gets_the_bounds_that_it_would_alone),
        cmocka_unit_test(each_query_is_screened_for_a_step_like_its_last),
        cmocka_unit_test(a_task_that_is_left_out_leaves_no_false_bounds),
        cmocka_unit_test(bad_arguments_are_refused_and_change_no_query),
    };
    return run_once("head rows", tests, COUNT(tests));
}
