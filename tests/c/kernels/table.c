/* Every entry of the backends' kernel tables, against the scalar table. */
#include "c/kernels/trial.h"
#include "cpu/backend.h"

/* The source's logits, whatever they are. */
static float *any_floats(trial *t)
{
    return memcpy(trial_padded(t, t->n), t->source->values, t->n * sizeof(float));
}

/* Logits as they are after a scan: finite, or -inf. */
static float *ranked_logits(trial *t)
{
    float *logits = any_floats(t);
    for (size_t i = 0; i < t->n; i++)
        if (!isfinite(logits[i]) || !row_allows(&t->source->row, i))
            logits[i] = -INFINITY;
    return logits;
}

static float best_of(const float *logits, size_t n)
{
    float best = -FLT_MAX;
    for (size_t i = 0; i < n; i++)
        best = lk_max(best, logits[i]);
    return best;
}

static lk_scale scale_for(trial *t, const float *logits, float depth)
{
    return lk_scale_of(best_of(logits, t->n), trial_temperature(t), depth);
}

/* Values from 0 to 1, many of them halfway between two weights, or all of them 1. */
static float *any_e(trial *t)
{
    float *e = trial_padded(t, t->n);
    bool ones = rng_one_in(&t->r, 8);
    for (size_t i = 0; i < t->n; i++) {
        uint64_t bits = rng_u64(&t->r);
        uint32_t fraction = (uint32_t)(bits >> 41) & UINT32_MAX << (bits >> 8 & 0xff) % 24;
        e[i] = ones ? 1 : lk_from_bits((126 - (uint32_t)(bits & 0xff) % 48) << 23 | fraction);
    }
    return e;
}

/* A separate array, or the input itself. */
static float *output_for(trial *t, float *input)
{
    return rng_one_in(&t->r, 3) ? input : trial_padded(t, t->n);
}

/* A bitmap of exactly the row's length, or none. */
static const uint32_t *shown_in(trial *t, const lk_row *row)
{
    if (!row->allowed)
        return NULL;
    uint32_t *shown = trial_array(t, lk_words(t->n), sizeof *shown);
    bool runs = rng_one_in(&t->r, 3); /* whole groups shown or hidden take short cuts */
    for (size_t i = 0; i < lk_words(t->n); i++) {
        shown[i] = i < row->allowed_words ? row->allowed[i] : 0;
        if (runs && !rng_one_in(&t->r, 40))
            shown[i] = i / 32 % 2 ? 0 : UINT32_MAX;
    }
    return shown;
}

static lk_items items_of(trial *t, const float *values)
{
    lk_items items = {.values = values, .n = t->n};
    items.first = rng_one_in(&t->r, 2) ? 0 : (int32_t)rng_below(&t->r, LK_MAX_VOCAB - t->n);
    if (rng_one_in(&t->r, 2)) {
        int32_t *tags = trial_padded(t, t->n);
        for (size_t i = 0; i < t->n; i++)
            tags[i] = items.first + (int32_t)rng_below(&t->r, t->n);
        items.tags = tags;
    }
    return items;
}

static lk_rank rank_among(trial *t, const lk_items *items)
{
    float logit = trial_threshold(t);
    int32_t id = items->first + (int32_t)rng_below(&t->r, t->n + 1);
    return rng_one_in(&t->r, 4) ? lk_rank_through(logit) : (lk_rank){logit, id};
}

static void decode(trial *t)
{
    lk_row row = trial_row(t);
    float *out = trial_array(t, t->n, sizeof *out);
    t->kernels->decode(row.logits, row.dtype, shown_in(t, &row), t->n, out);
    RESULTS(out, t->n);
}

static void scan(trial *t)
{
    lk_row row = trial_row(t);
    size_t blocks = lk_div_up(t->n, LK_BLOCK);
    float *maxima = trial_padded(t, blocks);
    float best = t->kernels->scan(row.logits, row.dtype, shown_in(t, &row), t->n, maxima);
    bool saw_nan = isnan(best);
    RESULT(saw_nan);
    if (!saw_nan) {
        RESULT(best);
        RESULTS(maxima, blocks);
    }
}

