/* A head's allocations: each may fail, none leaks, and a step makes none. */
#include "c/head/toy.h"
#include "support/heap.h"

enum { VOCAB = 130, WIDTH = 64 };

static lk_status build_open_and_query(const toy *t)
{
    lk_head *built = NULL, *opened = NULL;
    lk_head_query *query = NULL;
    lk_status status =
        lk_head_build(&t->weights, t->samples, TOY_SAMPLES, LK_HEAD_RISK, NULL, &built);
    if (status == LK_OK)
        status =
            lk_head_open(&t->weights, info_of(built).bytes, info_of(built).byte_count, &opened);
    if (status == LK_OK)
        status = lk_head_query_create(opened, NULL, &query);
    lk_head_query_destroy(query);
    lk_head_destroy(opened);
    lk_head_destroy(built);
    return status;
}

TEST(each_allocation_may_fail_and_nothing_leaks)
{
    rng r = seeded_round(0);
    toy *t = toy_create(&r, VOCAB, WIDTH);
    const heap_state before = heap;
    OK(build_open_and_query(t));
    const size_t requests = heap.requests - before.requests;
    assert_true(requests > 3);
    for (size_t i = 1; i <= requests; i++) {
        heap.failing = heap.requests + i;
        EXPECT_STATUS(build_open_and_query(t), LK_ERR_MEMORY);
        assert_int_equal(heap.bytes, before.bytes);
    }
    toy_destroy(t);
}

TEST(a_step_allocates_nothing)
{
    rng r = seeded_round(0);
    toy *t = toy_create(&r, VOCAB, WIDTH);
    lk_head *head = toy_head(t, LK_HEAD_RISK, 0);
    lk_head_query *query = query_of(head);
    lk_sampler *sampler = NULL;
    lk_workspace *ws = NULL;
    OK(lk_sampler_create(VOCAB, 0, &sampler));
    OK(lk_workspace_create(VOCAB, &ws));
    const size_t before = heap.requests;
    for (int top_k = 0; top_k < 2; top_k++) {
        lk_row row;
        int32_t token;
        OK(lk_sampler_set(sampler, LK_TOP_K, top_k));
        OK(lk_head_row(query, t->samples, &row));
        OK(lk_sample(sampler, &row, ws, &token));
        assert_true(report_of(query).whole_row == (top_k == 0));
    }
    assert_int_equal(heap.requests, before);
    lk_workspace_destroy(ws);
    lk_sampler_destroy(sampler);
    lk_head_query_destroy(query);
    lk_head_destroy(head);
    toy_destroy(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_may_fail_and_nothing_leaks),
        cmocka_unit_test(a_step_allocates_nothing),
    };
    return run_once("head memory", tests, COUNT(tests));
}
