/* A row that is refilled during a call. The result means nothing, but the call must end, stay in
 * bounds and give ids of the vocabulary. The linker puts a table in place of the backend's that
 * refills the rows between two kernels, so a seed repeats a failure. */
#include <math.h>
#include <string.h>

#include "base/kernels.h"
#include "support/runner.h"
#include "support/tour.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
const lk_kernels *__real_lk_active_kernels(void);
const lk_kernels *__wrap_lk_active_kernels(void);
#define REAL __real_lk_active_kernels()

static tour *victim;
static rng choices;
static size_t odds;

static void refill(test_row *row)
{
    const size_t n = row->row.count, size = row->row.dtype == LK_F32 ? 4 : 2;
    const float values[] = {-INFINITY, INFINITY, NAN, 0, -30, 30, 60000};
    const size_t how = rng_below(&choices, 5);
    if (how == 0) {
        row_scribble(&choices, row);
    } else if (how == 1 && row->mask) {
        memset(row->mask, rng_one_in(&choices, 2) ? 0 : 0xff, row->row.allowed_words * 4);
    } else if (how == 2) {
        float value = RNG_PICK(&choices, values);
        for (size_t id = rng_below(&choices, 2) * rng_below(&choices, n); id < n; id++)
            row_set(row, id, value);
    } else {
        test_row other =
            row_shaped(&choices, (row_shape)rng_below(&choices, SHAPE_COUNT), n, row->row.dtype);
        memcpy(row->storage, other.storage, n * size);
        row_free(&other);
    }
}

static void maybe_refill(void)
{
    if (victim && rng_one_in(&choices, odds))
        for (size_t i = 0; i < TOUR_ROWS; i++)
            refill(&victim->rows[i]);
}

static float scan(const void *logits, lk_dtype dtype, const uint32_t *shown, size_t n,
                  float *maxima)
{
    float best = REAL->scan(logits, dtype, shown, n, maxima);
    maybe_refill();
    return best;
}

static void mark(const void *logits, lk_dtype dtype, const int32_t *blocks, size_t n, float low,
                 uint64_t *marks)
{
    REAL->mark(logits, dtype, blocks, n, low, marks);
    maybe_refill();
}

static uint64_t weigh(const float *logits, size_t n, const lk_scale *scale, float *e)
{
    uint64_t sum = REAL->weigh(logits, n, scale, e);
    maybe_refill();
    return sum;
}

static size_t collect(const float *keys, const lk_items *items, float low, float high,
                      float *values, void *tags)
{
    maybe_refill();
    return REAL->collect(keys, items, low, high, values, tags);
}

const lk_kernels *__wrap_lk_active_kernels(void)
{
    static lk_kernels table;
    table = *REAL;
    table.scan = scan;
    table.mark = mark;
    table.weigh = weigh;
    table.collect = collect;
    return &table;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

TEST(whatever_a_row_does_during_a_call_the_ids_are_in_the_vocabulary)
{
    if (WITH_SINGLE_FILE)
        SKIP("the linker cannot wrap a call that stays within one file");
    for (size_t round = 0; round < scaled(60); round++) {
        choices = seeded_round(round);
        odds = rng_between(&choices, 4, 100);
        size_t vocab =
            round % 4 ? rng_between(&choices, 2049, 6000) : rng_between(&choices, 1, 300);
        tour *t = tour_create(rng_fork(&choices), vocab, false);
        t->rows_change = true;
        victim = t;
        tour_run(t);
        victim = NULL;
        tour_finish(t);
    }
}

int main(void)
{
    const struct CMUnitTest test =
        cmocka_unit_test(whatever_a_row_does_during_a_call_the_ids_are_in_the_vocabulary);
    return run_on_every_backend("refills", &test, 1);
}
