/* The cuts are exact: a full sort with the same integer weights gives the very same survivors, and
 * the very same draw. Each threshold is put on a token's boundary, or just beside it. */
#include <stdlib.h>

#include "base/exp.h"
#include "support/rows.h"
#include "support/runner.h"

#define LENIENCY (1 - 0x1p-20)
#define ANY_STAGES LK_STAGE_TEMPERATURE
#define U_STEPS ((uint64_t)1 << 53) /* the values of u that the draw tells apart */

typedef struct {
    float key; /* the logit, or typical's closeness */
    int32_t id;
    uint64_t weight;
} token;

/* One step, done by sorting. The survivors are ranking[first] to ranking[end - 1]. */
typedef struct {
    rng *r;
    lk_sampler *sampler; /* gets each value that is chosen */
    token *ranking;      /* all tokens that are not banned */
    size_t count, first, end, min_keep;
    double temperature;
} model;

static int by_rank(const void *a, const void *b)
{
    const token *x = a;
    const token *y = b;
    return x->key != y->key ? (x->key < y->key) - (x->key > y->key) : x->id - y->id;
}

static lk_scale scale_from(const model *m, size_t best)
{
    return lk_scale_of(m->ranking[best].key, m->temperature, LK_DEPTH_WEIGHTS);
}

/* Weighs a stretch of the ranking against its own best token, and returns the total. */
static uint64_t weigh(const model *m, size_t first, size_t end)
{
    lk_scale scale = scale_from(m, first);
    uint64_t total = 0;
    for (size_t i = first; i < end; i++)
        total += m->ranking[i].weight = lk_weight_of(&scale, m->ranking[i].key);
    return total;
}

/* ---- Choosing boundaries ---- */

/* An index below n: as likely among the first ten as among the next thousand. */
static size_t any_depth(rng *r, size_t n)
{
    size_t bound = (size_t)2 << rng_below(r, 18);
    return rng_below(r, bound < n ? bound : n);
}

static uint64_t goal_of(double p, uint64_t total)
{
    return (uint64_t)fmax(1, ceil(p * LENIENCY * (double)total));
}

/* The number of leading tokens that reach a goal, or all n. */
static size_t reaching(const token *tokens, size_t n, uint64_t goal)
{
    size_t taken = 0;
    for (uint64_t sum = 0; taken < n && sum < goal; taken++)
        sum += tokens[taken].weight;
    return taken;
}

/* A p below 1: a usual one, or one at which some leading tokens just do, or just do not, suffice.
 */
static double choose_share(rng *r, const token *tokens, size_t n, uint64_t total)
{
    static const double usual[] = {0, 0.1, 0.5, 0.8, 0.9, 0.9, 0.95, 0.99, 0.9999};
    double p = RNG_PICK(r, usual);
    if (rng_one_in(r, 3))
        return p;
    size_t taken = rng_one_in(r, 2) ? reaching(tokens, n, goal_of(p, total)) : 1 + any_depth(r, n);
    uint64_t sum = 0;
    for (size_t i = 0; i < taken; i++)
        sum += tokens[i].weight;
    double enough = 0;
    double too_much = 1;
    for (int halving = 0; halving < 128; halving++) {
        double middle = (enough + too_much) / 2;
        *(goal_of(middle, total) <= sum ? &enough : &too_much) = middle;
    }
    const double near[] = {enough, too_much, (double)sum / (double)total};
    return fmin(RNG_PICK(r, near), nextafter(1, 0));
}

/* ---- The stages ---- */

static void end_at(model *m, size_t kept)
{
    kept = kept > m->min_keep ? kept : m->min_keep;
    m->end = m->first + kept < m->end ? m->first + kept : m->end;
}

static void temperature(model *m)
{
    static const double values[] = {1, 1, 0.7, 0.7, 0.3, 1.5, 4, 1e-3, 1e-40, 1e6};
    m->temperature = RNG_PICK(m->r, values);
    OK(lk_sampler_set(m->sampler, LK_TEMPERATURE, m->temperature));
}

static void top_k(model *m)
{
    size_t k = 1 + any_depth(m->r, m->end - m->first + 1);
    OK(lk_sampler_set(m->sampler, LK_TOP_K, (double)k));
    m->end = m->first + k < m->end ? m->first + k : m->end;
}

