/* The llama_sampler, in chains with libllama's own. It needs no model. */
#include "logitkit-llama.h"
#include "support/rows.h"
#include "support/runner.h"

#include <math.h>
#include <string.h>

enum { VOCAB = 5000, EOS = 2, STEPS = 12 };

static float logits[VOCAB];
static llama_token_data data[VOCAB];

static llama_token_data_array all_candidates(void)
{
    for (llama_token id = 0; id < VOCAB; id++)
        data[id] = (llama_token_data){id, logits[id], 0};
    return (llama_token_data_array){data, VOCAB, -1, false};
}

static lk_sampler *penalised_sampler(size_t vocab)
{
    lk_sampler *s;
    OK(lk_sampler_create(vocab, 3, &s));
    OK(lk_sampler_set(s, LK_TOP_P, 0.95));
    OK(lk_sampler_set(s, LK_PRESENCE_PENALTY, 3));
    return s;
}

static struct llama_sampler *chain_of(struct llama_sampler *first, struct llama_sampler *second)
{
    struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(chain, first);
    llama_sampler_chain_add(chain, second);
    return chain;
}

static llama_token select_from(struct llama_sampler *chain, llama_token_data_array candidates)
{
    llama_sampler_apply(chain, &candidates);
    assert_in_range(candidates.selected, 0, candidates.size - 1);
    return candidates.data[candidates.selected].id;
}

static llama_token sample(struct llama_sampler *chain)
{
    llama_token token = select_from(chain, all_candidates());
    llama_sampler_accept(chain, token);
    return token;
}

static void shuffle(rng *r, llama_token_data_array *candidates)
{
    for (size_t i = 1; i < candidates->size; i++) {
        size_t other = rng_below(r, i + 1);
        llama_token_data held = data[i];
        data[i] = data[other];
        data[other] = held;
    }
}

/* Whole, sorted by top-k, filtered by min-p, or in any order and of any length. */
static llama_token_data_array worked_candidates(rng *r)
{
    llama_token_data_array candidates = all_candidates();
    size_t kind = rng_below(r, 6);
    struct llama_sampler *before = kind == 0   ? llama_sampler_init_top_k(40)
                                   : kind == 1 ? llama_sampler_init_top_k(VOCAB)
                                   : kind == 2 ? llama_sampler_init_min_p(0.01f, 0)
                                               : llama_sampler_init_temp(0.7f);
    llama_sampler_apply(before, &candidates);
    llama_sampler_free(before);
    if (kind == 3 || kind == 4)
        shuffle(r, &candidates);
    if (kind == 4)
        candidates.size = rng_between(r, 1, rng_one_in(r, 2) ? VOCAB : 200);
    return candidates;
}

TEST(any_candidate_array_gives_the_token_of_its_row)
{
    for (size_t round = 0; round < scaled(20); round++) {
        rng r = seeded_round(round);
        lk_sampler *reference = penalised_sampler(VOCAB);
        struct llama_sampler *wrapper = lk_llama_wrap(penalised_sampler(VOCAB), LK_LLAMA_DRAW, EOS);
        fill_logits(&r, rng_one_in(&r, 2) ? SHAPE_BROAD : SHAPE_FEW_VALUES, logits, VOCAB);
        for (size_t step = 0; step < STEPS; step++) {
            llama_token_data_array candidates = worked_candidates(&r);
            float left[VOCAB];
            for (size_t id = 0; id < VOCAB; id++)
                left[id] = -INFINITY;
            for (size_t i = 0; i < candidates.size; i++)
                left[candidates.data[i].id] = candidates.data[i].logit;
            int32_t wanted;
            OK(lk_sample(reference, &(lk_row){.logits = left, .count = VOCAB}, NULL, &wanted));
            assert_int_equal(select_from(wrapper, candidates), wanted);
            OK(lk_sampler_accept(reference, wanted));
            llama_sampler_accept(wrapper, wanted);
        }
        OK(lk_llama_status(wrapper));
        llama_sampler_free(wrapper);
        lk_sampler_destroy(reference);
    }
}

TEST(a_later_sampler_cannot_undo_the_draw)
{
    rng r = seeded_round(0);
    fill_logits(&r, SHAPE_FLAT, logits, VOCAB);
    struct llama_sampler *alone = lk_llama_wrap(penalised_sampler(VOCAB), LK_LLAMA_DRAW, EOS);
    struct llama_sampler *chain = chain_of(llama_sampler_clone(alone), llama_sampler_init_dist(1));
    for (size_t step = 0; step < STEPS; step++)
        assert_int_equal(sample(chain), sample(alone));
    llama_sampler_free(alone);
    llama_sampler_free(chain);
}

TEST(a_filter_leaves_the_distribution_for_llama_to_draw_from)
{
    rng r = seeded_round(0);
    fill_logits(&r, SHAPE_BROAD, logits, VOCAB);
    lk_sampler *s = penalised_sampler(VOCAB);
    OK(lk_sampler_set(s, LK_TEMPERATURE, 1.5));
    struct llama_sampler *filter = lk_llama_wrap(s, LK_LLAMA_FILTER, EOS);
    struct llama_sampler *chain = chain_of(filter, llama_sampler_init_dist(1));
    for (size_t step = 0; step < STEPS; step++) {
        float probs[VOCAB];
        OK(lk_distribution(s, &(lk_row){.logits = logits, .count = VOCAB}, NULL, probs));
        llama_token_data_array candidates = all_candidates();
        llama_sampler_apply(chain, &candidates);
        double total = 0;
        for (size_t i = 0; i < candidates.size; i++) {
            float wanted = probs[data[i].id];
            EXPECT_NEAR(data[i].p, wanted, 1e-5 * wanted);
            assert_true(i == 0 || data[i].logit <= data[i - 1].logit);
            total += wanted;
        }
        EXPECT_NEAR(total, 1, 1e-6);
        llama_sampler_accept(chain, data[candidates.selected].id);
    }
    assert_int_equal(lk_sampler_length(s), STEPS);
    llama_sampler_free(chain);
}

