/* Measures how often bounds fail, at risks large enough to see it. Each round has its own index
 * seed, over which the risk is taken. The tests set the margin themselves, and so can cut it. */
#include <stdlib.h>
#include <string.h>

#include "c/head/toy.h"
#include "cpu/backend.h"
#include "head/query.h"

enum { VOCAB = 2 * LK_PANEL, WIDTH = 192, LINES = WIDTH / 6, SEEDS = 24, STATES = 16 };

typedef struct {
    float first[VOCAB], tightened[VOCAB], logits[VOCAB];
} screened;

static void screen(const lk_head *head, const float *state, lk_allowance allowance, screened *out)
{
    double remainder[WIDTH + LK_CODE_PADDING] = {0}, spare[WIDTH];
    float entries[32 * LINES], along[LK_MAX_DIRECTIONS], sums[VOCAB];
    uint8_t tables[32 * LINES];
    int8_t rounded[WIDTH];
    int32_t ids[VOCAB];
    for (int32_t i = 0; i < VOCAB; i++)
        ids[i] = i;
    const lk_prepare_request request = {state, allowance, 0, remainder, spare, entries};
    lk_prepared_state prepared = {head->header.shape, .along = along,           .tables = tables,
                                  .rounded = rounded, .bounds = out->tightened, .sums = sums};
    assert_true(prepared.shape.lines <= LINES && lk_prepare_state(head, &request, &prepared));

    const lk_head_kernels *kernels = lk_active_head();
    kernels->screen(&(const lk_prepared_state *){&prepared}, 1,
                    head->bytes + head->header.layout.panels, 0, VOCAB / LK_PANEL);
    memcpy(out->first, out->tightened, sizeof out->first);
    kernels->tighten(&prepared, head->bytes + head->header.layout.records, ids, VOCAB);

    lk_head_query *query = query_of(head);
    OK(lk_head_logits(query, state, out->logits));
    lk_head_query_destroy(query);
}

/* Noise; or, as the hardest case for a rotation, rows and states that lie along single axes. */
static void draw(rng *r, bool axes, float *vectors, size_t count)
{
    for (size_t i = 0; i < count * WIDTH; i++)
        vectors[i] = axes ? 0 : toy_noise(r);
    for (size_t i = 0; axes && i < count; i++)
        vectors[i * WIDTH + rng_below(r, WIDTH)] = 1;
}

static lk_head *head_of(toy *t, size_t code, uint64_t seed)
{
    t->weights.bias = NULL;
    return toy_head_in_code(t, 0, code, seed);
}

TEST(a_bound_fails_no_more_often_than_allowed_and_not_far_less)
{
    const double chance = 0.005, pairs = SEEDS * STATES * VOCAB;
    for (size_t round = 0; round < 2 * LK_CODES_WITH_RISK; round++) {
        const bool axes = round % 2;
        rng r = rng_seeded(1);
        toy *t = toy_create(&r, VOCAB, WIDTH);
        draw(&r, axes, t->values, VOCAB);
        draw(&r, axes, t->samples, STATES);
        double first = 0, either = 0;
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            lk_head *head = head_of(t, round / 2, seed);
            for (size_t i = 0; i < STATES; i++) {
                screened s;
                screen(head, t->samples + i * WIDTH, lk_allowance_for(chance, WIDTH), &s);
                for (size_t id = 0; id < VOCAB; id++) {
                    first += s.logits[id] > s.first[id];
                    either += s.logits[id] > s.tightened[id];
                }
            }
            lk_head_destroy(head);
        }
        print_message("allowed %g; first bound %g; either %g\n", chance, first / pairs,
                      either / pairs);
        assert_true(first / pairs < chance && first / pairs > chance / 5);
        assert_true(either / pairs < 2 * chance && either > 1.3 * first);
        toy_destroy(t);
    }
}

