/* Two more ways to a short list of the tokens that can matter: the best of a sparse row, and the
 * few that a tight grammar allows. */
#include "step/state.h"

#include "cpu/backend.h"
#include "select/quickselect.h"

/* Listing a token costs about as much as scanning this many under a bitmask. */
#define COST_OF_LISTING 40

/* Sorting a sparse row, and looking up its edits, then costs by the tokens that are needed. */
static bool hold_best_listed(lk_step *step, size_t needed, lk_scratch scratch)
{
    const lk_kernels *kernels = step->row.kernels;
    const size_t count = lk_with_spares(needed);
    lk_list list;
    if (2 * count > step->sparse->n || lk_step_lowered_tokens(step) == SIZE_MAX ||
        lk_step_read_sparse(step, &list, &scratch) != LK_OK ||
        !isfinite(kernels->maximum(list.logits, list.n)))
        return false;
    const float floor = lk_cross(kernels, list.logits, NULL, list.n, count, scratch).key;
    if (!(floor > -FLT_MAX) || (step->rest.count && floor <= step->rest.bound))
        return false;
    lk_list_between(kernels, &list, LK_RANK_TOP, lk_rank_through(floor), &list, scratch);
    lk_list_sort_by_id(&list, scratch);
    step->rest = lk_rest_below(lk_below(floor), step->s->vocab - list.n);
    lk_step_hold(step, &list);
    return true;
}

/* Lists the ids of a bitmap's first `count` bits. False if they do not fit `capacity`. */
static bool list_bits(const uint32_t *bitmap, size_t count, size_t capacity, lk_list *list)
{
    enum { GROUP = 8 }; /* blocks: a real grammar leaves most such groups empty */
    int32_t *ids = list->ids;
    size_t n = 0, block = 0;
    for (; (block + GROUP) * LK_BLOCK <= count && n + GROUP * LK_BLOCK <= capacity;
         block += GROUP) {
        uint64_t any = 0;
        for (size_t i = block; i < block + GROUP; i++)
            any |= lk_block_bits(bitmap, i);
        for (size_t i = block; any && i < block + GROUP; i++) {
            uint64_t bits = lk_block_bits(bitmap, i);
            /* Two bits at a time whether they are there or not, so that few guesses go wrong. */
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

static bool hold_allowed(lk_step *step)
{
    const lk_view *row = &step->row;
    const uint32_t *bitmap =
        row->live ? row->live : lk_index_of(&step->s->lists[LK_LIST_ALLOWED_IDS]);
    step->list = step->ws->listed;
    if (!list_bits(bitmap, row->count, lk_listed_limit(row->vocab), &step->list))
        return false;
    lk_view_gather(row, step->list.ids, step->list.n, step->list.logits);
    step->rest = (lk_rest){0};
    step->in_list = true;
    return true;
}

/* AVX-512 has masks of its own, and scans under a bitmask for next to nothing. */
static bool allows_few(const lk_step *step)
{
    const uint32_t *bitmap =
        step->row.live ? step->row.live : lk_index_of(&step->s->lists[LK_LIST_ALLOWED_IDS]);
    return bitmap && lk_active_backend() != LK_AVX512 && !step->source &&
           step->row.count > LK_SHORT_ROW &&
           lk_share_set(bitmap, step->row.count) * COST_OF_LISTING <= 1;
}

bool lk_step_shortlist(lk_step *step, lk_status *status, lk_scratch scratch)
{
    bool guessed;
    if (!step->sparse && !allows_few(step))
        return false;
    const size_t needed = lk_step_tokens_needed(step, &guessed);
    /* A small top-k makes a list on every backend, so later float sums go in one order on all. */
    bool held = step->sparse ? needed && hold_best_listed(step, needed, scratch)
                             : needed && !guessed && needed < lk_view_blocks(&step->row) / 4 &&
                                   hold_allowed(step);
    return held && lk_step_try(step, status, scratch);
}
