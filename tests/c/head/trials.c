#include "c/head/trials.h"

#include <stdlib.h>
#include <string.h>

enum { COMPARED_SURVIVORS = 256 };

static void choose_first_cut(rng *r, twin *t)
{
    const double counts[] = {1, 2, 5, 20, 40, 40, 50, 100, 200, 1000},
                 shares[] = {0.01, 0.05, 0.2, 1};
    const size_t kind = rng_below(r, 8);
    const lk_stage first = kind == 0  ? LK_STAGE_TEMPERATURE
                           : kind < 3 ? LK_STAGE_MIN_P
                                      : LK_STAGE_TOP_K;
    twin_set(t, LK_MIROSTAT, 0);
    twin_set(t, LK_TOP_P_JOINT, 0);
    twin_set_order(t, &first, 1);
    if (first == LK_STAGE_TEMPERATURE) {
        twin_set(t, LK_DYNATEMP_RANGE, 0);
        twin_set(t, LK_TEMPERATURE, 0);
    } else if (first == LK_STAGE_MIN_P) {
        twin_set(t, LK_MIN_P, RNG_PICK(r, shares));
    } else {
        twin_set(t, LK_TOP_K, RNG_PICK(r, counts));
    }
}

/* Settings that only a bound on the weight of all other tokens can settle. */
static void choose_cut_by_weight(rng *r, twin *t)
{
    const double temperatures[] = {0.1, 0.3, 0.6, 0.7}, shares[] = {0.5, 0.9, 0.95, 1, 1};
    if (rng_one_in(r, 2))
        twin_preset(t, "llama.cpp");
    twin_set(t, LK_TEMPERATURE, RNG_PICK(r, temperatures));
    twin_set(t, LK_TOP_P, RNG_PICK(r, shares));
    twin_set(t, LK_TOP_K, rng_one_in(r, 4) ? 1000 : 0);
    twin_set(t, LK_MIN_P, rng_one_in(r, 2) ? 0.05 : 0);
    twin_set(t, LK_EPSILON_CUTOFF, rng_one_in(r, 6) ? 0.003 : 0);
    twin_set(t, LK_MIN_KEEP, rng_one_in(r, 6) ? 5 : 1);
}

/* As a grammar does inside a number or a name. */
static void allow_few(rng *r, test_row *whole)
{
    const size_t vocab = whole->row.count;
    row_mask_fill(whole, (vocab + 31) / 32, 0);
    for (size_t n = rng_between(r, 1, 200); n > 0; n--) {
        const size_t id = rng_below(r, vocab);
        whole->mask[id / 32] |= 1U << id % 32;
    }
}

/* As a grammar does that forbids what the model wants most. */
static void forbid_the_best(test_row *whole)
{
    const size_t vocab = whole->row.count;
    float best = whole->values[0];
    for (size_t id = 0; id < vocab; id++)
        best = whole->values[id] > best ? whole->values[id] : best;
    row_mask_fill(whole, (vocab + 31) / 32, UINT32_MAX);
    for (size_t id = 0; id < vocab; id++)
        if (whole->values[id] > best - 6)
            whole->mask[id / 32] &= ~(1U << id % 32);
}

void choose_trial(rng *r, twin *t, const palette *p, test_row *whole)
{
    twin_reset(t);
    if (rng_one_in(r, 4)) {
        choose_cut_by_weight(r, t);
    } else {
        choose_stages(r, t);
        if (!rng_one_in(r, 32))
            choose_first_cut(r, t);
    }
    if (!rng_one_in(r, 4))
        choose_edits(r, t, p);
    const size_t mask = rng_below(r, 9);
    if (mask == 8) {
        allow_few(r, whole);
    } else if (mask == 0) {
        forbid_the_best(whole);
    } else if (mask < 3) {
        row_mask_randomly(r, whole);
    } else {
        whole->row.allowed = NULL;
        whole->row.allowed_words = 0;
    }
}

typedef struct {
    lk_status status;
    int32_t token, ids[COMPARED_SURVIVORS];
    float probs[COMPARED_SURVIVORS];
    size_t count;
} result;

static void run(const twin *t, const lk_row *row, lk_workspace *ws, double u, result *out)
{
    memset(out, 0, sizeof *out);
    out->status = lk_sample_at(t->sampler, row, ws, u, &out->token);
    EXPECT_STATUS(
        lk_survivors(t->sampler, row, ws, out->ids, out->probs, COMPARED_SURVIVORS, &out->count),
        out->status);
}

void expect_same_step(const twin *t, lk_row row, const test_row *whole, lk_workspace *ws, double u)
{
    row.allowed = whole->row.allowed;
    row.allowed_words = whole->row.allowed_words;
    result got, want;
    run(t, &row, ws, u, &got);
    run(t, &whole->row, ws, u, &want);
    if (memcmp((const char *)&got, (const char *)&want, sizeof got) != 0) {
        twin_describe(t);
        FAIL("status %d, token %d of %zu survivors; the whole row gives %d, %d of %zu", got.status,
             got.token, got.count, want.status, want.token, want.count);
    }
}
