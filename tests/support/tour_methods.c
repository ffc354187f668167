/* A tour's several-row calls. */
#include "support/tour.h"

#include <logitkit/score.h>
#include <math.h>

#include "support/digest.h"
#include "support/floats.h"
#include "support/runner.h"

#define UNWRITTEN 7.0F

enum { DRAFT = TOUR_ROWS - 1, FEW = 6 };

static void promise(tour *t, bool kept, const char *what)
{
    if (!kept && !t->rows_change)
        t->broken = what;
}

static double choose_number(tour *t, double greatest)
{
    static const double edges[] = {0, 1, 1e6, -1e6, 1e-300};
    rng *r = &t->choices;
    if (t->wild && rng_one_in(r, 8))
        return rng_one_in(r, 2) ? RNG_PICK(r, edges) : float_from_bits(rng_u32(r));
    return greatest * (double)rng_between(r, 1, 64) / 64;
}

static float *unwritten(tour *t)
{
    for (size_t id = 0; id < t->vocab; id++)
        t->values[id] = UNWRITTEN;
    return t->values;
}

static void take_scores(tour *t, uint64_t *digest, lk_status status, float greatest)
{
    bool usable = false;
    for (size_t id = 0; id < t->vocab; id++) {
        float score = t->values[id];
        promise(t, status == LK_OK || score == UNWRITTEN, "a call that fails writes nothing");
        promise(t, score <= greatest, "no score is NaN, or +inf by accident");
        usable |= score > -INFINITY;
    }
    promise(t, usable, "scores leave a token to sample");
    digest_add(digest, status);
    digest_floats(digest, t->values, t->vocab);
}

static void visit_contrasts(tour *t, const lk_row *rows)
{
    const float finite = 0x1.fffffep127F;
    uint64_t *digest = &t->digest.plain;
    double alpha = choose_number(t, rng_one_in(&t->choices, 2) ? 1 : 1e-4);
    double strength = choose_number(t, 2);
    take_scores(t, digest, lk_contrast(rows, rows + 1, t->ws, alpha, strength, unwritten(t)),
                finite);
    take_scores(t, digest, lk_contrast_logits(rows, rows + 1, t->ws, alpha, strength, unwritten(t)),
                finite);
    take_scores(t, digest, lk_guidance(rows, rows + 1, t->ws, strength, unwritten(t)), finite);

    size_t layers = rng_between(&t->choices, 1, TOUR_ROWS - 1), chosen = 0;
    double divergences[TOUR_ROWS] = {0};
    digest = &t->digest.sleef;
    take_scores(t, digest,
                lk_dola(rows, rows + 1, layers, t->ws, alpha, unwritten(t), &chosen, divergences),
                finite);
    digest_add(digest, chosen);
    for (size_t i = 0; i < layers; i++) {
        promise(t, divergences[i] >= 0 && divergences[i] < 0.6932, "a divergence is 0 to ln 2");
        digest_double(digest, divergences[i]);
    }
}

static void visit_diversity(tour *t, const lk_row *row)
{
    rng *r = &t->choices;
    lk_diversity diversity = {.size = sizeof diversity, .embeddings = t->embeddings};
    diversity.strength = choose_number(t, 4);
    diversity.candidates = rng_between(r, 1, rng_one_in(r, 8) ? t->vocab + 1 : 50);
    diversity.window = rng_between(r, 1, 12);
    take_scores(t, &t->digest.plain,
                lk_diversify(row, t->ws, &diversity, t->tokens.ids, t->tokens.count, unwritten(t)),
                INFINITY);
    if (rng_one_in(r, 4))
        tour_ok(t, lk_sampler_set_diversity(t->sampler, &diversity));
}

static void visit_picks(tour *t, const lk_row *rows)
{
    (void)rows;
    rng *r = &t->choices;
    lk_vectors candidates = t->embeddings, context = t->embeddings;
    candidates.count = rng_between(r, 1, t->vocab);
    context.count = rng_below(r, FEW) % t->vocab;
    const float *relevance = t->rows[1].values;
    double alpha = choose_number(t, 1);
    size_t count;
    if (tour_ok(t, lk_mmr(&candidates, relevance, context.count ? &context : NULL, t->ws, alpha,
                          FEW, t->ids, t->values, &count))) {
        tour_ids(t, t->ids, count);
        digest_floats(&t->digest.plain, t->values, count);
        for (size_t i = 0; i < count; i++)
            promise(t, isfinite(t->values[i]), "a pick's score is finite");
    }
    if (tour_ok(t, lk_contrastive_search(&candidates, relevance, &context, t->ws, alpha, t->ids,
                                         t->values))) {
        tour_ids(t, t->ids, 1);
        digest_floats(&t->digest.plain, t->values, candidates.count);
    }
}

