#include "step/rest.h"

#include "base/doubles.h"
#include "select/draw.h"

/* Far more than the relative error of the weights' exp. */
#define WEIGHT_DOUBT 0x1p-16

lk_rest lk_rest_below(float bound, size_t count)
{
    return (lk_rest){.count = bound == -INFINITY ? 0 : count,
                     .bound = bound,
                     .most_sum = (double)count,
                     .logsumexp = NAN,
                     .edited_bound = bound,
                     .sure = {bound, -1}, /* before every token that ties with the bound */
                     .most_left = count,
                     .advice = {-FLT_MAX, 0}};
}

/* x * exp(exponent), where either factor alone might be 0 or infinite. */
static double times_exp(double x, double exponent)
{
    return x > 0 ? lk_double_exp(lk_double_log(x) + exponent) : 0;
}

/* An engine that takes the logsumexp of 16-bit logits often gets it in their type. The relative
 * error of that rounding, if the number could have been through it; or 0. */
static double coarse_rounding(double logsumexp, lk_dtype dtype)
{
    const float narrow = lk_to_float(logsumexp);
    const uint32_t lost_bits = dtype == LK_BF16 ? 0xffff : 0x1fff;
    if (dtype == LK_F32 || narrow != logsumexp || lk_bits(narrow) & lost_bits)
        return 0;
    return dtype == LK_BF16 ? 0x1p-8 : 0x1p-11;
}

/* The row's logsumexp, less the listed tokens' share, gives the rest's weight. `doubt` covers the
 * rounding of a float32 logsumexp, and of the engine's exps and ours. `coarse` adds that of an
 * engine which took the exps, sum and log in 16 bits. */
static void narrow_sums(lk_rest *rest, double log_total, double listed, float best, lk_dtype dtype)
{
    const double total = lk_double_exp(log_total), size = fabs(rest->logsumexp);
    const double coarse = (size + fabs(log_total) + 2) * coarse_rounding(rest->logsumexp, dtype);
    const double doubt = total * ((size + 16) * 0x1p-23 + (coarse ? lk_double_exp(coarse) - 1 : 0)),
                 shift = (double)best - rest->bound;
    rest->least_sum = fmin(times_exp(total - listed - doubt, shift), rest->most_sum);
    rest->most_sum = fmin(times_exp(fmax(total - listed, 0) + doubt, shift), rest->most_sum);
}

lk_status lk_rest_of_top(lk_rest *rest, const lk_kernels *kernels, const lk_list *top, size_t vocab,
                         double logsumexp, lk_dtype dtype, lk_scratch scratch)
{
    /* An engine's list is often in rank order, and then one count shows that the last is lowest. */
    float lowest = top->n ? top->logits[top->n - 1] : INFINITY,
          best = kernels->maximum(top->logits, top->n);
    if (!isfinite(lowest) || kernels->count(top->logits, top->n, lowest) < top->n) {
        lowest = INFINITY;
        for (size_t i = 0; i < top->n; i++)
            lowest = top->logits[i] < lowest ? top->logits[i] : lowest;
    }
    *rest = lk_rest_below(lowest, vocab - top->n);
    if (isnan(logsumexp) || !isfinite(best))
        return LK_OK;
    /* It lies from the best logit to ln V above that. The margin admits one rounded to 16 bits. */
    double log_total = logsumexp - best, margin = 0.5 + fabsf(best) / 128;
    if (log_total < -margin || log_total > lk_double_log((double)vocab) + margin)
        return LK_ERR_ARGUMENT;
    if (rest->count && margin < 100) {
        lk_scale scale = lk_scale_of(best, 1, LK_DEPTH_WEIGHTS);
        uint64_t listed = lk_weigh(kernels, top->logits, top->n, &scale, lk_take(&scratch, top->n));
        rest->logsumexp = logsumexp;
        narrow_sums(rest, log_total, (double)listed / LK_WEIGHT_ONE, best, dtype);
    }
    return LK_OK;
}

lk_status lk_rest_row_status(lk_rest *rest, lk_status status, const lk_run *run)
{
    if (rest->count == 0 || status == LK_ERR_NAN)
        return status;
    if (!(rest->sure.logit < INFINITY)) /* one of them may be forced, or NaN */
        return LK_ERR_INCOMPLETE;
    if (rest->sure.logit == -INFINITY || (status == LK_OK && run->forced))
        rest->count = 0;
    return rest->count && status == LK_ERR_EMPTY ? LK_ERR_INCOMPLETE : status;
}

bool lk_rest_is_weightless(const lk_rest *rest, const lk_run *run)
{
    return !lk_rest_may_matter(rest, run) || rest->sure.logit < lk_run_weightless(run);
}

bool lk_rest_confirms_ranked(const lk_rest *rest, const lk_run *run, const lk_list *ranked,
                             size_t k)
{
    if (k == 0 || !lk_rest_may_matter(rest, run))
        return true;
    return ranked->n == k &&
           lk_rest_is_after(rest, (lk_rank){ranked->logits[k - 1], ranked->ids[k - 1]});
}

