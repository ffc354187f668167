/* A split row's rounds, in which the input edits what the ranks get from each other. Whatever they
 * get, each call ends with a token of the vocabulary or with its sampler as it was. */
#include <string.h>

#include "c/shard/ranks.h"
#include "fuzz/target.h"
#include "support/runner.h"

typedef struct {
    rng r;
    size_t ranks;
    bool edited;
} meddler;

static bool edit_round(void *context, size_t round, uint8_t *all, size_t size)
{
    static const uint32_t telling[] = {0,          1,          2,          64,         0x7fffffff,
                                       0x7f800000, 0x7f7fffff, 0xff7fffff, 0xff800000, 0xffffffff};
    meddler *m = context;
    (void)round;
    for (size_t edits = 0; edits < 8 && rng_one_in(&m->r, 3); edits++) {
        uint8_t *at = all + rng_below(&m->r, m->ranks) * size;
        /* Counts and sums lie near a message's start. */
        at += 4 * rng_below(&m->r, size > 64 && rng_one_in(&m->r, 2) ? 16 : size / 4);
        uint32_t word;
        memcpy(&word, at, sizeof word);
        word = rng_one_in(&m->r, 2) ? word ^ 1U << rng_below(&m->r, 32) : RNG_PICK(&m->r, telling);
        memcpy(at, &word, sizeof word);
        m->edited = true;
    }
    return true;
}

static void expect_sound(const split_case *c, const share *s)
{
    for (size_t i = 0; i < c->rows; i++) {
        if (s->status != LK_OK || s->statuses[i] != LK_OK)
            expect_same_sampler(s->samplers[i], c->each[i].sampler);
        else
            EXPECT((size_t)s->tokens[i] < lk_sampler_vocab(s->samplers[i]), "token %d",
                   s->tokens[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    meddler m = {.r = rng_from_bytes(bytes, size)};
    m.ranks = rng_between(&m.r, 1, 3);
    const size_t vocab = rng_between(&m.r, 1, rng_one_in(&m.r, 4) ? 6000 : 600);
    rng of_case = rng_fork(&m.r);
    split_case c = case_random(&of_case, m.ranks, vocab);
    party p = party_of(&c);
    p.how = (exchange){.meddle = edit_round, .context = &m};
    meeting_run(p.m, p.shares, &p.how);
    share *want = share_on_one_machine(&c);
    for (size_t rank = 0; rank < c.ranks; rank++) {
        expect_sound(&c, p.shares[rank]);
        if (!m.edited)
            expect_same_results(p.shares[rank], want);
    }
    share_free(want);
    party_free(&p);
    case_free(&c);
    return 0;
}
