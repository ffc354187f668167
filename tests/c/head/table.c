/* The head's kernels against the scalar backend: bit for bit, between guard pages. */
#include <string.h>

#include "c/head/toy.h"
#include "c/kernels/guarded.h"
#include "cpu/backend.h"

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

static lk_index_shape any_shape(rng *r, size_t round)
{
    const size_t code = round / COUNT(widths) % TOY_CODES;
    return lk_shape_for(widths[round % COUNT(widths)], 16 * rng_between(r, 1, 3),
                        code == TOY_PROOF ? lk_code_for(0, 0) : lk_code_for(LK_HEAD_RISK, code));
}

static lk_prepared_state any_prepared(rng *r, lk_index_shape shape, float *bounds, float *sums)
{
    return (lk_prepared_state){.shape = shape,
                               .along_error = toy_noise(r),
                               .margin = toy_noise(r),
                               .shared = toy_noise(r),
                               .of_tables = {0.013f * toy_noise(r), 97 * toy_noise(r)},
                               .of_rounded = {0.021f * toy_noise(r), toy_noise(r)},
                               .bounds = bounds,
                               .sums = sums};
}

static bool is_extreme(size_t round)
{
    return round >= TOY_CODES * COUNT(widths);
}

#define ROUNDS (2 * COUNT(widths) * TOY_CODES)

TEST(screen_matches_scalar)
{
    enum { MOST_STATES = 9, SUMS = TOKENS };
    for (size_t round = 0; round < ROUNDS; round++) {
        rng r = seeded_round(round);
        const lk_index_shape shape = any_shape(&r, round);
        const size_t size = lk_panel_size(&shape), skew = round % 3;
        uint8_t *panels = (uint8_t *)guarded(&r, PANELS * size + skew) + skew;
        fill_bytes(&r, panels, PANELS * size, false, 0);
        for (uint8_t *panel = panels; panel < panels + PANELS * size; panel += size)
            for (size_t at = 0; at < LK_PANEL_LINES; at += 2) /* finite, as bf16 or as float32 */
                lk_put16(panel + at, lk_bits(toy_noise(&r)) >> 16);

        /* The states' arrays lie end to end, so the last state's end is guarded. */
        const size_t states = 1 + round % MOST_STATES, table_size = 32 * shape.lines;
        float want[MOST_STATES][2 * TOKENS], *got = guarded(&r, states * sizeof *want);
        float *along = guarded(&r, states * shape.directions * sizeof *along);
        uint8_t *tables = guarded(&r, states * table_size);
        for (size_t k = 0; k < states * shape.directions; k++)
            along[k] = toy_noise(&r);
        fill_bytes(&r, tables, states * table_size, is_extreme(round), 255);

        lk_prepared_state prepared[MOST_STATES];
        const lk_prepared_state *pointers[MOST_STATES];
        for (size_t s = 0; s < states; s++) {
            prepared[s] = any_prepared(&r, shape, want[s], want[s] + SUMS);
            prepared[s].along = along + s * shape.directions;
            prepared[s].tables = tables + s * table_size;
            pointers[s] = &prepared[s];
            lk_scalar_head.screen(pointers + s, 1, panels, 0, PANELS);
            prepared[s].bounds = got + s * COUNT(*want);
            prepared[s].sums = prepared[s].bounds + SUMS;
        }
        lk_active_head()->screen(pointers, states, panels, 1, PANELS);
        lk_active_head()->screen(pointers, states, panels, 0, 1);
        assert_memory_equal(got, want, states * sizeof *want);
        assert_true(guarded_release());
    }
}

TEST(tighten_matches_scalar)
{
    for (size_t round = 0; round < ROUNDS; round++) {
        rng r = seeded_round(round);
        float want[TOKENS], *sums = guarded(&r, sizeof want), *bounds = guarded(&r, sizeof want);
        lk_prepared_state prepared = any_prepared(&r, any_shape(&r, round), want, sums);
        prepared.rounded = guarded(&r, prepared.shape.coordinates);
        fill_bytes(&r, (uint8_t *)prepared.rounded, prepared.shape.coordinates, is_extreme(round),
                   0x81);

        const size_t size = lk_record_size(&prepared.shape);
        uint8_t *records = guarded(&r, TOKENS * size);
        fill_bytes(&r, records, TOKENS * size, is_extreme(round), 255);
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
        lk_scalar_head.tighten(&prepared, records, ids, n);
        prepared.bounds = bounds;
        lk_active_head()->tighten(&prepared, records, ids, n);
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