static void top_p(model *m)
{
    bool joint = rng_one_in(m->r, 3);
    uint64_t total = joint ? weigh(m, 0, m->count) : weigh(m, m->first, m->end);
    const token *survivors = m->ranking + m->first;
    double p = choose_share(m->r, survivors, m->end - m->first, total);
    OK(lk_sampler_set(m->sampler, LK_TOP_P, p));
    OK(lk_sampler_set(m->sampler, LK_TOP_P_JOINT, joint));
    end_at(m, reaching(survivors, m->end - m->first, goal_of(p, total)));
}

static double log_ratio_to_best(const model *m, size_t i)
{
    return ((double)m->ranking[i].key - m->ranking[m->first].key) / m->temperature;
}

/* Keeps the tokens whose ratio to the best is at least the parameter times e^log_unit. Two logs
 * may differ in the last bit, so "just beside" is a few hundred such bits away. */
static void cut_by_ratio(model *m, lk_param param, double log_unit)
{
    double on = fmax(log_ratio_to_best(m, m->first + any_depth(m->r, m->end - m->first)), -600);
    double lenient = on - log(LENIENCY);
    double nudge = 0x1p-44 * (1 + log_unit - on);
    const double near[] = {on, lenient - nudge, lenient + nudge};
    double value = fmin(exp(RNG_PICK(m->r, near) - log_unit), 1);
    OK(lk_sampler_set(m->sampler, param, value));

    double least = log(value) + log_unit + log(LENIENCY);
    size_t i = m->first;
    while (i < m->end && log_ratio_to_best(m, i) >= least)
        i++;
    end_at(m, i - m->first);
}

static void min_p(model *m)
{
    cut_by_ratio(m, LK_MIN_P, 0);
}

static void epsilon(model *m)
{
    cut_by_ratio(m, LK_EPSILON_CUTOFF, log((double)weigh(m, m->first, m->end) / LK_WEIGHT_ONE));
}

/* The mean logit less the best. Its sum is of integers too. */
static float mean_offset(const model *m, uint64_t total)
{
    lk_scale scale = scale_from(m, m->first);
    uint64_t bits = 0;
    for (size_t i = m->first; i < m->end; i++) {
        float logit = m->ranking[i].key;
        bits +=
            lk_weight(lk_scaled_gap(&scale, logit) * -scale.factor * lk_scaled_exp(&scale, logit));
    }
    return (float)(-m->temperature * (LK_LN2 * (double)bits / (double)total));
}

static float closeness(float logit, float best, float offset)
{
    return fmaxf(-fabsf((logit - best) - offset), -FLT_MAX);
}

static void typical(model *m)
{
    const token *survivors = m->ranking + m->first;
    const size_t n = m->end - m->first;
    const uint64_t total = weigh(m, m->first, m->end);
    const float best = survivors[0].key;
    const float offset = mean_offset(m, total);
    token *closest = allocate(n, sizeof *closest);
    for (size_t i = 0; i < n; i++) {
        closest[i] = survivors[i];
        closest[i].key = closeness(survivors[i].key, best, offset);
    }
    qsort(closest, n, sizeof *closest, by_rank);

    double p = choose_share(m->r, closest, n, total);
    OK(lk_sampler_set(m->sampler, LK_TYPICAL_P, p));
    const size_t needed = (m->min_keep < n ? m->min_keep : n) - 1;
    const float by_weight = closest[reaching(closest, n, goal_of(p, total)) - 1].key;
    const float least = fminf(by_weight, closest[needed].key);
    free(closest);

    /* Where min_keep reaches further from the mean than the best token is, the logits decide. */
    if (least < by_weight && least < closeness(best, best, offset)) {
        while (m->ranking[m->end - 1].key < survivors[needed].key)
            m->end--;
        return;
    }
    while (closeness(m->ranking[m->first].key, best, offset) < least)
        m->first++;
    while (closeness(m->ranking[m->end - 1].key, best, offset) < least)
        m->end--;
}

static void (*const stages[])(model *m) = {
    [LK_STAGE_TEMPERATURE] = temperature,
    [LK_STAGE_TOP_K] = top_k,
    [LK_STAGE_TOP_P] = top_p,
    [LK_STAGE_MIN_P] = min_p,
    [LK_STAGE_TYPICAL] = typical,
    [LK_STAGE_EPSILON] = epsilon,
};

