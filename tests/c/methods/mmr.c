/* Maximal marginal relevance and contrastive search. */
#include <math.h>

#include "c/methods/inputs.h"

enum { MOST = 150 };
#define MARGIN 1e-6

typedef struct {
    test_vectors candidates, chosen;
    float relevance[MOST];
    size_t left_in;
    double alpha;
} problem;

static problem choose_problem(rng *r)
{
    const double alphas[] = {0, 0.3, 0.6, 0.6, 1};
    size_t dimension = choose_dimension(r);
    size_t count = rng_between(r, 1, rng_one_in(r, 6) ? MOST : 12);
    problem p = {.alpha = RNG_PICK(r, alphas)};
    p.candidates = vectors_random(r, count, dimension);
    p.chosen = vectors_random(r, rng_below(r, 8), dimension);
    for (size_t i = 0; i < count; i++) {
        p.relevance[i] = i && rng_one_in(r, 8) ? -INFINITY : (float)rng_unit(r);
        p.left_in += p.relevance[i] != -INFINITY;
    }
    return p;
}

static void problem_free(problem *p)
{
    row_free(&p->candidates.elements);
    row_free(&p->chosen.elements);
}

static double oracle_score(const problem *p, size_t i, const int32_t *picks, size_t picked)
{
    double cosine = p->chosen.vectors.count + picked ? -1 : 0;
    for (size_t j = 0; j < p->chosen.vectors.count; j++)
        cosine = fmax(cosine, oracle_cosine(&p->candidates, i, &p->chosen, j));
    for (size_t j = 0; j < picked; j++) {
        if ((size_t)picks[j] == i)
            return -INFINITY;
        cosine = fmax(cosine, oracle_cosine(&p->candidates, i, &p->candidates, (size_t)picks[j]));
    }
    if (p->relevance[i] == -INFINITY)
        return -INFINITY;
    return (1 - p->alpha) * p->relevance[i] - p->alpha * cosine;
}

TEST(each_pick_of_mmr_is_the_oracles_best)
{
    for (size_t round = 0; round < scaled(200); round++) {
        rng r = seeded_round(round);
        problem p = choose_problem(&r);
        size_t k = rng_below(&r, 10), count;
        int32_t picks[10];
        float scores[10];
        OK(lk_mmr(&p.candidates.vectors, p.relevance, &p.chosen.vectors, workspace(0), p.alpha, k,
                  picks, scores, &count));
        assert_int_equal(count, k < p.left_in ? k : p.left_in);
        for (size_t turn = 0; turn < count; turn++) {
            EXPECT_NEAR(scores[turn], oracle_score(&p, (size_t)picks[turn], picks, turn), MARGIN);
            for (size_t i = 0; i < p.candidates.vectors.count; i++)
                assert_true(oracle_score(&p, i, picks, turn) <= scores[turn] + MARGIN);
        }
        problem_free(&p);
    }
}

TEST(contrastive_search_scores_every_candidate_as_the_oracle_does)
{
    for (size_t round = 0; round < scaled(200); round++) {
        rng r = seeded_round(round);
        problem p = choose_problem(&r);
        int32_t pick;
        float scores[MOST];
        OK(lk_contrastive_search(&p.candidates.vectors, p.relevance, &p.chosen.vectors,
                                 workspace(0), p.alpha, &pick, scores));
        for (size_t i = 0; i < p.candidates.vectors.count; i++) {
            EXPECT_NEAR(scores[i], oracle_score(&p, i, NULL, 0), MARGIN);
            assert_true(i < (size_t)pick ? scores[i] < scores[pick] : scores[i] <= scores[pick]);
        }
        problem_free(&p);
    }
}

static const float plane[] = {1, 0, 2, 0, 0, 0, -1, 0};
static const lk_vectors four = {.values = plane, .count = 4, .dimension = 2};

TEST(mmr_prefers_the_opposite_then_the_zero_vector_then_the_duplicate)
{
    int32_t picks[4];
    size_t count;
    OK(lk_mmr(&four, FLOATS(1, 1, 0.5f, 0), NULL, workspace(0), 0.5, SIZE_MAX, picks, NULL,
              &count));
    assert_int_equal(count, 4);
    assert_memory_equal(picks, ((int32_t[]){0, 3, 2, 1}), sizeof picks);
}

static lk_status search(const lk_vectors *candidates, const float *relevance,
                        const lk_vectors *context, lk_workspace *ws, double alpha)
{
    int32_t pick = -1;
    float score = 7;
    size_t count = 7;
    lk_status status = lk_mmr(candidates, relevance, context, ws, alpha, 1, &pick, &score, &count);
    EXPECT_STATUS(lk_contrastive_search(candidates, relevance, context, ws, alpha, &pick, NULL),
                  status);
    assert_true(status == LK_OK || (pick == -1 && score == 7 && count == 7));
    return status;
}

TEST(bad_input_gets_its_status_and_writes_nothing)
{
    const float *even = FLOATS(1, 1, 1, 1);
    lk_workspace *ws = workspace(0), *small;
    lk_vectors spoiled = {.values = FLOATS(1, 0, INFINITY, 0), .count = 2, .dimension = 2};
    EXPECT_STATUS(search(&four, FLOATS(1, NAN, 1, 1), NULL, ws, 0.5), LK_ERR_NAN);
    EXPECT_STATUS(search(&four, even, &spoiled, ws, 0.5), LK_ERR_NAN);
    EXPECT_STATUS(search(&spoiled, even, NULL, ws, 0.5), LK_ERR_NAN);
    OK(search(&spoiled, FLOATS(1, -INFINITY), &four, ws, 0.5));
    EXPECT_STATUS(search(&spoiled, FLOATS(-INFINITY, -INFINITY), NULL, ws, 0.5), LK_ERR_EMPTY);
    EXPECT_STATUS(search(&(lk_vectors){.dimension = 2}, NULL, NULL, ws, 0.5), LK_ERR_EMPTY);
    REFUSED(search(&four, FLOATS(1, INFINITY, 1, 1), NULL, ws, 0.5));
    REFUSED(search(&four, even, &(lk_vectors){.values = plane, .count = 1, .dimension = 3}, ws, 0));
    REFUSED(search(&four, even, &(lk_vectors){.count = 1, .dimension = 2}, ws, 0.5));
    REFUSED(search(&four, NULL, NULL, ws, 0.5));
    REFUSED(search(NULL, even, NULL, ws, 0.5));
    REFUSED(search(&four, even, NULL, NULL, 0.5));
    REFUSED(search(&four, even, NULL, ws, NAN));
    REFUSED(search(&four, even, NULL, ws, 1.5));
    OK(lk_workspace_create(3, &small));
    REFUSED(search(&four, even, NULL, small, 0.5));
    lk_workspace_destroy(small);
    REFUSED(lk_mmr(&four, even, NULL, ws, 0.5, 1, NULL, NULL, &(size_t){0}));
    REFUSED(lk_mmr(&four, even, NULL, ws, 0.5, 1, &(int32_t){0}, NULL, NULL));
    REFUSED(lk_contrastive_search(&four, even, NULL, ws, 0.5, NULL, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pick_of_mmr_is_the_oracles_best),
        cmocka_unit_test(contrastive_search_scores_every_candidate_as_the_oracle_does),
        cmocka_unit_test(mmr_prefers_the_opposite_then_the_zero_vector_then_the_duplicate),
        cmocka_unit_test(bad_input_gets_its_status_and_writes_nothing),
    };
    return run_on_every_backend("MMR", tests, COUNT(tests));
}