static void mark(trial *t)
{
    lk_row row = trial_row(t);
    size_t n = t->n / LK_BLOCK;
    int32_t *blocks = trial_array(t, n, sizeof *blocks);
    uint64_t *marks = trial_array(t, n, sizeof *marks);
    for (size_t i = 0; i < n; i++)
        blocks[i] = (int32_t)(rng_one_in(&t->r, 2) ? i : rng_below(&t->r, n));
    t->kernels->mark(row.logits, row.dtype, blocks, n, trial_threshold(t), marks);
    RESULTS(marks, n);
}

static void fold(trial *t)
{
    if (t->n < LK_SLACK)
        return;
    float *values = any_floats(t);
    for (size_t i = 0; i < t->n; i++)
        values[i] = isnan(values[i]) ? -INFINITY : values[i] + 0.0f;
    size_t groups = LK_SLACK * rng_between(&t->r, 1, t->n / LK_SLACK);
    float *out = rng_one_in(&t->r, 3) ? values : trial_padded(t, groups);
    t->kernels->fold(values, t->n, groups, out);
    RESULTS(out, groups);
}

static void maximum(trial *t)
{
    float greatest = t->kernels->maximum(any_floats(t), t->n);
    RESULT(greatest);
}

static void fill(trial *t)
{
    float *out = trial_array(t, t->n, sizeof *out);
    t->kernels->fill(trial_threshold(t), t->n, out);
    RESULTS(out, t->n);
}

static void add_bias(trial *t)
{
    const float odd[] = {INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX, 0};
    float *logits = any_floats(t), *out = output_for(t, logits);
    float *bias = trial_array(t, t->n, sizeof *bias);
    for (size_t i = 0; i < t->n; i++)
        bias[i] = rng_one_in(&t->r, 3) ? RNG_PICK(&t->r, odd) : t->source->values[t->n - 1 - i];
    t->kernels->add_bias(logits, bias, t->n, out);
    RESULTS(out, t->n);
}

static void penalize(trial *t)
{
    float *logits = any_floats(t), *out = output_for(t, logits);
    const uint32_t *repeats = trial_counts(t, trial_padded(t, t->n), t->n);
    const uint32_t *counts = trial_counts(t, trial_padded(t, t->n), t->n);
    lk_penalties penalties = trial_penalties(t);
    t->kernels->penalize(logits, repeats, counts, t->n, &penalties, out);
    RESULTS(out, t->n);
}

static void trim(trial *t)
{
    float *logits = any_floats(t), *out = output_for(t, logits);
    lk_items items = items_of(t, logits);
    lk_rank first = rng_one_in(&t->r, 3) ? LK_RANK_TOP : rank_among(t, &items);
    lk_rank last = rng_one_in(&t->r, 5) ? LK_RANK_BOTTOM : rank_among(t, &items);
    t->kernels->trim(&items, first, last, out);
    RESULTS(out, t->n);
}

static void collect(trial *t)
{
    float *keys = any_floats(t), *input = rng_one_in(&t->r, 2) ? keys : any_e(t);
    lk_items items = items_of(t, input);
    float low = trial_threshold(t);
    float high = rng_one_in(&t->r, 2) ? INFINITY : trial_threshold(t);
    float *values = output_for(t, input);
    int32_t *tags = values == input && items.tags ? (int32_t *)items.tags : trial_padded(t, t->n);
    if (rng_one_in(&t->r, 4))
        tags = NULL;
    size_t found = t->kernels->collect(keys, &items, low, high, values, tags);
    RESULT(found);
    RESULTS(values, found);
    if (tags)
        RESULTS(tags, found);
}

static void count(trial *t)
{
    const float *keys = any_floats(t);
    size_t found = t->kernels->count(keys, t->n, trial_threshold(t));
    RESULT(found);
}

static void find(trial *t)
{
    const float *keys = any_floats(t);
    float low = trial_threshold(t);
    /* The best of several, or nearly every search would end in the first vector. */
    for (size_t tries = rng_below(&t->r, t->n + 1); tries; tries--)
        low = lk_max(low, trial_threshold(t));
    size_t index = t->kernels->find(keys, t->n, low);
    RESULT(index);
}

static void mass(trial *t)
{
    const float *keys = any_floats(t), *e = any_e(t);
    uint64_t sum = t->kernels->mass(keys, e, t->n, trial_threshold(t));
    RESULT(sum);
}

