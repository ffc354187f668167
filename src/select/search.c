/* A list goes straight to quickselect. A long row takes the quickest way that proves its answer:
 * 1. a small k: list only the blocks whose maxima are high enough
 * 2. a narrow nucleus: list the leaders, and bound the total weight ever more tightly (nucleus.c)
 * 3. anything else: guess a range of keys around the crossing, and check it in one pass (sweep.c)
 */
#include "select/strategies.h"

static bool is_small_count(const lk_run *run, const lk_walk *walk)
{
    return !walk->weighed && !walk->by_closeness && lk_run_has_top(run) &&
           walk->goal * LK_BLOCK * 4 <= run->view->count;
}

/* With the total known, the leaders' own weights show whether they hold the crossing. */
static lk_crossing cross_leaders(lk_run *run, const lk_walk *walk, const lk_leaders *leaders,
                                 lk_scratch scratch)
{
    uint64_t total = lk_run_total(run, scratch);
    lk_crossing crossing =
        lk_cross_list(run, walk, &leaders->list,
                      walk->goal ? walk->goal : lk_goal_of(walk->share, total), scratch);
    /* By closeness, they settle it only if the rest is all further from the mean. */
    bool rest_is_further = !walk->by_closeness ||
                           (leaders->floor - run->best <= walk->offset &&
                            lk_closeness(leaders->floor, run->best, walk->offset) < crossing.key);
    return rest_is_further ? crossing : (lk_crossing){-INFINITY, 0};
}

static void search_row(lk_run *run, const lk_walk *walk, lk_search *search, lk_scratch scratch)
{
    lk_leaders leaders = {.floor = FLT_MAX};
    if (walk->weighed) {
        leaders = lk_find_leaders(run, walk->share, search->nearby, scratch);
        search->nearby = leaders.list;
        if (walk->goal || run->weighed)
            search->crossing = cross_leaders(run, walk, &leaders, scratch);
        else if (lk_can_bound(run))
            search->crossing = lk_search_nucleus(run, walk, &leaders, scratch);
    }
    if (!lk_reached(search->crossing))
        lk_search_by_sweeps(run, walk, &leaders, search, scratch);
}

lk_search lk_search_run(lk_run *run, const lk_walk *walk, lk_scratch *scratch)
{
    lk_search search = {.crossing.key = -INFINITY, .nearby = run->list, .complete = true};
    if (lk_run_is_list(run)) {
        search.crossing = lk_cross_list(run, walk, &search.nearby, walk->goal, *scratch);
    } else if (is_small_count(run, walk)) {
        size_t k = (size_t)walk->goal;
        float floor = lk_floor_by_maxima(run, k, *scratch);
        search.nearby = lk_take_list(scratch, run->view->count);
        lk_run_gather(run, floor, k, &search.nearby, *scratch);
        search.crossing = lk_cross_list(run, walk, &search.nearby, k, *scratch);
    } else {
        search = lk_take_search(run, scratch);
        search_row(run, walk, &search, *scratch);
    }
    return search;
}