/* Whether one of the best k tokens has a bound under the logit of the next, so is never scored. */
static bool misses(const screened *s, size_t k)
{
    for (size_t id = 0; id < VOCAB; id++) {
        size_t above_logit = 0, above_bound = 0;
        for (size_t other = 0; other < VOCAB; other++) {
            above_logit += s->logits[other] > s->logits[id];
            above_bound += other != id && s->logits[other] > s->tightened[id];
        }
        if (above_logit < k && above_bound >= k)
            return true;
    }
    return false;
}

TEST(misses_stay_under_the_risk_and_pass_it_once_the_margin_is_cut)
{
    enum { K = 8 };
    const struct {
        double risk, share_of_margin, least, most;
    } cases[] = {
        {LK_HEAD_RISK, 1, 0, 0}, {0.9, 1, 0.01, 0.9}, {0.1, 1, 0, 0.1}, {0.1, 0.3, 0.1, 1}};
    rng r = rng_seeded(2);
    toy *t = toy_create(&r, VOCAB, WIDTH);
    draw(&r, false, t->values, VOCAB);
    draw(&r, false, t->samples, STATES);
    double rates[COUNT(cases)] = {0};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        lk_head *head = head_of(t, seed % LK_CODES_WITH_RISK, seed);
        for (size_t c = 0; c < COUNT(cases); c++) {
            lk_allowance allowance = lk_allowance_for(cases[c].risk / (2 * K), WIDTH);
            allowance.cosine *= cases[c].share_of_margin;
            for (size_t i = 0; i < STATES / 2; i++) {
                screened s;
                screen(head, t->samples + i * WIDTH, allowance, &s);
                rates[c] += misses(&s, K) * 2.0 / (SEEDS * STATES);
            }
        }
        lk_head_destroy(head);
    }
    for (size_t c = 0; c < COUNT(cases); c++) {
        print_message("risk %g, %g of the margin: %g of steps miss\n", cases[c].risk,
                      cases[c].share_of_margin, rates[c]);
        assert_true(rates[c] >= cases[c].least && rates[c] <= cases[c].most);
    }
    toy_destroy(t);
}

/* No test can see a chance of 1e-11, so this holds the formula against the density's integral. */
TEST(the_cosine_is_passed_a_little_less_often_than_asked)
{
    enum { SLICES = 20000 };
    const size_t widths[] = {64, 576, 4096};
    for (size_t i = 0; i < 3 * COUNT(widths); i++) {
        const size_t width = widths[i / 3];
        const double chance = pow(1e-5, 1 + (double)(i % 3)), n = (double)width - 1;
        const double cosine = lk_allowance_for(chance, width).cosine;
        double all = 0, past = 0;
        for (int slice = 0; slice < SLICES; slice++) {
            const double share = (slice + 0.5) / SLICES, t = cosine + (1 - cosine) * share;
            all += 2 * pow(1 - share * share, (n - 3) / 2);
            past += (1 - cosine) * pow(1 - t * t, (n - 3) / 2);
        }
        EXPECT_NEAR(past / all / chance, 0.72, 0.03); /* a quarter is for rounding errors */
    }
    assert_true(lk_allowance_for(0, 576).cosine == 1 && isinf(lk_allowance_for(0, 576).decay));
}

/* ---- Margins too small, or chances too rare, for any state to show ---- */

typedef struct {
    toy *toy;
    lk_head *head;
    lk_head_query *query; /* screened, for a top-k of 40 */
    const lk_code *code;
} fixture;

static fixture prepare(size_t code)
{
    rng r = seeded_round(code);
    fixture p = {.toy = toy_create(&r, VOCAB, WIDTH)};
    draw(&r, false, p.toy->values, VOCAB);
    p.head = head_of(p.toy, code, rng_u64(&r));
    p.query = query_of(p.head);
    p.code = lk_code_for(p.head->header.risk, p.head->header.code);
    lk_lazy_row *lazy = lazy_row_of(p.query, p.toy->values);
    assert_non_null(lazy->bounds(lazy, 40));
    return p;
}

