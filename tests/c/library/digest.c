/* One digest of many seeded generations, which every backend, compiler and platform
 * must match. It covers tokens, edited logits, probabilities, logprobs and entropies.
 *
 * A change to the library's numerics, or to the tests' choices, changes it. Once the
 * oracle's tests pass, `build/NAME/tests/c/library/digest --print` prints the new value. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "support/digest.h"
#include "support/oracle/choices.h"
#include "support/outputs.h"
#include "support/runner.h"

static const uint64_t committed = 0xbf7317edeb63bee8;

enum { GENERATIONS = 240, STEPS = 6 };

static size_t vocab_of(rng *r, size_t generation)
{
    if (generation % 80 == 0)
        return 50257;
    return generation % 3 == 0 ? rng_between(r, 2049, 9000) : rng_between(r, 1, 300);
}

static void generate(uint64_t *digest, size_t generation, lk_workspace *ws)
{
    rng r = rng_seeded(generation);
    size_t vocab = vocab_of(&r, generation);
    twin *t = twin_create(vocab, rng_u64(&r));
    palette tokens = choose_palette(&r, vocab, NULL);
    choose_stages(&r, t);
    if (rng_one_in(&r, 2))
        choose_edits(&r, t, &tokens);
    for (size_t step = 0; step < STEPS; step++) {
        test_row row = row_random(&r, vocab);
        int32_t token = digest_step(digest, t->sampler, &row.row, ws);
        if (token >= 0)
            twin_accept(t, &token, 1);
        if (step == 0)
            digest_kernels(digest, &row.row, ws);
        row_free(&row);
    }
    double mu;
    OK(lk_sampler_get_mu(t->sampler, &mu));
    digest_double(digest, mu);
    twin_destroy(t);
}

static uint64_t digest_of_all(void)
{
    uint64_t digest = 0;
    lk_workspace *ws;
    OK(lk_workspace_create(50257, &ws));
    for (size_t generation = 0; generation < GENERATIONS; generation++)
        generate(&digest, generation, ws);
    lk_workspace_destroy(ws);
    return digest;
}

TEST(generations_match_the_committed_digest)
{
    assert_int_equal(digest_of_all(), committed);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--print") == 0)
        return printf("0x%016" PRIx64 "\n", digest_of_all()) < 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generations_match_the_committed_digest),
    };
    return run_on_every_backend("digest", tests, COUNT(tests));
}
