/* This process's slice: as a view, and as a part of the whole row. */
#include "shard/shard.h"

lk_status lk_slice_begin(lk_shard *row, const lk_row *slice)
{
    const size_t vocab = row->s->vocab;
    if ((unsigned)slice->dtype > LK_BF16 || (!slice->logits && slice->count))
        return LK_ERR_ARGUMENT;
    float *logits = row->room.logits;
    const lk_row whole = {logits, vocab, LK_F32, slice->allowed, slice->allowed_words};
    const lk_status status = lk_step_begin(&row->step, row->s, &whole, row->room.ws, LK_PLAIN_STEP);
    if (status != LK_OK)
        return status;
    row->slice = *slice;
    row->slice.count = lk_least(slice->count, vocab - lk_least(row->start, vocab));
    row->start = row->slice.count ? row->start : 0;
    row->first_id = row->start - row->start % LK_BLOCK;

    /* Edits index the whole vocabulary, so the slice is copied to its place in a full-length
     * row. */
    const lk_kernels *kernels = row->step.row.kernels;
    kernels->fill(-INFINITY, row->start - row->first_id, logits + row->first_id);
    if (row->slice.count)
        kernels->decode(slice->logits, slice->dtype, NULL, row->slice.count, logits + row->start);
    return LK_OK;
}

/* The tokens of a view that is not yet scanned, from a block's start up to `end`. */
static lk_view window_of(lk_view view, size_t first_id, size_t end)
{
    end = lk_greatest(lk_least(end, view.count), first_id);
    view.vocab = view.count = end - first_id;
    if (view.count == 0)
        return view;
    view.logits = lk_advance(view.logits, view.dtype, first_id);
    view.live = view.live ? view.live + first_id / 32 : NULL;
    view.shown = view.shown ? view.shown + first_id / 32 : NULL;
    view.patch = view.patch ? view.patch + first_id : NULL;
    size_t n = 0;
    for (size_t i = 0; i < view.patched_count; i++) {
        const int32_t id = view.patched_ids[i] - (int32_t)first_id;
        view.patched_ids[n] = id;
        n += (uint32_t)id < view.count;
    }
    view.patched_count = n;
    return view;
}

void lk_slice_scan(lk_shard *row)
{
    lk_step *step = &row->step;
    lk_scratch scratch = step->ws->scratch;
    lk_step_load(step, scratch);
    if (row->is_raw)
        step->view = lk_view_raw(&step->view);
    else
        lk_step_ban_and_edit(step, &scratch);
    row->view = window_of(step->view, row->first_id, row->start + row->slice.count);
    const bool skip_nan = row->is_raw || lk_param_of(row->s, LK_SKIP_NAN) != 0;
    row->scanned = lk_view_scan(&row->view, skip_nan, step->ws->view.maxima);
    row->has_no_tokens = row->scanned != LK_OK;
}

lk_rank lk_slice_place(const lk_shard *row, lk_rank place)
{
    if (row->nucleus.found && lk_rank_same(place, row->nucleus.end))
        place = row->nucleus.own_end;
    if (place.id != INT32_MAX)
        place.id = place.id < (int32_t)row->first_id ? -1 : place.id - (int32_t)row->first_id;
    return place;
}

lk_run lk_slice_run(const lk_shard *row, lk_rank last, double temperature, lk_scratch *scratch)
{
    const lk_run all = lk_run_of_view(&row->view, (lk_run_room){0});
    lk_run run = lk_run_to_measure(&all, scratch);
    run.last = lk_slice_place(row, last); /* not narrowed to it, as no token may be left */
    lk_run_rescale(&run, row->step.whole.best, temperature);
    return run;
}

/* ---- Gathering the row, raw and in the slices' own types ---- */

/* Uneven slices may take several turns. */
typedef struct {
    size_t tokens, bytes;
    bool is_last;
} logits_turn;

static logits_turn next_logits_turn(const lk_shard *row)
{
    const size_t limit = lk_answer_limit(row->s->vocab, row->processes);
    size_t longest = 0, widest = sizeof(uint16_t);
    for (size_t process = 0; process < row->processes; process++) {
        const lk_peer *peer = &row->room.peers[process];
        longest = lk_greatest(longest, lk_peer_length(peer));
        if (lk_peer_length(peer))
            widest = lk_greatest(widest, lk_dtype_size(peer->dtype));
    }
    const size_t left = longest - row->gathered;
    const size_t tokens = lk_least(left, limit / widest);
    return (logits_turn){tokens, lk_div_up(tokens * widest, 4) * 4, tokens == left};
}

static size_t tokens_in_turn(const lk_shard *row, logits_turn turn, size_t length)
{
    return lk_least(turn.tokens, length - lk_least(row->gathered, length));
}

static size_t logits_size(const lk_shard *row)
{
    return next_logits_turn(row).bytes;
}

static void write_logits(lk_shard *row, uint8_t *answer)
{
    const lk_row *slice = &row->slice;
    const logits_turn turn = next_logits_turn(row);
    const size_t size = tokens_in_turn(row, turn, slice->count) * lk_dtype_size(slice->dtype);
    if (size)
        memcpy(answer, lk_advance(slice->logits, slice->dtype, row->gathered), size);
}

/* Any bit pattern is a valid logit, so no answer is refused. */
static bool read_logits(lk_shard *row, lk_answers answers)
{
    const logits_turn turn = next_logits_turn(row);
    for (size_t process = 0; process < row->processes; process++) {
        const lk_peer *peer = &row->room.peers[process];
        const size_t n = tokens_in_turn(row, turn, lk_peer_length(peer));
        if (n)
            row->step.row.kernels->decode(lk_answer_of(answers, process), peer->dtype, NULL, n,
                                          row->room.logits + peer->start + row->gathered);
    }
    row->gathered += turn.tokens;
    row->is_whole = turn.is_last;
    return true;
}

const lk_question_kind lk_ask_logits = {0, logits_size, write_logits, read_logits};
