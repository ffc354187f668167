/* A fault on one rank must give all ranks one error, with nobody left waiting and no sampler
 * changed. */
#include <logitkit/save.h>
#include <logitkit/watermark.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "c/shard/ranks.h"
#include "support/floats.h"
#include "support/heap.h"
#include "support/oracle/control.h"
#include "support/runner.h"

enum { VOCAB = 6000, RANKS = 3 };

/* A step of many rounds, with a history and logprobs. */
static split_case wide_case(void)
{
    rng r = rng_seeded(1);
    split_case c = case_even(row_shaped(&r, SHAPE_FLAT, VOCAB, LK_F32), RANKS);
    row_mask_fill(&c.each[0].row, (VOCAB + 31) / 32, 0xfffffffe);
    c.accept = true;
    c.each[0].logprobs = (lk_logprobs){sizeof(lk_logprobs), .top_n = 2};
    OK(lk_sampler_set(c.each[0].sampler, LK_TOP_P, 0.9));
    OK(lk_sampler_prompt(c.each[0].sampler, (int32_t[]){1, 2, 3, 4}, 4));
    return c;
}

static void expect_failure(party *p, lk_status want)
{
    lk_sampler *before[MOST_RANKS] = {0};
    for (size_t rank = 0; rank < p->c->ranks; rank++)
        if (p->shares[rank]->samplers[0])
            OK(lk_sampler_clone(p->shares[rank]->samplers[0], &before[rank]));
    meeting_run(p->m, p->shares, &p->how);
    EXPECT(!p->how.stuck, "a rank would wait for ever");
    for (size_t rank = 0; rank < p->c->ranks; rank++) {
        const share *s = p->shares[rank];
        EXPECT_STATUS(s->status, p->shares[0]->status);
        EXPECT_STATUS(s->status == LK_OK ? s->statuses[0] : s->status, want);
        EXPECT(s->tokens[0] == (s->status == LK_OK ? -1 : 0) && s->requests[0].rank == 0,
               "a failure wrote an output");
        if (before[rank])
            expect_same_sampler(s->samplers[0], before[rank]);
        lk_sampler_destroy(before[rank]);
    }
}

/* Spoils each rank in turn, in each of `ways` ways. */
static void expect_each_to_fail(void (*spoil)(share *s, int way), int ways, lk_status want)
{
    split_case c = wide_case();
    for (int i = 0; i < ways * RANKS; i++) {
        seeded_round((size_t)i);
        party p = party_of(&c);
        spoil(p.shares[i % RANKS], i / RANKS);
        expect_failure(&p, want);
        party_free(&p);
    }
    case_free(&c);
}

static void plant_nan(share *s, int way)
{
    ((float *)s->memory[0])[way ? s->slices[0].count - 1 : 1] = NAN;
}

TEST(a_nan_on_one_rank_fails_all)
{
    expect_each_to_fail(plant_nan, 2, LK_ERR_NAN);
}

TEST(an_empty_row_fails_all)
{
    split_case c = wide_case();
    c.each[0].row.row.allowed_words = 0;
    party p = party_of(&c);
    expect_failure(&p, LK_ERR_EMPTY);
    party_free(&p);
    case_free(&c);
}

static lk_status keep_all(void *context, lk_survivor_list *survivors)
{
    (void)context, (void)survivors;
    return LK_OK;
}

static void change_sampler(share *of_rank, int way)
{
    static const float bias[VOCAB];
    lk_sampler *s = of_rank->samplers[0];
    const lk_custom_stage stage = {sizeof stage, "own", .run = keep_all};
    int32_t token;
    if (way == 0 || way == 1) /* the same length, and then the same tokens as output */
        OK(lk_sampler_rewind(s, 2));
    if (way == 2) {
        lk_sampler_destroy(s);
        OK(lk_sampler_create(VOCAB - 1, 1, &of_rank->samplers[0]));
        return;
    }
    OK(way == 0    ? lk_sampler_prompt(s, (int32_t[]){4, 3}, 2)
       : way == 1  ? lk_sampler_accept_n(s, (int32_t[]){3, 4}, 2)
       : way == 3  ? lk_sampler_set(s, LK_TOP_K, 1000)
       : way == 4  ? lk_sampler_set(s, LK_TOP_P, nextafter(0.9, 1))
       : way == 5  ? lk_sampler_seed(s, 2, 0)
       : way == 6  ? lk_sampler_seed(s, 1, 1)
       : way == 7  ? lk_sampler_set_order(s, (lk_stage[]){LK_STAGE_TOP_P}, 1)
       : way == 8  ? lk_sampler_set_bias(s, (int32_t[]){7}, (float[]){1}, 1)
       : way == 9  ? lk_sampler_set_dense_bias(s, bias)
       : way == 10 ? lk_sampler_set_stage(s, &stage)
       : way == 11 ? lk_sampler_set_mu(s, 1)
       : way == 12 ? lk_sampler_backtrack(s, 0)
                   : lk_sample(s, &(lk_row){bias, .count = VOCAB}, NULL, &token));
}

