#include "c/kernels/trial.h"

#include <inttypes.h>
#include <stdio.h>

#include "c/kernels/guarded.h"
#include "cpu/backend.h"

enum { LONGEST_SHORT = 300, LANE_SPAN = 64 + 19 };

static const char *const dtype_names[] = {"f32", "f16", "bf16"};

/* The scalar run writes its results here, and the other run checks them off. */
static struct {
    uint8_t bytes[1 << 21];
    size_t at;
    bool writing;
    const trial *under_way;
} ledger;

static const char *described(const trial *t)
{
    static char text[128];
    (void)snprintf(text, sizeof text, "%zu %s logits%s at offset %td", t->n,
                   dtype_names[t->source->row.dtype], t->source->mask ? " with a bitmask" : "",
                   (ptrdiff_t)t->offset);
    return text;
}

static uint64_t item_bits(const uint8_t *items, size_t i, size_t size)
{
    uint64_t bits = 0;
    memcpy(&bits, items + i * size, size);
    return bits;
}

void result_array(const char *name, const void *items, size_t count, size_t size)
{
    uint8_t *wanted = ledger.bytes + ledger.at;
    ledger.at += count * size;
    EXPECT(ledger.at <= sizeof ledger.bytes, "%s does not fit the ledger", name);
    if (ledger.writing)
        memcpy(wanted, items, count * size);
    if (memcmp(wanted, items, count * size) == 0)
        return;
    size_t i = 0;
    while (item_bits(items, i, size) == item_bits(wanted, i, size))
        i++;
    FAIL("%s: %s[%zu] is %#" PRIx64 ", and scalar gives %#" PRIx64, described(ledger.under_way),
         name, i, item_bits(items, i, size), item_bits(wanted, i, size));
}

static size_t any_offset(rng *r, size_t size)
{
    size_t offset = rng_one_in(r, 3) ? 0 : size * rng_below(r, GUARDED_ALIGNMENT / size);
    return rng_one_in(r, 2) ? AT_LAST_BYTE : offset;
}

void *trial_array(trial *t, size_t count, size_t size)
{
    size_t offset = t->arrays++ ? any_offset(&t->r, size) : t->offset;
    return guarded_array(count * size, offset, t->junk);
}

void *trial_padded(trial *t, size_t count)
{
    return trial_array(t, lk_div_up(count, LK_SLACK) * LK_SLACK, sizeof(float));
}

static void *copied(trial *t, const void *items, size_t count, size_t size)
{
    return memcpy(trial_array(t, count, size), items, count * size);
}

lk_row trial_row(trial *t)
{
    lk_row row = t->source->row;
    row.logits = copied(t, row.logits, t->n, lk_dtype_size(row.dtype));
    if (row.allowed)
        row.allowed = copied(t, row.allowed, row.allowed_words, sizeof *row.allowed);
    return row;
}

float trial_threshold(trial *t)
{
    float logit = t->n ? t->source->values[rng_below(&t->r, t->n)] : 0;
    if (!isfinite(logit))
        return logit > 0 ? FLT_MAX : -FLT_MAX;
    return rng_one_in(&t->r, 4) ? nextafterf(logit, FLT_MAX) : logit;
}

lk_penalties trial_penalties(trial *t)
{
    static const float repetitions[] = {1, 1.1f, 1.3f, 0.7f, 3, FLT_MIN, FLT_MAX};
    static const float amounts[] = {0, -0.0f, 0.1f, 0.7f, -1.9f, 1e30f, FLT_MAX, -FLT_MAX};
    lk_penalties penalties;
    penalties.repetition = RNG_PICK(&t->r, repetitions);
    penalties.frequency = RNG_PICK(&t->r, amounts);
    penalties.presence = RNG_PICK(&t->r, amounts);
    return penalties;
}

uint32_t *trial_counts(trial *t, uint32_t *counts, size_t n)
{
    static const uint32_t masks[] = {0, 0, 0, 1, 3, 0xff, 0x3ffffff, UINT32_MAX};
    for (size_t i = 0; i < n; i++) {
        uint64_t bits = rng_u64(&t->r);
        counts[i] = (uint32_t)(bits >> 32) & masks[bits % COUNT(masks)];
    }
    return counts;
}

double trial_temperature(trial *t)
{
    static const double extremes[] = {1, 1e-4, 1e-39, 1e-300, 1e6};
    return rng_one_in(&t->r, 3) ? RNG_PICK(&t->r, extremes) : 0.1 + 2 * rng_unit(&t->r);
}

/* Returns the size of the results. */
static size_t run_on(const char *backend, const subject *kernel, trial t)
{
    OK(lk_backend_select(backend));
    t.kernels = lk_active_kernels();
    ledger.at = 0;
    ledger.under_way = &t;
    kernel->body(&t);
    ledger.under_way = NULL;
    EXPECT(guarded_release(), "%s: %s wrote outside an array", described(&t), backend);
    return ledger.at;
}