/* ---- Comparing ---- */

static void expect_survivors(const model *m, const lk_row *row, lk_workspace *ws)
{
    int32_t *ids = allocate(row->count, sizeof *ids);
    size_t room = rng_one_in(m->r, 4) ? any_depth(m->r, row->count) : row->count;
    size_t count;
    OK(lk_survivors(m->sampler, row, ws, ids, NULL, room, &count));
    EXPECT(count == m->end - m->first, "%zu survive, not %zu", count, m->end - m->first);
    for (size_t i = 0; i < count && i < room; i++)
        EXPECT(ids[i] == m->ranking[m->first + i].id, "survivor %zu is token %d", i, ids[i]);
    free(ids);
}

/* floor(steps / 2^53 * total), by long multiplication. */
static uint64_t share_of(uint64_t steps, uint64_t total)
{
    uint64_t share = 0;
    for (int bit = 0; bit < 53; bit++)
        share = (share + (steps >> bit & 1) * total) / 2;
    return share;
}

static int32_t token_at(const uint64_t *running, uint64_t share)
{
    int32_t id = 0;
    while (running[id] <= share)
        id++;
    return id;
}

/* Draws at both ends of u, and on both sides of the place where one token gives way to the next. */
static void expect_draws(const model *m, const lk_row *row, lk_workspace *ws)
{
    const uint64_t total = weigh(m, m->first, m->end);
    uint64_t *running = allocate(row->count, sizeof *running);
    for (size_t i = m->first; i < m->end; i++)
        running[m->ranking[i].id] = m->ranking[i].weight;
    for (size_t id = 1; id < row->count; id++)
        running[id] += running[id - 1];

    EXPECT(total > 0, "the survivors weigh nothing");
    const uint64_t boundary = running[token_at(running, rng_u64(m->r) % total)];
    uint64_t last_before = 0;
    for (uint64_t bit = U_STEPS / 2; bit; bit /= 2)
        last_before += share_of(last_before + bit, total) < boundary ? bit : 0;
    const uint64_t tries[] = {last_before, (last_before + 1) % U_STEPS,
                              rng_one_in(m->r, 2) ? 0 : U_STEPS - 1};
    for (size_t i = 0; i < COUNT(tries); i++) {
        int32_t drawn;
        OK(lk_sample_at(m->sampler, row, ws, (double)tries[i] / (double)U_STEPS, &drawn));
        assert_int_equal(drawn, token_at(running, share_of(tries[i], total)));
    }
    free(running);
}

/* ---- Rows ---- */

/* Edits that mostly lower logits, or mostly raise them; the row's best token is among those hit. */
static void edit(rng *r, lk_sampler *s, const test_row *t)
{
    enum { MOST = 3000 };
    static const float biases[] = {-INFINITY, -30, -1, -0.01f, 0.5f, 8};
    static const double penalties[] = {1, 1.1, 3, 0.8};
    int32_t ids[MOST] = {0};
    float bias[MOST];
    for (size_t id = 0; id < t->row.count; id++)
        ids[0] = t->values[id] > t->values[ids[0]] ? (int32_t)id : ids[0];
    size_t kinds = rng_one_in(r, 2) ? 4 : COUNT(biases);
    for (size_t i = 0; i < MOST; i++) {
        ids[i] = i ? (int32_t)rng_below(r, t->row.count) : ids[0];
        bias[i] = biases[rng_below(r, kinds)];
    }
    OK(lk_sampler_set_bias(s, ids, bias, rng_one_in(r, 2) ? 0 : any_depth(r, MOST)));
    OK(lk_sampler_prompt(s, ids, any_depth(r, MOST)));
    OK(lk_sampler_set(s, LK_REPETITION_PENALTY, RNG_PICK(r, penalties)));
}

/* Sorts the row as the stages see it, and returns the number of its tokens. */
static size_t rank_edited(lk_sampler *s, const lk_row *row, token *ranking)
{
    float *logits = allocate(row->count, sizeof *logits);
    lk_status status = lk_edited(s, row, NULL, logits);
    EXPECT(status == LK_OK || status == LK_ERR_EMPTY, "%s", lk_status_string(status));
    size_t count = 0;
    for (size_t id = 0; status == LK_OK && id < row->count; id++)
        if (logits[id] > -INFINITY)
            ranking[count++] = (token){logits[id], (int32_t)id, 0};
    free(logits);
    qsort(ranking, count, sizeof *ranking, by_rank);
    size_t forced = 0;
    while (forced < count && ranking[forced].key == INFINITY)
        ranking[forced++].key = 0;
    return forced ? forced : count;
}