TEST(ranks_with_other_samplers_disagree)
{
    expect_each_to_fail(change_sampler, 14, LK_ERR_DISAGREE);
}

static void change_call(share *s, int way)
{
    static uint32_t mask[(VOCAB + 31) / 32];
    memcpy(mask, s->slices[0].allowed, sizeof mask);
    mask[COUNT(mask) - 1] ^= 2;
    switch (way) {
    case 0:
        s->call.start++;
        break;
    case 1:
        s->call.start = SIZE_MAX;
        break;
    case 2:
        s->slices[0].count--;
        break;
    case 3:
        s->slices[0].allowed = mask;
        break;
    case 4:
        s->call.rows = 0;
        break;
    case 5:
        s->call.rows = 2;
        break;
    case 6:
        s->call.accept = false;
        break;
    case 7:
        s->call.logprobs = NULL;
        break;
    case 8:
        s->requests[0].mode = LK_LOGPROBS_PROCESSED;
        break;
    default:
        s->requests[0].top_n--;
    }
}

TEST(ranks_with_other_slices_or_arguments_disagree)
{
    expect_each_to_fail(change_call, 10, LK_ERR_DISAGREE);
}

static void break_argument(share *s, int way)
{
    switch (way) {
    case 0:
        lk_sampler_destroy(s->samplers[0]);
        s->samplers[0] = NULL;
        break;
    case 1:
        s->slices[0].logits = NULL;
        break;
    case 2:
        s->slices[0].dtype = LK_SPARSE;
        break;
    case 3:
        s->slices[0].allowed = NULL;
        break;
    case 4:
        s->call.slices = NULL;
        break;
    case 5:
        s->call.size = 0;
        break;
    default:
        s->requests[0].size = 1;
    }
}

TEST(a_bad_argument_on_one_rank_fails_all)
{
    expect_each_to_fail(break_argument, 7, LK_ERR_ARGUMENT);
}

/* ---- What the opening cannot compare ---- */

static lk_status keep_one(void *context, lk_survivor_list *survivors)
{
    const int which = *(const int *)context;
    if (which < 0)
        return which == -1 ? LK_ERR_CALLBACK : LK_ERR_INCOMPLETE;
    survivors->logits[which] = INFINITY;
    return LK_OK;
}

TEST(a_stage_that_differs_or_fails_on_one_rank_fails_all)
{
    const lk_status wanted[] = {LK_ERR_INCOMPLETE, LK_ERR_CALLBACK, LK_OK, LK_ERR_DISAGREE};
    split_case c = wide_case();
    for (size_t i = 0; i < 2 * COUNT(wanted); i++) {
        int which = 0;
        const lk_custom_stage stage = {sizeof stage, "own",        keep_one,
                                       &which,       sizeof which, .top_k = i % 2 ? 5 : 0};
        OK(lk_sampler_set_stage(c.each[0].sampler, &stage));
        party p = party_of(&c);
        which = (int)i / 2 - 2;
        OK(lk_sampler_set_stage(p.shares[1]->samplers[0], &stage));
        if (which == 0)
            expect_one_machines_results(&p);
        else
            expect_failure(&p, wanted[i / 2]);
        party_free(&p);
    }
    case_free(&c);
}

TEST(another_key_or_dense_bias_disagrees)
{
    static float biases[2][VOCAB];
    biases[1][VOCAB - 1] = 1;
    split_case c = wide_case();
    for (int way = 0; way < 2; way++) {
        party p = party_of(&c);
        for (size_t rank = 0; rank < RANKS; rank++) {
            lk_sampler *s = p.shares[rank]->samplers[0];
            const lk_watermark watermark = {sizeof watermark, .key = rank == 1};
            OK(way ? lk_sampler_set_watermark(s, &watermark)
                   : lk_sampler_set_dense_bias(s, biases[rank == 1]));
        }
        expect_failure(&p, LK_ERR_DISAGREE);
        party_free(&p);
    }
    case_free(&c);
}

