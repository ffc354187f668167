#include "support/oracle/compare.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "support/oracle/stages.h"
#include "support/runner.h"

double softmax_tolerance(double exponent)
{
    return (32 + 2 * fmin(fabs(exponent), 200)) * 0x1p-23;
}

static size_t survivor_count(const oracle_step *step)
{
    return step->survivors.end - step->survivors.first;
}

/* Returns the library's V probabilities, for free(). */
static float *compare_distribution(const oracle_step *step)
{
    size_t vocab = step->t->m.vocab;
    float *probs = allocate(vocab, sizeof *probs);
    double *want = allocate(vocab, sizeof *want);
    OK(lk_distribution(step->t->sampler, &step->row->row, step->ws, probs));
    double drift = 0;
    for (size_t place = step->survivors.first; place < step->survivors.end; place++) {
        int32_t id = step->ranks.at[place].id;
        double exponent = run_exponent(&step->ranks, step->survivors, place);
        want[id] = exp(exponent) / step->total;
        double tolerance = want[id] * softmax_tolerance(exponent) + 0x1.001p-41 / step->total;
        drift += probs[id] - want[id];
        STEP_EXPECT(step, fabs(probs[id] - want[id]) <= tolerance && fabs(drift) <= MARGIN,
                    "token %d has probability %.9g, not %.9g; the sum by rank is off by %g", id,
                    probs[id], want[id], drift);
    }
    drift = 0;
    for (size_t id = 0; id < vocab; id++) {
        drift += probs[id] - want[id];
        STEP_EXPECT(step, (want[id] > 0 || probs[id] == 0) && fabs(drift) <= MARGIN,
                    "token %zu has probability %.9g, not %.9g; the sum by id is off by %g", id,
                    probs[id], want[id], drift);
    }
    free(want);
    return probs;
}

static void compare_survivors(const oracle_step *step, const float *distribution, rng *r)
{
    size_t want = survivor_count(step);
    size_t capacity = rng_one_in(r, 3) ? want + 1 : rng_below(r, want < 200 ? want + 1 : 200);
    int32_t *ids = allocate(capacity, sizeof *ids);
    float *probs = allocate(capacity, sizeof *probs);
    size_t count;
    OK(lk_survivors(step->t->sampler, &step->row->row, step->ws, ids, probs, capacity, &count));
    STEP_EXPECT(step, count == want, "%zu survivors, not %zu", count, want);
    for (size_t i = 0; i < capacity; i++) {
        int32_t id = i < count ? step->ranks.at[step->survivors.first + i].id : 0;
        float prob = i < count ? distribution[id] : 0;
        STEP_EXPECT(step, ids[i] == id && probs[i] == prob,
                    "survivor %zu is token %d at %.9g, not %d at %.9g", i, ids[i], probs[i], id,
                    prob);
    }
    free(ids);
    free(probs);
}

static void compare_entropy(const oracle_step *step)
{
    double entropy;
    OK(lk_entropy(step->t->sampler, &step->row->row, step->ws, &entropy));
    double want = run_entropy(&step->ranks, step->survivors);
    STEP_EXPECT(step, entropy >= 0 && fabs(entropy - want) <= MOMENT_MARGIN(want),
                "the entropy is %.9g, not %.9g", entropy, want);
}

static double sum_before(const float *probs, int32_t token)
{
    double sum = 0;
    for (int32_t id = 0; id < token; id++)
        sum += probs[id];
    return sum;
}

/* The only slack is that of rounding each probability to float32. */
static int32_t compare_draw_at(const oracle_step *step, const float *probs, double u)
{
    int32_t token = -1;
    u = fmin(u, 1 - 0x1p-53);
    OK(lk_sample_at(step->t->sampler, &step->row->row, step->ws, u, &token));
    STEP_EXPECT(step, model_has_id(&step->t->m, token) && probs[token] > 0,
                "u = %.17g drew token %d, which has no probability", u, token);
    double from = sum_before(probs, token);
    double to = from + probs[token];
    STEP_EXPECT(step, u + 0x1p-53 >= from * (1 - 0x1p-23) && u <= to * (1 + 0x1p-23),
                "u = %.17g drew token %d, which spans %.17g to %.17g", u, token, from, to);
    return token;
}

static void compare_draws(const oracle_step *step, const float *probs, rng *r)
{
    compare_draw_at(step, probs, rng_unit(r));
    compare_draw_at(step, probs, rng_one_in(r, 2) ? 0 : 1);

    /* Aim at the tokens on both sides of each cut: inside they must be reached, outside not. */
    const size_t edges[] = {step->survivors.first - 1, step->survivors.first,
                            step->survivors.end - 1, step->survivors.end};
    for (size_t i = 0; i < COUNT(edges); i++) {
        if (edges[i] >= step->ranks.count)
            continue;
        int32_t id = step->ranks.at[edges[i]].id;
        compare_draw_at(step, probs, sum_before(probs, id) + probs[id] / 2.0);
    }
}

bool logprob_is_right(const ranking *ranks, run over, double total, size_t place, float got)
{
    double want = fmax(run_exponent(ranks, over, place) - log(total), -FLT_MAX);
    return got <= 0 && fabs(got - want) <= MARGIN + 0x1p-23 * -want;
}

