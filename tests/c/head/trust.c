/* Weights that have changed, and scorers that are not the index's, are found. */
#include <stdlib.h>
#include <string.h>

#include "c/head/toy.h"

enum { VOCAB = 3001, WIDTH = 200, ROUND = (VOCAB + 15) / 16 /* states that check every token */ };

typedef struct {
    rng r;
    toy *toy;
    lk_head *head;
    lk_head_query *query;
    lk_sampler *greedy;
    float state[WIDTH];
    float added[VOCAB]; /* by the engine's scorer */
} rig;

static bool score_state(void *context, const float *state, const int32_t *ids, size_t n,
                        float *logits)
{
    const rig *g = context;
    for (size_t i = 0; i < n; i++) {
        const size_t id = (size_t)ids[i];
        double sum = (double)g->toy->bias[id] + g->added[id];
        for (size_t j = 0; j < WIDTH; j++)
            sum += (double)g->toy->values[id * WIDTH + j] * state[j];
        logits[i] = (float)sum;
    }
    return true;
}

static bool score(void *context, const int32_t *ids, size_t n, float *logits)
{
    return score_state(context, ((const rig *)context)->state, ids, n, logits);
}

/* Each rig has the same toy, and building its index again would be most of this program's time. */
static lk_head *head_at(const toy *t, double risk)
{
    static struct {
        double risk;
        size_t size;
        void *bytes;
    } saved[4];
    size_t i = 0;
    while (saved[i].bytes && saved[i].risk != risk)
        assert_in_range(++i, 1, COUNT(saved) - 1);
    lk_head *head = NULL;
    if (saved[i].bytes) {
        OK(lk_head_open(&t->weights, saved[i].bytes, saved[i].size, &head));
        return head;
    }
    head = toy_head(t, risk, 0);
    const lk_head_info info = info_of(head);
    saved[i].risk = risk;
    saved[i].size = info.byte_count;
    saved[i].bytes = memcpy(allocate(info.byte_count, 1), info.bytes, info.byte_count);
    return head;
}

static rig *rig_create(double risk, lk_head_query_options options)
{
    rig *g = allocate(1, sizeof *g);
    g->r = rng_seeded(1);
    g->toy = toy_create(&g->r, VOCAB, WIDTH);
    g->head = head_at(g->toy, risk);
    options.context = g;
    g->query = query_with(g->head, options);
    OK(lk_sampler_create(VOCAB, 0, &g->greedy));
    OK(lk_sampler_set(g->greedy, LK_TEMPERATURE, 0));
    return g;
}

static void rig_destroy(rig *g)
{
    lk_sampler_destroy(g->greedy);
    lk_head_query_destroy(g->query);
    lk_head_destroy(g->head);
    toy_destroy(g->toy);
    free(g);
}

static int32_t greedy_token(rig *g, const lk_row *row)
{
    int32_t token = -1;
    OK(lk_sample(g->greedy, row, NULL, &token));
    return token;
}

static int32_t step_on_new_state(rig *g)
{
    lk_row row;
    toy_state(g->toy, &g->r, g->state);
    OK(lk_head_row(g->query, g->state, &row));
    return greedy_token(g, &row);
}

static int32_t scorers_token(rig *g)
{
    float logits[VOCAB];
    for (int32_t id = 0; id < VOCAB; id++)
        score(g, &id, 1, logits + id);
    return greedy_token(g, &(lk_row){.logits = logits, .count = VOCAB});
}

static void expect_whole_rows_from_now_on(rig *g)
{
    for (int i = 0; i < 3; i++) {
        const int32_t token = step_on_new_state(g);
        assert_int_equal(token, scorers_token(g));
        assert_true(report_of(g->query).mismatch && report_of(g->query).whole_row);
    }
}

static void expect_found_within_a_round(rig *g)
{
    for (size_t i = 0; i < ROUND && !report_of(g->query).mismatch; i++)
        step_on_new_state(g);
    assert_true(report_of(g->query).mismatch && report_of(g->query).breached);
    expect_whole_rows_from_now_on(g);
}

