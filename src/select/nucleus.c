/* Top-p when the nucleus lies among the leaders. Their weights are exact, so the cut depends on the
 * other tokens only through the total, and bounds on that are usually enough. */
#include "select/strategies.h"

/* A crossing among the leaders, and the range of goals that would all give its token. */
typedef struct {
    const lk_run *run;
    const lk_walk *walk;
    const lk_leaders *leaders;
    lk_crossing crossing;
    uint64_t least_goal, greatest_goal;
} candidate;

/* Whether every total in a range gives the same crossing. It searches again only if the range's low
 * end has moved off the token found before. */
static bool settles(candidate *cut, lk_weight_range total, lk_scratch scratch)
{
    const uint64_t goal = lk_goal_of(cut->walk->share, total.least);
    if (goal > cut->leaders->mass)
        return false;
    if (goal < cut->least_goal || goal > cut->greatest_goal) {
        cut->crossing = lk_cross_list(cut->run, cut->walk, &cut->leaders->list, goal, scratch);
        uint64_t each = lk_weight_of(&cut->run->scale, cut->crossing.key);
        if (each == 0) /* only if the row has changed */
            return false;
        cut->least_goal = goal - (cut->crossing.missing - 1) % each;
        cut->greatest_goal = cut->least_goal + each - 1;
    }
    return lk_goal_of(cut->walk->share, total.most) <= cut->greatest_goal;
}

/* The cut stays put while the goal moves within one token, so that token's weight is the doubt that
 * the chunks have to share. */
static double doubt_per_chunk(const candidate *cut)
{
    return (double)(cut->greatest_goal - cut->least_goal) / (double)lk_run_chunks(cut->run);
}

lk_crossing lk_search_nucleus(lk_run *run, const lk_walk *walk, const lk_leaders *leaders,
                              lk_scratch scratch)
{
    const lk_crossing unreached = {-INFINITY, 0};
    const uint64_t guess = leaders->mass + leaders->likely_tail;
    candidate cut = {.run = run, .walk = walk, .leaders = leaders};
    if (!settles(&cut, (lk_weight_range){guess, guess}, scratch))
        return unreached;

    /* The first round is lax, since most chunks end far inside their tolerance. */
    const lk_bounds bounds = lk_bound_chunks(run, &scratch);
    uint64_t tolerance = lk_to_weight(16 * doubt_per_chunk(&cut));
    while (!run->weighed) {
        lk_weight_range total = lk_tighten(&bounds, tolerance, doubt_per_chunk(&cut) / 4);
        total.least = total.least > leaders->mass ? total.least : leaders->mass;
        if (settles(&cut, total, scratch))
            return cut.crossing;
        /* Past the leaders, a sweep will need the exact total. */
        tolerance = lk_goal_of(walk->share, total.least) > leaders->mass ? 0 : tolerance / 4;
    }
    return unreached;
}