static void expect_logprob(const oracle_step *step, const ranking *ranks, run over, double total,
                           size_t place, float got)
{
    STEP_EXPECT(step, logprob_is_right(ranks, over, total, place, got),
                "token %d has logprob %.9g, not %.9g", ranks->at[place].id, got,
                run_exponent(ranks, over, place) - log(total));
}

static void expect_logprobs(const oracle_step *step, const ranking *ranks, run over, int32_t token,
                            const lk_logprobs *got)
{
    double total = run_total(ranks, over);
    size_t count = over.end - over.first;
    size_t top_count = count < got->top_n ? count : got->top_n;
    STEP_EXPECT(step, got->top_count == top_count, "%zu top logprobs in mode %d, not %zu",
                got->top_count, (int)got->mode, top_count);
    for (size_t i = 0; i < top_count; i++) {
        STEP_EXPECT(step, got->top_ids[i] == ranks->at[over.first + i].id,
                    "top logprob %zu is of token %d, not %d", i, got->top_ids[i],
                    ranks->at[over.first + i].id);
        expect_logprob(step, ranks, over, total, over.first + i, got->top_logprobs[i]);
    }
    size_t place = over.first;
    while (place < over.end && ranks->at[place].id != token)
        place++;
    if (place == over.end) {
        /* The raw row has a +inf that the step banned. */
        STEP_EXPECT(step, got->logprob == -INFINITY && got->rank > count,
                    "a token beside +inf has logprob %g and rank %zu", got->logprob, got->rank);
        return;
    }
    STEP_EXPECT(step, got->rank == place - over.first + 1, "token %d has rank %zu, not %zu", token,
                got->rank, place - over.first + 1);
    expect_logprob(step, ranks, over, total, place, got->logprob);
}

static int32_t compare_seeded_draw(const oracle_step *step, const float *probs, rng *r)
{
    static const size_t top_ns[] = {0, 1, 5, 20, 20, 300, 3000};
    lk_logprobs got = {.size = sizeof got, .top_n = RNG_PICK(r, top_ns)};
    got.mode = rng_one_in(r, 3) ? LK_LOGPROBS_RAW : LK_LOGPROBS_PROCESSED;
    got.top_ids = allocate(got.top_n, sizeof *got.top_ids);
    got.top_logprobs = allocate(got.top_n, sizeof *got.top_logprobs);

    lk_sampler *clone;
    int32_t plain = -1;
    int32_t token = -2;
    OK(lk_sampler_clone(step->t->sampler, &clone));
    OK(lk_sample(clone, &step->row->row, step->ws, &plain));
    OK(lk_sample_logprobs(step->t->sampler, &step->row->row, step->ws, &token, &got));
    step->t->m.draws++;
    lk_sampler_destroy(clone);
    STEP_EXPECT(step, token == plain, "logprobs changed token %d to %d", plain, token);
    STEP_EXPECT(step, model_has_id(&step->t->m, token) && probs[token] > 0,
                "drew token %d, which has no probability", token);

    if (got.mode == LK_LOGPROBS_RAW) {
        ranking raw = rank_row(step->row->values, step->t->m.vocab);
        expect_logprobs(step, &raw, whole_run(&raw, 1), token, &got);
        free(raw.at);
    } else {
        expect_logprobs(step, &step->ranks, step->survivors, token, &got);
    }
    free(got.top_ids);
    free(got.top_logprobs);
    return token;
}

static void expect_all_fail_alike(const oracle_step *step)
{
    lk_sampler *s = step->t->sampler;
    const lk_row *row = &step->row->row;
    float *probs = allocate(step->t->m.vocab, sizeof *probs);
    int32_t token = -1;
    size_t count = 7;
    double entropy = 7;
    probs[0] = 7;
    lk_logprobs logprobs = {.size = sizeof logprobs, .rank = 7};
    lk_trace trace = {.size = sizeof trace, .phase_count = 7};
    EXPECT_STATUS(lk_sample(s, row, step->ws, &token), step->status);
    EXPECT_STATUS(lk_sample_at(s, row, step->ws, 0.5, &token), step->status);
    EXPECT_STATUS(lk_distribution(s, row, step->ws, probs), step->status);
    EXPECT_STATUS(lk_survivors(s, row, step->ws, &token, probs, 1, &count), step->status);
    EXPECT_STATUS(lk_entropy(s, row, step->ws, &entropy), step->status);
    EXPECT_STATUS(lk_sample_logprobs(s, row, step->ws, &token, &logprobs), step->status);
    EXPECT_STATUS(lk_sample_trace(s, row, step->ws, &trace), step->status);
    EXPECT(token == -1 && count == 7 && entropy == 7 && probs[0] == 7 && logprobs.rank == 7 &&
               trace.phase_count == 7,
           "a failed step wrote an output");
    free(probs);
}

int32_t compare_results(const oracle_step *step, rng *r)
{
    if (step->status != LK_OK) {
        expect_all_fail_alike(step);
        return -1;
    }
    float *probs = compare_distribution(step);
    compare_survivors(step, probs, r);
    compare_entropy(step);
    compare_draws(step, probs, r);
    int32_t token = compare_seeded_draw(step, probs, r);
    free(probs);
    return token;
}

int32_t compare_step(twin *t, const test_row *row, lk_workspace *ws, rng *r, tally *count)
{
    oracle_step step = oracle_step_run(t, row, ws, count);
    int32_t token = compare_results(&step, r);
    oracle_step_free(&step);
    return token;
}