static void compare(const subject *kernel, rng *r, const test_row *source, size_t offset)
{
    /* As floats: NaN, a value above any logit, a plausible e, and 0. */
    static const uint8_t junks[] = {0xff, 0x7f, 0x3e, 0};
    const char *backend = lk_backend();
    trial t = {.n = source->row.count, .source = source, .offset = offset, .junk = 0xc2};
    t.r = rng_fork(r);
    ledger.writing = true;
    size_t wanted = run_on("scalar", kernel, t);
    t.junk = RNG_PICK(r, junks);
    ledger.writing = false;
    EXPECT(run_on(backend, kernel, t) == wanted, "%s: other results than scalar's", described(&t));
}

static void compare_on_new_row(const subject *kernel, rng *r, size_t n, lk_dtype dtype,
                               size_t offset)
{
    static const float oddities[] = {-INFINITY, -INFINITY, INFINITY, NAN};
    test_row source = row_shaped(r, (row_shape)rng_below(r, SHAPE_COUNT), n, dtype);
    if (rng_one_in(r, 3))
        row_mask_randomly(r, &source);
    if (n && rng_one_in(r, 3)) {
        float oddity = RNG_PICK(r, oddities);
        for (size_t left = rng_one_in(r, 3) ? 3 * n : 2; left; left--)
            row_set(&source, rng_below(r, n), oddity);
    }
    compare(kernel, r, &source, offset);
    row_free(&source);
}

/* A shortened run leaves out some misalignments of each length, and never a guard. */
static void every_length(const subject *kernel, rng *r, lk_dtype dtype)
{
    size_t size = lk_dtype_size(dtype), misalignments = GUARDED_ALIGNMENT / size - 1;
    for (size_t n = 0; n <= LONGEST_SHORT; n++) {
        compare_on_new_row(kernel, r, n, dtype, 0);
        compare_on_new_row(kernel, r, n, dtype, AT_LAST_BYTE);
        for (size_t i = 0; i < scaled(misalignments); i++)
            compare_on_new_row(kernel, r, n, dtype, size * (1 + (n + i) % misalignments));
    }
}

static void large_lengths(const subject *kernel, rng *r, lk_dtype dtype)
{
    static const size_t lengths[] = {511,  513,  1023, 1024,  1025,
                                     2047, 2048, 4099, 32003, LONGEST_TRIAL};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        size_t n = kernel->longest ? lk_least(lengths[i], kernel->longest) : lengths[i];
        for (size_t round = 0; round < scaled(2 + 30000 / lengths[i]); round++)
            compare_on_new_row(kernel, r, n, dtype, any_offset(r, lk_dtype_size(dtype)));
    }
}

static void every_lane(const subject *kernel, rng *r, lk_dtype dtype)
{
    /* By type: a quiet and a negative signalling NaN, both infinities, a new best, -0, a subnormal.
     */
    static const uint32_t oddities[][7] = {
        [LK_F32] = {0x7fc00000, 0xff800001, 0x7f800000, 0xff800000, 0x47000000, 0x80000000, 1},
        [LK_F16] = {0x7e00, 0xfc01, 0x7c00, 0xfc00, 0x7800, 0x8000, 1},
        [LK_BF16] = {0x7fc0, 0xff81, 0x7f80, 0xff80, 0x4700, 0x8000, 1},
    };
    size_t n = kernel->lane_span ? kernel->lane_span : LANE_SPAN;
    size_t kinds = kernel->lane_span ? lk_least(scaled(7), 7) : 7;
    test_row source = row_shaped(r, SHAPE_FEW_VALUES, n, dtype);
    for (int masked = 0; masked < 2; masked++) {
        for (size_t id = 0; id < n; id++) {
            float ordinary = source.values[id];
            for (size_t kind = 0; kind < kinds; kind++) {
                row_set_bits(&source, id, oddities[dtype][kind]);
                compare(kernel, r, &source, AT_LAST_BYTE);
            }
            row_set(&source, id, ordinary);
        }
        row_mask_fill(&source, lk_words(n), 0xb6db6db6);
    }
    row_free(&source);
}

void hold_against_scalar(subject kernel)
{
    rng r = seeded_round(0);
    guarded_release(); /* a test that failed may have left arrays behind */
    for (lk_dtype dtype = LK_F32; dtype <= (kernel.typed ? LK_BF16 : LK_F32); dtype++) {
        every_length(&kernel, &r, dtype);
        large_lengths(&kernel, &r, dtype);
        every_lane(&kernel, &r, dtype);
    }
}
