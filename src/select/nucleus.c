/* Top-p's crossing among the leaders. Their weights are exact, so all the doubt is in the tail's,
 * and a light tail need not be known well. It is bounded ever more tightly, until every total that
 * is still possible gives the same cut: by the maxima, then by one of two rough exps, then exactly.
 */
#include "select/strategies.h"

/* A crossing among the leaders, and the goals that would all give its token. */
typedef struct {
    const lk_run *run;
    const lk_walk *walk;
    const lk_leaders *leaders;
    lk_crossing crossing;
    uint64_t least_goal, greatest_goal;
} finding;

static uint64_t goal_at(const finding *found, double total)
{
    return lk_goal_of(found->walk->share, (uint64_t)fmin(fmax(total, 0), 0x1p63));
}

/* Whether every total from `least` to `most` gives the same crossing. It searches again only if
 * `least` has moved past the token found before. */
static bool settles(finding *found, double least, double most, lk_scratch scratch)
{
    uint64_t goal = goal_at(found, least);
    if (goal > found->leaders->mass)
        return false;
    if (goal < found->least_goal || goal > found->greatest_goal) {
        found->crossing =
            lk_cross_list(found->run, found->walk, &found->leaders->list, goal, scratch);
        uint64_t each = lk_weight_of(&found->run->scale, found->crossing.key);
        if (each == 0) /* only if the row has changed */
            return false;
        found->least_goal = goal - (found->crossing.missing - 1) % each;
        found->greatest_goal = found->least_goal + each - 1;
    }
    return goal_at(found, most) <= found->greatest_goal;
}

/* How many times too great a rough sum may be. */
static double excess_of(lk_roughness roughness)
{
    return lk_rough_most(roughness) / lk_rough_least(roughness);
}

/* Whether a rough pass is likely to settle it, given a guess at the tail's weight. */
static bool worth_a_pass(const finding *found, lk_roughness roughness, double tail)
{
    return 2 * (excess_of(roughness) - 1) * tail <
           (double)(found->greatest_goal - found->least_goal);
}

static double as_weight(double rough, lk_roughness roughness)
{
    return rough * (LK_WEIGHT_ONE / lk_rough_least(roughness));
}

/* At least the logits' weight, but for ROUGH_DOUBT. */
static double rough_sum(const lk_run *run, lk_roughness roughness, const float *logits, size_t n)
{
    double sum = 0;
    for (size_t i = 0; i < n; i += LK_CHUNK)
        sum += run->kernels->rough(logits + i, lk_least(LK_CHUNK, n - i), &run->scale, roughness);
    return as_weight(sum, roughness);
}

/* What two rough sums may be off by, beyond the exp's own band: each is 69 additions deep. */
#define ROUGH_DOUBT 0x1p-16

/* The most that the tokens that are not leaders can weigh, if each is as high as its block allows.
 */
static double heaviest_tail(const lk_run *run, const lk_leaders *leaders)
{
    const lk_list *blocks = &leaders->blocks;
    double all = rough_sum(run, LK_STRAIGHT, run->view->maxima, lk_view_blocks(run->view));
    double low_blocks =
        all - rough_sum(run, LK_STRAIGHT, blocks->logits, blocks->n) + all * ROUGH_DOUBT;
    float at_floor = lk_add_rough_exp(0, &run->scale, LK_STRAIGHT, leaders->floor);
    double high_blocks = (double)blocks->n * as_weight(at_floor, LK_STRAIGHT);
    return LK_BLOCK * (low_blocks + high_blocks);
}

/* From the ends of the scan's streams backwards, to begin with what the cache still holds. */
static double rough_row(const lk_run *run, lk_roughness roughness, lk_scratch scratch)
{
    float *buffer = lk_take_chunk(&scratch, run);
    const float floor = lk_run_weightless(run);
    const size_t chunks = lk_run_chunks(run), apart = lk_div_up(chunks, LK_STREAMS);
    double sum = 0;
    for (size_t i = apart; i-- > 0;) {
        for (size_t chunk = i; chunk < chunks; chunk += apart) {
            lk_span span = lk_run_read(run, chunk, floor, buffer);
            sum += rough_sum(run, roughness, span.values, span.n);
        }
    }
    return sum;
}

lk_crossing lk_search_nucleus(lk_run *run, const lk_walk *walk, const lk_leaders *leaders,
                              lk_probes *probes, lk_scratch scratch)
{
    const double mass = (double)leaders->mass;
    const double room = mass * (1 - walk->share); /* the most that share * tail may be */
    /* Each weight is rounded, and the doubles here are too. */
    const double rounding = (double)run->view->count + mass * 0x1p-40;
    finding found = {.run = run, .walk = walk, .leaders = leaders};

    /* Few tokens are near their block's maximum, so a quarter of the bound is a generous guess. */
    double heaviest = heaviest_tail(run, leaders), guess = heaviest / 4;
    bool confident = walk->share * guess < room;
    if (confident && settles(&found, mass, mass + heaviest + rounding, scratch))
        return found.crossing;
    lk_roughness roughness = LK_STRAIGHT;
    if (!confident || !worth_a_pass(&found, LK_STRAIGHT, guess)) {
        guess = lk_guess_tail(run, leaders, probes, scratch);
        if (walk->share * guess >= room)
            return (lk_crossing){-INFINITY, 0};
        settles(&found, mass + guess, mass + guess, scratch);
        /* The straight one saves less than half of what its failure costs. */
        roughness = worth_a_pass(&found, LK_STRAIGHT, 2 * guess) ? LK_STRAIGHT : LK_BENT;
    }

    if (worth_a_pass(&found, roughness, guess)) {
        double all = rough_row(run, roughness, scratch);
        double tail = all - rough_sum(run, roughness, leaders->list.logits, leaders->list.n);
        double doubt = all * ROUGH_DOUBT + rounding;
        double least = fmax(mass, mass + tail / excess_of(roughness) - doubt);
        if (settles(&found, least, mass + tail + doubt, scratch))
            return found.crossing;
    }
    uint64_t goal = lk_goal_of(walk->share, lk_run_total(run, scratch));
    return lk_cross_list(run, walk, &leaders->list, goal, scratch);
}
