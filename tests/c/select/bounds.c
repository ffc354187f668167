/* The shortcuts that bound weights instead of computing them: they must give what the exact integer
 * weights give, however near a boundary the question lies. */
#include <stdlib.h>

#include "cpu/backend.h"
#include "select/bounds.h"
#include "select/cuts.h"
#include "select/draw.h"
#include "select/workspace.h"
#include "support/runner.h"

enum { MOST_VOCAB = 24000, MOST_HEAVY = 12 };

/* The backend's kernels, counting the tokens that each exp is taken of. */
static lk_kernels counting;
static size_t weighed, roughly_weighed;

static uint64_t weigh(const float *logits, size_t n, const lk_scale *scale, float *e)
{
    weighed += n;
    return lk_active_kernels()->weigh(logits, n, scale, e);
}

static float rough(const float *logits, size_t n, const lk_scale *scale, lk_roughness roughness)
{
    roughly_weighed += n;
    return lk_active_kernels()->rough(logits, n, scale, roughness);
}

typedef struct {
    float logits[MOST_VOCAB];
    uint32_t allowed[MOST_VOCAB / 32];
    uint64_t before[MOST_VOCAB + 1]; /* the running weight at each id; the total comes last */
    size_t vocab, heavy[MOST_HEAVY], heavy_count;
    lk_workspace *ws;
    lk_view view;
    lk_run run;
} peaked_row;

/* A few heavy tokens, best first, over stretches of equal logits. There a block weighs all that its
 * maximum allows, and the errors of a rough exp do not cancel, so no bound has anything to spare.
 */
static void fill_row(rng *r, peaked_row *row)
{
    const float best = (float)(200 * rng_unit(r) - 100);
    const double highest_level = 7 + 8 * rng_unit(r);
    row->vocab = rng_between(r, MOST_VOCAB / 2, MOST_VOCAB);
    for (size_t id = 0; id < row->vocab;) {
        const bool is_short = rng_one_in(r, 2);
        const float level = best - (float)(highest_level + (is_short ? -2 : 6) * rng_unit(r));
        for (size_t n = rng_between(r, 1, is_short ? 200 : row->vocab); n-- && id < row->vocab;)
            row->logits[id++] = level;
    }
    const bool is_masked = rng_one_in(r, 4);
    for (size_t word = 0; word < lk_words(row->vocab); word++)
        row->allowed[word] = is_masked ? rng_u32(r) : UINT32_MAX;
    row->heavy_count = rng_between(r, 1, MOST_HEAVY);
    const size_t first = rng_one_in(r, 4) ? row->vocab - 1 : rng_below(r, row->vocab);
    const size_t apart = rng_between(r, 1, row->vocab / MOST_HEAVY);
    const float fall = (float)(0.05 + 0.35 * rng_unit(r));
    for (size_t i = 0; i < row->heavy_count; i++) {
        const size_t place = first + i * apart;
        row->heavy[i] = place < row->vocab ? place : place - row->vocab;
        row->logits[row->heavy[i]] = best - fall * (float)i;
        lk_set_bit(row->allowed, row->heavy[i]);
    }
}

static void next_row(rng *r, peaked_row *row)
{
    fill_row(r, row);
    counting = *lk_active_kernels();
    counting.weigh = weigh;
    counting.rough = rough;
    const lk_row given = {row->logits, row->vocab, LK_F32, row->allowed, lk_words(row->vocab)};
    OK(lk_view_open(&row->view, &counting, &given, row->vocab));
    OK(lk_view_scan(&row->view, false, row->ws->view.maxima));
    row->run = lk_run_of_view(&row->view, row->ws->run);
    lk_run_rescale(&row->run, row->run.best, rng_one_in(r, 2) ? 1 : 0.5 + 0.5 * rng_unit(r));
    /* An earlier cut may have dropped the lightest stretches, which the maxima still show. */
    const float floor = rng_one_in(r, 4) ? row->run.best - 13 : -FLT_MAX;
    lk_run_narrow(&row->run, row->run.first, lk_rank_through(floor), NULL, row->ws->scratch);
    uint64_t weight = 0;
    for (size_t id = 0; id < row->vocab; id++) {
        if (id == 0 || row->logits[id] != row->logits[id - 1])
            weight = row->logits[id] < floor ? 0 : lk_weight_of(&row->run.scale, row->logits[id]);
        row->before[id + 1] = row->before[id] + (lk_bit(row->allowed, id) ? weight : 0);
    }
}

static peaked_row *create_row(void)
{
    peaked_row *row = allocate(1, sizeof *row);
    OK(lk_workspace_create(MOST_VOCAB, &row->ws));
    return row;
}

static void destroy_row(peaked_row *row)
{
    lk_workspace_destroy(row->ws);
    free(row);
}

