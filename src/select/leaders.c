#include "select/leaders.h"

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

lk_leaders lk_find_leaders(const lk_run *run, lk_list list, lk_scratch *scratch)
{
    size_t k = lk_least(LEADING_BLOCKS, lk_view_blocks(run->view) / 4);
    lk_leaders leaders = {.list = list, .floor = lk_floor_by_maxima(run, k, *scratch)};
    leaders.blocks = lk_run_blocks(run, lk_above(leaders.floor), scratch);
    lk_scratch inner = *scratch;
    lk_run_gather_in(run, &leaders.blocks, lk_above(leaders.floor), SIZE_MAX, &leaders.list, inner);
    leaders.mass = lk_weigh(run->kernels, leaders.list.logits, leaders.list.n, &run->scale,
                            lk_take(&inner, leaders.list.n));
    return leaders;
}
