/* The providers that need no index of the LM head. They spare the step its work on tokens that
 * cannot matter. Their thresholds only pick the faster path, and never change the token. */
#include "step/providers.h"

#include "cpu/backend.h"
#include "select/leaders.h"
#include "select/quickselect.h"

/* Listing a token costs about as much as scanning this many under a bitmask. */
#define COST_OF_LISTING 40

/* Only the candidates are then sorted by id and edited, however long the sparse row is. */
bool lk_provide_sparse(lk_step *step, const lk_ask *ask, lk_candidates *out, lk_scratch *scratch)
{
    const lk_kernels *kernels = step->row.kernels;
    lk_list *list = &out->list;
    lk_rest rest;
    if (!step->sparse || !step->plan.needed || ask->round > 0 || 2 * ask->count > step->sparse->n ||
        lk_step_edits_may_raise(step) || lk_step_read_sparse(step, list, &rest, scratch) != LK_OK ||
        !isfinite(kernels->maximum(list->logits, list->n)))
        return false;
    out->floor = lk_cross(kernels, list->logits, NULL, list->n, ask->count, *scratch).key;
    if (!(out->floor > -FLT_MAX) || (rest.count && out->floor <= rest.bound))
        return false;
    lk_list_between(kernels, list, LK_RANK_TOP, lk_rank_through(out->floor), list, *scratch);
    lk_list_sort_by_id(list, *scratch);
    return true;
}

#define GROUP ((size_t)8) /* blocks: a real grammar leaves most such groups empty */

/* Lists the ids of a bitmap's first `count` bits. False if they do not fit `capacity`. */
static bool list_bits(const uint32_t *bitmap, size_t count, size_t capacity, lk_list *list)
{
    int32_t *ids = list->ids;
    size_t n = 0, block = 0;
    for (; (block + GROUP) * LK_BLOCK <= count && n + GROUP * LK_BLOCK <= capacity;
         block += GROUP) {
        uint64_t any = 0;
        for (size_t i = block; i < block + GROUP; i++)
            any |= lk_block_bits(bitmap, i);
        for (size_t i = block; any && i < block + GROUP; i++) {
            uint64_t bits = lk_block_bits(bitmap, i);
            /* Two bits a turn even if only one is left, so that fewer branches are mispredicted. */
            do {
                for (int twice = 0; twice < 2; twice++, bits &= bits - 1) {
                    ids[n] = (int32_t)(i * LK_BLOCK) + lk_lowest_bit(bits | (uint64_t)1 << 63);
                    n += bits != 0;
                }
            } while (bits);
        }
    }
    if (n + count - block * LK_BLOCK > capacity)
        return false;
    for (size_t id = block * LK_BLOCK; id < count; id++) {
        ids[n] = (int32_t)id;
        n += lk_bit(bitmap, id);
    }
    list->n = n;
    return true;
}

/* Top-n-sigma sums floats, and would round differently over a list than over a row. After a small
 * top-k the survivors are a list either way, so only then may the step start from one. */
static bool cuts_to_a_list(const lk_step *step)
{
    return step->plan.kept && step->plan.kept < lk_view_blocks(&step->row) / 4;
}

static bool score_allowed(lk_step *step, const uint32_t *bitmap, lk_candidates *out,
                          lk_scratch *scratch)
{
    const size_t most = lk_most_unscreened(
        step->s, lk_plan_screening(step->s, &step->plan, step->options.only_draws));
    const size_t capacity = most + GROUP * LK_BLOCK;
    out->list = lk_take_list(scratch, capacity);
    out->as_row = !cuts_to_a_list(step);
    return list_bits(bitmap, step->row.count, capacity, &out->list) && out->list.n <= most &&
           step->lazy->score(step->lazy, out->list.ids, out->list.n, out->list.logits);
}

bool lk_provide_masked(lk_step *step, const lk_ask *ask, lk_candidates *out, lk_scratch *scratch)
{
    (void)ask;
    const lk_view *row = &step->row;
    const uint32_t *ids = lk_index_of(&step->s->lists[LK_LIST_ALLOWED_IDS]);
    const bool by_ids =
        ids &&
        (!row->live || step->s->lists[LK_LIST_ALLOWED_IDS].n * COST_OF_LISTING <= row->vocab);
    const uint32_t *bitmap = by_ids ? ids : row->live;
    *out = (lk_candidates){step->ws->listed, .floor = -FLT_MAX};
    if (!bitmap || step->sparse)
        return false;
    if (step->lazy)
        return score_allowed(step, bitmap, out, scratch);
    /* AVX-512 has masks of its own, and scans under a bitmask for next to nothing. */
    if (lk_active_backend() == LK_AVX512 || row->count <= LK_SHORT_ROW || !cuts_to_a_list(step) ||
        lk_share_set(bitmap, row->count) * COST_OF_LISTING > 1 ||
        !list_bits(bitmap, row->count, lk_listed_limit(row->vocab), &out->list))
        return false;
    lk_view_gather(row, out->list.ids, out->list.n, out->list.logits);
    return true;
}

/* If edits only lower logits, the raw logits are upper bounds. Scanning those, and editing only the
 * candidates, makes a long history or a loose grammar cost by the candidate. */
static bool scan_as_bounds(lk_step *step)
{
    const lk_view *row = &step->row;
    const lk_sampler *s = step->s;
    const size_t needed = step->plan.needed;
    if (step->sparse || step->lazy || row->count <= LK_SHORT_ROW || needed == 0 ||
        needed > lk_view_blocks(row) / 4 || lk_index_of(&s->lists[LK_LIST_ALLOWED_IDS]))
        return false;
    const bool allows_most =
        row->live && row->count == row->vocab && lk_share_set(row->live, row->count) >= 0.75;
    const bool edits_many = s->lists[LK_LIST_BIAS].n + s->history.counts.n >= needed;
    if (!(allows_most || edits_many) || lk_step_edits_may_raise(step))
        return false;
    lk_step_hold_view(step, allows_most ? lk_view_raw(row) : *row);
    return lk_step_scan(step, false) == LK_OK && !step->view.forced;
}

bool lk_provide_dense(lk_step *step, const lk_ask *ask, lk_candidates *out, lk_scratch *scratch)
{
    if (ask->round == 0 && !scan_as_bounds(step))
        return false;
    const lk_run raw = lk_run_of_view(&step->view, (lk_run_room){0});
    out->floor = lk_max(lk_floor_by_maxima(&raw, ask->count, *scratch), ask->advice.floor);
    out->list = lk_take_list(scratch, step->view.count);
    lk_scratch spare = *scratch;
    const lk_list blocks = lk_run_blocks(&raw, out->floor, &spare);
    /* Ties at the floor can fill most blocks. Editing the whole row is then faster. */
    if (2 * blocks.n > lk_view_blocks(&step->view))
        return false;
    lk_run_gather_in(&raw, &blocks, out->floor, SIZE_MAX, &out->list, spare);
    return out->list.n <= lk_listed_limit(step->s->vocab);
}
