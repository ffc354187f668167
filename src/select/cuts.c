#include "select/cuts.h"

#include "base/doubles.h"
#include "select/crossing.h"

static const lk_list *holder_of(const lk_search *search)
{
    return search->complete ? &search->near : NULL;
}

static lk_rank end_of(const lk_run *run, const lk_walk *walk, const lk_search *search)
{
    return lk_reached(search->crossing) ? lk_crossing_rank(run, walk, search) : run->last;
}

/* Greedy's whole work after the scan. */
static lk_rank first_in_row(const lk_run *run)
{
    lk_workspace *ws = run->ws;
    size_t blocks = lk_div_up(run->view->count, LK_BLOCK);
    size_t start = run->kernels->find(ws->maxima, blocks, run->best) * LK_BLOCK;
    size_t n = lk_least(LK_BLOCK, run->view->count - start);
    const float *logits = lk_view_read(run->view, start, n, ws->chunk.logits);
    size_t i = run->kernels->find(logits, n, run->best);
    return (lk_rank){logits[i], (int32_t)(start + i)};
}

static lk_search search_count(lk_run *run, size_t k, lk_rank *last)
{
    if (k == 1 && lk_run_has_top(run) && !lk_run_is_list(run)) {
        lk_list one = run->ws->candidates;
        *last = first_in_row(run);
        one.logits[0] = last->logit;
        one.ids[one.n++] = last->id;
        return (lk_search){{last->logit, 1}, one, true};
    }
    lk_walk walk = {.goal = k};
    lk_search search = lk_search_run(run, &walk);
    *last = end_of(run, &walk, &search);
    return search;
}

static bool holds_at_most(const lk_run *run, size_t k)
{
    return k >= (run->count ? run->count : run->view->count);
}

lk_rank lk_run_nth(lk_run *run, size_t k)
{
    lk_rank last = run->last;
    if (!holds_at_most(run, k - 1))
        search_count(run, k, &last);
    return last;
}

lk_list lk_run_top(lk_run *run, size_t k)
{
    if (k == 0)
        return run->ws->candidates;
    if (holds_at_most(run, k))
        return lk_run_gather(run, -FLT_MAX, SIZE_MAX);
    lk_rank last;
    lk_search search = search_count(run, k, &last);
    lk_list holder = search.complete ? search.near : lk_run_gather(run, last.logit, k);
    return lk_list_between(run, &holder, run->first, last);
}

void lk_cut_top_k(lk_run *run, size_t k)
{
    if (holds_at_most(run, k))
        return;
    lk_rank last;
    lk_search search = search_count(run, k, &last);
    if (lk_reached(search.crossing))
        lk_run_narrow(run, run->first, last, holder_of(&search));
    else if (search.complete) /* a grammar left fewer than k: keep the list that was made */
        lk_run_adopt(run, &search.near);
}

static void cut_at_weight(lk_run *run, const lk_walk *walk)
{
    lk_search search = lk_search_run(run, walk);
    if (!lk_reached(search.crossing))
        return;
    lk_rank last = lk_crossing_rank(run, walk, &search);
    lk_run_end_at(run, last, holder_of(&search));
    if (!lk_rank_before(last, run->reach))
        lk_reuse_sweep(run, &search);
}

void lk_cut_top_p(lk_run *run, double p)
{
    if (p < 1)
        cut_at_weight(run, &(lk_walk){.weighed = true, .share = p * LK_LENIENCY});
}

void lk_cut_joint_top_p(lk_run *run, double p, const lk_run *whole)
{
    lk_run all = *whole;
    lk_run_set_temperature(&all, run->temperature);
    uint64_t goal = lk_goal_of(p * LK_LENIENCY, lk_run_total(&all));

    /* Shares of the whole need the whole's weights, even if its best token has been dropped. */
    lk_scale own = run->scale;
    run->scale = all.scale;
    run->total = 0;
    if (goal <= lk_run_total(run))
        cut_at_weight(
            run,
            &(lk_walk){.weighed = true, .goal = goal, .share = (double)goal / (double)run->total});
    run->scale = own;
    if (run->best != all.best)
        run->total = 0;
}

