#include "step/rest.h"

#include "base/doubles.h"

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
                     .wanted = -FLT_MAX};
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
    const float narrow = lk_narrow(logsumexp);
    const uint32_t lost_bits = dtype == LK_BF16 ? 0xffff : 0x1fff;
    if (dtype == LK_F32 || narrow != logsumexp || lk_bits(narrow) & lost_bits)
        return 0;
    return dtype == LK_BF16 ? 0x1p-8 : 0x1p-11;
}

/* What the listed tokens leave of the total is the rest's. The doubt is that of a float32
 * logsumexp and of the exps on both sides; and in 16 bits, of its exps, sum, log and result. */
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

lk_status lk_rest_judge(lk_rest *rest, lk_status status, const lk_run *run)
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
    return !lk_rest_is_open(rest, run) || rest->sure.logit < lk_run_weightless(run);
}

bool lk_rest_leaves_ranked(const lk_rest *rest, const lk_run *run, const lk_list *ranked, size_t k)
{
    if (k == 0 || !lk_rest_is_open(rest, run))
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

void lk_rest_note_cut(lk_rest *rest, const lk_run *run)
{
    if (!rest->cut)
        rest->wanted = run->last.logit;
    rest->cut = true;
}

void lk_rest_cut_top_k(lk_rest *rest, lk_run *run, size_t k, lk_scratch scratch)
{
    if (k >= run->vocab)
        return;
    lk_cut_top_k(run, k, scratch);
    if (!lk_run_is_narrowed(run) || lk_rest_is_open(rest, run)) /* there may be exactly k */
        lk_run_narrow(run, run->first, lk_run_nth(run, k, scratch), NULL, scratch);
    rest->most_left = lk_least(rest->most_left, k);
    lk_rest_note_cut(rest, run);
}

/* The range of the weight of `count` tokens of the rest, at a run's scale.
 *
 * At temperature T each adds x^(1/T), where x = exp(z - bound) is at most 1 and the sum of the x is
 * known. One extreme is that sum spread evenly, and the other is all of it in tokens with x = 1. */
static void weigh_rest(const lk_rest *rest, const lk_run *run, size_t count, double *least,
                       double *most)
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
    /* Each weight is rounded to an integer. */
    *least = fmax(fmin(times_exp(low, gap), high) * LK_WEIGHT_ONE * (1 - WEIGHT_DOUBT) - n, 0);
    *most = high * LK_WEIGHT_ONE * (1 + WEIGHT_DOUBT);
    *most = rest->edited_bound < lk_run_weightless(run) ? 0 : *most + (double)count;
}

bool lk_rest_cut_by_total(lk_rest *rest, lk_run *run, const lk_run *whole, lk_end_finder *end_of,
                          double value, lk_scratch scratch)
{
    if (rest->holder)
        return rest->holder->cut_by_total(rest->holder, run, whole, end_of, value, scratch);
    /* Weights are relative to the best token, so that must be known. */
    if (rest->edited_bound >= run->best || (whole && whole->best != run->best))
        return false;
    lk_run all = lk_run_to_measure(whole ? whole : run, &scratch);
    lk_run_rescale(&all, run->best, run->temperature);
    double least, most;
    weigh_rest(rest, run, whole ? rest->count : rest->most_left, &least, &most);
    uint64_t known = lk_run_total(&all, scratch);
    uint64_t lightest = rest->cut && !whole ? lk_run_total_through(run, rest->sure, scratch)
                                            : known + (uint64_t)least;

    lk_rank a = lk_rank_later(end_of(run, value, lightest, scratch), run->reach);
    lk_rank b = lk_rank_later(end_of(run, value, known + (uint64_t)most, scratch), run->reach);
    lk_rank soonest = lk_rank_earlier(a, b), latest = lk_rank_later(a, b);
    lk_run_narrow(run, run->first, latest, NULL, scratch);
    /* The true end lies between them, so any token after the soonest is in doubt. */
    size_t certain = lk_run_rank_of(run, soonest, scratch);
    if (certain < lk_run_count(run, scratch)) {
        lk_rank doubtful = lk_run_nth(run, certain + 1, scratch);
        rest->sure = lk_rank_earlier(rest->sure, (lk_rank){doubtful.logit, doubtful.id - 1});
    }
    lk_rest_note_cut(rest, run);
    return true;
}