/* The temperature and then `cut`; or for ANY_STAGES, some of them in any order. */
static size_t choose_order(rng *r, lk_stage cut, lk_stage *order)
{
    order[0] = LK_STAGE_TEMPERATURE;
    order[1] = cut;
    if (cut != ANY_STAGES)
        return 2;
    size_t n = 0;
    for (size_t stage = 0; stage < COUNT(stages); stage++) {
        if (!stages[stage])
            continue;
        size_t place = rng_below(r, n + 1);
        order[n++] = order[place];
        order[place] = (lk_stage)stage;
    }
    return rng_between(r, 2, n);
}

static void compare_on_rows(lk_stage cut, size_t rows)
{
    static const size_t longest[] = {40, 2100, 2100, 9000, 9000, 9000, 25000, 25000, 70000};
    size_t compared = 0;
    for (size_t round = 0; round < scaled(rows); round++) {
        rng r = seeded_round(round);
        r.state += (uint64_t)cut << 32;
        size_t vocab = RNG_PICK(&r, longest);
        vocab = rng_between(&r, vocab / 3 - 12, vocab);
        test_row t = row_random(&r, vocab);
        lk_sampler *edited;
        lk_workspace *ws;
        OK(lk_sampler_create(vocab, 0, &edited));
        OK(lk_workspace_create(vocab, &ws));
        OK(lk_sampler_set(edited, LK_SKIP_NAN, 1));
        if (rng_one_in(&r, 3))
            edit(&r, edited, &t);
        token *ranking = allocate(vocab, sizeof *ranking);
        const size_t count = rank_edited(edited, &t.row, ranking);

        for (int trial = 0; count && trial < 5; trial++, compared++) {
            model m = {&r, NULL, ranking, count, 0, count, 1, 1};
            OK(lk_sampler_clone(edited, &m.sampler));
            m.min_keep += rng_one_in(&r, 4) ? any_depth(&r, count + 1) : 0;
            OK(lk_sampler_set(m.sampler, LK_MIN_KEEP, (double)m.min_keep));
            lk_stage order[COUNT(stages)] = {0};
            size_t n = choose_order(&r, cut, order);
            OK(lk_sampler_set_order(m.sampler, order, n));
            for (size_t i = 0; i < n; i++)
                stages[order[i]](&m);
            expect_survivors(&m, &t.row, ws);
            expect_draws(&m, &t.row, ws);
            lk_sampler_destroy(m.sampler);
        }
        free(ranking);
        lk_workspace_destroy(ws);
        lk_sampler_destroy(edited);
        row_free(&t);
    }
    assert_true(compared > 0);
}

TEST(top_k_keeps_what_a_sort_keeps)
{
    compare_on_rows(LK_STAGE_TOP_K, 50);
}

TEST(top_p_keeps_what_a_sort_keeps)
{
    compare_on_rows(LK_STAGE_TOP_P, 150);
}

TEST(min_p_keeps_what_a_sort_keeps)
{
    compare_on_rows(LK_STAGE_MIN_P, 25);
}

TEST(epsilon_keeps_what_a_sort_keeps)
{
    compare_on_rows(LK_STAGE_EPSILON, 25);
}

TEST(typical_keeps_what_a_sort_keeps)
{
    compare_on_rows(LK_STAGE_TYPICAL, 40);
}

TEST(stages_in_any_order_keep_what_a_sort_keeps)
{
    compare_on_rows(ANY_STAGES, 70);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(top_k_keeps_what_a_sort_keeps),
        cmocka_unit_test(top_p_keeps_what_a_sort_keeps),
        cmocka_unit_test(min_p_keeps_what_a_sort_keeps),
        cmocka_unit_test(epsilon_keeps_what_a_sort_keeps),
        cmocka_unit_test(typical_keeps_what_a_sort_keeps),
        cmocka_unit_test(stages_in_any_order_keep_what_a_sort_keeps),
    };
    return run_on_every_backend("exact_cuts", tests, COUNT(tests));
}