/* The least logit that is at least best + gap. It is above the best if the gap is above 0. */
static float logit_at(const lk_run *run, double gap)
{
    float logit = lk_narrow(run->best + gap);
    return (double)logit - run->best < gap ? lk_above(logit) : logit;
}

static void cut_below(lk_run *run, float floor)
{
    lk_run_end_at(run, floor > run->best ? lk_run_nth(run, 1) : lk_rank_through(floor), NULL);
}

/* The least logit whose probability is at least exp(log_ratio) times the best's. */
static float logit_at_ratio(const lk_run *run, double log_ratio)
{
    log_ratio += -0x1.00000800000555p-20; /* ln LK_LENIENCY */
    return log_ratio > 0 ? INFINITY : logit_at(run, run->temperature * log_ratio);
}

void lk_cut_min_p(lk_run *run, double p)
{
    if (p > 0)
        cut_below(run, logit_at_ratio(run, lk_double_log(p)));
}

static float logit_at_probability(lk_run *run, double log_probability)
{
    return logit_at_ratio(run, log_probability + lk_log_total(lk_run_total(run)));
}

void lk_cut_probability(lk_run *run, double log_threshold)
{
    cut_below(run, logit_at_probability(run, log_threshold));
}

void lk_cut_sigma(lk_run *run, double deviations)
{
    cut_below(run, logit_at(run, -deviations * lk_run_deviation(run)));
}

/* The logit furthest from `inside`, on the way to `limit`, whose closeness still reaches `key`. */
static float edge_of(const lk_run *run, float offset, float key, float inside, float limit)
{
    if (lk_closeness(limit, run->best, offset) >= key)
        return limit;
    for (;;) {
        float middle = lk_halfway(inside, limit);
        if (lk_ordinal(middle) == lk_ordinal(inside) || lk_ordinal(middle) == lk_ordinal(limit))
            return inside;
        *(lk_closeness(middle, run->best, offset) >= key ? &inside : &limit) = middle;
    }
}

void lk_cut_typical(lk_run *run, double p, size_t min_keep)
{
    if (holds_at_most(run, min_keep))
        return;
    float offset = (float)(-run->temperature * lk_run_mean_gap(run));
    float wide_enough = FLT_MAX;
    if (min_keep > 1) {
        lk_walk by_count = {.by_closeness = true, .offset = offset, .goal = min_keep};
        wide_enough = lk_search_run(run, &by_count).crossing.key;
        if (wide_enough == -INFINITY)
            return;
    }
    lk_walk walk = {
        .weighed = true, .by_closeness = true, .offset = offset, .share = p * LK_LENIENCY};
    lk_search search = lk_search_run(run, &walk);
    bool widened = wide_enough < search.crossing.key;
    float key = widened ? wide_enough : search.crossing.key;
    /* Further out than the best token, rank decides: float32 distances would merge far logits. */
    if (widened && key < lk_closeness(run->best, run->best, offset)) {
        lk_run_narrow(run, run->first, lk_rank_through(lk_run_nth(run, min_keep).logit), NULL);
        return;
    }

    float inside = lk_crossing_logit(run, &walk, &search);
    float best = run->best, high = edge_of(run, offset, key, inside, best);
    lk_rank last = lk_rank_through(edge_of(run, offset, key, inside, -FLT_MAX));
    lk_run_narrow(run, high < best ? (lk_rank){high, 0} : run->first, last,
                  widened ? NULL : holder_of(&search));
    if (!widened && run->best == best)
        lk_reuse_sweep(run, &search);
}

void lk_cut_xtc(lk_run *run, double threshold, size_t min_keep)
{
    size_t likely = lk_run_count_from(run, logit_at_probability(run, lk_double_log(threshold)));
    if (likely < 2 || (min_keep > 1 && lk_run_count(run) - (likely - 1) < min_keep))
        return;
    lk_run_narrow(run, lk_run_nth(run, likely), run->last, NULL);
}