static void flush_on_one_rank(void *context, size_t rank)
{
    (void)context;
    set_flush_to_zero(rank == 1);
}

/* They would rank subnormal logits differently. */
TEST(ranks_with_other_float_modes_disagree)
{
    if (!set_flush_to_zero(false))
        SKIP("the tests know no flush-to-zero switch on this CPU");
    split_case c = wide_case();
    party p = party_of(&c);
    p.how.before = flush_on_one_rank;
    expect_failure(&p, LK_ERR_DISAGREE);
    party_free(&p);
    case_free(&c);
}

/* One rank's digest follows every change, and the other's sampler is restored for each step. */
TEST(equal_samplers_agree_however_they_came_about)
{
    rng r = seeded_round(0);
    split_case c = case_even(row_shaped(&r, SHAPE_FLAT, 50, LK_F32), 2);
    c.accept = true;
    party p = party_of(&c);
    lk_sampler *s = p.shares[0]->samplers[0];
    for (size_t i = 0; i < scaled(2000); i++) {
        for (size_t changes = rng_below(&r, 3); changes > 0; changes--) {
            const size_t length = lk_sampler_length(s), keep = rng_below(&r, length + 1);
            const size_t n = rng_below(&r, (length - keep) / 2 + 1), way = rng_below(&r, 40);
            const int32_t ids[] = {(int32_t)rng_below(&r, 50), -5, 70};
            OK(way < 10   ? lk_sampler_forget(s, keep, n)
               : way < 14 ? lk_sampler_rewind(s, n)
               : way < 18 ? lk_sampler_set_stop_tokens(s, ids, way % 2)
               : way < 20 ? lk_sampler_copy(c.each[0].sampler, s)
               : way < 22 ? lk_sampler_copy(s, c.each[0].sampler)
                          : lk_sampler_prompt(s, ids, 3));
        }
        size_t size;
        uint8_t *bytes = saved_bytes(s, &size);
        OK(lk_sampler_restore(p.shares[1]->samplers[0], bytes, size));
        free(bytes);
        meeting_run(p.m, p.shares, &p.how);
        OK(p.shares[0]->status);
        OK(p.shares[0]->statuses[0]);
    }
    party_free(&p);
    case_free(&c);
}

/* ---- The transport, and memory ---- */

static bool fail_round(void *context, size_t round, uint8_t *all, size_t size)
{
    (void)all, (void)size;
    return round != *(const size_t *)context;
}

enum { HEADER = 16 }; /* the bytes before a round's answers */

static bool garble_round(void *context, size_t round, uint8_t *all, size_t size)
{
    for (size_t rank = 0; rank < RANKS && round == *(const size_t *)context; rank++)
        memset(all + rank * size + HEADER, 0xff, size - HEADER);
    return true;
}

TEST(a_round_that_fails_or_is_garbled_changes_nothing)
{
    split_case c = wide_case();
    party whole = party_of(&c);
    expect_one_machines_results(&whole);
    EXPECT(whole.how.rounds >= 6, "only %zu rounds", whole.how.rounds);
    for (size_t i = 0; i < 2 * whole.how.rounds; i++) {
        party p = party_of(&c);
        size_t round = i / 2;
        p.how = (exchange){.meddle = i % 2 ? fail_round : garble_round, .context = &round};
        expect_failure(&p, i % 2 ? LK_ERR_CALLBACK : LK_ERR_DAMAGED);
        p.how.meddle = NULL;
        expect_one_machines_results(&p);
        party_free(&p);
    }
    party_free(&whole);
    case_free(&c);
}

/* The last word of a full offer is an id, and so is that of a drawn token. */
static bool misplace_last_id(void *context, size_t round, uint8_t *all, size_t size)
{
    for (size_t rank = 0; rank < RANKS && round == *(const size_t *)context; rank++) {
        const int32_t past_its_slice = (int32_t)(VOCAB / RANKS * (rank + 1));
        memcpy(all + (rank + 1) * size - sizeof(int32_t), &past_its_slice, sizeof(int32_t));
    }
    return true;
}

