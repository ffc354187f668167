#include "select/run.h"

lk_run lk_run_whole(const lk_view *view, lk_workspace *ws, float best)
{
    return (lk_run){.kernels = view->kernels,
                    .ws = ws,
                    .view = view,
                    .first = LK_RANK_TOP,
                    .last = LK_RANK_BOTTOM,
                    .reach = LK_RANK_TOP,
                    .best = best,
                    .temperature = 1,
                    .scale = lk_scale_of(best, 1, LK_DEPTH_WEIGHTS)};
}

static void rescale(lk_run *run, float best, double temperature)
{
    if (best == run->best && temperature == run->temperature)
        return;
    run->best = best;
    run->temperature = temperature;
    run->scale = lk_scale_of(best, temperature, LK_DEPTH_WEIGHTS);
    run->total = 0;
}

void lk_run_set_temperature(lk_run *run, double temperature)
{
    rescale(run, run->best, temperature);
}

static lk_span read_row(const lk_run *run, size_t start, size_t n)
{
    float *scratch = run->ws->chunk.logits;
    lk_span span = {
        .values = lk_view_read(run->view, start, n, scratch), .first = (int32_t)start, .n = n};
    if (lk_run_is_narrowed(run)) {
        run->kernels->trim(&span, run->first, run->last, scratch);
        span.values = scratch;
    }
    return span;
}

lk_span lk_run_read(const lk_run *run, size_t chunk, float floor)
{
    size_t start = chunk * LK_CHUNK;
    if (lk_run_is_list(run))
        return (lk_span){.values = run->list.logits + start,
                         .tags = run->list.ids + start,
                         .n = lk_least(LK_CHUNK, run->list.n - start)};

    size_t n = lk_least(LK_CHUNK, run->view->count - start);
    const float *maxima = run->ws->maxima + start / LK_BLOCK;
    floor = lk_max(floor, run->last.logit);
    for (size_t block = 0; block * LK_BLOCK < n; block++)
        if (maxima[block] >= floor)
            return read_row(run, start, n);
    return (lk_span){.values = run->ws->chunk.logits, .first = (int32_t)start};
}

float lk_run_at(const lk_run *run, int32_t id)
{
    lk_rank place = {lk_view_at(run->view, (size_t)id), id};
    return lk_rank_within(place, run->first, run->last) ? place.logit : -INFINITY;
}

lk_list lk_run_blocks(const lk_run *run, float floor)
{
    lk_list blocks = run->ws->blocks;
    lk_items maxima = {.values = run->ws->maxima, .n = lk_div_up(run->view->count, LK_BLOCK)};
    blocks.n =
        run->kernels->collect(maxima.values, &maxima, floor, INFINITY, blocks.logits, blocks.ids);
    return blocks;
}

static void append(const lk_run *run, lk_list *list, const lk_span *span, float floor)
{
    list->n += run->kernels->collect(span->values, span, floor, INFINITY, list->logits + list->n,
                                     list->ids + list->n);
}

static lk_list gather_chunks(const lk_run *run, float floor, size_t enough)
{
    const float past_ties = lk_above(floor);
    lk_list list = run->ws->candidates;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, floor);
        append(run, &list, &span, floor);
        floor = list.n < enough ? floor : past_ties;
    }
    return list;
}

lk_list lk_run_gather_in(const lk_run *run, const lk_list *blocks, float floor, size_t enough)
{
    /* Where most blocks are wanted, whole chunks cost less. */
    if (blocks->n * LK_BLOCK * 2 > run->view->count)
        return gather_chunks(run, floor, enough);
    lk_list list = run->ws->candidates;
    const float past_ties = lk_above(floor);
    const bool trims = !lk_run_has_top(run) || lk_rank_before(run->last, lk_rank_through(floor));
    for (size_t i = 0; i < blocks->n; i += LK_COLLECT_BLOCKS) {
        lk_view_collect(run->view, blocks->ids + i, lk_least(LK_COLLECT_BLOCKS, blocks->n - i),
                        floor, &list);
        floor = list.n < enough || trims ? floor : past_ties;
    }
    if (trims)
        list = lk_list_between(run, &list, run->first, run->last);
    return list;
}

lk_list lk_run_gather(const lk_run *run, float floor, size_t enough)
{
    floor = lk_max(floor, run->last.logit);
    if (!lk_run_is_list(run)) {
        lk_list blocks = lk_run_blocks(run, floor);
        return lk_run_gather_in(run, &blocks, floor, enough);
    }
    lk_list list = run->ws->candidates;
    lk_span all = lk_list_items(&run->list);
    append(run, &list, &all, floor);
    return list;
}

static size_t copy_between(const lk_run *run, const lk_list *from, lk_rank first, lk_rank last,
                           const lk_list *to)
{
    lk_items items = lk_list_items(from);
    run->kernels->trim(&items, first, last, run->ws->keys);
    return run->kernels->collect(run->ws->keys, &items, -FLT_MAX, FLT_MAX, to->logits, to->ids);
}

lk_list lk_list_between(const lk_run *run, const lk_list *from, lk_rank first, lk_rank last)
{
    lk_list list = run->ws->candidates;
    list.n = copy_between(run, from, first, last, &list);
    return list;
}

void lk_run_adopt(lk_run *run, const lk_list *holder)
{
    size_t limit = lk_list_limit(run->view->vocab);
    lk_list source =
        holder->n > limit ? lk_list_between(run, holder, run->first, run->last) : *holder;
    if (source.n > limit)
        return;
    run->list = run->ws->survivors;
    run->count = run->list.n = copy_between(run, &source, run->first, run->last, &run->list);
    run->total = 0;
}

/* Brings the list up to date with the run's ends, or makes one if the survivors are few. */
static void relist(lk_run *run, const lk_list *holder)
{
    if (lk_run_is_list(run) || holder) {
        lk_run_adopt(run, lk_run_is_list(run) ? &run->list : holder);
        return;
    }
    lk_list blocks = lk_run_blocks(run, run->last.logit);
    if (blocks.n * LK_BLOCK <= lk_list_limit(run->view->vocab)) {
        lk_list found = lk_run_gather_in(run, &blocks, run->last.logit, SIZE_MAX);
        lk_run_adopt(run, &found);
    }
}

void lk_run_list_if_short(lk_run *run)
{
    if (run->view->count <= LK_SHORT_ROW)
        relist(run, NULL);
}

static float find_best(const lk_run *run)
{
    float best = -INFINITY;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, best);
        best = lk_max(best,
                      run->kernels->scan(span.values, LK_F32, NULL, span.n, run->ws->chunk.keys));
    }
    return best;
}

void lk_run_narrow(lk_run *run, lk_rank first, lk_rank last, const lk_list *holder)
{
    bool drops_top = first.logit <= run->best && lk_rank_before(run->first, first);
    bool drops_bottom = lk_rank_before(last, run->last);
    if (!drops_top && !drops_bottom)
        return;
    run->first = drops_top ? first : run->first;
    run->last = drops_bottom ? last : run->last;
    run->count = 0;
    run->total = 0;
    relist(run, holder);
    if (drops_top)
        rescale(run, find_best(run), run->temperature);
}

void lk_run_end_at(lk_run *run, lk_rank last, const lk_list *holder)
{
    if (lk_rank_before(last, run->reach))
        lk_run_narrow(run, run->first, run->reach, NULL);
    else
        lk_run_narrow(run, run->first, last, holder);
}
