/* One digest of every method on seeded inputs, which every backend, compiler and platform must
 * match, with 16-bit inputs or their float32 copies. DoLa has its own, since it needs SLEEF.
 *
 * Once the oracles' tests pass, `build/NAME/tests/c/methods/digest --print` prints new values. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "c/methods/inputs.h"
#include "support/digest.h"
#include "support/oracle/choices.h"

static const uint64_t committed[2] = {0xb821ffd9ef63f8b7, 0x6dc2f6586b74a13e};

enum { ROUNDS = 40, ROWS = 4 };

typedef struct {
    uint64_t *digest;
    size_t vocab;
    lk_row rows[ROWS];
    lk_vectors embeddings;
    lk_sampler *sampler;
    float *out;
} inputs;

/* A call that fails leaves `out` as it was, which is as good. */
static void add_row(const inputs *in, lk_status status)
{
    digest_add(in->digest, status);
    digest_floats(in->digest, in->out, in->vocab);
}

static void add_rows(const inputs *in)
{
    lk_workspace *ws = workspace(0);
    add_row(in, lk_contrast(&in->rows[0], &in->rows[1], ws, 0.1, 0.5, in->out));
    add_row(in, lk_contrast_logits(&in->rows[1], &in->rows[2], ws, 0.001, 0.5, in->out));
    add_row(in, lk_guidance(&in->rows[2], &in->rows[3], ws, 2.5, in->out));

    int32_t picks[4] = {0};
    size_t count;
    float *relevance = allocate(in->vocab, sizeof *relevance);
    add_row(in, lk_mmr(&in->embeddings, relevance, NULL, ws, 0.6, 4, picks, in->out, &count));
    lk_vectors context = in->embeddings;
    context.count = context.count < 5 ? 1 : 5;
    add_row(in,
            lk_contrastive_search(&in->embeddings, relevance, &context, ws, 0.6, picks, in->out));
    for (size_t i = 0; i < COUNT(picks); i++)
        digest_add(in->digest, (uint64_t)picks[i]);
    free(relevance);
}

static void add_beams(const inputs *in)
{
    lk_beams *beams;
    OK(lk_beams_create(in->sampler, &(lk_beam_settings){sizeof(lk_beam_settings), 3, 3, 0.7, 0},
                       &beams));
    int32_t parents[3], tokens[3];
    while (!lk_beams_advance(beams, in->rows, lk_beams_live(beams), workspace(0), parents, tokens))
        digest_add(in->digest, lk_beams_live(beams));
    lk_hypothesis h = {.size = sizeof h};
    for (size_t i = 0; lk_beams_get_finished(beams, i, &h) == LK_OK; i++) {
        digest_double(in->digest, h.score);
        for (size_t j = 0; j < h.length; j++)
            digest_add(in->digest, (uint64_t)h.tokens[j]);
    }
    lk_beams_destroy(beams);
}

static void add_drafts(const inputs *in)
{
    for (size_t turn = 0; turn < 4; turn++) {
        int32_t drafted[2] = {0}, token = -1;
        size_t accepted = 0;
        if (lk_sample(in->sampler, &in->rows[turn % 2], workspace(0), drafted) != LK_OK)
            drafted[0] = 0;
        lk_draft draft = {sizeof draft, drafted, 2, turn < 2 ? in->rows + turn : NULL,
                          .ws = workspace(1)};
        digest_add(in->digest,
                   lk_verify_draft(in->sampler, in->rows, workspace(0), &draft, &accepted, &token));
        digest_add(in->digest, accepted << 24 ^ (uint32_t)token);
    }
}

static void add_dola(const inputs *in)
{
    double divergences[ROWS - 1] = {0};
    add_row(in, lk_dola(in->rows, in->rows + 1, ROWS - 1, workspace(0), 0.1, in->out, NULL,
                        divergences));
    for (size_t i = 0; i < COUNT(divergences); i++)
        digest_double(in->digest, divergences[i]);
}

static void add_round(uint64_t digests[2], size_t round, bool widened)
{
    rng r = rng_seeded(round);
    inputs in = {.digest = digests, .vocab = round ? choose_vocab(&r) : 20011};
    in.out = allocate(in.vocab, sizeof *in.out);
    test_row sources[ROWS];
    for (size_t i = 0; i < ROWS; i++) {
        sources[i] = round % 2 ? row_random(&r, in.vocab) : row_ordinary(&r, in.vocab);
        in.rows[i] = sources[i].row;
        in.rows[i].logits = widened ? sources[i].values : in.rows[i].logits;
        in.rows[i].dtype = widened ? LK_F32 : in.rows[i].dtype;
    }
    test_vectors vectors = vectors_random(&r, in.vocab, in.vocab > 300 ? 2 : choose_dimension(&r));
    in.embeddings = vectors.vectors;
    in.embeddings.values = widened ? vectors.elements.values : in.embeddings.values;
    in.embeddings.dtype = widened ? LK_F32 : in.embeddings.dtype;
    twin *t = twin_create(in.vocab, round);
    palette tokens = choose_palette(&r, in.vocab, &sources[0]);
    choose_stages(&r, t);
    choose_edits(&r, t, &tokens);
    in.sampler = t->sampler;

    add_rows(&in);
    add_beams(&in);
    add_drafts(&in);
    lk_diversity diversity = {sizeof diversity, in.embeddings, 1.5, 20, 7};
    OK(lk_sampler_set_diversity(in.sampler, &diversity));
    add_row(&in, lk_edited(in.sampler, &in.rows[3], workspace(0), in.out));
    add_drafts(&in);
    in.digest = digests + 1;
    add_dola(&in);

    twin_destroy(t);
    row_free(&vectors.elements);
    for (size_t i = 0; i < ROWS; i++)
        row_free(&sources[i]);
    free(in.out);
}

static void digest_all(uint64_t digests[2], bool widened)
{
    digests[0] = digests[1] = 0;
    for (size_t round = 0; round < ROUNDS; round++)
        add_round(digests, round, widened);
}

static void expect_committed(bool widened)
{
    uint64_t digests[2];
    digest_all(digests, widened);
    assert_int_equal(digests[0], committed[0]);
    if (WITH_SLEEF)
        assert_int_equal(digests[1], committed[1]);
}

TEST(the_methods_match_the_committed_digests)
{
    expect_committed(false);
}

TEST(float32_copies_of_the_inputs_match_them_too)
{
    expect_committed(true);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--print") == 0) {
        uint64_t digests[2];
        digest_all(digests, false);
        return printf("{0x%016" PRIx64 ", 0x%016" PRIx64 "}\n", digests[0], digests[1]) < 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_methods_match_the_committed_digests),
        cmocka_unit_test(float32_copies_of_the_inputs_match_them_too),
    };
    return run_on_every_backend("methods' digest", tests, COUNT(tests));
}
