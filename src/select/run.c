#include "select/run.h"

static lk_run run_of(const lk_kernels *kernels, size_t vocab, float best, bool forced,
                     lk_run_room room)
{
    return (lk_run){.kernels = kernels,
                    .vocab = vocab,
                    .room = room,
                    .first = LK_RANK_TOP,
                    .last = LK_RANK_BOTTOM,
                    .reach = LK_RANK_TOP,
                    .forced = forced,
                    .best = best,
                    .temperature = 1,
                    .scale = lk_scale_of(best, 1, LK_DEPTH_WEIGHTS)};
}

static void assert_in_id_order(const lk_list *list)
{
    for (size_t i = 1; i < list->n; i++)
        LK_ASSERT(list->ids[i - 1] < list->ids[i]);
}

static void become_list(lk_run *run, lk_list list)
{
    LK_ASSERT(list.n > 0 && list.n <= lk_list_limit(run->vocab));
    assert_in_id_order(&list);
    run->list = list;
    run->count = list.n;
    run->counted = true;
    run->weighed = false; /* chunk_mass was by the row's chunks, not the list's */
}

lk_run lk_run_of_view(const lk_view *view, lk_run_room room)
{
    lk_run run = run_of(view->kernels, view->vocab, view->best, view->forced, room);
    run.view = view;
    return run;
}

lk_run lk_run_of_list(const lk_kernels *kernels, size_t vocab, lk_list list, float best,
                      bool forced, lk_run_room room)
{
    lk_run run = run_of(kernels, vocab, best, forced, room);
    become_list(&run, list);
    return run;
}

lk_run lk_run_to_measure(const lk_run *run, lk_scratch *scratch)
{
    lk_run copy = *run;
    copy.room = (lk_run_room){.chunk_mass = lk_take_sums(scratch, lk_run_chunks(run))};
    copy.weighed = false;
    return copy;
}

void lk_run_rescale(lk_run *run, float best, double temperature)
{
    if (best == run->best && temperature == run->temperature)
        return;
    run->best = best;
    run->temperature = temperature;
    run->scale = lk_scale_of(best, temperature, LK_DEPTH_WEIGHTS);
    run->weighed = false;
}

static lk_span read_row(const lk_run *run, size_t start, size_t n, float *buffer)
{
    lk_span span = {
        .values = lk_view_read(run->view, start, n, buffer), .first = (int32_t)start, .n = n};
    if (lk_run_is_narrowed(run)) {
        run->kernels->trim(&span, run->first, run->last, buffer);
        span.values = buffer;
    }
    return span;
}

lk_span lk_run_read(const lk_run *run, size_t chunk, float floor, float *buffer)
{
    LK_ASSERT(chunk < lk_run_chunks(run));
    size_t start = chunk * LK_CHUNK, n = lk_least(LK_CHUNK, lk_run_places(run) - start);
    if (lk_run_is_list(run))
        return (lk_span){.values = run->list.logits + start, .tags = run->list.ids + start, .n = n};

    const float *maxima = run->view->maxima + start / LK_BLOCK;
    floor = lk_max(floor, run->last.logit);
    for (size_t block = 0; block * LK_BLOCK < n; block++)
        if (maxima[block] >= floor)
            return read_row(run, start, n, buffer);
    return (lk_span){.values = buffer, .first = (int32_t)start};
}

float lk_run_at(const lk_run *run, int32_t id)
{
    if (lk_run_is_list(run)) {
        size_t index = lk_find_id(run->list.ids, run->list.n, id);
        return index < run->list.n ? run->list.logits[index] : -INFINITY;
    }
    lk_rank place = {lk_view_at(run->view, (size_t)id), id};
    return lk_rank_within(place, run->first, run->last) ? place.logit : -INFINITY;
}

void lk_run_adopt(lk_run *run, lk_list *holder, lk_scratch scratch)
{
    const size_t limit = lk_list_limit(run->vocab);
    if (holder->n > limit)
        lk_list_between(run->kernels, holder, run->first, run->last, holder, scratch);
    if (holder->n > limit)
        return;
    lk_list list = run->room.list;
    LK_ASSERT(list.logits);
    lk_list_between(run->kernels, holder, run->first, run->last, &list, scratch);
    if (list.n == 0) { /* only if the row has changed since its scan */
        list.logits[0] = run->best;
        list.ids[list.n++] = 0;
    }
    become_list(run, list);
}
