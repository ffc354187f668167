#include "select/leaders.h"

#include "select/bounds.h"
#include "select/quickselect.h"

/* Three times this is 256 groups, the most that one quick selection takes. */
#define LEADING_BLOCKS ((size_t)85)

/* The maxima are folded into about 3k groups. Every group's maximum is a token of its own, so k
 * tokens reach the k-th greatest; with three groups for each, few of the best share one. A group
 * takes blocks from all over the row, because tokenizers crowd the likely tokens into the low ids.
 */
float lk_floor_by_maxima(const lk_run *run, size_t k, lk_scratch scratch)
{
    size_t n = lk_view_blocks(run->view), groups = lk_div_up(3 * k, LK_SLACK) * LK_SLACK;
    lk_weighed_keys maxima = {run->view->maxima, .n = lk_least(n, groups), .guess = -INFINITY};
    float *spare = lk_take(&scratch, maxima.n);
    if (groups < n) {
        run->kernels->fold(maxima.keys, n, groups, spare);
        maxima.keys = spare;
    }
    return lk_max(lk_quickselect(run->kernels, &maxima, k, spare, NULL).key, -FLT_MAX);
}

/* A nucleus seldom ends in a token that weighs under 1/256 of what it leaves out. In a peaked row
 * few blocks have a heavier one, and they are enough. */
static float floor_of_leaders(const lk_run *run, double share, size_t most, lk_scratch scratch)
{
    const uint64_t light = lk_to_weight((1 - share) * LK_WEIGHT_ONE / 256);
    const float floor = lk_logit_of_weight(&run->scale, light);
    return run->kernels->count(run->view->maxima, lk_view_blocks(run->view), floor) <= most
               ? floor
               : lk_floor_by_maxima(run, most, scratch);
}

static lk_leaders leaders_above(const lk_run *run, float floor, lk_list list, lk_scratch scratch)
{
    lk_leaders leaders = {.list = list, .floor = floor};
    const lk_list blocks = lk_run_blocks(run, lk_above(floor), &scratch);
    lk_run_gather_in(run, &blocks, lk_above(floor), SIZE_MAX, &leaders.list, scratch);
    leaders.mass = lk_weigh(run->kernels, leaders.list.logits, leaders.list.n, &run->scale,
                            lk_take(&scratch, leaders.list.n));
    if (lk_can_bound(run)) {
        /* On models' rows the tail weighs about twice the other blocks' maxima, and more in
         * proportion where the likely tokens crowd into the same blocks. */
        const double crowding = (double)(leaders.list.n + 1) / (double)(blocks.n + 1);
        const double maxima = lk_rough_weight(run, run->view->maxima, lk_view_blocks(run->view)) -
                              lk_rough_weight(run, blocks.logits, blocks.n);
        leaders.likely_tail = lk_to_weight(2 * crowding * maxima);
    }
    return leaders;
}

lk_leaders lk_find_leaders(const lk_run *run, double share, lk_list list, lk_scratch scratch)
{
    const size_t limit = lk_view_blocks(run->view) / 4, few = lk_least(LEADING_BLOCKS, limit);
    const lk_leaders leaders =
        leaders_above(run, floor_of_leaders(run, share, few, scratch), list, scratch);
    /* Four times the leaders leave about half the tail. If that would take in the whole nucleus,
     * they cost much less than a sweep. */
    const double tail = (double)leaders.likely_tail;
    const double left_out = (1 - share) * ((double)leaders.mass + tail);
    if (tail <= left_out || tail > 2 * left_out || leaders.list.n > LK_CHUNK / 2)
        return leaders;
    const float floor = lk_floor_by_maxima(run, lk_least(4 * few, limit), scratch);
    return leaders_above(run, floor, list, scratch);
}
