/* How much memory samplers and workspaces hold. Each test prints its figure. */
#include <math.h>
#include <stdlib.h>

#include "support/heap.h"
#include "support/loaded.h"
#include "support/rows.h"
#include "support/runner.h"

#define KIB ((size_t)1024)

/* Returns the greatest share of the bound that is held at any length up to `longest`. */
static double grow(size_t vocab, size_t longest, size_t at_once)
{
    int32_t *ids = counting_ids(longest, vocab);
    size_t before = heap.bytes;
    lk_sampler *s = indexed_sampler(vocab);
    double worst = 0;
    for (size_t length = 0; length + at_once <= longest; length += at_once) {
        OK(lk_sampler_accept_n(s, ids + length, at_once));
        size_t held = heap.bytes - before, bound = vocab / 2 + 16 * KIB + 64 * (length + at_once);
        EXPECT(held <= bound, "V = %zu: %zu bytes for %zu tokens", vocab, held, length + at_once);
        worst = fmax(worst, (double)held / (double)bound);
    }
    lk_sampler_destroy(s);
    free(ids);
    return worst;
}

TEST(a_sampler_stays_within_its_bound_as_it_grows)
{
    const size_t vocabs[] = {1, 192, 193, 1000, 32000, 262144, LK_MAX_VOCAB};
    double worst = 0;
    for (size_t i = 0; i < COUNT(vocabs); i++) {
        size_t longest = 1000 + scaled(20000);
        worst = fmax(worst, grow(vocabs[i], longest, 1));
        worst = fmax(worst, grow(vocabs[i], longest, longest));
    }
    print_message("figure: a sampler holds at most %.1f%% of its bound\n", 100 * worst);
}

static size_t workspace_bytes(size_t vocab)
{
    size_t before = heap.bytes;
    lk_workspace *ws;
    OK(lk_workspace_create(vocab, &ws));
    size_t held = heap.bytes - before;
    lk_workspace_destroy(ws);
    return held;
}

/* A larger vocabulary never takes less, so one size's bytes vouch for all the smaller ones whose
 * bound they meet. */
TEST(a_workspace_stays_within_its_bound_at_every_size)
{
    const size_t fixed = 256 * KIB;
    size_t larger = SIZE_MAX;
    double worst = 0;
    for (size_t vocab = LK_MAX_VOCAB; vocab > 0;) {
        size_t held = workspace_bytes(vocab), bound = 24 * vocab + fixed;
        EXPECT(held <= bound && held <= larger, "V = %zu: %zu bytes", vocab, held);
        worst = fmax(worst, (double)held / (double)bound);
        larger = held;
        vocab = held > fixed ? (held - fixed - 1) / 24 : vocab > 1;
    }
    print_message("figure: a workspace holds at most %.1f%% of its bound\n", 100 * worst);
}

enum { VOCAB = 200, SLOTS = 4, LONGEST = 400 };

/* What a server does to a slot between steps. */
static void churn(rng *r, lk_sampler **slots, size_t slot)
{
    lk_sampler **s = &slots[slot], *other = slots[(slot + 1) % SLOTS];
    size_t length = lk_sampler_length(*s);
    if (length == LONGEST || rng_one_in(r, 20))
        OK(lk_sampler_rewind(*s, rng_between(r, 1, length == LONGEST ? length : 1 + length / 50)));
    if (rng_one_in(r, 200)) {
        lk_sampler_destroy(*s);
        OK(lk_sampler_clone(other, s));
        OK(lk_sampler_seed(*s, rng_u64(r), 0));
    } else if (rng_one_in(r, 200)) {
        OK(lk_sampler_copy(*s, other));
    }
}

TEST(a_soak_holds_memory_flat)
{
    const size_t steps = scaled(100000), before = heap.bytes;
    rng r = seeded_round(0);
    test_row row = row_shaped(&r, SHAPE_FLAT, VOCAB, LK_F32);
    int32_t *ids = counting_ids(VOCAB, VOCAB);
    lk_sampler *slots[SLOTS];
    lk_workspace *ws;
    OK(lk_workspace_create(VOCAB, &ws));
    const size_t unchanging = heap.bytes;
    for (size_t slot = 0; slot < SLOTS; slot++) {
        slots[slot] = indexed_sampler(VOCAB);
        set_every_list(slots[slot], ids, VOCAB);
        OK(lk_sampler_accept_n(slots[slot], ids, VOCAB));
    }

    size_t most[2] = {0}; /* in each half of the run */
    for (size_t step = 0; step < steps; step++) {
        int32_t token;
        size_t slot = step % SLOTS, *half = &most[step >= steps / 2];
        OK(lk_sample(slots[slot], &row.row, ws, &token));
        OK(lk_sampler_accept(slots[slot], token));
        churn(&r, slots, slot);
        *half = heap.bytes - unchanging > *half ? heap.bytes - unchanging : *half;
    }
    print_message("figure: over %zu steps, the samplers hold at most %zu bytes in the first half "
                  "and %zu in the second\n",
                  steps, most[0], most[1]);
    const size_t lists =
        (2 * 28 + 20 + 4 * 6) * VOCAB; /* two tries, the source, and the sets and the bias */
    assert_true(most[1] <= SLOTS * (VOCAB / 2 + 16 * KIB + 64 * LONGEST + lists));

    for (size_t slot = 0; slot < SLOTS; slot++)
        lk_sampler_destroy(slots[slot]);
    lk_workspace_destroy(ws);
    free(ids);
    row_free(&row);
    assert_int_equal(heap.bytes, before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sampler_stays_within_its_bound_as_it_grows),
        cmocka_unit_test(a_workspace_stays_within_its_bound_at_every_size),
        cmocka_unit_test(a_soak_holds_memory_flat),
    };
    return run_once("footprint", tests, COUNT(tests));
}
