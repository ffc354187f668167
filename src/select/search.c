/* Crossings in a long row. The quickest way that can prove its answer is taken:
 * 1. a small count: list the blocks whose maxima can hold it
 * 2. a narrow nucleus: list the head, and bound the weight of the rest ever more tightly
 * 3. anything else: guess a bracket, then sum what is above it and list what is in it, in one sweep
 */
#include "select/estimate.h"

static lk_search search_list(const lk_run *run, const lk_walk *walk, lk_list list, uint64_t goal)
{
    return (lk_search){lk_cross_list(run, walk, &list, goal), list, true};
}

/* A crossing in the head, and the goals that would all give its token. */
typedef struct {
    lk_search search;
    uint64_t least_goal, greatest_goal;
} finding;

/* Proves the crossing from the head alone, if every total from `least` to `most` gives the same.
 * It searches again only if `least` has moved past the token found before. */
static bool settles(const lk_run *run, const lk_walk *walk, const lk_head *head, double least,
                    double most, finding *found)
{
    uint64_t goal = lk_goal_of(walk->share, (uint64_t)least);
    if (goal > head->mass)
        return false;
    if (goal < found->least_goal || goal > found->greatest_goal) {
        found->search = search_list(run, walk, head->list, goal);
        uint64_t each = lk_weight_of(&run->scale, found->search.crossing.key);
        found->least_goal = goal - (found->search.crossing.missing - 1) % each;
        found->greatest_goal = found->least_goal + each - 1;
    }
    return lk_goal_of(walk->share, (uint64_t)most) <= found->greatest_goal;
}

/* Whether the rough pass is likely to settle it, given a guess at the tail's weight. */
static bool worth_a_rough_pass(const finding *found, double tail)
{
    return 2 * (LK_ROUGH_MOST - LK_ROUGH_LEAST) * tail <
           (double)(found->greatest_goal - found->least_goal);
}

static double rough_list(const lk_run *run, const lk_list *list)
{
    double sum = 0;
    for (size_t i = 0; i < list->n; i += LK_CHUNK)
        sum += run->kernels->rough(list->logits + i, lk_least(LK_CHUNK, list->n - i), &run->scale);
    return sum * LK_WEIGHT_ONE;
}

/* What two rough sums may be off by, beyond the exp's own band: each is 69 additions deep. */
#define ROUGH_DOUBT 0x1p-16

/* The most that the tokens outside the head can weigh, if each is as high as its block allows. */
static double heaviest_tail(const lk_run *run, const lk_head *head)
{
    lk_list maxima = {.logits = run->ws->maxima, .n = lk_div_up(run->view->count, LK_BLOCK)};
    double all = rough_list(run, &maxima);
    double low_blocks = all - rough_list(run, &head->blocks) + all * ROUGH_DOUBT;
    double high_blocks =
        (double)head->blocks.n * lk_rough_exp(&run->scale, head->floor) * LK_WEIGHT_ONE;
    return LK_BLOCK * (low_blocks + high_blocks) / LK_ROUGH_LEAST;
}

/* From the ends of the scan's two streams backwards, to begin with what the cache still holds. */
static double rough_row(const lk_run *run)
{
    const float floor = lk_run_weightless(run);
    const size_t chunks = lk_run_chunks(run);
    double sum = 0;
    for (size_t i = chunks; i-- > 0;) {
        lk_span span = lk_run_read(run, i / 2 + i % 2 * lk_div_up(chunks, 2), floor);
        sum += run->kernels->rough(span.values, span.n, &run->scale);
    }
    return sum * LK_WEIGHT_ONE;
}

/* Top-p's crossing, if it lies in the head. The head's weights are exact, so all the doubt is in
 * the tail's, and a light tail need not be known well. */
static bool search_head(lk_run *run, const lk_walk *walk, lk_head *head, finding *found)
{
    const double mass = (double)head->mass;
    const double room = mass * (1 - walk->share); /* the most that share * tail may be */
    /* Each weight is rounded, and the doubles here are too. */
    const double rounding = (double)run->view->count + mass * 0x1p-40;

    double heaviest = heaviest_tail(run, head);
    double guess = heaviest / 4;
    bool confident = walk->share * guess < room;
    if (confident && settles(run, walk, head, mass, mass + heaviest + rounding, found))
        return true;
    if (!confident || !worth_a_rough_pass(found, guess)) {
        guess = lk_sample_tail(run, head);
        if (walk->share * guess >= room)
            return false;
        settles(run, walk, head, mass + guess, mass + guess, found);
    }

    if (worth_a_rough_pass(found, guess)) {
        double all = rough_row(run);
        double tail = all - rough_list(run, &head->list);
        double doubt = all * ROUGH_DOUBT + rounding;
        double least = fmax(mass, mass + tail / LK_ROUGH_MOST - doubt);
        if (settles(run, walk, head, least, mass + tail / LK_ROUGH_LEAST + doubt, found))
            return true;
    }
    uint64_t goal = lk_goal_of(walk->share, lk_run_total(run));
    found->search = search_list(run, walk, head->list, goal);
    return lk_reached(found->search.crossing);
}

typedef struct {
    lk_list inside;
    uint64_t above, total;
} sweep;

