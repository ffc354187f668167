/* The head's kernels against the scalar backend: bit for bit, between guard pages. */
#include <string.h>

#include "cpu/backend.h"
#include "head/code.h"
#include "head/toy.h"
#include "kernels/guarded.h"

enum { PANELS = 2, TOKENS = PANELS * LK_PANEL };

static const size_t widths[] = {64, 128, 576, 1088, 4160};

static void *guarded(rng *r, size_t bytes)
{
    return guarded_array(bytes, rng_one_in(r, 2) ? AT_LAST_BYTE : 0, 0x5a);
}

/* Random, or all the same extreme, which is what overflows a narrow sum. */
static void fill_bytes(rng *r, uint8_t *bytes, size_t n, bool extreme, uint8_t value)
{
    for (size_t i = 0; i < n; i++)
        bytes[i] = extreme ? value : (uint8_t)rng_u32(r);
}

static lk_probe any_probe(rng *r, size_t round)
{
    lk_probe probe = {
        .shape = lk_shape_for(widths[round % COUNT(widths)], 16 * rng_between(r, 1, 3),
                              round / COUNT(widths) % 2 ? 0 : LK_HEAD_RISK),
        .along_error = 0.3f,
        .margin = 1.7f,
        .shared = -2.1f,
        .of_tables = {0.013f, -97.3f},
        .of_rounded = {0.021f, 1.9f},
    };
    return probe;
}

static bool is_extreme(size_t round)
{
    return round / (2 * COUNT(widths)) == 1;
}

#define ROUNDS (4 * COUNT(widths))

TEST(screen_matches_scalar)
{
    for (size_t round = 0; round < ROUNDS; round++) {
        rng r = seeded_round(round);
        lk_probe probe = any_probe(&r, round);
        probe.along = guarded(&r, probe.shape.directions * sizeof(float));
        for (size_t k = 0; k < probe.shape.directions; k++)
            probe.along[k] = toy_noise(&r);
        probe.tables = guarded(&r, 32 * probe.shape.lines);
        fill_bytes(&r, probe.tables, 32 * probe.shape.lines, is_extreme(round), 255);

        const size_t size = lk_panel_size(&probe.shape), skew = round % 3;
        uint8_t *panels = (uint8_t *)guarded(&r, PANELS * size + skew) + skew;
        fill_bytes(&r, panels, PANELS * size, false, 0);
        for (uint8_t *panel = panels; panel < panels + PANELS * size; panel += size)
            for (size_t at = 0; at < LK_PANEL_LINES; at += 2) /* finite, as bf16 or as float32 */
                lk_put16(panel + at, lk_bits(toy_noise(&r)) >> 16);

        float want[2][TOKENS], *sums = guarded(&r, sizeof *want),
                               *bounds = guarded(&r, sizeof *want);
        lk_scalar_head.screen(&probe, panels, PANELS, want[0], want[1]);
        lk_active_head()->screen(&probe, panels, PANELS, sums, bounds);
        assert_memory_equal(sums, want[0], sizeof *want);
        assert_memory_equal(bounds, want[1], sizeof *want);
        assert_true(guarded_release());
    }
}

TEST(tighten_matches_scalar)
{
    for (size_t round = 0; round < ROUNDS; round++) {
        rng r = seeded_round(round);
        lk_probe probe = any_probe(&r, round);
        probe.rounded = guarded(&r, probe.shape.coordinates);
        fill_bytes(&r, (uint8_t *)probe.rounded, probe.shape.coordinates, is_extreme(round), 0x81);

        const size_t size = lk_record_size(&probe.shape);
        uint8_t *records = guarded(&r, TOKENS * size);
        fill_bytes(&r, records, TOKENS * size, is_extreme(round), 255);
        float want[TOKENS], *sums = guarded(&r, sizeof want), *bounds = guarded(&r, sizeof want);
        int32_t chosen[TOKENS];
        size_t n = 0;
        for (size_t id = 0; id < TOKENS; id++) {
            for (size_t at = 0; at < LK_RECORD_BITS; at += 4)
                lk_put_f32(records + id * size + at, toy_noise(&r));
            sums[id] = toy_noise(&r);
            want[id] = bounds[id] = toy_noise(&r);
            if (id == TOKENS - 1 || rng_one_in(&r, 1 + round))
                chosen[n++] = (int32_t)id;
        }
        const int32_t *ids = memcpy(guarded(&r, n * sizeof *ids), chosen, n * sizeof *ids);
        lk_scalar_head.tighten(&probe, records, ids, n, sums, want);
        lk_active_head()->tighten(&probe, records, ids, n, sums, bounds);
        assert_memory_equal(bounds, want, sizeof want);
        assert_true(guarded_release());
    }
}

TEST(add_rows_matches_scalar)
{
    for (size_t round = 0; round < 40; round++) {
        rng r = seeded_round(round);
        const size_t rows = 1 + round, columns = 16 * rng_between(&r, 1, 9);
        float *matrix = guarded(&r, rows * columns * sizeof *matrix);
        double *factors = guarded(&r, rows * sizeof *factors);
        double want[16 * 9], *sums = guarded(&r, columns * sizeof *sums);
        for (size_t i = 0; i < rows * columns; i++)
            matrix[i] = toy_noise(&r);
        for (size_t i = 0; i < rows; i++)
            factors[i] = rng_unit(&r);
        for (size_t j = 0; j < columns; j++)
            want[j] = sums[j] = rng_unit(&r);
        lk_scalar_head.add_rows(matrix, rows, columns, factors, want);
        lk_active_head()->add_rows(matrix, rows, columns, factors, sums);
        assert_memory_equal(sums, want, columns * sizeof *sums);
        assert_true(guarded_release());
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(screen_matches_scalar),
        cmocka_unit_test(tighten_matches_scalar),
        cmocka_unit_test(add_rows_matches_scalar),
    };
    _Static_assert(COUNT(tests) == sizeof(lk_head_kernels) / sizeof(void (*)(void)),
                   "each kernel has a test");
    return run_on_every_backend("head table", tests, COUNT(tests));
}
