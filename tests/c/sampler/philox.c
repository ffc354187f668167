/* The generator against its published vectors, and how a sampler forms its counter. */
#include "sampler/philox.h"
#include "support/oracle/twin.h"
#include "support/runner.h"

/* The three philox4x32-10 lines of Random123's tests/kat_vectors. */
TEST(philox_gives_the_published_answers)
{
    struct {
        uint32_t counter[4], key[2], answer[4];
    } vectors[] = {
        {{0, 0, 0, 0}, {0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {{0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff},
         {0xffffffff, 0xffffffff},
         {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
         {0xa4093822, 0x299f31d0},
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    for (size_t i = 0; i < COUNT(vectors); i++) {
        lk_philox(vectors[i].counter, (uint64_t)vectors[i].key[1] << 32 | vectors[i].key[0]);
        assert_memory_equal(vectors[i].counter, vectors[i].answer, sizeof vectors[i].answer);
    }
}

enum { FOR_DRAW, FOR_XTC };
enum { VOCAB = 1000 };

static double uniform_of(const model *m, uint32_t draws, uint32_t purpose)
{
    uint32_t words[4] = {m->stream, (uint32_t)(m->length + m->forgotten), draws,
                         (uint32_t)m->backtracks << 8 | purpose};
    lk_philox(words, m->seed);
    return (double)(((uint64_t)words[0] << 32 | words[1]) >> 11) * 0x1p-53;
}

/* Every seed's tokens rest on this layout, so it can never change. */
TEST(the_counter_is_stream_length_draws_and_purpose)
{
    static const float zeros[VOCAB];
    lk_row row = {.logits = zeros, .count = VOCAB};
    for (size_t round = 0; round < scaled(50); round++) {
        rng r = seeded_round(round);
        twin *t = twin_create(VOCAB, 0);
        uint64_t seed = rng_u64(&r);
        twin_seed(t, seed, rng_u32(&r));
        twin_prompt(t, (int32_t[]){1, -1, 3}, rng_below(&r, 4));
        twin_accept(t, (int32_t[]){4, 5, 6}, rng_below(&r, 4));
        twin_forget(t, 0, rng_below(&r, 2));
        for (size_t left = rng_below(&r, 3); left > 0; left--)
            twin_backtrack(t, 0);
        for (uint32_t draws = 0; draws < 4; draws++) {
            int32_t token;
            int32_t want;
            OK(lk_sample_at(t->sampler, &row, NULL, uniform_of(&t->m, draws, FOR_DRAW), &want));
            OK(lk_sample(t->sampler, &row, NULL, &token));
            assert_int_equal(token, want);
        }

        /* XTC fires when its number is below the probability, and then leaves one token. */
        double coin = uniform_of(&t->m, 0, FOR_XTC);
        twin_set(t, LK_XTC_THRESHOLD, 0);
        for (int fires = 0; fires <= 1; fires++) {
            size_t count;
            twin_set(t, LK_XTC_PROBABILITY, coin + fires * 0x1p-53);
            OK(lk_survivors(t->sampler, &row, NULL, NULL, NULL, 0, &count));
            assert_int_equal(count, fires ? 1 : VOCAB);
        }
        twin_destroy(t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_the_published_answers),
        cmocka_unit_test(the_counter_is_stream_length_draws_and_purpose),
    };
    return run_once("philox", tests, COUNT(tests));
}