static void visit_beam_step(tour *t, const lk_row *rows)
{
    lk_sampler *const samplers[] = {t->sampler, t->drafter};
    const double scores[] = {-1, -choose_number(t, 2)};
    size_t n = rng_between(&t->choices, 0, t->vocab), count;
    lk_continuation *best = t->continuations;
    if (!tour_ok(t, lk_beam_step(samplers, rows, scores, 2, t->ws, n, best, &count)))
        return;
    for (size_t i = 0; i < count; i++) {
        promise(t, isfinite(best[i].score), "a continuation's score is finite");
        promise(t, i == 0 || best[i].score <= best[i - 1].score, "continuations are in order");
        tour_ids(t, &best[i].token, 1);
        digest_add(&t->digest.plain, (uint64_t)best[i].beam);
        digest_double(&t->digest.plain, best[i].score);
    }
}

static void visit_search(tour *t, const lk_row *rows)
{
    int32_t parents[TOUR_ROWS], tokens[TOUR_ROWS];
    for (size_t live; (live = lk_beams_live(t->beams));)
        if (!tour_ok(t, lk_beams_advance(t->beams, rows, live, t->ws, parents, tokens)))
            break;
    lk_hypothesis found = {.size = sizeof found};
    for (size_t i = 0; lk_beams_get_finished(t->beams, i, &found) == LK_OK; i++) {
        promise(t, isfinite(found.score), "a hypothesis's score is finite");
        tour_ids(t, found.tokens, found.length);
        digest_double(&t->digest.plain, found.score);
    }
}

static void visit_speculation(tour *t, const lk_row *rows)
{
    rng *r = &t->choices;
    int32_t tokens[DRAFT], token;
    lk_row draft_rows[DRAFT];
    lk_draft draft = {.size = sizeof draft, .tokens = tokens, .ws = t->draft_ws};
    for (; draft.n < DRAFT; draft.n++) {
        draft_rows[draft.n] = rows[draft.n + rng_below(r, 2)];
        if (!tour_ok(t, lk_sample(t->drafter, &draft_rows[draft.n], t->ws, &tokens[draft.n])))
            break;
        tour_ok(t, lk_sampler_accept(t->drafter, tokens[draft.n]));
    }
    draft.rows = rng_one_in(r, 4) ? NULL : draft_rows;
    draft.sampler = rng_one_in(r, 2) ? NULL : t->drafter;

    lk_logprobs logprobs[DRAFT + 1], *asked[DRAFT + 1];
    for (size_t i = 0; i <= DRAFT; i++) {
        logprobs[i] = (lk_logprobs){sizeof *logprobs, (lk_logprobs_mode)rng_below(r, 2), 1, t->ids,
                                    .top_logprobs = t->values};
        asked[i] = &logprobs[i];
    }
    draft.logprobs = rng_one_in(r, 2) ? NULL : asked;
    draft.ends_at_stop = rng_one_in(r, 2);

    size_t length = lk_sampler_length(t->sampler), accepted;
    if (tour_ok(t, lk_verify_draft(t->sampler, rows, t->ws, &draft, &accepted, &token))) {
        length += accepted + 1;
        digest_add(&t->digest.plain, accepted);
        tour_ids(t, &token, 1);
        for (size_t i = 0; draft.logprobs && i <= accepted; i++) {
            promise(t, logprobs[i].rank >= 1 && logprobs[i].logprob <= 0, "a token has a logprob");
            digest_floats(&t->digest.plain, &logprobs[i].logprob, 1);
        }
    }
    promise(t, lk_sampler_length(t->sampler) == length, "the target holds what was accepted");
}

static void visit_scores(tour *t, const lk_row *row)
{
    rng *r = &t->choices;
    int32_t top_ids[FEW];
    float top_logprobs[FEW];
    lk_scores scores = {sizeof scores,
                        (lk_logprobs_mode)rng_below(r, 2),
                        t->ids,
                        .logprobs = t->values,
                        .ranks = t->ranks,
                        .top_ids = top_ids,
                        .top_logprobs = top_logprobs};
    scores.n = rng_one_in(r, 4) ? t->vocab : rng_below(r, FEW) % t->vocab;
    scores.top_n = rng_below(r, FEW);
    rng bulk = rng_fork(r);
    for (size_t i = 0; i < scores.n; i++)
        t->ids[i] = (int32_t)rng_below(&bulk, t->vocab);
    if (!tour_ok(t, lk_score(rng_one_in(r, 3) ? NULL : t->sampler, row, t->ws, &scores)))
        return;
    for (size_t i = 0; i < scores.n; i++) {
        promise(t, t->values[i] <= 0 && t->ranks[i] <= t->vocab, "a score is in range");
        promise(t, (t->ranks[i] == 0) == (t->values[i] == -INFINITY), "only a ban has no rank");
        digest_add(&t->digest.plain, t->ranks[i]);
    }
    digest_floats(&t->digest.plain, t->values, scores.n);
    digest_floats(&t->digest.plain, top_logprobs, scores.top_n);
}

void tour_run_method(tour *t, size_t method)
{
    static void (*const visits[TOUR_METHODS])(tour *, const lk_row *) = {
        visit_contrasts, visit_diversity,   visit_picks,  visit_beam_step,
        visit_search,    visit_speculation, visit_scores,
    };
    lk_row rows[TOUR_ROWS];
    for (size_t i = 0; i < TOUR_ROWS; i++)
        rows[i] = t->rows[i].row;
    visits[method](t, rows);
}