static void weigh(trial *t)
{
    float *logits = ranked_logits(t), *e = output_for(t, logits);
    lk_scale scale =
        scale_for(t, logits, rng_one_in(&t->r, 2) ? LK_DEPTH_WEIGHTS : LK_DEPTH_FLOATS);
    uint64_t sum = t->kernels->weigh(logits, t->n, &scale, e);
    RESULTS(e, t->n);
    RESULT(sum);
}

static void surprise(trial *t)
{
    float *logits = ranked_logits(t), *e = trial_padded(t, t->n);
    lk_scale scale = scale_for(t, logits, LK_DEPTH_WEIGHTS);
    lk_scalar_kernels.weigh(logits, t->n, &scale, e);
    uint64_t sum = t->kernels->surprise(logits, e, t->n, &scale);
    RESULT(sum);
}

static void rough(trial *t)
{
    const float *logits = ranked_logits(t);
    lk_scale scale = scale_for(t, logits, LK_DEPTH_WEIGHTS);
    float sums[] = {t->kernels->rough(logits, t->n, &scale, LK_STRAIGHT),
                    t->kernels->rough(logits, t->n, &scale, LK_BENT)};
    /* Unless lk_rough_holds a sum may be NaN, whose bits depend on the order of operands. */
    for (size_t i = 0; i < 2; i++)
        sums[i] = isnan(sums[i]) ? NAN : sums[i];
    RESULTS(sums, 2);
}

static void spread(trial *t)
{
    const float *logits = ranked_logits(t);
    double sums[2];
    t->kernels->spread(logits, t->n, trial_threshold(t), sums);
    RESULTS(sums, 2);
}

static void closeness(trial *t)
{
    float *logits = ranked_logits(t), *keys = output_for(t, logits);
    float best = best_of(logits, t->n);
    t->kernels->closeness(logits, t->n, best, lk_saturate(trial_threshold(t) - best), keys);
    RESULTS(keys, t->n);
}

static void quantize(trial *t)
{
    float *e = any_e(t), *out = output_for(t, e);
    t->kernels->quantize(e, t->n, out);
    RESULTS(out, t->n);
}

static void normalize(trial *t)
{
    float *e = any_e(t), *out = output_for(t, e);
    float least = t->n ? e[rng_below(&t->r, t->n)] : 0;
    t->kernels->normalize(e, t->n, least, (float)rng_unit(&t->r), out);
    RESULTS(out, t->n);
}

static void logprobs(trial *t)
{
    float *logits = ranked_logits(t), *out = output_for(t, logits);
    double log_total = rng_one_in(&t->r, 4) ? 0 : 15 * rng_unit(&t->r);
    t->kernels->logprobs(logits, t->n, best_of(logits, t->n), 1 / trial_temperature(t), log_total,
                         out);
    RESULTS(out, t->n);
}

static void sleef_exp(trial *t)
{
    float *values = any_floats(t), *out = output_for(t, values);
    lk_active_sleef()->exp(values, t->n, out);
    RESULTS(out, t->n);
}

static void sleef_log(trial *t)
{
    float *values = any_floats(t), *out = output_for(t, values);
    lk_active_sleef()->log(values, t->n, out);
    RESULTS(out, t->n);
}

static void sleef_quick_log(trial *t)
{
    float *values = any_floats(t), *out = output_for(t, values);
    lk_active_sleef()->quick_log(values, t->n, out);
    RESULTS(out, t->n);
}

/* Without a fused multiply-add, a backend reaches the exp's bits by other steps. They could differ
 * at one fraction in a billion, and LOGITKIT_TEST_SCALE=1000 tries each whose exp is not 1. */
TEST(the_exp_of_each_fraction_matches_scalar)
{
    const lk_scale unscaled = {.gain = 1, .clamp = -1, .factor = 1};
    const uint32_t least = lk_bits(0x1p-31f), most = lk_bits(0.5f);
    const uint32_t stride = (uint32_t)((most - least) / scaled(200000)) | 1;
    static float f[LK_CHUNK], got[LK_CHUNK], want[LK_CHUNK];
    f[0] = 0x1.5e153p-3f; /* the one at which it matters how a tie rounds */
    for (uint32_t bits = least; bits <= most;) {
        for (size_t i = 2; i < LK_CHUNK; i += 2, bits += stride) {
            f[i] = lk_from_bits(bits < most ? bits : most);
            f[i + 1] = -f[i];
        }
        lk_active_kernels()->weigh(f, LK_CHUNK, &unscaled, got);
        lk_scalar_kernels.weigh(f, LK_CHUNK, &unscaled, want);
        for (size_t i = 0; i < LK_CHUNK; i++)
            EXPECT(got[i] == want[i], "2^%a is %a, not %a", f[i], got[i], want[i]);
    }
}