static void discard(fixture *p)
{
    lk_head_query_destroy(p->query);
    lk_head_destroy(p->head);
    toy_destroy(p->toy);
}

/* The codes and the signs that lose the most to the state's rounding still get a true sum. */
TEST(a_proof_covers_the_worst_rounding_of_the_state)
{
    fixture p = prepare(TOY_PROOF);
    const lk_prepared_state *prepared = &p.query->prepared;
    const double *x = p.query->request.remainder;
    double lost = 0;
    for (size_t i = 0; i < 2 * prepared->shape.lines; i++) {
        double worst = -INFINITY;
        for (size_t point = 0; point < 16; point++) {
            double exact = 0;
            for (size_t j = 0; j < p.code->group; j++)
                exact += p.code->points[j][point] * x[i * p.code->group + j];
            worst = fmax(worst, exact - (double)prepared->of_tables.step *
                                            prepared->tables[16 * i + point]);
        }
        lost += worst;
    }
    assert_true(((1 << p.code->planes) - 1) * lost <= prepared->of_tables.base);

    lost = 0;
    for (size_t j = 0; j < WIDTH; j++)
        lost += fmax(-x[j], x[j] - (double)prepared->of_rounded.step *
                                       prepared->rounded[lk_place_in_word(j)]);
    assert_true(lost <= prepared->of_rounded.base);
    discard(&p);
}

/* docs/internals/lm-head-index.md, "Rounding the state": the room is at least λ·m·s²/8, for a λ
 * that is enough for every token. A token's λ is the cosine's decay, over what a cosine of 1 is in
 * its sum. */
TEST(a_risk_leaves_hoeffdings_room_for_each_token)
{
    for (size_t code = 0; code < LK_CODES_WITH_RISK; code++) {
        fixture p = prepare(code);
        const lk_prepared_state *prepared = &p.query->prepared;
        const lk_allowance allowance = lk_allowance_for(LK_HEAD_RISK / (2 * 40), WIDTH);
        const double *x = p.query->request.remainder, length = sqrt(lk_dot(x, x, WIDTH));
        assert_true(prepared->margin >= allowance.cosine * length);

        double least = INFINITY; /* of a token's error over its factor, tightened or not */
        for (size_t id = 0; id < VOCAB; id++) {
            const uint8_t *panel = p.head->bytes + p.head->header.layout.panels +
                                   id / LK_PANEL * lk_panel_size(&prepared->shape);
            const uint8_t *record = p.head->bytes + p.head->header.layout.records +
                                    id * lk_record_size(&prepared->shape);
            const double error = lk_get_bf16(panel + LK_PANEL_ERRORS + 2 * (id % LK_PANEL));
            const double factor = lk_get_f32(panel + LK_PANEL_FACTORS + 4 * (id % LK_PANEL));
            least = fmin(fmin(least, error / factor),
                         (error + lk_get_f32(record + LK_RECORD_ERROR)) /
                             (factor + lk_get_f32(record + LK_RECORD_GAIN)));
        }
        assert_true(least >= 0.9999 * p.code->least_error * sqrt(WIDTH));
        const double terms = 2 * (double)prepared->shape.lines, step = prepared->of_tables.step;
        const double room = prepared->of_tables.base + 127 * step * terms;
        assert_true(room >= allowance.decay / (least * length) * terms * step * step / 8);
        discard(&p);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bound_fails_no_more_often_than_allowed_and_not_far_less),
        cmocka_unit_test(misses_stay_under_the_risk_and_pass_it_once_the_margin_is_cut),
        cmocka_unit_test(the_cosine_is_passed_a_little_less_often_than_asked),
        cmocka_unit_test(a_proof_covers_the_worst_rounding_of_the_state),
        cmocka_unit_test(a_risk_leaves_hoeffdings_room_for_each_token),
    };
    return run_once("head risk", tests, COUNT(tests));
}