/* A plain draw's first round has the offers, and its third the token. */
TEST(a_token_from_outside_its_ranks_slice_is_damage)
{
    rng r = rng_seeded(1);
    split_case c = case_even(row_shaped(&r, SHAPE_FLAT, VOCAB, LK_F32), RANKS);
    for (size_t round = 0; round <= 2; round += 2) {
        party p = party_of(&c);
        p.how = (exchange){.meddle = misplace_last_id, .context = &round};
        expect_failure(&p, LK_ERR_DAMAGED);
        assert_int_equal(p.how.rounds, round + 1);
        party_free(&p);
    }
    case_free(&c);
}

static void fail_allocation(void *context, size_t rank)
{
    heap.failing = rank == 1 ? heap.requests + *(const size_t *)context : 0;
}

TEST(no_memory_on_one_rank_fails_all)
{
    static const int32_t prompt[188]; /* it fills the history, so accepting must allocate */
    split_case c = wide_case();
    OK(lk_sampler_prompt(c.each[0].sampler, prompt, COUNT(prompt)));
    for (size_t failing = 1; failing <= 6; failing++) {
        party p = party_of(&c);
        p.how = (exchange){fail_allocation, .context = &failing};
        expect_failure(&p, LK_ERR_MEMORY);
        heap.failing = 0;
        p.how.before = NULL;
        expect_one_machines_results(&p);

        const size_t requests = heap.requests;
        meeting_run(p.m, p.shares, &p.how);
        EXPECT(heap.requests == requests, "a second call allocates");
        party_free(&p);
    }
    case_free(&c);
}

static bool alone(void *context, const void *mine, void *all, size_t size)
{
    (void)context;
    memcpy(all, mine, size);
    return true;
}

TEST(the_calls_refuse_bad_arguments)
{
    lk_group *group;
    lk_sampler *s;
    REFUSED(lk_group_create(1, 1, alone, NULL, &group));
    REFUSED(lk_group_create(0, LK_MAX_RANKS + 1, alone, NULL, &group));
    REFUSED(lk_group_create(0, 1, NULL, NULL, &group));
    REFUSED(lk_group_create(0, 1, alone, NULL, NULL));
    OK(lk_group_create(0, 1, alone, NULL, &group));
    OK(lk_sampler_create(2, 1, &s));
    const lk_row row = {(float[]){-INFINITY, 0}, .count = 2};
    int32_t token = -7;
    REFUSED(lk_sample_shard(NULL, s, &row, 0, &token));
    REFUSED(lk_sample_shard(group, NULL, &row, 0, &token));
    REFUSED(lk_sample_shard(group, s, NULL, 0, &token));
    REFUSED(lk_sample_shard(group, s, &row, 0, NULL));
    REFUSED(lk_sample_shards(group, NULL));
    REFUSED(lk_sample_shards(group, &(lk_shards){sizeof(lk_shards), 2, (lk_sampler *[]){s, s},
                                                 (lk_row[]){row, row}, .tokens = (int32_t[2]){0},
                                                 .statuses = (lk_status[2]){LK_OK}}));
    assert_int_equal(token, -7);
    OK(lk_sample_shard(group, s, &row, 0, &token));
    assert_int_equal(token, 1);
    lk_sampler_destroy(s);
    lk_group_destroy(group);
    lk_group_destroy(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_nan_on_one_rank_fails_all),
        cmocka_unit_test(an_empty_row_fails_all),
        cmocka_unit_test(ranks_with_other_samplers_disagree),
        cmocka_unit_test(ranks_with_other_slices_or_arguments_disagree),
        cmocka_unit_test(a_bad_argument_on_one_rank_fails_all),
        cmocka_unit_test(a_stage_that_differs_or_fails_on_one_rank_fails_all),
        cmocka_unit_test(another_key_or_dense_bias_disagrees),
        cmocka_unit_test(ranks_with_other_float_modes_disagree),
        cmocka_unit_test(equal_samplers_agree_however_they_came_about),
        cmocka_unit_test(a_round_that_fails_or_is_garbled_changes_nothing),
        cmocka_unit_test(a_token_from_outside_its_ranks_slice_is_damage),
        cmocka_unit_test(no_memory_on_one_rank_fails_all),
        cmocka_unit_test(the_calls_refuse_bad_arguments),
    };
    return run_once("shard faults", tests, COUNT(tests));
}