/* One pass. Each chunk is read once, and stays in L1 for its three kernels. */
static sweep sweep_row(lk_run *run, const lk_walk *walk, lk_bracket bracket, bool wants_total)
{
    const lk_kernels *kernels = run->kernels;
    lk_workspace *ws = run->ws;
    const bool open = bracket.high == INFINITY;
    const float floor = walk->by_closeness ? -FLT_MAX : bracket.low;
    float *e = walk->weighed ? ws->chunk.e : NULL;
    sweep found = {.inside = ws->candidates};
    lk_list *inside = &found.inside;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, wants_total ? -FLT_MAX : floor);
        if (e && (wants_total || !open))
            found.total += kernels->weigh(span.values, span.n, &run->scale, e);
        const float *keys = lk_walk_keys(run, walk, span.values, span.n, ws->chunk.keys);
        uint64_t above = open ? 0 : lk_mass(kernels, keys, e, span.n, lk_above(bracket.high));
        /* In a bracket of one key, a count has no use for more ties than its goal. */
        if (e || bracket.low != bracket.high || inside->n < walk->goal)
            inside->n += kernels->collect(keys, &span, bracket.low, bracket.high,
                                          inside->logits + inside->n, inside->ids + inside->n);
        found.above += above;
        if (e && !open) {
            ws->chunk_mass[chunk] = above;
            ws->chunk_end[chunk] = (uint32_t)inside->n;
        }
    }
    if (e && !open)
        run->total = 0;
    return found;
}

static lk_bracket guess_widely(const lk_run *run, const lk_walk *walk)
{
    lk_head head = walk->weighed ? lk_find_head(run) : (lk_head){0};
    return lk_guess_bracket(run, walk, &head, 6);
}

/* The first bracket is tight, since its tokens cost more than the rest of the row, and it misses
 * about one time in twenty. The second is wide. The third is all that is left on the side missed.
 */
static lk_search search_bracket(lk_run *run, const lk_walk *walk, lk_head *head)
{
    lk_bracket bracket = lk_guess_bracket(run, walk, head, 2);
    uint64_t total = run->total;
    for (int misses = 0;; misses++) {
        bool total_wanted = walk->weighed && !total;
        sweep found = sweep_row(run, walk, bracket, total_wanted);
        total = total_wanted ? found.total : total;
        uint64_t goal = walk->goal ? walk->goal : lk_goal_of(walk->share, total);
        if (goal > found.above) {
            lk_search search = search_list(run, walk, found.inside, goal - found.above);
            search.complete = bracket.high == INFINITY;
            if (lk_reached(search.crossing) || bracket.low == -FLT_MAX)
                return search;
        }
        if (misses == 0)
            bracket = guess_widely(run, walk);
        else if (goal > found.above)
            bracket = (lk_bracket){-FLT_MAX, lk_below(bracket.low)};
        else
            bracket = (lk_bracket){lk_above(bracket.high), INFINITY};
    }
}

static lk_search search_by_count(lk_run *run, const lk_walk *walk)
{
    if (!walk->by_closeness && lk_run_has_top(run) &&
        walk->goal * LK_BLOCK * 4 <= run->view->count) {
        size_t k = (size_t)walk->goal;
        return search_list(run, walk, lk_run_gather(run, lk_floor_by_maxima(run, k), k), k);
    }
    return search_bracket(run, walk, NULL);
}

static lk_search search_by_weight(lk_run *run, const lk_walk *walk)
{
    lk_head head = lk_find_head(run);
    finding found = {0};
    if (walk->goal || run->total) {
        uint64_t total = lk_run_total(run);
        lk_search search = search_list(run, walk, head.list,
                                       walk->goal ? walk->goal : lk_goal_of(walk->share, total));
        /* By closeness, the head settles it only if the rest is all further from the mean. */
        bool rest_is_further =
            !walk->by_closeness ||
            (head.floor - run->best <= walk->offset &&
             lk_closeness(head.floor, run->best, walk->offset) < search.crossing.key);
        if (lk_reached(search.crossing) && rest_is_further)
            return search;
    } else if (lk_run_has_top(run) && lk_rough_holds(&run->scale) &&
               search_head(run, walk, &head, &found)) {
        return found.search;
    }
    return search_bracket(run, walk, &head);
}

lk_search lk_search_run(lk_run *run, const lk_walk *walk)
{
    if (lk_run_is_list(run))
        return search_list(run, walk, run->list, walk->goal);
    return walk->weighed ? search_by_weight(run, walk) : search_by_count(run, walk);
}

void lk_reuse_sweep(lk_run *run, const lk_search *search)
{
    if (search->complete || lk_run_is_list(run))
        return;
    lk_workspace *ws = run->ws;
    lk_items near = lk_list_items(&search->near);
    run->kernels->trim(&near, run->first, run->last, ws->keys);
    run->total = 0;
    for (size_t chunk = 0, start = 0; chunk < lk_run_chunks(run); start = ws->chunk_end[chunk++]) {
        size_t n = ws->chunk_end[chunk] - start;
        ws->chunk_mass[chunk] += run->kernels->weigh(ws->keys + start, n, &run->scale, ws->chunk.e);
        run->total += ws->chunk_mass[chunk];
    }
}
