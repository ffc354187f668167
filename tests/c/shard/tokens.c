/* Every rank must get what one machine would, and for the usual settings get it cheaply. */
#include <math.h>
#include <stdlib.h>

#include "c/shard/ranks.h"
#include "support/runner.h"

/* Machines need not be alike, so the ranks take the backends in turn. */
static void select_backend(void *context, size_t rank)
{
    size_t backends = 1;
    while (lk_backend_available(backends))
        backends++;
    if (lk_backend_select(lk_backend_available((*(const size_t *)context + rank) % backends)) !=
        LK_OK)
        abort();
}

/* Groups serve many cases, so that anything they carried over would show. */
static void run_campaign(size_t cases, size_t least_vocab, size_t greatest_vocab)
{
    meeting *meetings[8];
    size_t drawn = 0;
    for (size_t i = 0; i < COUNT(meetings); i++)
        meetings[i] = meeting_create(i + 1);
    for (size_t round = 0; round < scaled(cases); round++) {
        rng r = seeded_round(round);
        const size_t ranks = rng_between(&r, 1, COUNT(meetings));
        const size_t vocab = rng_between(&r, least_vocab, greatest_vocab);
        size_t first_backend = rng_below(&r, 12);
        split_case c = case_random(&r, ranks, vocab);
        party p = {&c, meetings[ranks - 1], .how = {select_backend, .context = &first_backend}};
        for (size_t rank = 0; rank < ranks; rank++)
            p.shares[rank] = share_of_rank(&c, rank);
        expect_one_machines_results(&p);
        drawn += c.rows && p.shares[0]->statuses[0] == LK_OK;
        for (size_t rank = 0; rank < ranks; rank++)
            share_free(p.shares[rank]);
        case_free(&c);
    }
    for (size_t i = 0; i < COUNT(meetings); i++)
        meeting_destroy(meetings[i]);
    OK(lk_backend_select("auto"));
    EXPECT(scaled(cases) < 100 || drawn > scaled(cases) / 2, "too few cases drew a token");
}

TEST(tiny_rows_give_one_machines_results)
{
    run_campaign(2000, 1, 40);
}

TEST(short_rows_give_one_machines_results)
{
    run_campaign(6000, 41, 2500);
}

TEST(long_rows_give_one_machines_results)
{
    run_campaign(1940, 2500, 20000);
    run_campaign(60, 32000, 160000);
}

TEST(more_offers_than_a_list_holds_give_one_machines_results)
{
    for (size_t round = 0; round < scaled(30); round++) {
        rng r = seeded_round(round);
        split_case c = case_random(&r, MOST_RANKS, rng_between(&r, 5000, 30000));
        party p = party_of(&c);
        expect_one_machines_results(&p);
        party_free(&p);
        case_free(&c);
    }
}

/* ---- Costs ---- */

enum { VOCAB = 128256 };

static test_row zipf_row(rng *r, double exponent, lk_dtype dtype)
{
    float *logits = allocate(VOCAB, sizeof *logits);
    for (size_t i = 0; i < VOCAB; i++) /* the likely tokens lean to the low ids */
        logits[i] = (float)(15 - exponent * log(1 + (double)i * rng_unit(r)) + rng_unit(r));
    test_row row = row_from(logits, VOCAB, dtype);
    free(logits);
    return row;
}

/* For rows from peaked to flat, in two types, on 2 and on 8 ranks. */
static void expect_cost(void (*configure)(lk_sampler *s), size_t rounds, size_t bytes,
                        size_t all_bytes)
{
    static const double exponents[] = {2.6, 1.6, 1.18, 0.5};
    for (size_t i = 0; i < 4 * COUNT(exponents); i++) {
        rng r = seeded_round(i);
        split_case c =
            case_even(zipf_row(&r, exponents[i / 4], i & 1 ? LK_BF16 : LK_F32), i & 2 ? 8 : 2);
        configure(c.each[0].sampler);
        party p = party_of(&c);
        expect_one_machines_results(&p);
        EXPECT(p.how.rounds <= rounds && p.how.bytes <= bytes && p.how.bytes * c.ranks <= all_bytes,
               "%zu rounds, and %zu bytes from each of %zu ranks", p.how.rounds, p.how.bytes,
               c.ranks);
        party_free(&p);
        case_free(&c);
    }
}

static void as_chat(lk_sampler *s)
{
    OK(lk_sampler_preset(s, "llama.cpp"));
    OK(lk_sampler_set(s, LK_TOP_K, 40));
    OK(lk_sampler_set(s, LK_TOP_P, 0.95));
    OK(lk_sampler_set(s, LK_MIN_P, 0.05));
    OK(lk_sampler_set(s, LK_TEMPERATURE, 0.8));
}

static void as_plain_draw(lk_sampler *s)
{
    OK(lk_sampler_set(s, LK_TEMPERATURE, 0.8));
}

static void as_top_p(lk_sampler *s)
{
    OK(lk_sampler_set(s, LK_TOP_P, 0.9));
}

TEST(chat_takes_one_round_of_at_most_1_kib)
{
    expect_cost(as_chat, 1, 1024, SIZE_MAX);
}

TEST(a_plain_draw_takes_three_rounds)
{
    expect_cost(as_plain_draw, 3, 1024, SIZE_MAX);
}

TEST(top_p_takes_six_rounds_and_a_fiftieth_of_the_row)
{
    expect_cost(as_top_p, 6, SIZE_MAX, VOCAB * sizeof(float) / 50);
}

TEST(a_batch_shares_its_rounds)
{
    rng r = seeded_round(0);
    split_case c = case_even(zipf_row(&r, 1.18, LK_F32), 3);
    for (; c.rows < MOST_ROWS; c.rows++) {
        c.each[c.rows].row = zipf_row(&r, 1.18, LK_F32);
        OK(lk_sampler_create(VOCAB, c.rows, &c.each[c.rows].sampler));
    }
    as_chat(c.each[1].sampler);
    party p = party_of(&c);
    expect_one_machines_results(&p);
    assert_int_equal(p.how.rounds, 1 + 3);
    party_free(&p);
    case_free(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiny_rows_give_one_machines_results),
        cmocka_unit_test(short_rows_give_one_machines_results),
        cmocka_unit_test(long_rows_give_one_machines_results),
        cmocka_unit_test(more_offers_than_a_list_holds_give_one_machines_results),
        cmocka_unit_test(chat_takes_one_round_of_at_most_1_kib),
        cmocka_unit_test(a_plain_draw_takes_three_rounds),
        cmocka_unit_test(top_p_takes_six_rounds_and_a_fiftieth_of_the_row),
        cmocka_unit_test(a_batch_shares_its_rounds),
    };
    return run_once("shard tokens", tests, COUNT(tests));
}
