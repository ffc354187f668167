/* Decides, from the answers so far, a row's result or its next question. */
#include "shard/shard.h"

#include "select/draw.h"

static void ask_for_row(lk_shard *row)
{
    row->question = (lk_question){.kind = &lk_ask_logits};
}

static void ask_for_best(lk_shard *row, size_t n)
{
    if (lk_best_fit(row, n))
        row->question = (lk_question){.kind = &lk_ask_best, .number = n};
    else
        ask_for_row(row);
}

static void ask_about(lk_shard *row, const lk_question_kind *kind, lk_rank last, lk_rank counted)
{
    row->question = (lk_question){
        .kind = kind, .last = last, .temperature = row->step.run.temperature, .counted = counted};
}

/* The latest sums of the tokens up to `last`, or NULL. LK_RANK_TOP asks for no count. */
static const lk_shared_sums *known_sums(const lk_shard *row, lk_rank last, lk_rank counted)
{
    for (size_t i = row->sums_n; i-- > 0;) {
        const lk_question *of = &row->sums[i].of;
        if (lk_rank_same(of->last, last) && of->temperature == row->step.run.temperature &&
            (lk_rank_same(counted, LK_RANK_TOP) || lk_rank_same(of->counted, counted)))
            return &row->sums[i];
    }
    return NULL;
}

/* The same, but asks for them if they are not known. */
static const lk_shared_sums *needed_sums(lk_shard *row, lk_rank last, lk_rank counted)
{
    const lk_shared_sums *sums = known_sums(row, last, counted);
    if (!sums)
        ask_about(row, &lk_ask_sums, last, counted);
    return sums;
}

static bool survivors_in_doubt(const lk_shard *row)
{
    return lk_rest_may_matter(&row->step.rest, &row->step.run);
}

/* True if a top-k has ended somewhere past the held tokens. It then asks for its k. */
static bool awaits_top_k(lk_shard *row)
{
    const bool awaits = survivors_in_doubt(row) && row->step.rest.most_left < row->s->vocab;
    if (awaits)
        ask_for_best(row, row->step.rest.most_left);
    return awaits;
}

/* ---- The cuts that need a total ---- */

/* Guesses whether top-p ends past the held tokens. Under a Zipf law of exponent 1.5, the tokens
 * after the n-th weigh 2n times as much as it does. A wrong guess costs a round or a histogram. */
static bool nucleus_looks_wide(const lk_shard *row, lk_run *run, double p, lk_scratch scratch)
{
    const double tail =
        2 * (double)row->held.n * (double)lk_weight_of(&run->scale, row->sure.logit);
    return tail > (1 - p) * (double)lk_run_total(run, scratch);
}

/* `total` is 0 for the survivors' own. */
static bool seek_nucleus(lk_shard *row, double p, uint64_t total)
{
    if (!row->nucleus.begun)
        lk_nucleus_begin(row, p, total);
    ask_about(row, &lk_ask_bracket, row->step.run.last, LK_RANK_TOP);
    return false;
}

static bool cut_by_shared_total(lk_rest_owner *owner, lk_run *run, const lk_run *whole,
                                lk_end_finder *end_of, double value, lk_scratch scratch)
{
    lk_shard *row = (lk_shard *)owner;
    if (awaits_top_k(row))
        return false;
    const lk_rank weighed = whole ? LK_RANK_BOTTOM : run->last;
    const bool may_end_later = end_of == lk_end_of_top_p && survivors_in_doubt(row);
    /* A bracket's answers bring the survivors' total as well. */
    if (may_end_later && lk_rank_same(weighed, run->last) &&
        !known_sums(row, weighed, LK_RANK_TOP) && nucleus_looks_wide(row, run, value, scratch))
        return seek_nucleus(row, value, 0);
    const lk_shared_sums *sums = needed_sums(row, weighed, LK_RANK_TOP);
    if (!sums)
        return false;

    lk_run held = lk_run_to_measure(run, &scratch);
    lk_run_rescale(&held, row->step.whole.best, run->temperature);
    const bool ends_later = may_end_later && lk_goal_of(value * LK_LENIENCY, sums->weight) >
                                                 lk_run_total(&held, scratch);
    if (ends_later && !row->nucleus.found)
        return seek_nucleus(row, value, sums->weight);
    lk_run_end_at(run, ends_later ? row->nucleus.end : end_of(&held, value, sums->weight, scratch),
                  NULL, scratch);
    return true;
}