TEST(a_clone_goes_on_alike_and_a_reset_starts_again)
{
    rng r = seeded_round(0);
    fill_logits(&r, SHAPE_BROAD, logits, VOCAB);
    lk_sampler *s = penalised_sampler(VOCAB);
    OK(lk_sampler_set(s, LK_MIROSTAT, 2));
    struct llama_sampler *chain =
        chain_of(llama_sampler_init_top_k(1000), lk_llama_wrap(s, LK_LLAMA_DRAW, EOS));
    struct llama_sampler *clone = NULL;
    llama_token tokens[STEPS];
    for (size_t step = 0; step < STEPS; step++) {
        if (step == STEPS / 2)
            clone = llama_sampler_clone(chain);
        tokens[step] = sample(chain);
    }

    llama_sampler_reset(chain);
    for (size_t retry = 0; retry < STEPS; retry++) {
        assert_int_equal(select_from(chain, all_candidates()), tokens[0]);
        llama_sampler_reset(chain);
    }
    for (size_t step = 0; step < STEPS; step++)
        assert_int_equal(sample(chain), tokens[step]);
    llama_sampler_free(chain);

    for (size_t step = STEPS / 2; step < STEPS; step++)
        assert_int_equal(sample(clone), tokens[step]);
    llama_sampler_free(clone);
}

TEST(a_failed_step_gives_the_named_token_and_keeps_its_status)
{
    for (lk_llama_role role = LK_LLAMA_DRAW; role <= LK_LLAMA_FILTER; role++) {
        rng r = seeded_round(0);
        fill_logits(&r, SHAPE_BROAD, logits, VOCAB);
        struct llama_sampler *wrapper = lk_llama_wrap(penalised_sampler(VOCAB), role, EOS);
        logits[77] = NAN;
        assert_int_equal(sample(wrapper), EOS);
        EXPECT_STATUS(lk_llama_status(wrapper), LK_ERR_NAN);

        llama_sampler_reset(wrapper);
        OK(lk_llama_status(wrapper));
        assert_int_equal(select_from(wrapper, (llama_token_data_array){NULL, 0, -1, false}), EOS);
        EXPECT_STATUS(lk_llama_status(wrapper), LK_ERR_EMPTY);

        llama_sampler_reset(wrapper);
        llama_sampler_accept(wrapper, LLAMA_TOKEN_NULL);
        REFUSED(lk_llama_status(wrapper));
        llama_sampler_free(wrapper);
    }
}

TEST(padding_past_the_vocabulary_is_never_drawn)
{
    struct llama_sampler *wrapper = lk_llama_wrap(penalised_sampler(2), LK_LLAMA_DRAW, 0);
    llama_token_data padded[] = {{2, 90, 0}, {1, 50, 0}, {-1, 90, 0}, {0, 0, 0}};
    assert_int_equal(select_from(wrapper, (llama_token_data_array){padded, 4, -1, false}), 1);
    llama_sampler_free(wrapper);
}

TEST(a_repeated_candidate_is_refused)
{
    llama_token_data repeated[] = {{1, 5, 0}, {1, 2, 0}, {0, 0, 0}, {1, 0, 0}, {0, 0, 0}};
    for (size_t size = 2; size <= COUNT(repeated); size++) {
        struct llama_sampler *wrapper = lk_llama_wrap(penalised_sampler(2), LK_LLAMA_DRAW, 0);
        memcpy(data, repeated, sizeof repeated);
        select_from(wrapper, (llama_token_data_array){data, size, -1, false});
        REFUSED(lk_llama_status(wrapper));
        llama_sampler_free(wrapper);
    }
}

TEST(bad_arguments_are_refused)
{
    lk_sampler *s = penalised_sampler(VOCAB);
    assert_null(lk_llama_wrap(NULL, LK_LLAMA_DRAW, EOS));
    assert_null(lk_llama_wrap(s, (lk_llama_role)2, EOS));
    assert_null(lk_llama_wrap(s, LK_LLAMA_DRAW, LLAMA_TOKEN_NULL));
    REFUSED(lk_llama_sample(s, NULL, -1, NULL, &(llama_token){0}));

    struct llama_sampler *wrapper = lk_llama_wrap(s, LK_LLAMA_DRAW, EOS);
    struct llama_sampler *stock = llama_sampler_init_greedy();
    assert_ptr_equal(lk_llama_sampler(wrapper), s);
    assert_string_equal(llama_sampler_name(wrapper), "logitkit");
    assert_null(lk_llama_sampler(stock));
    REFUSED(lk_llama_status(stock));
    llama_sampler_free(wrapper);
    llama_sampler_free(stock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_candidate_array_gives_the_token_of_its_row),
        cmocka_unit_test(a_later_sampler_cannot_undo_the_draw),
        cmocka_unit_test(a_filter_leaves_the_distribution_for_llama_to_draw_from),
        cmocka_unit_test(a_clone_goes_on_alike_and_a_reset_starts_again),
        cmocka_unit_test(a_failed_step_gives_the_named_token_and_keeps_its_status),
        cmocka_unit_test(padding_past_the_vocabulary_is_never_drawn),
        cmocka_unit_test(a_repeated_candidate_is_refused),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return run_once("llama_sampler", tests, COUNT(tests));
}