/* The share of the total at a weight, moved either way by anything from nothing to a quarter. */
static double share_near(rng *r, const peaked_row *row, uint64_t weight)
{
    const int octaves = (int)rng_between(r, 2, rng_one_in(r, 4) ? 48 : 16);
    const double share = (double)weight / (double)row->before[row->vocab];
    return fmin(fmax(share + ldexp(2 * rng_unit(r) - 1, -octaves), 0), 1 - 0x1p-53);
}

typedef enum { PART_OF_ROW, ROUGH_ROW, EXACT_ROW, PATHS } path;

static path path_taken(const peaked_row *row)
{
    const size_t most = row->vocab * 3 / 4;
    return weighed > most ? EXACT_ROW : roughly_weighed > most ? ROUGH_ROW : PART_OF_ROW;
}

static void expect_every_path(const size_t taken[PATHS])
{
    for (int way = 0; way < PATHS; way++)
        EXPECT(taken[way] > 0, "path %d was never taken", way);
}

TEST(a_draw_near_the_edge_of_a_token_follows_the_exact_weights)
{
    peaked_row *row = create_row();
    size_t taken[PATHS] = {0};
    for (size_t round = 0; round < 20 + scaled(60); round++) {
        rng r = seeded_round(round);
        next_row(&r, row);
        for (int draw = 0; draw < 12; draw++) {
            const size_t heavy = row->heavy[rng_below(&r, row->heavy_count)];
            const double u = share_near(&r, row, row->before[heavy + rng_below(&r, 2)]);
            const uint64_t ahead = lk_share_of(u, row->before[row->vocab]);
            lk_run run = row->run;
            weighed = roughly_weighed = 0;
            const int32_t id = lk_run_draw(&run, u, row->ws->scratch);
            taken[path_taken(row)]++;
            EXPECT(row->before[id] <= ahead && ahead < row->before[id + 1], "drew %d at %a", id, u);
        }
    }
    expect_every_path(taken);
    destroy_row(row);
}

TEST(top_p_near_the_edge_of_a_token_follows_the_exact_weights)
{
    peaked_row *row = create_row();
    size_t taken[PATHS] = {0};
    for (size_t round = 0; round < 20 + scaled(60); round++) {
        rng r = seeded_round(round);
        next_row(&r, row);
        uint64_t through[MOST_HEAVY + 1] = {0};
        for (size_t i = 0; i < row->heavy_count; i++)
            through[i + 1] = through[i] + lk_weight_of(&row->run.scale, row->logits[row->heavy[i]]);
        for (int cut = 0; cut < 12; cut++) {
            const double p = share_near(&r, row, through[rng_between(&r, 1, row->heavy_count)]);
            const double goal = p * LK_LENIENCY * (double)row->before[row->vocab];
            size_t want = 1;
            while (want <= row->heavy_count && (double)through[want] < goal)
                want++;
            lk_run run = row->run;
            if (lk_run_is_list(&run)) /* whose cut would overwrite it, and takes no bounds */
                break;
            weighed = roughly_weighed = 0;
            lk_cut_top_p(&run, p, row->ws->scratch);
            taken[path_taken(row)]++;
            const size_t kept = lk_run_count(&run, row->ws->scratch);
            EXPECT(lk_least(kept, row->heavy_count + 1) == want, "kept %zu at %a", kept, p);
        }
    }
    expect_every_path(taken);
    destroy_row(row);
}

/* Equal logits err the same way, so nothing cancels. Near 2^-41, weights round to 0 or to 1. */
TEST(a_rough_range_holds_the_exact_weight)
{
    static lk_chunk row, e;
    for (size_t round = 0; round < 2000 + scaled(2000); round++) {
        rng r = seeded_round(round);
        const double temperature = 0.3 + rng_unit(&r);
        const float best = (float)(1400 * temperature * (rng_unit(&r) - 0.5));
        const lk_run run = {.kernels = lk_active_kernels(),
                            .scale = lk_scale_of(best, temperature, LK_DEPTH_WEIGHTS)};
        EXPECT(lk_rough_holds(&run.scale), "the best logit %a is too far from 0", best);
        const size_t n = rng_one_in(&r, 2) ? LK_CHUNK : rng_between(&r, 1, LK_CHUNK);
        run.kernels->fill(best - (float)(32 * temperature * rng_unit(&r)), n, row.values);
        const uint64_t exact = run.kernels->weigh(row.values, n, &run.scale, e.values);
        for (lk_roughness roughness = LK_STRAIGHT; roughness <= LK_BENT; roughness++) {
            const lk_weight_range range = lk_rough_range(&run, roughness, row.values, n);
            EXPECT(range.least <= exact && exact <= range.most, "at logit %a", row.values[0]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_draw_near_the_edge_of_a_token_follows_the_exact_weights),
        cmocka_unit_test(top_p_near_the_edge_of_a_token_follows_the_exact_weights),
        cmocka_unit_test(a_rough_range_holds_the_exact_weight),
    };
    return run_on_every_backend("bounds", tests, COUNT(tests));
}
