#include "support/rows.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "support/floats.h"
#include "support/runner.h"

/* Logits are made in fixed point, so that no rounding mode or libm has a say. */
enum { UNIT = 1 << 20 };

/* Close to normal: the sum of four uniforms, scaled to the deviation. */
static int64_t bell(rng *r, int64_t deviation)
{
    uint64_t bits = rng_u64(r);
    int64_t sum = 0;
    for (int part = 0; part < 4; part++)
        sum += (int64_t)(bits >> (16 * part) & 0xffff) - 0x8000;
    return sum * deviation / 37837;
}

static int64_t uniform(rng *r, size_t units)
{
    return (int64_t)rng_below(r, units * UNIT);
}

/* What one row of a shape has in common. */
typedef struct {
    row_shape shape;
    size_t count, likely, block, stride;
    int64_t offset, spread;
} layout;

static int64_t fixed_logit(rng *r, const layout *l, size_t id)
{
    int64_t slope = 4 * l->spread * (int64_t)id / (int64_t)l->count;
    bool likely = rng_below(r, l->count) < l->likely;
    switch (l->shape) {
    case SHAPE_NARROW:
        return likely ? (int64_t)14 * UNIT + uniform(r, 8) : bell(r, l->spread / 2);
    case SHAPE_BROAD:
        return bell(r, UNIT + l->spread / 2);
    case SHAPE_FLAT:
        return bell(r, l->spread / 8);
    case SHAPE_ASCENDING:
        return slope;
    case SHAPE_DESCENDING:
        return -slope;
    case SHAPE_TWO_VALUES:
        return id % l->stride == 1 || likely ? l->spread : 0;
    case SHAPE_FEW_VALUES:
        return bell(r, 2) * (l->spread / 2);
    case SHAPE_ONE_BLOCK:
        return id >= l->block && id < l->block + 4 * l->likely ? (int64_t)9 * UNIT + uniform(r, 3)
                                                               : bell(r, UNIT);
    case SHAPE_STRIDED:
        return (id % l->stride == l->block % l->stride ? 2 * l->spread : 0) + bell(r, UNIT / 2);
    case SHAPE_FAR_TAIL:
        return likely || id == l->block ? -uniform(r, 4) : (int64_t)-95 * UNIT;
    case SHAPE_ZEROS:
        return likely || rng_one_in(r, 8) ? bell(r, l->spread / 2) : 0;
    case SHAPE_VALLEYS:
        return -llabs((int64_t)(16 * id % (2 * l->count)) - (int64_t)l->count) * l->spread /
               (int64_t)l->count;
    default:
        return 0;
    }
}

static float huge_logit(rng *r)
{
    uint32_t bits = rng_u32(r);
    uint32_t exponent = (uint32_t)rng_between(r, 120, 254);
    float magnitude =
        rng_one_in(r, 50) ? FLT_MAX : float_from_bits(exponent << 23 | (bits & 0x7fffff));
    return bits >> 31 ? -magnitude : magnitude;
}

void fill_logits(rng *r, row_shape shape, float *logits, size_t count)
{
    static const int64_t offsets[] = {0, 0, 0, 12, -7, -110, 1000};
    if (count == 0)
        return;
    layout l = {.shape = shape, .count = count};
    l.likely = (size_t)1 << rng_below(r, 6);
    l.block = rng_below(r, count);
    l.stride = (size_t)2 << rng_below(r, 9);
    l.spread = UNIT / 2 + uniform(r, 5);
    l.offset = shape == SHAPE_ZEROS ? 0 : RNG_PICK(r, offsets) * UNIT;
    for (size_t id = 0; id < count; id++) {
        logits[id] =
            shape == SHAPE_HUGE ? huge_logit(r) : (float)(l.offset + fixed_logit(r, &l, id)) / UNIT;
        if (logits[id] == 0 && rng_one_in(r, 2))
            logits[id] = -0.0F;
    }
}

void row_set_bits(test_row *t, size_t id, uint32_t bits)
{
    if (t->row.dtype == LK_F32) {
        t->values[id] = ((float *)t->storage)[id] = float_from_bits(bits);
        return;
    }
    uint16_t half = ((uint16_t *)t->storage)[id] = (uint16_t)bits;
    t->values[id] = t->row.dtype == LK_F16 ? float_from_f16(half) : float_from_bf16(half);
}

