/* What must not change a single bit of any result. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/floats.h"
#include "support/oracle/choices.h"
#include "support/outputs.h"
#include "support/runner.h"

typedef struct {
    test_row row;
    twin *t;
} scene;

static scene choose_scene(rng *r, bool with_zeros)
{
    size_t vocab = rng_one_in(r, 2) ? rng_between(r, 1, 300) : rng_between(r, 2049, 9000);
    scene s = {.t = twin_create(vocab, rng_u64(r))};
    s.row = with_zeros ? row_shaped(r, SHAPE_ZEROS, vocab, (lk_dtype)(vocab % 3))
                       : row_random(r, vocab);
    palette tokens = choose_palette(r, vocab, &s.row);
    choose_stages(r, s.t);
    if (rng_one_in(r, 2))
        choose_edits(r, s.t, &tokens);
    return s;
}

static void scene_free(scene *s)
{
    twin_destroy(s->t);
    row_free(&s->row);
}

static uint64_t digest_of(const scene *s, const lk_row *row, size_t workspace_vocab)
{
    uint64_t digest = 0;
    lk_sampler *clone;
    lk_workspace *ws;
    OK(lk_sampler_clone(s->t->sampler, &clone));
    OK(lk_workspace_create(workspace_vocab, &ws));
    digest_step(&digest, clone, row, ws);
    digest_kernels(&digest, row, ws);
    lk_workspace_destroy(ws);
    lk_sampler_destroy(clone);
    return digest;
}

static void expect_same(const scene *s, uint64_t digest)
{
    if (digest == digest_of(s, &s->row.row, s->row.row.count))
        return;
    twin_describe(s->t);
    FAIL("the results differ");
}

/* Also moves the row off its alignment, and gives it a larger workspace. */
TEST(a_row_equals_its_float32_copy)
{
    for (size_t round = 0; round < scaled(300); round++) {
        rng r = seeded_round(round);
        scene s = choose_scene(&r, false);
        lk_row copy = s.row.row;
        size_t shift = rng_below(&r, 16);
        float *shifted = allocate(shift + copy.count, sizeof *shifted);
        copy.logits = memcpy(shifted + shift, s.row.values, copy.count * sizeof *shifted);
        copy.dtype = LK_F32;
        expect_same(&s, digest_of(&s, &copy, 3 * copy.count));
        free(shifted);
        scene_free(&s);
    }
}

TEST(a_bitmask_equals_minus_infinity)
{
    for (size_t round = 0; round < scaled(200); round++) {
        rng r = seeded_round(round);
        scene s = choose_scene(&r, false);
        row_mask_randomly(&r, &s.row);
        /* Raw logprobs see through a bitmask, so the masked tokens must be -inf in both. */
        for (size_t id = 0; id < s.row.row.count; id++)
            if (!row_allows(&s.row.row, id))
                row_set(&s.row, id, -INFINITY);
        lk_row bare = {s.row.row.logits, s.row.row.count, s.row.row.dtype, NULL, 0};
        expect_same(&s, digest_of(&s, &bare, bare.count));
        scene_free(&s);
    }
}

TEST(flush_to_zero_changes_nothing)
{
    if (!set_flush_to_zero(false))
        SKIP("the tests know no flush-to-zero switch on this CPU");
    for (size_t round = 0; round < scaled(500); round++) {
        rng r = seeded_round(round);
        scene s = choose_scene(&r, rng_one_in(&r, 2));
        avoid_subnormal_edits(s.t);
        volatile float subnormal = 0x1p-140F;
        set_flush_to_zero(true);
        uint64_t digest = digest_of(&s, &s.row.row, s.row.row.count);
        volatile bool still_flushing = subnormal == 0;
        set_flush_to_zero(false);
        assert_true(still_flushing);
        expect_same(&s, digest);
        assert_true(subnormal != 0);
        scene_free(&s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_equals_its_float32_copy),
        cmocka_unit_test(a_bitmask_equals_minus_infinity),
        cmocka_unit_test(flush_to_zero_changes_nothing),
    };
    return run_on_every_backend("same_bits", tests, COUNT(tests));
}