TEST(a_scorer_with_a_bias_of_its_own_is_found_by_the_first_step)
{
    const size_t ids[] = {0, 1234, VOCAB - 1};
    for (size_t i = 0; i < 2 * COUNT(ids); i++) {
        rig *g = rig_create(i % 2 ? 0 : LK_HEAD_RISK, (lk_head_query_options){.score = score});
        g->added[ids[i / 2]] = 12;
        expect_whole_rows_from_now_on(g);
        rig_destroy(g);
    }
}

TEST(a_first_state_without_bounds_proves_no_scorer)
{
    rig *g = rig_create(LK_HEAD_RISK, (lk_head_query_options){.score = score});
    g->added[7] = 12;
    g->state[0] = 1e30f;
    assert_null(all_bounds(lazy_row_of(g->query, g->state), false));
    expect_whole_rows_from_now_on(g);
    rig_destroy(g);
}

TEST(a_scorer_that_uses_another_state_is_found_by_the_first_step)
{
    rig *g = rig_create(LK_HEAD_RISK, (lk_head_query_options){.score = score});
    lk_row row;
    OK(lk_head_row(g->query, g->toy->samples, &row));
    toy_state(g->toy, &g->r, g->state);
    assert_int_equal(greedy_token(g, &row), scorers_token(g));
    assert_true(report_of(g->query).mismatch);
    rig_destroy(g);
}

TEST(a_right_scorer_costs_one_whole_row_and_may_take_the_querys_state)
{
    rig *g = rig_create(LK_HEAD_RISK, (lk_head_query_options){.score_state = score_state});
    for (size_t i = 0; i < 20; i++) {
        lk_row row;
        toy_state(g->toy, &g->r, g->state);
        const int32_t want = scorers_token(g);
        OK(lk_head_row(g->query, g->state, &row));
        memset(g->state, 0, sizeof g->state);
        assert_int_equal(greedy_token(g, &row), want);
        assert_in_range(report_of(g->query).scored, i ? 1 : VOCAB, i ? VOCAB / 10 : VOCAB);
    }
    assert_true(!report_of(g->query).mismatch && report_of(g->query).breaches == 0);

    const lk_head_query_options both = {
        .size = sizeof both, .score = score, .score_state = score_state};
    REFUSED(lk_head_query_create(g->head, &both, &(lk_head_query *){NULL}));
    rig_destroy(g);
}

/* With so low a bias, no step would ever score it. */
static void hide(rig *g, size_t id, lk_head_query_options options)
{
    lk_head_query_destroy(g->query);
    lk_head_destroy(g->head);
    g->toy->bias[id] = -100;
    g->head = toy_head(g->toy, LK_HEAD_RISK, 0);
    options.context = g;
    g->query = query_with(g->head, options);
    step_on_new_state(g);
    step_on_new_state(g);
    assert_false(report_of(g->query).mismatch);
}

TEST(a_scorer_that_changes_later_is_found_within_a_round)
{
    const size_t ids[] = {0, 1234, VOCAB - 1};
    for (size_t i = 0; i < COUNT(ids); i++) {
        rig *g = rig_create(LK_HEAD_RISK, (lk_head_query_options){0});
        hide(g, ids[i], (lk_head_query_options){.score = score});
        g->added[ids[i]] = 12;
        expect_found_within_a_round(g);
        rig_destroy(g);
    }
}

TEST(any_changed_bit_of_a_row_or_a_bias_is_found_within_a_round)
{
    const size_t places[][2] = {{0, 0}, {1234, WIDTH}, {1247, 77}, {VOCAB - 1, WIDTH - 1}};
    for (size_t i = 0; i < COUNT(places); i++) {
        const size_t id = places[i][0], j = places[i][1];
        rig *g = rig_create(LK_HEAD_RISK, (lk_head_query_options){0});
        hide(g, id, (lk_head_query_options){0});
        *(j < WIDTH ? g->toy->values + id * WIDTH + j : g->toy->bias + id) *= 1 + 0x1p-23f;
        expect_found_within_a_round(g);
        rig_destroy(g);
    }
}

