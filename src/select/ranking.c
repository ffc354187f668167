#include "select/ranking.h"

#include "select/search.h"

/* Greedy's whole work after the scan. */
static lk_rank first_in_row(const lk_run *run)
{
    const lk_view *view = run->view;
    size_t block = run->kernels->find(view->maxima, lk_view_blocks(view), run->best);
    return lk_view_first_in_block(view, lk_least(block, lk_view_blocks(view) - 1), run->best);
}

/* Also finds the k-th survivor, or the run's end. */
static lk_search search_count(lk_run *run, size_t k, lk_rank *last, lk_scratch *scratch)
{
    if (k == 1 && lk_run_has_top(run) && !lk_run_is_list(run)) {
        lk_list one = lk_take_list(scratch, 1);
        *last = first_in_row(run);
        one.logits[0] = last->logit;
        one.ids[one.n++] = last->id;
        return (lk_search){{last->logit, 1}, one, .complete = true};
    }
    lk_walk walk = {.goal = k};
    lk_search search = lk_search_run(run, &walk, scratch);
    *last = lk_reached(search.crossing)
                ? lk_crossing_token(run, &walk, &search.nearby, search.crossing, *scratch)
                : run->last;
    return search;
}

lk_rank lk_run_nth(lk_run *run, size_t k, lk_scratch scratch)
{
    lk_rank last = run->last;
    if (!lk_run_holds_at_most(run, k - 1))
        search_count(run, k, &last, &scratch);
    return last;
}

lk_list lk_run_top(lk_run *run, size_t k, lk_scratch *scratch)
{
    if (k == 0)
        return lk_take_list(scratch, 0);
    if (lk_run_holds_at_most(run, k))
        return lk_run_listed(run, scratch);
    lk_rank last;
    lk_search search = search_count(run, k, &last, scratch);
    if (!search.complete)
        lk_run_gather(run, last.logit, k, &search.nearby, *scratch);
    lk_list top = lk_run_is_list(run) ? lk_take_list(scratch, run->list.n) : search.nearby;
    lk_list_between(run->kernels, &search.nearby, run->first, last, &top, *scratch);
    top.n = lk_least(top.n, k); /* more only if the row has changed */
    return top;
}

lk_list lk_run_ranked(lk_run *run, size_t k, lk_scratch *scratch)
{
    lk_list list = lk_run_top(run, k, scratch);
    lk_list_sort_by_rank(&list, *scratch);
    return list;
}

void lk_cut_top_k(lk_run *run, size_t k, lk_scratch scratch)
{
    if (lk_run_holds_at_most(run, k))
        return;
    lk_rank last;
    lk_search search = search_count(run, k, &last, &scratch);
    if (lk_reached(search.crossing))
        lk_run_narrow(run, run->first, last, lk_holder_of(&search), scratch);
    else if (search.complete) /* a grammar left fewer than k: keep the list that was made */
        lk_run_adopt(run, &search.nearby, scratch);
}
