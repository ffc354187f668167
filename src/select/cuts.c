#include "select/cuts.h"

#include "base/doubles.h"
#include "select/search.h"

/* The walk to a share of a total that need not be the run's own. */
static lk_walk walk_to_share(lk_run *run, double p, uint64_t total, lk_scratch scratch)
{
    uint64_t goal = lk_goal_of(p * LK_LENIENCY, total);
    double share = (double)goal / (double)lk_run_total(run, scratch);
    return (lk_walk){.weighed = true, .goal = goal, .share = share};
}

lk_rank lk_end_of_top_p(lk_run *run, double p, uint64_t total, lk_scratch scratch)
{
    lk_walk walk = walk_to_share(run, p, total, scratch);
    if (walk.goal > run->total)
        return run->last;
    lk_search search = lk_search_run(run, &walk, &scratch);
    return lk_crossing_token(run, &walk, &search.nearby, search.crossing, scratch);
}

void lk_cut_top_p(lk_run *run, double p, lk_scratch scratch)
{
    if (p >= 1)
        return;
    lk_walk walk = {.weighed = true, .share = p * LK_LENIENCY};
    lk_search search = lk_search_run(run, &walk, &scratch);
    if (!lk_reached(search.crossing))
        return;
    lk_rank last = lk_crossing_token(run, &walk, &search.nearby, search.crossing, scratch);
    lk_run_end_at(run, last, lk_holder_of(&search), scratch);
    if (!lk_rank_before(last, run->reach))
        lk_reuse_sweep(run, &search, scratch);
}

void lk_cut_joint_top_p(lk_run *run, double p, const lk_run *whole, lk_scratch scratch)
{
    if (!lk_run_is_narrowed(run)) {
        lk_cut_top_p(run, p, scratch);
        return;
    }
    /* Shares of the whole need the whole's weights, even if its best token has been dropped. */
    lk_run all = lk_run_to_measure(whole, &scratch), these = lk_run_to_measure(run, &scratch);
    lk_run_rescale(&all, all.best, run->temperature);
    lk_run_rescale(&these, all.best, run->temperature);
    lk_run_end_at(run, lk_end_of_top_p(&these, p, lk_run_total(&all, scratch), scratch), NULL,
                  scratch);
}

/* The least logit that is at least best + gap. It is above the best if the gap is above 0. */
static float logit_at(const lk_run *run, double gap)
{
    float logit = lk_to_float(run->best + gap);
    return (double)logit - run->best < gap ? lk_above(logit) : logit;
}

/* The least logit whose probability is at least exp(log_ratio) times the best's. */
static float logit_at_ratio(const lk_run *run, double log_ratio)
{
    log_ratio += -0x1.00000800000555p-20; /* ln LK_LENIENCY */
    return log_ratio > 0 ? INFINITY : logit_at(run, run->temperature * log_ratio);
}

/* A floor above every token still leaves the best. */
static lk_rank end_at_floor(lk_run *run, float floor, lk_scratch scratch)
{
    return floor <= run->best ? lk_rank_through(floor) : lk_run_nth(run, 1, scratch);
}

static void cut_below(lk_run *run, float floor, lk_scratch scratch)
{
    lk_run_end_at(run, end_at_floor(run, floor, scratch), NULL, scratch);
}

void lk_cut_min_p(lk_run *run, double p, lk_scratch scratch)
{
    if (p > 0)
        cut_below(run, logit_at_ratio(run, lk_double_log(p)), scratch);
}

static float logit_at_probability(const lk_run *run, double log_probability, uint64_t total)
{
    return logit_at_ratio(run, log_probability + lk_log_total(total));
}

lk_rank lk_end_of_probability(lk_run *run, double log_threshold, uint64_t total, lk_scratch scratch)
{
    return end_at_floor(run, logit_at_probability(run, log_threshold, total), scratch);
}

void lk_cut_probability(lk_run *run, double log_threshold, lk_scratch scratch)
{
    cut_below(run, logit_at_probability(run, log_threshold, lk_run_total(run, scratch)), scratch);
}

void lk_cut_sigma(lk_run *run, double deviations, lk_scratch scratch)
{
    cut_below(run, logit_at(run, -deviations * lk_run_deviation(run, scratch)), scratch);
}

/* The entropy is that of the best tokens among themselves. */
void lk_cut_top_h(lk_run *run, double share, lk_scratch scratch)
{
    lk_scratch inner = scratch;
    const lk_list best = lk_run_ranked(run, LK_TOP_H_TOKENS, &inner);
    float *e = lk_take(&inner, best.n);
    const uint64_t total = lk_weigh(run->kernels, best.logits, best.n, &run->scale, e);
    const double inverse = lk_inverse_temperature(run->temperature),
                 log_total = lk_log_total(total);
    double through[LK_TOP_H_TOKENS], entropy = 0;
    for (size_t i = 0; i < best.n; i++) {
        double surprise = ((double)run->best - best.logits[i]) * inverse + log_total;
        through[i] = entropy += (double)lk_weight(e[i]) / (double)total * surprise;
    }
    size_t kept = 1;
    while (kept < best.n && through[kept] * LK_LENIENCY <= share * entropy)
        kept++;
    if (best.n)
        lk_run_end_at(run, (lk_rank){best.logits[kept - 1], best.ids[kept - 1]}, NULL, scratch);
}

static bool any_of_first(lk_run *run, size_t n, const uint32_t *bitmap, lk_scratch scratch)
{
    const lk_list first = lk_run_top(run, n, &scratch);
    for (size_t i = 0; i < first.n; i++)
        if (lk_bit(bitmap, (size_t)first.ids[i]))
            return true;
    return false;
}

void lk_cut_xtc(lk_run *run, double threshold, size_t min_keep, const uint32_t *exempt,
                lk_scratch scratch)
{
    float floor = logit_at_probability(run, lk_double_log(threshold), lk_run_total(run, scratch));
    size_t likely = lk_run_count_from(run, floor, scratch);
    if (likely < 2 || (min_keep > 1 && lk_run_count(run, scratch) - (likely - 1) < min_keep) ||
        (exempt && any_of_first(run, likely - 1, exempt, scratch)))
        return;
    lk_run_narrow(run, lk_run_nth(run, likely, scratch), run->last, NULL, scratch);
}
