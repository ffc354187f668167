/* Any crossing in a long row: guess a bracket of keys around it, then in one pass sum what is above
 * the bracket and list what is in it. */
#include "select/strategies.h"

/* Tokens in a bracket cost more than the rest of the row, so the first is tight, and misses about
 * one time in twenty. The second almost never misses. The third cannot: it takes all keys on the
 * side where the second missed. */
#define TIGHT_DEVIATIONS 2
#define WIDE_DEVIATIONS 6

/* Each chunk is read once, and stays in L1 for its three kernels. */
lk_swept lk_sweep_row(const lk_run *run, const lk_walk *walk, lk_bracket bracket, bool wants_total,
                      lk_search *search, lk_scratch scratch)
{
    const lk_kernels *kernels = run->kernels;
    const bool open = bracket.high == INFINITY;
    /* With no upper limit on closeness the bracket is one range of logits, and needs no keys. */
    const lk_walk by_logit = {.weighed = true};
    const float mean = lk_saturate(run->best + walk->offset);
    if (open && walk->by_closeness && walk->weighed &&
        lk_closeness(mean, run->best, walk->offset) >= bracket.low) {
        bracket = lk_logits_as_close(run, walk->offset, bracket.low, mean);
        walk = &by_logit;
    }
    const float floor = walk->by_closeness || wants_total ? -FLT_MAX : bracket.low;
    const size_t enough = walk->weighed ? SIZE_MAX : (size_t)walk->goal;
    float *e = walk->weighed ? lk_take_chunk(&scratch, run) : NULL;
    float *buffer = lk_take_chunk(&scratch, run), *key_buffer = lk_take_chunk(&scratch, run);
    lk_list *nearby = &search->nearby;
    lk_swept sums = {0};
    nearby->n = 0;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span span = lk_run_read(run, chunk, floor, buffer);
        if (e && (wants_total || !open))
            sums.total += kernels->weigh(span.values, span.n, &run->scale, e);
        const float *keys = lk_walk_keys(run, walk, span.values, span.n, key_buffer);
        uint64_t above = open ? 0 : lk_mass(kernels, keys, e, span.n, lk_above(bracket.high));
        lk_list_append(kernels, nearby, keys, &span, lk_floor_for_more(nearby, bracket.low, enough),
                       bracket.high);
        sums.above += above;
        search->mass_before[chunk] = above;
        search->nearby_end[chunk] = (uint32_t)nearby->n;
    }
    search->complete = open;
    return sums;
}

/* The sweep has overwritten the leaders' list, so they are found again. */
static lk_bracket guess_widely(const lk_run *run, const lk_walk *walk, lk_list room,
                               const lk_probes *probes, lk_scratch scratch)
{
    lk_leaders leaders = {.floor = FLT_MAX};
    if (walk->weighed)
        leaders = lk_find_leaders(run, walk->share, room, scratch);
    return lk_guess_bracket(run, walk, &leaders, probes, WIDE_DEVIATIONS, scratch);
}

void lk_search_by_sweeps(const lk_run *run, const lk_walk *walk, const lk_leaders *leaders,
                         lk_search *search, lk_scratch scratch)
{
    const lk_probes probes = lk_read_probes(run, leaders->floor, &scratch);
    lk_bracket bracket = lk_guess_bracket(run, walk, leaders, &probes, TIGHT_DEVIATIONS, scratch);
    uint64_t total = run->weighed ? run->total : 0;
    for (int misses = 0; misses < 3; misses++) {
        bool wants_total = walk->weighed && !run->weighed && misses == 0;
        lk_swept sums = lk_sweep_row(run, walk, bracket, wants_total, search, scratch);
        total = wants_total ? sums.total : total;
        uint64_t goal = walk->goal ? walk->goal : lk_goal_of(walk->share, total);
        if (goal > sums.above) {
            search->crossing =
                lk_cross_list(run, walk, &search->nearby, goal - sums.above, scratch);
            if (lk_reached(search->crossing) || bracket.low == -FLT_MAX)
                return;
        }
        if (misses == 0)
            bracket = guess_widely(run, walk, search->nearby, &probes, scratch);
        else if (goal > sums.above)
            bracket = (lk_bracket){-FLT_MAX, lk_below(bracket.low)};
        else
            bracket = (lk_bracket){lk_above(bracket.high), INFINITY};
    }
}

void lk_reuse_sweep(lk_run *run, const lk_search *search, lk_scratch scratch)
{
    if (search->complete || lk_run_is_list(run))
        return;
    const lk_items nearby = lk_list_items(&search->nearby);
    float *e = lk_take_chunk(&scratch, run), *kept = lk_take(&scratch, nearby.n);
    run->kernels->trim(&nearby, run->first, run->last, kept);
    run->total = 0;
    for (size_t chunk = 0, start = 0; chunk < lk_run_chunks(run);
         start = search->nearby_end[chunk++]) {
        size_t n = search->nearby_end[chunk] - start;
        run->room.chunk_mass[chunk] =
            search->mass_before[chunk] + run->kernels->weigh(kept + start, n, &run->scale, e);
        run->total += run->room.chunk_mass[chunk];
    }
    run->weighed = true;
}