lk_status lk_rest_raw_log_total(const lk_rest *rest, lk_run *raw, double *log_total,
                                lk_scratch scratch)
{
    *log_total = lk_log_total(lk_run_total(raw, scratch));
    if (lk_rest_is_weightless(rest, raw))
        return LK_OK;
    *log_total = fmax(*log_total, rest->logsumexp - raw->best);
    return isnan(rest->logsumexp) ? LK_ERR_INCOMPLETE : LK_OK;
}

/* Keeps the highest floor that has not been tried, as it lists the fewest tokens. */
static void advise(lk_rest *rest, lk_advice advice)
{
    if (advice.floor <= rest->bound && advice.floor > rest->advice.floor)
        rest->advice = advice;
}

void lk_rest_note_cut(lk_rest *rest, const lk_run *run)
{
    advise(rest, (lk_advice){run->last.logit, 0});
    rest->cut = true;
}

void lk_rest_cut_top_k(lk_rest *rest, lk_run *run, size_t k, lk_scratch scratch)
{
    if (k >= run->vocab)
        return;
    lk_cut_top_k(run, k, scratch);
    if (!lk_run_is_narrowed(run) || lk_rest_may_matter(rest, run)) /* there may be exactly k */
        lk_run_narrow(run, run->first, lk_run_nth(run, k, scratch), NULL, scratch);
    rest->most_left = lk_least(rest->most_left, k);
    lk_rest_note_cut(rest, run);
}

/* The most, and the least, that `count` tokens can weigh whose logits are no higher, or no lower,
 * than those of some that weigh `weight`. Each weight is an inexact exp, rounded to an integer. */
static uint64_t rounded_up(double weight, size_t count)
{
    return (uint64_t)(weight * (1 + WEIGHT_DOUBT)) + count;
}

static uint64_t rounded_down(double weight, size_t count)
{
    return (uint64_t)fmax(weight * (1 - WEIGHT_DOUBT) - (double)count, 0);
}

/* The range of the weight of `count` tokens of the rest, at a run's scale.
 *
 * At temperature T each adds x^(1/T), where x = exp(z - bound) is at most 1 and the sum of the x is
 * known. One extreme is that sum spread evenly, and the other is all of it in tokens with x = 1. */
static uint64_t weigh_by_sums(const lk_rest *rest, const lk_run *run, size_t count, uint64_t *least)
{
    const double n = (double)rest->count, power = lk_inverse_temperature(run->temperature);
    double low = fmax(rest->least_sum - (double)rest->touched, 0), high = rest->most_sum;
    double *spread = power > 1 ? &low : &high;
    if (*spread > 0)
        *spread = times_exp(n, power * lk_double_log(*spread / n));

    double gap = ((double)rest->bound - run->best) * power;
    double edited_gap = ((double)rest->edited_bound - run->best) * power;
    double raised = rest->edited_bound > rest->bound ? (double)rest->touched : 0;
    high = fmin(times_exp(high, gap) + times_exp(raised, edited_gap),
                times_exp((double)count, edited_gap));
    *least = rounded_down(fmin(times_exp(low, gap), high) * LK_WEIGHT_ONE, rest->count);
    return rest->edited_bound < lk_run_weightless(run) ? 0
                                                       : rounded_up(high * LK_WEIGHT_ONE, count);
}

/* The most that the rest's survivors with ids below `end` can weigh at a run's scale. Only a
 * logsumexp gives a `least`, and only the tokens' own bounds make use of `end`. */
static uint64_t weigh_survivors(const lk_rest *rest, const lk_run *run, int32_t end,
                                uint64_t *least, lk_scratch scratch)
{
    if (rest->edited_bound < run->last.logit)
        return 0;
    if (!rest->bounds || rest->most_left < rest->count)
        return weigh_by_sums(rest, run, rest->most_left, least);
    lk_run bounds = lk_run_of_view(rest->bounds, (lk_run_room){0});
    bounds.first = (lk_rank){rest->bound, 0};
    bounds.last = lk_rank_through(run->last.logit);
    lk_run_rescale(&bounds, run->best, run->temperature);
    return rounded_up((double)lk_run_total_through(&bounds, bounds.last, end, scratch),
                      rest->count);
}

/* Weights are relative to the best token, so the rest can be weighed only once that is known. */
static bool can_weigh(const lk_rest *rest, const lk_run *run)
{
    return rest->edited_bound < run->best;
}

/* Guesses the floor at which the rest would weigh `spare`, where it now may weigh `weight`. The new
 * tokens will move the cut, so a tiny `spare` counts as 1/32 of the weight. A rest that has not
 * been weighed is assumed to weigh as much as 1,024 tokens at its bound. */