/* ---- The token ---- */

/* Makes the step's runs those of the held tokens, with all slices as their rest. */
static lk_status run_held(lk_shard *row)
{
    lk_step *step = &row->step;
    lk_rest rest = {0};
    if (!lk_rank_same(row->sure, LK_RANK_BOTTOM)) {
        rest = lk_rest_below(row->sure.logit, row->s->vocab);
        rest.sure = row->sure;
        rest.owner = &row->owner;
    }
    lk_step_hold(step, &row->held, rest);
    const lk_status status = lk_step_scan(step, false);
    step->run.forced = step->whole.forced = row->forced;
    return status;
}

/* Ends a step whose survivors are all held, so that each process can draw alone. */
static void conclude(lk_shard *row, lk_status status)
{
    lk_sampler *s = row->s;
    row->status = status;
    row->decided = true;
    /* A caller's stage may differ between processes, and so may the watermark's key, which is never
     * sent. The results are then compared. */
    row->must_compare = s->custom_count || s->state.watermark.choose;
    if (status == LK_OK)
        row->drawn.id = lk_step_draw(&row->step, &row->feedback);
}

static void ask_for_survivors(lk_shard *row)
{
    const lk_run *run = &row->step.run;
    if (!lk_run_is_narrowed(run)) {
        ask_for_row(row);
        return;
    }
    const lk_shared_sums *sums = needed_sums(row, run->last, run->last);
    /* One token more from each process shows that it has no other survivor. */
    if (sums && sums->count < lk_listed_limit(row->s->vocab))
        ask_for_best(row, sums->greatest_part + 1);
    else if (sums)
        ask_for_row(row);
}

/* The draw walks in id order, and so passes whole slices up to the one that has its token. */
static void ask_for_token(lk_shard *row)
{
    const lk_rank last = row->step.run.last;
    const lk_shared_sums *sums = known_sums(row, last, LK_RANK_TOP);
    if (!sums || sums != &row->sums[row->sums_n - 1]) { /* peers keep only the latest */
        ask_about(row, &lk_ask_sums, last, LK_RANK_TOP);
        return;
    }
    ask_about(row, &lk_ask_token, last, LK_RANK_TOP);
    lk_question *question = &row->question;
    question->number = lk_share_of(lk_uniform(row->s, LK_FOR_DRAW), sums->weight);
    while (row->room.peers[question->process].weight <= question->number)
        question->number -= row->room.peers[question->process++].weight;
}

static void run_on_held(lk_shard *row)
{
    lk_step *step = &row->step;
    lk_status status = run_held(row);
    const bool settled =
        status == LK_OK ? lk_step_try(step, &status, step->ws->scratch) : step->rest.count == 0;
    if (row->question.kind)
        return;
    /* A caller's stage runs only on a settled step, so its result never decides a question. */
    if (settled)
        conclude(row, status);
    else if (awaits_top_k(row))
        return;
    else if (status != LK_OK || lk_draw_reads_survivors(row->s))
        ask_for_survivors(row);
    else
        ask_for_token(row);
}

static size_t tokens_reported(const lk_shard *row)
{
    return row->logprobs ? lk_least(row->logprobs->top_n, row->s->vocab) : 0;
}

static bool reports(const lk_shard *row, lk_logprobs_mode mode)
{
    return row->logprobs && row->logprobs->mode == mode;
}

/* How many of the best tokens the stages and logprobs read, without checking that they are held. */
static size_t tokens_assumed(const lk_shard *row)
{
    size_t n = lk_least(lk_size_of(row->s, LK_MIN_KEEP), row->s->vocab);
    if (lk_param_of(row->s, LK_MIROSTAT) == 1)
        n = lk_greatest(n, LK_MIROSTAT_FIT);
    return reports(row, LK_LOGPROBS_PROCESSED) ? lk_greatest(n, tokens_reported(row)) : n;
}

static bool needs_whole_row(const lk_shard *row)
{
    /* Sigma is a sum of floats, whose bits depend on how the survivors are laid out. */
    const bool has_sigma = lk_param_of(row->s, LK_TOP_N_SIGMA) > 0 && row->step.plan.kept != 1;
    return (has_sigma && !row->step.forcing.cause) || !lk_best_fit(row, tokens_reported(row)) ||
           row->gathered || row->questions >= LK_MOST_QUESTIONS;
}