/* The widest backend scans this many tokens at once, and then there is a tail. */
#define SCAN_SPAN (16 * LK_BLOCK + 83)

HOLD(decode_matches_scalar, .body = decode, .typed = true)
HOLD(scan_matches_scalar, .body = scan, .typed = true, .lane_span = SCAN_SPAN)
HOLD(mark_matches_scalar, .body = mark, .typed = true)
HOLD(fold_matches_scalar, .body = fold)
HOLD(maximum_matches_scalar, .body = maximum)
HOLD(fill_matches_scalar, .body = fill)
HOLD(add_bias_matches_scalar, .body = add_bias)
HOLD(penalize_matches_scalar, .body = penalize)
HOLD(trim_matches_scalar, .body = trim)
HOLD(collect_matches_scalar, .body = collect)
HOLD(count_matches_scalar, .body = count)
HOLD(find_matches_scalar, .body = find)
HOLD(mass_matches_scalar, .body = mass, .longest = LK_CHUNK)
HOLD(weigh_matches_scalar, .body = weigh, .longest = LK_CHUNK)
HOLD(surprise_matches_scalar, .body = surprise, .longest = LK_CHUNK)
HOLD(rough_matches_scalar, .body = rough)
HOLD(spread_matches_scalar, .body = spread)
HOLD(closeness_matches_scalar, .body = closeness)
HOLD(quantize_matches_scalar, .body = quantize)
HOLD(normalize_matches_scalar, .body = normalize)
HOLD(logprobs_matches_scalar, .body = logprobs)
HOLD(sleef_exp_matches_scalar, .body = sleef_exp)
HOLD(sleef_log_matches_scalar, .body = sleef_log)
HOLD(sleef_quick_log_matches_scalar, .body = sleef_quick_log)

static const struct CMUnitTest own[] = {
    cmocka_unit_test(decode_matches_scalar),   cmocka_unit_test(scan_matches_scalar),
    cmocka_unit_test(fold_matches_scalar),     cmocka_unit_test(penalize_matches_scalar),
    cmocka_unit_test(trim_matches_scalar),     cmocka_unit_test(collect_matches_scalar),
    cmocka_unit_test(count_matches_scalar),    cmocka_unit_test(find_matches_scalar),
    cmocka_unit_test(mass_matches_scalar),     cmocka_unit_test(weigh_matches_scalar),
    cmocka_unit_test(surprise_matches_scalar), cmocka_unit_test(rough_matches_scalar),
    cmocka_unit_test(spread_matches_scalar),   cmocka_unit_test(closeness_matches_scalar),
    cmocka_unit_test(quantize_matches_scalar), cmocka_unit_test(normalize_matches_scalar),
    cmocka_unit_test(logprobs_matches_scalar), cmocka_unit_test(mark_matches_scalar),
    cmocka_unit_test(maximum_matches_scalar),  cmocka_unit_test(fill_matches_scalar),
    cmocka_unit_test(add_bias_matches_scalar),
};

static const struct CMUnitTest sleef[] = {
    cmocka_unit_test(sleef_exp_matches_scalar),
    cmocka_unit_test(sleef_log_matches_scalar),
    cmocka_unit_test(sleef_quick_log_matches_scalar),
};

TEST(each_entry_of_the_tables_has_a_test)
{
    assert_int_equal(COUNT(own), offsetof(lk_kernels, emulates_fma) / sizeof(void (*)(void)));
    assert_int_equal(COUNT(sleef), sizeof(lk_sleef_kernels) / sizeof(void (*)(void)));
}

int main(void)
{
    const struct CMUnitTest complete = cmocka_unit_test(each_entry_of_the_tables_has_a_test);
    const struct CMUnitTest fractions = cmocka_unit_test(the_exp_of_each_fraction_matches_scalar);
    int status = run_once("tables", &complete, 1);
    status |= run_on_every_backend("kernel table", own, COUNT(own));
    status |= run_on_every_backend("exp", &fractions, 1);
    if (WITH_SLEEF)
        status |= run_on_every_backend("SLEEF table", sleef, COUNT(sleef));
    return status;
}