void row_set(test_row *t, size_t id, float logit)
{
    if (t->row.dtype == LK_F32)
        row_set_bits(t, id, float_bits(logit));
    else
        row_set_bits(t, id,
                     t->row.dtype == LK_F16 ? f16_from_float(logit) : bf16_from_float(logit));
}

test_row row_from(const float *logits, size_t count, lk_dtype dtype)
{
    test_row t = {.values = allocate(count, sizeof(float)),
                  .storage = allocate(count, dtype == LK_F32 ? 4 : 2)};
    t.row = (lk_row){.logits = t.storage, .count = count, .dtype = dtype};
    for (size_t id = 0; id < count; id++)
        row_set(&t, id, logits[id]);
    return t;
}

test_row row_shaped(rng *r, row_shape shape, size_t count, lk_dtype dtype)
{
    float *logits = allocate(count, sizeof *logits);
    fill_logits(r, shape, logits, count);
    test_row t = row_from(logits, count, dtype);
    free(logits);
    return t;
}

void row_free(test_row *t)
{
    free(t->values);
    free(t->storage);
    free(t->mask);
}

void row_mask_fill(test_row *t, size_t words, uint32_t word)
{
    free(t->mask);
    t->mask = allocate(words, sizeof *t->mask);
    for (size_t i = 0; i < words; i++)
        t->mask[i] = word;
    t->row.allowed = t->mask;
    t->row.allowed_words = words;
}

static uint32_t mask_word(rng *r, size_t style, size_t words)
{
    uint32_t one_bit = 1U << rng_below(r, 32);
    switch (style) {
    case 0:
        return rng_u32(r);
    case 1:
        return ~one_bit;
    case 2:
        return one_bit;
    case 3:
        return rng_one_in(r, 3) ? UINT32_MAX : 0;
    default:
        return rng_below(r, words) < 4 ? one_bit : 0;
    }
}

void row_mask_randomly(rng *r, test_row *t)
{
    size_t words = t->row.count ? (t->row.count + 31) / 32 : 1;
    if (rng_one_in(r, 4))
        words = rng_between(r, 1, words + 2);
    size_t style = rng_below(r, 5);
    rng bulk = rng_fork(r);
    row_mask_fill(t, words, 0);
    for (size_t i = 0; i < words; i++)
        t->mask[i] = mask_word(&bulk, style, words);
}

bool row_allows(const lk_row *row, size_t id)
{
    return !row->allowed || (id / 32 < row->allowed_words && row->allowed[id / 32] >> id % 32 & 1);
}

/* Puts `logit` in a few places, or in most. */
static void scatter(rng *r, test_row *t, float logit)
{
    size_t places = rng_one_in(r, 3) ? rng_below(r, 3 * t->row.count) : rng_between(r, 1, 4);
    rng bulk = rng_fork(r);
    for (size_t i = 0; i < places; i++)
        row_set(t, rng_below(&bulk, t->row.count), logit);
}

test_row row_random(rng *r, size_t count)
{
    static const lk_dtype dtypes[] = {LK_F32, LK_F32, LK_F16, LK_BF16};
    /* The shapes of real models come up most. */
    size_t shape = rng_below(r, rng_one_in(r, 3) ? SHAPE_FLAT + 1 : SHAPE_COUNT);
    lk_dtype dtype = RNG_PICK(r, dtypes);
    rng bulk = rng_fork(r);
    test_row t = row_shaped(&bulk, (row_shape)shape, count, dtype);
    if (rng_one_in(r, 4))
        row_mask_randomly(r, &t);
    if (count && rng_one_in(r, 5))
        scatter(r, &t, -INFINITY);
    if (count && rng_one_in(r, 25))
        scatter(r, &t, INFINITY);
    if (count && rng_one_in(r, 20))
        scatter(r, &t, NAN);
    return t;
}

void row_scribble(rng *r, test_row *t)
{
    for (size_t runs = t->row.count ? rng_below(r, 32) : 0; runs > 0; runs--) {
        size_t id = rng_below(r, t->row.count);
        size_t end = id + (rng_one_in(r, 8) ? rng_below(r, t->row.count - id) : 0);
        uint32_t bits = rng_u32(r);
        for (; id <= end; id++)
            row_set_bits(t, id, bits);
    }
}