static void advise_lighter(lk_rest *rest, const lk_run *run, uint64_t weight, double spare)
{
    const bool is_counted = rest->most_left < rest->count;
    const bool is_weighed = can_weigh(rest, run) && (is_counted || rest->bounds);
    const double share =
        fmin(fmax(spare / (is_weighed ? (double)weight + 1 : LK_WEIGHT_ONE), 1.0 / 32), 0.5);
    const double factor = is_weighed ? share : share / (double)lk_least(rest->most_left, 1024);
    const double floor =
        (is_weighed ? rest->bound : run->best) + run->temperature * lk_double_log(factor);
    advise(rest, (lk_advice){fminf(lk_to_float(floor), rest->bound),
                             is_counted ? 0 : lk_to_float(2.5 * run->temperature)});
}

/* The least that the survivors can weigh after a cut. A top-k may swap a held token past `sure` for
 * one of the rest, which is no lighter. A cut by a total may drop it with none in its place. */
static uint64_t least_total(const lk_rest *rest, lk_run *run, lk_scratch scratch)
{
    const uint64_t sure = lk_run_total_through(run, rest->sure, INT32_MAX, scratch);
    const uint64_t others = rest->cut_by_total ? 0 : lk_run_total(run, scratch) - sure;
    return sure + rounded_down((double)others, lk_run_count(run, scratch));
}

/* The true cut lies between two places, so any token after the earlier one is in doubt. */
static void end_between(lk_rest *rest, lk_run *run, lk_rank a, lk_rank b, lk_scratch scratch)
{
    lk_run_narrow(run, run->first, lk_rank_later(a, b), NULL, scratch);
    const size_t certain = lk_run_rank_of(run, lk_rank_earlier(a, b), scratch);
    if (certain < lk_run_count(run, scratch)) {
        const lk_rank doubtful = lk_run_nth(run, certain + 1, scratch);
        rest->sure = lk_rank_earlier(rest->sure, (lk_rank){doubtful.logit, doubtful.id - 1});
    }
}

bool lk_rest_cut_by_total(lk_rest *rest, lk_run *run, const lk_run *whole, lk_end_finder *end_of,
                          double value, lk_scratch scratch)
{
    if (rest->owner)
        return rest->owner->cut_by_total(rest->owner, run, whole, end_of, value, scratch);
    if (whole && (!can_weigh(rest, run) || whole->best != run->best))
        return false;
    /* If the rest may have the best token, nothing is sure, and any token may survive. */
    uint64_t least = 0, most = 0;
    if (can_weigh(rest, run)) {
        lk_run all = lk_run_to_measure(whole ? whole : run, &scratch);
        lk_run_rescale(&all, run->best, run->temperature);
        most = whole ? weigh_by_sums(rest, run, rest->count, &least)
                     : weigh_survivors(rest, run, INT32_MAX, &least, scratch);
        const uint64_t known = lk_run_total(&all, scratch);
        const uint64_t lightest =
            rest->cut && !whole ? least_total(rest, run, scratch) : known + least;
        const lk_rank a = lk_rank_later(end_of(run, value, lightest, scratch), run->reach);
        const lk_rank b = lk_rank_later(end_of(run, value, known + most, scratch), run->reach);
        end_between(rest, run, a, b, scratch);
    }
    advise_lighter(rest, run, most, 0);
    rest->cut = rest->cut_by_total = true;
    return true;
}

/* The weight of a run's tokens through a place in rank: before a token in id order, and after. */
typedef struct {
    uint64_t before, after;
} sides;

static sides weigh_sides(const lk_run *run, lk_rank through, lk_rank token, lk_scratch scratch)
{
    return (sides){lk_run_total_through(run, through, token.id, scratch),
                   lk_run_total_through(run, through, INT32_MAX, scratch) -
                       lk_run_total_through(run, through, token.id + 1, scratch)};
}

/* The draw gives a token if before <= floor(u * (before + own + after)) < before + own. More weight
 * before it can break only the first of these, and more after it only the second. */
bool lk_rest_confirms_draw(lk_rest *rest, lk_run *run, double u, lk_scratch scratch)
{
    const int32_t id = lk_run_draw(run, u, scratch);
    const lk_rank drawn = {lk_run_at(run, id), id};
    const bool weighs = can_weigh(rest, run);
    const uint64_t own = lk_weight_of(&run->scale, drawn.logit);
    sides most = weigh_sides(run, run->last, drawn, scratch);
    const sides least = weighs ? weigh_sides(run, rest->sure, drawn, scratch) : most;
    const uint64_t weight =
        weighs ? weigh_survivors(rest, run, INT32_MAX, &(uint64_t){0}, scratch) : 0;

    const double odds = fmax(u, 0x1p-53) / (1 - u);
    advise_lighter(rest, run, weight,
                   fmin((double)(own + least.after) * odds - (double)most.before,
                        (double)(least.before + own) / odds - (double)most.after));
    most.after += weight;
    if (!weighs || !lk_rest_is_after(rest, drawn) ||
        lk_share_of(u, least.before + own + most.after) >= least.before + own)
        return false;
    most.before += weigh_survivors(rest, run, id, &(uint64_t){0}, scratch);
    return lk_share_of(u, most.before + own + least.after) >= most.before;
}