TEST(queries_of_one_step_each_find_a_changed_row_between_them)
{
    rig *g = rig_create(LK_HEAD_RISK, (lk_head_query_options){0});
    hide(g, 1234, (lk_head_query_options){0});
    g->toy->values[1234 * WIDTH] += 0.001f;
    for (size_t i = 0; i < 20 * ROUND && !report_of(g->query).mismatch; i++) {
        lk_head_query_destroy(g->query);
        g->query = query_of(g->head);
        step_on_new_state(g);
    }
    assert_true(report_of(g->query).mismatch);
    rig_destroy(g);
}

TEST(a_breach_from_changed_weights_is_a_mismatch_at_once)
{
    rig *g = rig_create(0, (lk_head_query_options){0});
    const int32_t id = 9;
    lk_lazy_row *lazy = lazy_row_of(g->query, g->toy->samples);
    float logit;
    const float *all = NULL;
    assert_true(all_bounds(lazy, false) && !report_of(g->query).breached);
    g->toy->values[id * WIDTH + WIDTH / 2] += 5;
    assert_false(lazy->score(lazy, &id, 1, &logit));
    assert_null(all_bounds(lazy, false));
    OK(lazy->whole(lazy, &all));
    assert_true(report_of(g->query).breached && report_of(g->query).breaches == 1);
    expect_whole_rows_from_now_on(g);
    rig_destroy(g);
}

TEST(an_index_that_is_overwritten_or_spoilt_while_open_is_a_mismatch)
{
    for (int spoilt = 0; spoilt < 2; spoilt++) {
        rig *g = rig_create(0, (lk_head_query_options){0});
        const size_t size = info_of(g->head).byte_count;
        uint8_t *bytes = memcpy(allocate(size, 1), info_of(g->head).bytes, size);
        lk_head_query_destroy(g->query);
        lk_head_destroy(g->head);
        OK(lk_head_open(&g->toy->weights, bytes, size, &g->head));
        g->query = query_of(g->head);
        lk_head *other = toy_head(g->toy, 0, 1);
        const size_t kept = spoilt ? 128 : 0; /* the header */
        memcpy(bytes + kept, (const uint8_t *)info_of(other).bytes + kept, size - kept);
        if (spoilt)
            expect_found_within_a_round(g);
        else
            assert_null(all_bounds(lazy_row_of(g->query, g->toy->samples), false));
        expect_whole_rows_from_now_on(g);
        lk_head_destroy(other);
        rig_destroy(g);
        free(bytes);
    }
}

TEST(a_breach_by_bad_luck_is_no_mismatch)
{
    for (int engine = 0; engine < 2; engine++) {
        rig *g = rig_create(0.9, (lk_head_query_options){.score = engine ? score : NULL});
        for (size_t i = 0; i < 60; i++)
            step_on_new_state(g);
        assert_true(report_of(g->query).breaches > 0 && !report_of(g->query).mismatch);
        rig_destroy(g);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scorer_with_a_bias_of_its_own_is_found_by_the_first_step),
        cmocka_unit_test(a_first_state_without_bounds_proves_no_scorer),
        cmocka_unit_test(a_scorer_that_uses_another_state_is_found_by_the_first_step),
        cmocka_unit_test(a_right_scorer_costs_one_whole_row_and_may_take_the_querys_state),
        cmocka_unit_test(a_scorer_that_changes_later_is_found_within_a_round),
        cmocka_unit_test(any_changed_bit_of_a_row_or_a_bias_is_found_within_a_round),
        cmocka_unit_test(queries_of_one_step_each_find_a_changed_row_between_them),
        cmocka_unit_test(a_breach_from_changed_weights_is_a_mismatch_at_once),
        cmocka_unit_test(an_index_that_is_overwritten_or_spoilt_while_open_is_a_mismatch),
        cmocka_unit_test(a_breach_by_bad_luck_is_no_mismatch),
    };
    return run_once("head trust", tests, COUNT(tests));
}