static void seek_token(lk_shard *row)
{
    lk_step *step = &row->step;
    if (row->is_whole) {
        step->yielded = false;
        conclude(row, lk_step_settle(step));
    } else if (row->row_status == LK_ERR_NAN && !step->forcing.cause) {
        conclude(row, LK_ERR_NAN);
    } else if (needs_whole_row(row)) {
        ask_for_row(row);
    } else if (step->forcing.cause) { /* it reads no logit */
        conclude(row, lk_step_settle(step));
    } else if (row->row_status != LK_OK && !step->yielded &&
               lk_param_of(row->s, LK_BANS_YIELD) != 0) {
        step->yielded = true;
        lk_slice_scan(row);
        ask_for_best(row, LK_OPENING_TOKENS);
    } else if (row->row_status != LK_OK) {
        conclude(row, row->row_status);
    } else if (row->held.n < tokens_assumed(row) && !lk_rank_same(row->sure, LK_RANK_BOTTOM)) {
        ask_for_best(row, tokens_assumed(row));
    } else {
        run_on_held(row);
    }
}

/* ---- Logprobs ---- */

static void seek_logprobs(lk_shard *row)
{
    if (row->is_whole)
        return;
    if (reports(row, LK_LOGPROBS_RAW) && !row->is_raw) {
        row->is_raw = true;
        row->nucleus.found = false;
        row->sums_n = 0;
        lk_slice_scan(row);
        ask_for_best(row, lk_greatest(tokens_reported(row), 1));
        return;
    }
    if (row->is_raw)
        row->status = row->row_status == LK_OK ? run_held(row) : row->row_status;
    if (row->status == LK_OK &&
        (row->is_raw || !lk_rest_is_weightless(&row->step.rest, &row->step.run)))
        row->drawn_sums = needed_sums(row, row->step.run.last, row->drawn);
}

static lk_status write_shared_logprobs(lk_shard *row)
{
    lk_run *run = &row->step.run;
    lk_scratch scratch = row->step.ws->scratch;
    if (!row->drawn_sums)
        return lk_step_logprobs(&row->step, row->drawn.id, row->logprobs);
    const lk_list ranked = lk_run_ranked(run, tokens_reported(row), &scratch);
    lk_write_logprobs(&ranked, row->drawn, run->best, run->temperature,
                      lk_log_total(row->drawn_sums->weight), row->logprobs);
    row->logprobs->rank = row->drawn_sums->count + (row->drawn.logit == -INFINITY);
    return LK_OK;
}

/* ---- From end to end ---- */

void lk_shard_open(lk_shard *row, const lk_row *slice)
{
    row->owner.cut_by_total = cut_by_shared_total;
    row->question = (lk_question){.kind = &lk_ask_opening, .number = LK_OPENING_TOKENS};
    row->status = row->s ? LK_OK : LK_ERR_ARGUMENT;
    if (row->status == LK_OK && row->logprobs)
        row->status = lk_logprobs_check(row->logprobs);
    if (row->status == LK_OK && row->accept) /* or one process alone might fail later */
        row->status = lk_history_make_room(&row->s->history, 1);
    if (row->status == LK_OK)
        row->status = lk_slice_begin(row, slice);
    if (row->status != LK_OK)
        return;
    const size_t kept = row->step.plan.kept;
    if (kept)
        row->question.number = lk_least(lk_greatest(kept, tokens_assumed(row)), LK_OPENING_TOKENS);
    lk_slice_scan(row);
}

void lk_shard_advance(lk_shard *row)
{
    row->question.kind = NULL;
    row->questions++;
    if (!row->decided)
        seek_token(row);
    if (row->question.kind)
        return;
    if (row->must_compare)
        row->question = (lk_question){.kind = &lk_ask_result};
    else if (row->status == LK_OK && row->logprobs)
        seek_logprobs(row);
}

lk_status lk_shard_commit(lk_shard *row)
{
    lk_status status = row->status;
    if (status == LK_OK && row->logprobs)
        status = write_shared_logprobs(row);
    if (status != LK_OK)
        return status;
    lk_record_draw(row->s, row->feedback);
    return row->accept ? lk_sampler_accept(row->s, row->drawn.id) : LK_OK;
}
